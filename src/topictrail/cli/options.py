"""Options that several commands share."""

from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Any, get_origin

from cyclopts import Group, Parameter

from topictrail.cli.config import read_config
from topictrail.errors import InputError
from topictrail.settings import ADVANCED, Changes, DocumentSettings, Settings, ShopSettings, in_order, is_blank, shown

DEFAULT_WORKSPACE = Path("topictrail-workspace")
WorkspaceOption = Annotated[
    Path, Parameter(name=["--workspace", "-w"], help="The folder that holds the state and results.")
]
ConfigOption = Annotated[Path | None, Parameter(help="A TOML file of settings.")]
_GROUP = Group.create_ordered('Settings (the workspace keeps them; "" brings back a default)')
_ADVANCED = Group.create_ordered("Advanced settings")


def _table(_: Any, tokens: Any) -> Any:
    """Read `--columns.time When` as a dictionary, and `--columns ""` as an empty one."""
    if not isinstance(tokens, dict) and tokens[-1].value:
        raise InputError(f"{tokens[-1].keyword} needs a key and a value, as in {tokens[-1].keyword}.KEY VALUE.")
    return {key: given[-1].value for key, given in tokens.items()} if isinstance(tokens, dict) else {}


_SHAPES: dict[Any, Any] = {list: (list[str], None), dict: (dict[str, str], _table), bool: (bool, None)}


def _flags(kind: type[Settings]) -> Any:
    """Make a dataclass with one flag a setting. Values stay text, for the settings' own model to check."""
    fields = []
    for name in in_order(kind):
        field = kind.model_fields[name]
        shape, converter = _SHAPES.get(get_origin(field.annotation) or field.annotation, (str, None))
        default = "" if is_blank(field.default) else f" [default: {shown(field.default)}]"
        parameter = Parameter(
            help=f"{field.description}{default}",
            metavar="VALUE",
            converter=converter,
            group=_ADVANCED if name in ADVANCED else _GROUP,
        )
        fields.append((name, Annotated[shape | None, parameter], None))
    flags = make_dataclass(f"{kind.__name__}Flags", fields, kw_only=True, namespace={"__module__": __name__})
    return Annotated[flags | None, Parameter(name="*", negative_bool="no-", negative=None)]


ShopFlags, DocumentFlags = _flags(ShopSettings), _flags(DocumentSettings)


def named_changes(kind: type[Settings], config: Path | None, flags: Any = None) -> Changes:
    """Return the settings that a command names: those of its config file, overridden by its flags."""
    given = {name: value for name, value in vars(flags).items() if value is not None} if flags else {}
    kind().updated(given)  # A mistake should not wait for anything to load.
    filed = read_config(config, kind)
    tables = [name for name, value in given.items() if value and isinstance(value, dict) and filed.get(name)]
    return {**filed, **given, **{name: filed[name] | given[name] for name in tables}}
