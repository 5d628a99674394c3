"""What an erasure removes, and the scrubbing of its words from a release's tables and models."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from topictrail.events.activities import as_activities
from topictrail.readers.distinct import map_distinct
from topictrail.shop.erasure import Traces
from topictrail.workspace.atomic import replacing
from topictrail.workspace.files import read, rewrite, scan

ERASED = "(erased)"
_VOCABULARIES = ("terms.parquet", "categories.parquet")
_USERS_OWN = ("catalogue.parquet", "document_themes.parquet")
"""Their columns are the user's, whatever they are called."""
_NAMING = ("name", "suggested_name")


@dataclass
class Erased:
    """All that each store must lose."""

    people: Traces = field(default_factory=Traces)
    visitors: set[str] = field(default_factory=set)
    """The ids that releases show them under, their devices' included."""
    kept_users: set[str] = field(default_factory=set)
    """Others, who have logged in on a device whose id was given."""
    words: set[str] = field(default_factory=set)
    """Their activities and categories that too few others have used."""
    documents: set[str] = field(default_factory=set)
    fingerprints: set[str] = field(default_factory=set)
    """Of whatever else is now known to be theirs, and must be skipped in later input."""
    rows: int = 0
    """How many stored rows are theirs."""
    members: set[str] = field(default_factory=set)
    """Their ids that a campaign had."""
    posted: Counter[str] = field(default_factory=Counter)
    """How many events had been posted to the service, by the fingerprint of their id."""


def scrub_words(folder: Path, words: set[str]) -> None:
    """Take words out of a release, or its models. A vocabulary keeps their places, so that numbers still line up."""
    if not words:
        return
    for path in folder.rglob("record.json"):
        record = json.loads(path.read_bytes())
        if (names := [_scrubbed_name(name, words) for name in record.get("names", [])]) != record.get("names", []):
            with replacing(path) as temporary:
                temporary.write_text(json.dumps(record | {"names": names}, indent=1), "utf-8")
    # A collection's own vocabulary goes last, since it tells an interrupted erasure what the words were.
    for path in sorted(filter(Path.is_file, folder.rglob("*.parquet")), key=lambda path: "term-counts" in path.parts):
        columns = [
            name for name in scan(path).collect_schema() if re.match("term|search|categor|(suggested_)?name$", name)
        ]
        if columns and path.name not in _USERS_OWN and path.parent.name != "corpus":
            table = read(path)
            if not (clean := _scrubbed(table, path.name, columns, words)).equals(table):
                rewrite(path, clean)


def _scrubbed_name(name: str, words: set[str]) -> str:
    """A name is terms with commas between them, which may have commas of their own, and perhaps an id."""
    terms = re.sub(r" \(\d+\)$", "", name).split(", ")
    runs = (", ".join(terms[start:end]) for start in range(len(terms)) for end in range(len(terms), start, -1))
    for word in (run for run in runs if run in words):
        name = re.sub(rf"(?:^|(?<=, )){re.escape(word)}(?=, | \(\d+\)$|$)", ERASED, name)
    return name


def _scrubbed(table: pl.DataFrame, file: str, columns: list[str], words: set[str]) -> pl.DataFrame:
    def is_erased(text: str) -> bool:
        return not words.isdisjoint([text, *as_activities([text])])

    for name in (name for name in columns if table.schema[name] == pl.String):
        values = table[name]
        if name in _NAMING:
            table = table.with_columns(map_distinct(values, lambda text: _scrubbed_name(text, words), pl.String))
        elif name == "search":
            table = table.filter(~values.str.split(" ").list.eval(pl.element().is_in(list(words))).list.any())
        elif (erased := map_distinct(values, is_erased, pl.Boolean).fill_null(False)).any():
            if file in _VOCABULARIES:
                placeholder = pl.format("(erased {})", pl.int_range(pl.len()))
                table = table.with_columns(pl.when(erased).then(placeholder).otherwise(name).alias(name))
            else:
                table = table.filter(~erased) if name == "term" else table.with_columns(values.set(erased, ERASED))
    return table
