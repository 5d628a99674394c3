"""Read a TOML file of settings."""

import tomllib
from pathlib import Path

from topictrail.errors import InputError
from topictrail.locations import is_url
from topictrail.settings import Changes, Settings, is_blank


def read_config(path: Path | None, kind: type[Settings]) -> Changes:
    """Return the settings that a TOML file names. Paths in it are relative to the file."""
    if path is None:
        return {}
    try:
        changes = {name.replace("-", "_"): value for name, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
        kind().updated(changes)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check --config.") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML ({error}). A pattern with a backslash needs single quotes.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    def relative(name: str) -> str | Path:
        return name if is_url(name) else path.resolve().parent / Path(name).expanduser()

    changes |= {name: relative(changes[name]) for name in ("catalogue", "publish") if changes.get(name)}
    if not is_blank(orders := changes.get("orders", [])):
        changes["orders"] = list(map(relative, [orders] if isinstance(orders, str) else orders))
    return changes
