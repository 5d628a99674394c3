"""Write a table where the user asked for it."""

from pathlib import Path

import polars as pl

from topictrail.errors import InputError
from topictrail.readers.remote import Location
from topictrail.workspace.atomic import replacing

_FORMULA = r"^(\s*[-=+@＝＋－＠]|[\t\r])"


def check_target(path: Path, inputs: list[Location] | None = None) -> None:
    """Refuse a file name that cannot or must not be written. Call it before the work, so that a slip costs nothing."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path}: the name must end in .csv or .parquet.")
    if path.parts[0].endswith(":"):
        raise InputError(
            "Only a local file can be written here. The setting `publish` copies a release's tables elsewhere."
        )
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"{path}: cannot be written. Give a file name in a folder that exists.")
    if path.resolve() in [given.resolve() for given in inputs or [] if isinstance(given, Path)]:
        raise InputError(f"{path}: this is an input, and would be overwritten. Choose another name.")


def export(table: pl.DataFrame, path: Path) -> None:
    with replacing(path) as temporary:
        if path.suffix.lower() == ".parquet":
            table.write_parquet(temporary)
            return
        table = table.with_columns(pl.selectors.list().list.join(" | "))
        # A spreadsheet runs a cell that starts like a formula. An apostrophe makes it text.
        inert = table.with_columns(pl.selectors.string().str.replace(_FORMULA, "'$1"))
        # Without a byte-order mark, Excel guesses the encoding. With one, some programs misread the first name.
        is_ascii = not any(column.str.contains(r"[^\x00-\x7f]").any() for column in inert.select(pl.selectors.string()))
        inert.columns = pl.Series(inert.columns, dtype=pl.String).str.replace(_FORMULA, "'$1").to_list()
        inert.write_csv(
            temporary,
            include_bom=not (is_ascii and "".join(inert.columns).isascii()),
            datetime_format="%Y-%m-%dT%H:%M:%SZ",
            float_precision=6,
        )
