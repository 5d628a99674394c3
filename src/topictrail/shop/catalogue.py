"""A shop's own table of which item or URL is in which category."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote_plus

import polars as pl

from topictrail.errors import InputError
from topictrail.events.urls import ORIGIN
from topictrail.readers.tables.columns import CATALOGUE
from topictrail.readers.tables.table import Table, open_table
from topictrail.settings import TableSettings

_SCHEMA = {"item": pl.String, "url": pl.String, "category": pl.String}
_MOST_PATTERNS = 2000
_REGEX = re.compile(r"[\^$\\(\[|]|\.[*+]")
_NO_ID = r"[?&](?![^=&]*(?:id|sku|product|item|variant|code)=|p=)[^=&]*=\d+(?=&|$)"
"""A number under another name, such as a page's, is no item."""


def read_catalogue(out: Path, path: Path | None, signature: str | None, settings: TableSettings) -> None:
    """Read the catalogue, if there is one. The file's `signature` stands for its content in the cache key."""
    table = _entries(open_table(path, CATALOGUE, settings)) if path else pl.DataFrame(schema=_SCHEMA)
    try:
        if len(Catalogue(table).patterns) > _MOST_PATTERNS:
            raise InputError(f"{path}: over {_MOST_PATTERNS:,} URL patterns. Plain paths and items have no limit.")
    except re.error as error:
        raise InputError(f"{path}: the URL pattern {error.pattern!r} is not a regular expression ({error}).") from None
    table.write_parquet(out / "catalogue.parquet")


def _entries(table: Table) -> pl.DataFrame:
    """Return one row for each id and name of an item, so that orders and events may use any of them."""
    names = {f"item {place}": [place] for place in table.roles.get("item", [])}
    table = replace(table, header=table.header._replace(roles=table.roles | names))
    none = pl.DataFrame(schema=dict.fromkeys([*_SCHEMA, "categories", "parent"], pl.String))
    rows = pl.concat([none, *table.batches()], how="diagonal")
    # Platforms list paths, such as "Sale, Clothing > Shirts". The end of the longest says most.
    paths = (
        pl.col("categories")
        .str.split(",")
        .list.eval(pl.element().sort_by(pl.element().str.count_matches("[>/]"), descending=True, maintain_order=True))
    )
    deepest = paths.list.first().str.extract(r"([^>/]*)$").str.strip_chars().replace("", None)
    rows = rows.with_columns(pl.coalesce("category", deepest), item=pl.concat_list(list(names) or "item"))
    rows = rows.explode("item").drop_nulls("line")
    # A variant's row leaves the category to its product's.
    products = rows.drop_nulls("category").select(parent="item", inherited="category").unique("parent", keep="first")
    rows = rows.with_columns(pl.col("parent").str.strip_prefix("id:")).join(
        products, "parent", "left", maintain_order="left"
    )
    entries = rows.select("item", "url", pl.coalesce("category", "inherited")).drop_nulls("category")
    return entries.filter(pl.coalesce("item", "url").is_not_null()).unique(maintain_order=True)


class Catalogue:
    """A URL entry is a path (which covers all below it), a glob with `*`, or a regular expression."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.items: dict[str, str] = {}
        self.paths: dict[str, str] = {}
        self.patterns: list[tuple[re.Pattern[str], str]] = []
        urls = set()
        for item, url, category in table.iter_rows():
            if item:
                self.items.setdefault(item.casefold(), category)
            if url in urls:
                continue
            urls.add(url)
            if url and _REGEX.search(url):
                self.patterns.append((re.compile(url, re.IGNORECASE), category))
            elif url and "*" in url:
                self.patterns.append((re.compile(".*".join(map(re.escape, _plain(url).split("*")))), category))
            elif url:
                self.paths.setdefault(_plain(url).strip("/"), category)

    def category(self, url: str | None, item: str | None, alias: str | None) -> str | None:
        # Shopify and WooCommerce write a variant's name as "Product - Variant".
        for name in filter(None, (item, alias, (alias or "").rpartition(" - ")[0])):
            if found := self.items.get(name.casefold()):
                return found
        if not url:
            return None
        plain = _plain(url)
        segments = plain.partition("?")[0].strip("/").split("/")
        paths = [plain.strip("/"), *("/".join(segments[:end]) for end in range(len(segments), 0, -1))]
        by_path = (self.paths.get(path) for path in paths)
        by_pattern = (category for pattern, category in self.patterns if pattern.search(plain))
        by_item = (self.items.get(piece) for piece in reversed(re.split(r"[/?&=]", re.sub(_NO_ID, "", plain))))
        return next((found for search in (by_path, by_pattern, by_item) for found in search if found), None)

    def fill(self, urls: pl.Series, items: pl.Series, aliases: pl.Series, categories: pl.Series) -> pl.Series:
        """Return `categories`, with the missing ones looked up."""
        if not (self.items or self.paths or self.patterns):
            return categories
        missing = categories.is_null().arg_true()
        found = list(map(self.category, *(own.gather(missing).to_list() for own in (urls, items, aliases))))
        return categories.clone().scatter(missing, pl.Series(found, dtype=pl.String))


def _plain(url: str) -> str:
    return unquote_plus(re.sub(ORIGIN, "", url)).casefold()
