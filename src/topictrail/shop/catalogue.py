"""A shop's own table of which item or URL is in which category."""

import re
from pathlib import Path
from urllib.parse import unquote_plus

import polars as pl

from topictrail.errors import InputError
from topictrail.events.urls import ORIGIN
from topictrail.readers.tables.columns import CATALOGUE
from topictrail.readers.tables.table import open_table
from topictrail.settings import TableSettings

_SCHEMA = {"item": pl.String, "url": pl.String, "category": pl.String}
_MOST_PATTERNS = 2000
_REGEX = re.compile(r"[\^$\\(\[|]|\.[*+]")


def read_catalogue(out: Path, path: Path | None, signature: str | None, settings: TableSettings) -> None:
    """Read the catalogue, if there is one. The file's `signature` stands for its content in the cache key."""
    batches = open_table(path, CATALOGUE, settings).batches() if path else ()
    rows = pl.concat([pl.DataFrame(schema=_SCHEMA), *batches], how="diagonal")
    table = rows.select(*_SCHEMA).drop_nulls("category")
    try:
        if len(Catalogue(table).patterns) > _MOST_PATTERNS:
            raise InputError(f"{path}: over {_MOST_PATTERNS:,} URL patterns. Plain paths and items have no limit.")
    except re.error as error:
        raise InputError(f"{path}: the URL pattern {error.pattern!r} is not a regular expression ({error}).") from None
    table.write_parquet(out / "catalogue.parquet")


class Catalogue:
    """A URL entry is a path (which covers all below it), a glob with `*`, or a regular expression."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.items: dict[str, str] = {}
        self.paths: dict[str, str] = {}
        self.patterns: list[tuple[re.Pattern[str], str]] = []
        for item, url, category in table.iter_rows():
            if item:
                self.items.setdefault(item.casefold(), category)
            if url and _REGEX.search(url):
                self.patterns.append((re.compile(url, re.IGNORECASE), category))
            elif url and "*" in url:
                self.patterns.append((re.compile(".*".join(map(re.escape, _plain(url).split("*")))), category))
            elif url:
                self.paths.setdefault(_plain(url).strip("/"), category)

    def category(self, url: str | None, item: str | None) -> str | None:
        if item and (found := self.items.get(item.casefold())):
            return found
        if not url:
            return None
        plain = _plain(url)
        segments = plain.partition("?")[0].strip("/").split("/")
        paths = [plain.strip("/"), *("/".join(segments[:end]) for end in range(len(segments), 0, -1))]
        by_path = (self.paths.get(path) for path in paths)
        by_pattern = (category for pattern, category in self.patterns if pattern.search(plain))
        by_item = (self.items.get(piece) for piece in reversed(re.split(r"[/?&=]", plain)))
        return next((found for search in (by_path, by_pattern, by_item) for found in search if found), None)

    def fill(self, urls: pl.Series, items: pl.Series, categories: pl.Series) -> pl.Series:
        """Return `categories`, with the missing ones looked up."""
        if not (self.items or self.paths or self.patterns):
            return categories
        missing = categories.is_null().arg_true()
        found = list(map(self.category, urls.gather(missing).to_list(), items.gather(missing).to_list()))
        return categories.clone().scatter(missing, pl.Series(found, dtype=pl.String))


def _plain(url: str) -> str:
    return unquote_plus(re.sub(ORIGIN, "", url)).casefold()
