"""A shop's own table of which item or URL is in which category."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from topictrail.errors import InputError
from topictrail.events.urls import ORIGIN
from topictrail.models.threads import spans
from topictrail.readers.distinct import factorise, map_distinct, on_distinct, where_matching
from topictrail.readers.remote import Location, on_disk
from topictrail.readers.tables import stock
from topictrail.readers.tables.columns import CATALOGUE
from topictrail.readers.tables.table import Table, open_table
from topictrail.settings import TableSettings

_SCHEMA: dict[str, Any] = dict.fromkeys(["item", "url", "category", "name", "id", "variant_of"], pl.String)
_SCHEMA |= {"available": pl.Boolean}
_MOST_PATTERNS = 2000
_REGEX = r"[\^$\\(\[|]|\.[*+]"
_ID_KEYS = ("id", "sku", "product", "item", "variant", "code")
_URLS_AT_ONCE = 100_000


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
        table = table.drop_nulls("category")
        items = table.filter(pl.col("item") != "")
        self.items = _by_key(map_distinct(items["item"], _folded, pl.String), items["category"])
        urls = table.filter(pl.col("url") != "").unique("url", keep="first", maintain_order=True)
        urls = urls.select(
            "url", "category", plain=plain_urls(urls["url"]), is_regex=pl.col("url").str.contains(_REGEX)
        )
        is_pattern = pl.col("is_regex") | pl.col("url").str.contains("*", literal=True)
        self.patterns = [
            ("(?i)" + (url if is_regex else ".*".join(map(pl.escape_regex, plain.split("*")))), category)
            for url, category, plain, is_regex in urls.filter(is_pattern).rows()
        ]
        paths = urls.filter(~is_pattern)
        self.paths = _by_key(paths["plain"].str.strip_chars("/"), paths["category"])
        self._depths = (self.paths["key"].str.count_matches("/").unique().sort(descending=True) + 1).to_list()

    @classmethod
    def empty(cls) -> Catalogue:
        return cls(pl.DataFrame(schema=_SCHEMA))

    def fill(self, urls: pl.Series, items: pl.Series, aliases: pl.Series, categories: pl.Series) -> pl.Series:
        """Return `categories`, with the missing ones looked up: by item, path, pattern, or an item in the URL."""
        if not (len(self.items) or len(self.paths) or self.patterns):
            return categories
        missing = categories.is_null().arg_true()
        plain = plain_urls(urls.gather(missing))
        # Shopify and WooCommerce write a variant's name as "Product - Variant".
        names = items.gather(missing), aliases.gather(missing), aliases.gather(missing).str.extract(r"(?s)^(.*) - ")
        by_item = (_looked_up(map_distinct(name, _folded, pl.String), self.items) for name in names)
        # Polars' engine takes linear time, whatever the pattern and the URL.
        by_pattern = (
            pl.when(pl.lit(plain).str.contains(pattern)).then(pl.lit(name)) for pattern, name in self.patterns
        )
        found = pl.select(pl.coalesce(*by_item, *self._by_path(plain), *by_pattern, self._by_piece(plain)))
        return categories.clone().scatter(missing, found.to_series())

    def _by_path(self, urls: pl.Series) -> Iterator[pl.Series]:
        """Yield the category of each whole URL, and then of its path, cut to fewer and fewer segments."""
        if len(self.paths):
            yield _looked_up(urls.str.strip_chars("/"), self.paths)
            paths, numbers = factorise(urls.str.splitn("?", 2).struct[0].str.strip_chars("/"))
            for depth in self._depths:
                yield _looked_up(paths.str.split("/").list.head(depth).list.join("/"), self.paths).gather(numbers)

    def _by_piece(self, urls: pl.Series) -> pl.Series:
        """Return the category of the last item that each URL names."""
        found = urls.clear(len(urls))
        for rows in spans(len(urls) if len(self.items) else 0, _URLS_AT_ONCE):
            spaced = urls[rows].str.replace_many(["?", "&"], ["/"]).fill_null("").str.split("/")
            pieces = pl.DataFrame({"row": range(rows.start, rows.stop), "piece": spaced}).explode("piece")
            pieces = pieces.with_columns(category=on_distinct(pieces["piece"], self._of_pieces))
            last = pieces.drop_nulls().unique("row", keep="last", maintain_order=True)
            found.scatter(last["row"], last["category"])
        return found

    def _of_pieces(self, pieces: pl.Series) -> pl.Series:
        # A number under another name, such as a page's, is no item.
        is_id = pieces.str.contains(rf"(?:^p?|{'|'.join(_ID_KEYS)})=[^=]*$") | ~pieces.str.contains(r"=\d+$")
        return _looked_up(pieces.set(~is_id, None).str.replace("(?s).*=", ""), self.items)


def plain_urls(urls: pl.Series) -> pl.Series:
    """Return URLs without their origin, decoded and in lower case."""
    local = where_matching(urls, "//", lambda some: some.str.replace(ORIGIN, ""))
    # Only escapes and letters beyond ASCII need Python, and those of a path's segment recur in many URLs.
    return where_matching(local.str.replace_all("+", " ", literal=True), r"%|[^\x00-\x7f]", _decoded).str.to_lowercase()


def _decoded(urls: pl.Series) -> pl.Series:
    parts = urls.str.extract_all(r"[^/?&]+|[/?&]+").to_frame("part").with_row_index().explode("part")
    parts = parts.with_columns(map_distinct(parts["part"], lambda part: _folded(unquote(part)), pl.String))
    return parts.group_by("index", maintain_order=True).agg(pl.col("part").str.join(""))["part"]


def _folded(text: str) -> str:
    """A Mac may save an accent apart from its letter."""
    return unicodedata.normalize("NFC", text).casefold()


def _by_key(keys: pl.Series, categories: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"key": keys, "category": categories}).unique("key", keep="first").sort("key").rechunk()


def _looked_up(keys: pl.Series, known: pl.DataFrame) -> pl.Series:
    """Return each key's category. The `known` keys are sorted, so a few are found without a pass over them all."""
    if known.is_empty():
        return keys.clear(len(keys))
    nearest = known[known["key"].search_sorted(keys).clip(0, len(known) - 1)]
    return nearest["category"].set(nearest["key"].ne_missing(keys), None)
