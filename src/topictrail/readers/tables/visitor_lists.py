"""A list of visitors' ids, such as those who must not be contacted."""

import re
from pathlib import Path

import polars as pl

from topictrail.errors import InputError
from topictrail.readers.files import decoded, whole
from topictrail.readers.tables.columns import VISITORS
from topictrail.readers.tables.delimited import split_lines
from topictrail.readers.tables.table import open_table, sniff
from topictrail.settings import TableSettings


def read_visitors(path: Path, settings: TableSettings) -> pl.Series:
    """Return the ids in a file. It errs toward too many: in a text file with no known header, every cell is an id."""
    settings = TableSettings(encoding=settings.encoding)
    try:
        batches = open_table(path, VISITORS, settings).batches()
        ids = pl.concat([pl.Series(dtype=pl.String), *(batch["visitor"] for batch in batches)])
    except InputError:
        if sniff(path, settings.encoding)[0] != "text":
            raise
        lines = "".join(decoded(path, [whole(path)], settings.encoding)).splitlines()
        cells = [cell for row in split_lines((re.sub("[;\t]", ",", line) for line in lines), ",") for cell in row]
        ids = pl.Series([*lines, *cells], dtype=pl.String).str.strip_chars()
    # An exported audience has an apostrophe before ids that a spreadsheet would take for formulas.
    return pl.concat([ids, ids.str.strip_prefix("'")]).drop_nulls().alias("visitor")
