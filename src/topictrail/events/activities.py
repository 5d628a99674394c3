"""Split a page into activities: the pieces of its URL, and its item, category, brand and search terms."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache, partial
from urllib.parse import unquote_plus

import polars as pl

from topictrail import limits
from topictrail.events.privacy import PERSONAL
from topictrail.events.schema import PAGE_FIELDS
from topictrail.readers.distinct import map_distinct

# Split first and decode after, so that an escaped & separates nothing.
_PIECE = r"[?&;][^&;#]*|/[^/?;#]*"
SEARCH_KEYS = {"q", "s", "k", "query", "search", "keyword", "keywords", "term", "phrase", "searchterm", "text"}
_NAVIGATION_KEYS = {
    "page", "pg", "offset", "limit", "start", "per_page", "pagesize", "sort", "sortby", "sort_by", "orderby", "dir",
    "lang", "submit",
}  # fmt: skip
_NOT_A_WORD = {"true", "false", "yes", "no", "on", "off", "all"}
_LONGEST = 120


def activity_rows(pages: pl.DataFrame, url_encoding: str) -> pl.DataFrame:
    """Return one row for each `page` (its position) and `activity`, in the order that the page has them."""
    numbered = pages.select(PAGE_FIELDS).with_row_index("page")
    pieces = pl.col("url").str.extract_all(_PIECE).list.head(4 * limits.ACTIVITIES_IN_AN_EVENT)
    parts = [_expanded(numbered.select("page", value=pieces).explode("value"), partial(_from_piece, url_encoding))]
    for name in PAGE_FIELDS[1:]:
        if pages[name].count():
            parts.append(_expanded(numbered.select("page", value=name), partial(_from_field, name)))
    rows = pl.concat(parts).sort("page", maintain_order=True).unique(maintain_order=True)
    place = pl.int_range(pl.len())
    first = pl.when(pl.col("page").is_first_distinct()).then(place).forward_fill()
    return rows.filter(place - first < limits.ACTIVITIES_IN_AN_EVENT)


def search_phrase(url: str | None, query: str | None, url_encoding: str) -> str | None:
    """Return what was typed into the search box, if anything was."""
    pairs = (piece[1:].partition("=") for piece in re.findall(_PIECE, url or "") if piece[0] != "/")
    typed = (_decoded(value, url_encoding) for key, _, value in pairs if key.lower() in SEARCH_KEYS)
    return _normal(query or next(typed, ""))[:_LONGEST] or None


def category_activity(category: str) -> str:
    """Return the activity by which a page shows that it is about a category."""
    return next(iter(_from_value("category", _normal(category))), category)


def _expanded(rows: pl.DataFrame, split: Callable[[str], tuple[str, ...]]) -> pl.DataFrame:
    rows = rows.drop_nulls()
    joined = map_distinct(rows["value"], lambda value: "\n".join(split(value)), pl.String)
    return rows.select("page", activity=joined.str.split("\n")).explode("activity").filter(pl.col("activity") != "")


@lru_cache(maxsize=2**17)
def _from_piece(url_encoding: str, piece: str) -> tuple[str, ...]:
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
        return tuple(word for word in value.split() if _is_activity(word))
    return _from_value(name, value)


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
    return " ".join((re.sub(PERSONAL, "", text) if "@" in text else text).replace("<obfuscated>", "").split())


def _is_activity(text: str) -> bool:
    return len(text) <= _LONGEST and any(map(str.isalnum, text))
