"""Options that several commands share."""

from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Any, get_origin

from cyclopts import Parameter

from topictrail.settings import Changes, DocumentSettings, Settings, ShopSettings, is_blank, read_config, shown

DEFAULT_WORKSPACE = Path("topictrail-workspace")
WorkspaceOption = Annotated[
    Path, Parameter(name=["--workspace", "-w"], help="The folder that holds the state and results.")
]
ConfigOption = Annotated[Path | None, Parameter(help="A TOML file of settings.")]
Flattened = Parameter(
    name="*", group='Settings (the workspace keeps them; "" brings back a default)', negative_bool="no-", negative=None
)


def _flags(kind: type[Settings]) -> Any:
    """Make a dataclass with one flag a setting. Values stay text, for the settings' own model to check."""
    fields = []
    for name, field in kind.model_fields.items():
        shapes: dict[Any, Any] = {list: list[str], dict: dict[str, str] | str, bool: bool}
        shape = shapes.get(get_origin(field.annotation) or field.annotation, str)
        default = "" if is_blank(field.default) else f" [default: {shown(field.default)}]"
        fields.append(
            (name, Annotated[shape | None, Parameter(help=f"{field.description}{default}", metavar="VALUE")], None)
        )
    return make_dataclass(f"{kind.__name__}Flags", fields, kw_only=True, namespace={"__module__": __name__})


ShopFlags, DocumentFlags = _flags(ShopSettings), _flags(DocumentSettings)


def named_changes(kind: type[Settings], config: Path | None, flags: Any = None) -> Changes:
    """Return the settings that a command names: those of its config file, overridden by its flags."""
    given = {name: value for name, value in vars(flags).items() if value is not None} if flags else {}
    kind().updated(given)  # A mistake should not wait for anything to load.
    filed = read_config(config, kind)
    both = {name: filed[name] | table for name, table in given.items() if isinstance(table, dict) and filed.get(name)}
    return {**filed, **given, **both}
