"""A shop's own table of which item or URL is in which category."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus

import polars as pl

from topictrail.errors import InputError
from topictrail.events.urls import ORIGIN
from topictrail.readers.distinct import map_distinct
from topictrail.readers.remote import Location, on_disk
from topictrail.readers.tables import stock
from topictrail.readers.tables.columns import CATALOGUE
from topictrail.readers.tables.table import Table, open_table
from topictrail.settings import TableSettings

_SCHEMA: dict[str, Any] = dict.fromkeys(["item", "url", "category", "name", "id", "variant_of"], pl.String)
_SCHEMA |= {"available": pl.Boolean}
_MOST_PATTERNS = 2000
_REGEX = re.compile(r"[\^$\\(\[|]|\.[*+]")
_ID_KEYS = ("id", "sku", "product", "item", "variant", "code")
_DEEPEST_PATH = 20


def read_catalogue(out: Path, path: Location | None, signature: str | None, settings: TableSettings) -> None:
    """Read the catalogue, if there is one. The file's `signature` stands for its content in the cache key."""
    with on_disk([path] if path else [], out.parent) as files:
        table = _entries(open_table(files[0], CATALOGUE, settings)) if files else pl.DataFrame(schema=_SCHEMA)
    patterns = Catalogue(table).patterns
    if len(patterns) > _MOST_PATTERNS:
        raise InputError(f"{path}: over {_MOST_PATTERNS:,} URL patterns. Plain paths and items have no limit.")
    for pattern, _ in patterns:
        try:
            pl.Series([""]).str.contains(pattern)
        except pl.exceptions.PolarsError as error:
            cause = next((line for line in str(error).splitlines() if line.startswith("error")), "error")
            raise InputError(f"{path}: the URL pattern {pattern[4:]!r} cannot be used ({cause}).") from None
    table.write_parquet(out / "catalogue.parquet")


def _entries(table: Table) -> pl.DataFrame:
    """Return one row for each id and name of an item, so that orders and events may use any of them.

    A row with no item or URL names a category.
    """
    names = {f"item {place}": [place] for place in table.roles.get("item", [])}
    table = replace(table, header=table.header._replace(roles=table.roles | names))
    none = pl.DataFrame(
        schema=dict.fromkeys(
            [*_SCHEMA, "categories", "parent", "category_id", "category_name", *stock.ROLES], pl.String
        )
    )
    rows = pl.concat([none, *table.batches()], how="diagonal")
    # Platforms list paths, such as "Sale, Clothing > Shirts". The end of the longest says most.
    paths = (
        pl.col("categories")
        .str.split(",")
        .list.eval(pl.element().sort_by(pl.element().str.count_matches("[>/]"), descending=True, maintain_order=True))
    )
    deepest = paths.list.first().str.extract(r"([^>/]*)$").str.strip_chars().replace("", None)
    rows = rows.with_columns(pl.coalesce("category", deepest), item=pl.concat_list(list(names) or "item"))
    in_stock, id = stock.is_in_stock("stock_tracker" in table.roles), pl.col("item").list.drop_nulls().list.first()
    rows = rows.with_columns(id=id, in_stock=in_stock, withdrawn=stock.is_withdrawn())
    rows = rows.explode("item").drop_nulls("line")
    # A variant's row leaves the category, the name and the status to its product's.
    products = rows.group_by(parent="item").agg(
        pl.col("withdrawn").first().name.suffix("_too"),
        inherited=pl.col("category").drop_nulls().first(),
        product=pl.coalesce("name", "id").first(),
    )
    rows = rows.with_columns(pl.col("parent").str.strip_prefix("id:"))
    rows = rows.join(products, "parent", "left", maintain_order="left")
    available = pl.when(pl.col("withdrawn") | pl.col("withdrawn_too")).then(False).otherwise("in_stock")
    category = pl.coalesce("category", "inherited")
    entries = rows.select("item", "url", category, "name", "id", variant_of="product", available=available)
    entries = entries.filter(pl.coalesce("item", "url").is_not_null())
    named = rows.filter(pl.col("category_id") != pl.col("category_name")).select(
        category="category_id", name="category_name"
    )
    return pl.concat([entries, named], how="diagonal").unique(maintain_order=True)


class Catalogue:
    """A URL entry is a path (which covers all below it), a glob with `*`, or a regular expression."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.items: dict[str, str] = {}
        self.paths: dict[str, str] = {}
        self.patterns: list[tuple[str, str]] = []
        urls = set()
        for item, url, category in table.select("item", "url", "category").drop_nulls("category").iter_rows():
            if item:
                self.items.setdefault(item.casefold(), category)
            if url in urls:
                continue
            urls.add(url)
            if url and _REGEX.search(url):
                self.patterns.append((f"(?i){url}", category))
            elif url and "*" in url:
                self.patterns.append(("(?i)" + ".*".join(map(pl.escape_regex, plain_url(url).split("*"))), category))
            elif url:
                self.paths.setdefault(plain_url(url).strip("/"), category)

    @classmethod
    def empty(cls) -> "Catalogue":
        return cls(pl.DataFrame(schema=_SCHEMA))

    def fill(self, urls: pl.Series, items: pl.Series, aliases: pl.Series, categories: pl.Series) -> pl.Series:
        """Return `categories`, with the missing ones looked up: by item, path, pattern, or an item in the URL."""
        if not (self.items or self.paths or self.patterns):
            return categories
        missing = categories.is_null().arg_true()
        plain = map_distinct(urls.gather(missing), plain_url, pl.String)
        by_item = list(map(self._by_item, items.gather(missing).to_list(), aliases.gather(missing).to_list()))
        # Polars' engine takes linear time, whatever the pattern and the URL.
        by_pattern = (
            pl.when(pl.lit(plain).str.contains(pattern)).then(pl.lit(name)) for pattern, name in self.patterns
        )
        by_path, by_piece = (map_distinct(plain, find, pl.String) for find in (self._by_path, self._by_piece))
        found = pl.select(pl.coalesce(pl.Series(by_item, dtype=pl.String), by_path, *by_pattern, by_piece))
        return categories.clone().scatter(missing, found.to_series())

    def _by_item(self, item: str | None, alias: str | None) -> str | None:
        # Shopify and WooCommerce write a variant's name as "Product - Variant".
        names = filter(None, (item, alias, (alias or "").rpartition(" - ")[0]))
        return next(filter(None, (self.items.get(name.casefold()) for name in names)), None)

    def _by_path(self, url: str) -> str | None:
        segments = url.partition("?")[0].strip("/").split("/", _DEEPEST_PATH)
        paths = [url.strip("/"), *("/".join(segments[:end]) for end in range(len(segments), 0, -1))]
        return next(filter(None, map(self.paths.get, paths)), None)

    def _by_piece(self, url: str) -> str | None:
        # A number under another name, such as a page's, is no item.
        pairs = (piece.rpartition("=") for piece in reversed(re.split("[/?&]", url)))
        values = (
            value for key, _, value in pairs if not (key and value.isdecimal()) or key == "p" or key.endswith(_ID_KEYS)
        )
        return next(filter(None, map(self.items.get, values)), None)


def plain_url(url: str) -> str:
    return unquote_plus(re.sub(ORIGIN, "", url)).casefold()
