"""Write settings.md from the settings model."""

from pathlib import Path

from topictrail.settings import DocumentSettings, ShopSettings, is_blank, shown

INTRODUCTION = """# Settings

<!-- Written by generate_settings.py. -->

Each is a flag (`--purchase-url`), a key in the TOML file given to `--config` (`purchase_url`), and a field of the form
in Prefect's UI. Flags override the file, and paths in a file are relative to it.

A workspace has one set of settings. A run changes only those that it names, prints each change, and keeps them if it
succeeds. An empty value (`--ignore-url ""`) brings back the default, and `--no-stem` turns a switch off. `columns` and
`event_names` change key by key, and an empty value removes a key. In the form, a blank field means unchanged, and the
settings listed under `reset` go back to their defaults.

| Setting | For | Default | Meaning |
|---|---|---|---|
"""


def page() -> str:
    commands = {"run": ShopSettings.model_fields, "themes": DocumentSettings.model_fields}
    rows = []
    for name, field in (commands["run"] | commands["themes"]).items():
        users = ", ".join(command for command, fields in commands.items() if name in fields)
        default = "" if is_blank(field.default) else f"`{shown(field.default)}`"
        rows.append(f"| `{name}` | {users} | {default} | {field.description} |\n")
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), "utf-8")
