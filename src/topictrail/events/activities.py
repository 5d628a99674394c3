"""Split a page into activities: the pieces of its URL, and its item, category, brand and search terms."""

import re
import unicodedata
from collections.abc import Sequence
from functools import partial
from urllib.parse import unquote_plus

import numpy as np
import polars as pl

from topictrail import limits
from topictrail.events.privacy import EMAIL_ADDRESS
from topictrail.events.schema import PAGE_FIELDS
from topictrail.events.url_pieces import url_pieces
from topictrail.models.incidence import Incidence
from topictrail.models.sparse import expand_ranges
from topictrail.models.threads import in_parallel
from topictrail.readers.distinct import factorise, map_distinct, positions, where_matching

SEARCH_KEYS = {"q", "s", "k", "query", "search", "keyword", "keywords", "term", "phrase", "searchterm", "text"}
ITEM_KEYS = ("item", "id", "sku", "product", "item_id", "product_id")
_NAVIGATION_KEYS = {
    "page", "pg", "offset", "limit", "start", "per_page", "pagesize", "sort", "sortby", "sort_by", "orderby", "dir",
    "lang", "submit",
}  # fmt: skip
_NOT_A_WORD = {"true", "false", "yes", "no", "on", "off", "all"}
_LONGEST = 120
_BETWEEN_WORDS = re.compile(r"(?<!\d),|,(?!\d)|[\s;!?¡¿“”„«»()\[\]{}、。「」]")
_AROUND_A_WORD = "\"'‘’.:*-–—…"
_SEARCHED = rf"(?i)^[^?;]*[?;](?:[^&;#]*(?:[&;]|#[^?]*\?))*?(?:{'|'.join(SEARCH_KEYS)})=([^&;#]*)"
"""Whole parameters are skipped, since one's value may be another URL."""
_AN_ID = r"[?&][^=&#]+=[\w.%~-]{8,}"
_IDS_TO_JUDGE = 5
_PAGES_AT_ONCE = 100_000


def tracking_parameters(pages: pl.DataFrame) -> list[str]:
    """Return the parameters whose values are ids that hardly recur, on pages that are seen without them too."""
    url, hits = pl.col("url"), pl.col("hits")
    path = url.str.replace(r"\?.*", "")
    pairs = (
        pages.lazy()
        .filter(url.str.contains(_AN_ID))
        .select(hits, path=path, pair=url.str.extract_all(_AN_ID))
        .collect()
    )
    ids = pairs.explode("pair").filter(pl.col("pair").str.contains(r"=.*\d"))
    ids = ids.with_columns(key=pl.col("pair").str.extract(r"^.([^=]+)"))
    values = ids.group_by("key", pl.col("pair").str.slice(1)).agg(hits.sum())
    keys = values.group_by("key").agg(ids=pl.len(), rare=hits.filter(hits <= 3).sum() / hits.sum())
    keys = keys.filter(pl.col("ids") >= _IDS_TO_JUDGE, pl.col("rare") >= 0.8, ~pl.col("key").is_in(list(SEARCH_KEYS)))
    if keys.is_empty():
        return []
    by_path = ids.join(keys, on="key", how="semi").group_by("key", "path").agg(hits.sum())
    by_path = by_path.join(pages.lazy().group_by(path=path).agg(all_hits=hits.sum()).collect(), on="path")
    # A product's id is on nearly every view of its page.
    optional = hits.filter(hits < 0.9 * pl.col("all_hits")).sum() > hits.sum() / 2
    return sorted(by_path.group_by("key").agg(optional=optional).filter("optional")["key"])


def split_pages(pages: pl.DataFrame, url_encoding: str, tracking: Sequence[str] = ()) -> tuple[pl.Series, Incidence]:
    """Return the activities' names, sorted, and the (pages, activities) matrix, in the order that each page has them.

    URLs repeat their pieces many times over, so the rules for activities are applied to the distinct ones alone.
    """
    parts = in_parallel(partial(_pieces, tracking), list(pages.iter_slices(_PAGES_AT_ONCE)) or [pages])
    pieces = pl.concat(distinct for distinct, _, _ in parts).unique()
    named = map_distinct(pieces, lambda piece: "\n".join(_from_piece(url_encoding, piece)), pl.String).str.split("\n")
    terms = named.explode().filter(named.explode() != "").unique().sort().alias("term")
    by_piece = Incidence.of(np.r_[0, named.list.len().cum_sum()], positions(named.explode(), terms), len(terms))

    def activities(part: tuple[pl.Series, np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        distinct, numbers, counts = part
        found = by_piece.sums(positions(distinct, pieces)[numbers], counts)
        lengths = np.minimum(np.diff(found.indptr), limits.ACTIVITIES_IN_AN_EVENT)
        return lengths, found.indices[expand_ranges(found.indptr[:-1], found.indptr[:-1] + lengths)]

    lengths, entries = map(np.concatenate, zip(*in_parallel(activities, parts), strict=True))
    return terms, Incidence.of(np.r_[0, lengths.cumsum()], entries, len(terms))


def merchandise(pages: pl.DataFrame) -> pl.Series:
    """Return the activities that come from the pages' items, categories and brands."""
    fields = ((name, value) for name in ("item", "category", "brand") for value in pages[name].drop_nulls().unique())
    return pl.Series([activity for field in fields for activity in _from_field(*field)], dtype=pl.String)


def search_phrases(urls: pl.Series, queries: pl.Series, url_encoding: str) -> pl.Series:
    """Return what was typed into the search box on each page, if anything was."""

    def phrase(typed: str) -> str | None:
        return " ".join(_words(_normal(typed)))[:_LONGEST] or None

    in_url = urls.str.extract(_SEARCHED)
    from_url = map_distinct(in_url, lambda value: phrase(_decoded(value, url_encoding)), pl.String)
    return map_distinct(queries, phrase, pl.String).zip_with(queries.fill_null("") != "", from_url)


def category_activity(category: str) -> str:
    """Return the activity by which a page shows that it is about a category."""
    return next(iter(_from_value("category", _normal(category))), category)


def as_activities(texts: Sequence[str]) -> list[str]:
    """Spell what a user has typed as activities are spelled."""
    return [_normal(text).strip("/") for text in texts]


def _pieces(tracking: Sequence[str], pages: pl.DataFrame) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """Return some pages' distinct pieces, each page's in turn, and how many each has. A field's is `name:value`."""
    urls = pages["url"]
    if tracking:
        tracked = rf"([?&])(?:{'|'.join(map(pl.escape_regex, tracking))})=[^&#]*"
        urls = where_matching(urls, tracked, lambda some: some.str.replace_all(tracked, "$1"))
    pieces, counts = url_pieces(urls, 4 * limits.ACTIVITIES_IN_AN_EVENT)
    owners = [np.arange(len(pages)).repeat(counts)]
    for name in (name for name in PAGE_FIELDS[1:] if pages[name].count()):
        pieces.append(f"{name}:" + pages[name].drop_nulls())
        owners.append(pages[name].is_not_null().arg_true().to_numpy())
    (distinct, numbers), owner = factorise(pieces), np.concatenate(owners)
    return distinct, numbers.to_numpy()[owner.argsort(kind="stable")], np.bincount(owner, minlength=len(pages))


def _from_piece(url_encoding: str, piece: str) -> tuple[str, ...]:
    if piece[0].isalpha():
        return _from_field(*piece.split(":", 1))
    if piece[0] == "/":
        segment = re.sub(r"\.(?:s?html?|php|aspx?|jsp|axd|do)$", "", _normal(_decoded(piece[1:], url_encoding)))
        return tuple(part.strip() for part in segment.split(",") if _is_activity(part.strip()))
    key, equals, value = (_normal(_decoded(part, url_encoding)) for part in piece[1:].partition("="))
    if key in _NAVIGATION_KEYS:
        return ()
    if key in SEARCH_KEYS and equals:
        return _from_field("query", value)
    return tuple(activity for part in value.split(",") for activity in _from_value(key, part.strip()))


def _from_field(name: str, value: str) -> tuple[str, ...]:
    value = _normal(value)
    if name == "query":
        return _words(value)
    return _from_value(name, value)


def _words(search: str) -> tuple[str, ...]:
    return tuple(filter(_is_activity, (word.strip(_AROUND_A_WORD) for word in _BETWEEN_WORDS.split(search))))


def _from_value(key: str, value: str) -> tuple[str, ...]:
    """Return a word without its key, so that `/acme` equals `?brand=acme`, and a number or a yes as `key=value`."""
    if not _is_activity(value):
        return ()
    return (value if any(map(str.isalpha, value)) and value not in _NOT_A_WORD else f"{key}={value}",)


def _decoded(text: str, url_encoding: str) -> str:
    # nginx writes bytes that were sent unescaped as \xNN.
    return unquote_plus(text.replace("\\x", "%"), url_encoding)


def _normal(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold()
    return " ".join((EMAIL_ADDRESS.sub("", text) if "@" in text else text).replace("<obfuscated>", "").split())


def _is_activity(text: str) -> bool:
    return len(text) <= _LONGEST and any(map(str.isalnum, text))
