"""What can be recommended, and which product a page or an order's line is about.

A product is all that has one name, so its variants are one. Its `item` is the id of the variant that sells most.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from topictrail.events.activities import ITEM_KEYS
from topictrail.events.urls import ORIGIN
from topictrail.models.prediction.history import last_marked
from topictrail.readers.distinct import on_distinct
from topictrail.recommendation.product_pages import as_key, product_pages
from topictrail.shop.catalogue import plain_urls
from topictrail.shop.pages import Pages
from topictrail.shop.preparation import Shop
from topictrail.shop.vocabulary import Standing
from topictrail.workspace.files import read, rewrite

_AFTER_A_NAME = r" [|–—·-] .*"
"""A page's title often goes on with the shop's name."""

_ITEM_KEY = rf"^(?:{'|'.join(ITEM_KEYS)})="
_NAMES = ("item", "name")


@dataclass(frozen=True)
class Products:
    table: pl.DataFrame
    """`item`, `name`, `available`, and `shared`.

    One that is not shared is known from a single person, and may be named for them. Only its viewers are shown it.
    """
    keys: pl.DataFrame
    """Each `key` that a `product` goes by, sorted."""

    @classmethod
    def none(cls) -> Products:
        table = pl.DataFrame(schema={"item": pl.String, "name": pl.String, "available": pl.Boolean})
        return cls(table.with_columns(shared=True), pl.DataFrame(schema={"key": pl.String, "product": pl.Int32}))

    @classmethod
    def load(cls, folder: Path) -> Products:
        return cls(read(folder / "products.parquet").rechunk(), read(folder / "keys.parquet").rechunk())

    def save(self, folder: Path) -> None:
        rewrite(folder / "products.parquet", self.table)
        rewrite(folder / "keys.parquet", self.keys)

    @cached_property
    def are_pages(self) -> bool:
        """Whether the data named no items, so that each product is the path of its page."""
        return bool(len(self.table)) and bool(self.table["item"].str.starts_with("/").all())

    def named(self, *texts: pl.Series) -> np.ndarray:
        """Return the product that the first of some columns to name one names, or -1."""
        found, known = np.full(len(texts[0]), -1, np.int32), self.keys
        for column in reversed([column for column in texts if column.count() and len(known)]):
            keys = on_distinct(column, lambda distinct: pl.select(as_key(pl.lit(distinct))).to_series())
            nearest = known[known["key"].search_sorted(keys).clip(0, len(known) - 1)]
            found = np.where(nearest["key"].eq_missing(keys), nearest["product"], found)
        return found

    def of_lines(self, lines: pl.DataFrame) -> np.ndarray:
        return self.named(lines["name"], lines["item"])

    def of_pages(self, pages: Pages) -> np.ndarray:
        """Return each page's product: by its item, or else a piece of its URL, its path, or its title."""
        ids = pages.terms.str.replace(_ITEM_KEY, "=")
        # A short number on its own may as well be a page's or a size.
        ids = ids.set(ids.str.contains(r"^\d{1,2}$|.="), None)
        starts, entries, columns, _ = pages.activities
        by_piece = last_marked(
            starts, entries, np.append(self.named(ids), np.int32(-1))[columns], np.arange(len(starts) - 1)
        )
        if self.are_pages:
            return by_piece
        url, item, alias = pages.columns("url", "item", "item_alias")
        by_item, rest = self.named(item), by_piece < 0
        path, title = url.filter(rest).str.replace(r"[?#].*", ""), alias.filter(rest)
        by_piece[rest] = self.named(path, title, title.str.replace(_AFTER_A_NAME, ""))
        return np.where(by_item >= 0, by_item, by_piece)

    def with_new(self, pages: Pages) -> Products:
        """Add after these the items of the pages that are about none of them."""
        new = (
            self.new_items(pages, self.of_pages(pages))
            .drop_nulls("key")
            .unique("key", keep="first", maintain_order=True)
        )
        new = new.with_row_index("product", len(self.table)).cast({"product": pl.Int32})
        keys = pl.concat([self.keys, *(new.select(key=as_key(pl.col(name)), product="product") for name in _NAMES)])
        table = pl.concat([self.table, new.select(*_NAMES, available=True, shared=False)])
        return Products(table, keys.drop_nulls().unique("key", keep="first").sort("key"))

    def new_items(self, pages: Pages, products: np.ndarray) -> pl.DataFrame:
        """Return for each page the `key`, `item` and `name` of its item, if it has one and its product is -1."""
        is_new = pl.lit(pl.Series((products < 0) & (not self.are_pages)))
        rows = pages.columns("item", "item_alias").select(pl.when(is_new, pl.col("item").is_not_null()).then(pl.all()))
        return rows.select(as_key(pl.col("item")).alias("key"), *_id_and_name()).rename({"id": "item"})

    def without(self, words: set[str]) -> Products:
        """Blank the products that go by any of some words. They keep their places, and are never recommended."""
        erased = self.named(pl.Series(list(words), dtype=pl.String).str.replace(_ITEM_KEY, ""))
        is_kept = ~pl.int_range(pl.len()).is_in(erased.tolist())
        table = self.table.with_columns(pl.when(is_kept).then(pl.col(_NAMES)), pl.col("available") & is_kept)
        return Products(table, self.keys.filter(~pl.col("product").is_in(erased.tolist())))


def find_products(shop: Shop, url_encoding: str) -> Products:
    """Return the items of the catalogue, the orders and the events, or else the shop's product pages."""
    pages, catalogue = Pages.load(shop.pages), read(shop.catalogue / "catalogue.parquet")
    listed = catalogue.drop_nulls("id").with_columns(path=pl.col("url").str.replace(ORIGIN, ""))
    sold, viewed = _sold(read(shop.orders / "order_lines.parquet")), _viewed(pages)
    rows = pl.concat([sold, listed.select("id", "name", "available"), viewed], how="diagonal")
    if rows.is_empty():
        rows = product_pages(pages, Pages.load(shop.all_pages), url_encoding)
        rows = rows.with_columns(product=as_key(pl.col("slug")))
        keys = rows.select("product", key="product")
    else:
        # An id's name is the catalogue's, if that has it under any of its ids.
        in_catalogue = (listed.select(id=id, name=pl.coalesce("variant_of", "name")) for id in ("id", "item"))
        names = pl.concat([*in_catalogue, sold, viewed.drop("shared")]).drop_nulls().unique("id", keep="first")
        rows = rows.join(names.rename({"name": "usual_name"}), "id", "left", maintain_order="left")
        rows = rows.with_columns(product=pl.coalesce(as_key(pl.col("usual_name")), as_key(pl.col("id"))))
        aliases = rows.join(listed.select("id", "path", "item"), "id", "left", maintain_order="left")
        spellings = ("product", "id", "name", "item", "path")
        keys = pl.concat(aliases.select("product", key=as_key(pl.col(name))) for name in spellings)
    table = _best_variants(rows.drop_nulls("product")).sort("product").with_row_index("number")
    keys = keys.drop_nulls().unique("key", keep="first").join(table.select("product", "number"), "product")
    keys = keys.select("key", product=pl.col("number").cast(pl.Int32)).sort("key")
    products = Products(table.select(*_NAMES, "available", "shared"), keys)
    return _without_paths(products, pages, catalogue.filter(pl.col("id").is_null(), ~pl.col("available"))["url"])


def _best_variants(rows: pl.DataFrame) -> pl.DataFrame:
    """Return for each product its first row that is available, or else its first."""
    # The catalogue's word on a variant holds for it, and for any that it does not list if all that it lists are out.
    stated, is_shared = pl.col("available"), pl.col("shared").fill_null(True).any().over("product")
    available = pl.coalesce(stated.max().over("id"), stated.max().over("product"), True)
    rows = rows.with_columns(available, is_shared, is_stated=stated.max().over("id").is_not_null())
    best = rows.sort("available", "is_stated", descending=True, maintain_order=True).unique("product", keep="first")
    return best.select("product", "available", "shared", item="id", name="usual_name")


def _without_paths(products: Products, pages: Pages, urls: pl.Series) -> Products:
    """Make unavailable the products of the pages at some URLs."""
    if urls.is_empty():
        return products
    paths, given = (
        plain_urls(each).str.replace(r"(?s)\?.*", "").str.strip_chars("/")
        for each in (pages.columns("url")["url"], urls)
    )
    withdrawn = products.of_pages(pages)[paths.is_in(given.implode()).fill_null(False).to_numpy()]
    available = pl.col("available") & ~pl.int_range(pl.len()).is_in(withdrawn.tolist())
    return replace(products, table=products.table.with_columns(available))


def _sold(lines: pl.DataFrame) -> pl.DataFrame:
    """Return `id` and `name`, best sellers first. What one person alone has bought may be named for them."""
    lines = lines.drop_nulls("item").filter(pl.n_unique("visitor").over("item") > 1)
    names = lines.with_columns(pl.when(pl.n_unique("visitor").over("item", "name") > 1).then("name"))
    return (
        names.group_by("name", id="item")
        .len()
        .sort("len", "id", "name", descending=[True, False, False])
        .select("id", "name")
    )


def _viewed(pages: Pages) -> pl.DataFrame:
    """Return the `id` and `name` of the items that events name, and whether more than one person has seen each."""
    rows = pages.table.drop_nulls("item").group_by("item", "item_alias").agg(pl.sum("hits"))
    rows = rows.sort("hits", "item", "item_alias", descending=[True, False, False])
    shared = pages.terms.filter(pages.is_merchandise & (pages.standing != Standing.FURNITURE)).str.strip_prefix("item=")
    is_shared = as_key(pl.col("item")).is_in(pl.select(as_key(pl.lit(shared))).to_series().implode())
    return rows.unique("item", keep="first", maintain_order=True).select(*_id_and_name(), shared=is_shared).collect()


def _id_and_name() -> tuple[pl.Expr, pl.Expr]:
    """Exports differ in which of `item` and `item_alias` is the name."""
    item, alias = pl.col("item"), pl.col("item_alias")
    is_name = item.str.count_matches(r"\d") < alias.str.count_matches(r"\d")
    return pl.when(is_name).then(alias).otherwise(item).alias("id"), pl.when(is_name).then(item).otherwise(alias).alias(
        "name"
    )
