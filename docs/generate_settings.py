"""Write settings.md from the settings model."""

import json
from pathlib import Path

from topictrail.settings import DocumentSettings, ShopSettings

INTRODUCTION = """# Settings

<!-- Written by generate_settings.py. -->

Each is a flag (`--purchase-url`), a key in the TOML file given to `--config` (`purchase_url`), and a field of the form
in Prefect's UI. Flags override the file, which overrides what the workspace remembers from its last run. An empty value
takes a remembered one back. Paths in a file are relative to that file.

| Setting | For | Default | Meaning |
|---|---|---|---|
"""


def page() -> str:
    commands = {"run": ShopSettings.model_fields, "themes": DocumentSettings.model_fields}
    rows = []
    for name, field in (commands["run"] | commands["themes"]).items():
        users = ", ".join(command for command, fields in commands.items() if name in fields)
        default = "" if field.default in (None, [], {}) else f"`{json.dumps(field.default)}`"
        rows.append(f"| `{name}` | {users} | {default} | {field.description} |\n")
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), "utf-8")
