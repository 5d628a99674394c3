"""Tell a shop's product pages from its other pages, where nothing names its items."""

import numpy as np
import polars as pl

from topictrail.events.activities import ITEM_KEYS, split_pages
from topictrail.events.schema import PAGES
from topictrail.readers.distinct import positions
from topictrail.shop.pages import Pages
from topictrail.shop.vocabulary import Standing

_ID = rf"(?i)[?&]((?:{'|'.join(ITEM_KEYS)})=[^&#]+)"
_PRODUCT_ROUTE = rf"(?i)/(?:p|dp|products?|produkte?|items?|artikel|details?)/|{_ID}"
"""As Shopify, WooCommerce, Shopware and Amazon write them."""
_SECTION_ROUTE = (
    r"(?i)/(?:c|cat|categor\w*|kategorie\w*|collections?|browse|filter|search|tags?|brands?|blogs?|news|pages?)/"
)
_ONLY_A_PATH = rf"(?i)^[^?#]*(?:\?(?:{'|'.join(ITEM_KEYS)})=[^&#]+)?$"
_OWN_SHARE, _ROUTED_SHARE = 0.8, 0.05


def as_key(text: pl.Expr) -> pl.Expr:
    """Write an id, a name or a piece of a URL without what differs between them."""
    return text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[^\p{L}\p{N}]", "").replace("", None)


def product_pages(shown: Pages, every: Pages, url_encoding: str) -> pl.DataFrame:
    """Return the `slug` and the usual path (`id`) of each product. `shown` has only the activities that may be shown.

    A product's slug is the rarest piece of nearly every path that has it, which a section's is not.
    """
    url, hits, activity = pl.col("url"), pl.col("hits"), pl.col("activity")
    paths = every.table.filter(pl.col("purchase").is_null()).select(url, hits).drop_nulls().collect()
    is_bare = paths["url"].str.contains(_ONLY_A_PATH)  # Much quicker to ask than to take a URL apart.
    path = url.str.replace(r"[?#].*", "") + ("?" + url.str.extract(_ID)).fill_null("")
    both = pl.concat([paths.lazy().filter(is_bare), paths.lazy().filter(~is_bare).with_columns(path)])
    paths = both.group_by(url).agg(hits.sum()).with_columns(is_routed=url.str.contains(_PRODUCT_ROUTE)).collect()
    has_routes = paths.select(hits.filter("is_routed").sum() >= _ROUTED_SHARE * hits.sum()).item()
    paths = pl.concat([pl.DataFrame(schema=PAGES).drop("hits"), paths.filter(hits > 1)], how="diagonal")
    terms, matrix = split_pages(paths, url_encoding)
    page, uses = np.arange(len(paths)).repeat(np.diff(matrix.starts)), matrix.totals(paths["hits"].to_numpy())
    places = positions(terms, shown.terms)
    is_subject = np.append(shown.standing != Standing.FURNITURE, False)[places]
    is_shown = np.bincount(page[(places < 0)[matrix.entries]], minlength=len(paths)) == 0
    pieces = pl.DataFrame({"page": page, "activity": matrix.entries, "uses": uses[matrix.entries]})
    pieces = pieces.filter(is_subject[matrix.entries] & is_shown[page])
    rarest = pieces.group_by("page").agg(pl.all().get(pl.len() - 1 - pl.col("uses").reverse().arg_min()))
    rarest = rarest.hstack(paths.select(url, hits, "is_routed")[rarest["page"]])
    rarest = rarest.filter(hits.sum().over("activity") >= _OWN_SHARE * pl.col("uses"))
    rarest = rarest.with_columns(activity=terms.gather(rarest["activity"]))
    rarest = rarest.filter("is_routed") if has_routes else _unlike_sections(rarest)
    usual = rarest.filter(hits == hits.max().over("activity")).sort(-hits, "url")
    usual = usual.unique("activity", keep="first", maintain_order=True)
    slug = activity.str.replace(".*=", "")
    return usual.select(slug=slug, id=url, usual_name=pl.lit(None, pl.String), available=True, shared=True)


def _unlike_sections(pages: pl.DataFrame) -> pl.DataFrame:
    """A product is named by a number or by several words, where a section or a basket takes one or two."""
    slug = pl.col("activity").str.replace(r"\.\w*\W*$", "")
    is_specific = (
        slug.str.contains(r"\d")
        | (slug.str.count_matches(r"\p{L}{2,}") >= 3)
        | slug.str.contains(r"[\p{Han}\p{Katakana}]{5}")
    )
    return pages.filter(is_specific, ~pl.col("url").str.contains(_SECTION_ROUTE))
