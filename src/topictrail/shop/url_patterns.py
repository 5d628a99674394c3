"""Suggest the URL patterns of a shop's purchase, cart, checkout and search pages, from the URLs that it has."""

import polars as pl

_LIKELY = {
    "purchase_url": (
        r"thank[-_]?(?:s|you)|order[-_/]?(?:complete|confirm|receiv|success|placed)|checkout/(?:\w+/)?"
        r"(?:complete|success|confirm|finish)|receipt|danke|merci"
    ),
    "cart_url": r"add[-_]?to[-_]?(?:cart|basket|bag)|(?:cart|basket|bag|warenkorb|panier)/add",
    "checkout_url": r"checkouts?(?:/(?:shipping|address|payment|information|onepage))?|kasse|caisse",
    "search_url": r"search|suche|recherche|[?&]q=",
}


def commonest_shapes(pages: pl.DataFrame, most: int) -> pl.DataFrame:
    """Return the `shape` and `hits` of the commonest kinds of URL, from a table of `url` and `hits`."""
    shapes = pages.group_by(shape=_shape(pl.col("url"))).agg(pl.col("hits").sum())
    return shapes.sort("hits", "shape", descending=[True, False]).head(most)


def _shape(url: pl.Expr) -> pl.Expr:
    """Cut a URL down to two folders and its first parameter, with a star for each folder that looks like an id."""
    path = url.str.replace(r"\?.*", "").str.replace_all(r"/[^/]*[\d%][^/]*", "/*")
    return path.str.replace(r"^((?:/[^/]+){2})/.+", "$1/…") + url.str.extract(r"(\?[\w-]+=)").fill_null("")


def likely_patterns(pages: pl.DataFrame) -> dict[str, tuple[str, int]]:
    likely = {}
    for setting, pattern in _LIKELY.items():
        stem = pl.col("url").str.extract(f"(?i)^([^?]*?(?:{pattern})[a-z]*)")
        escaped = stem.str.replace_all(r"[.?+*()\[\]{}|^$\\]", r"\$0")
        general = escaped.str.replace_all(r"/[^/]*\d{2}[^/]*/", "/[^/]+/")
        if len(found := pages.group_by(stem=general).agg(pl.col("hits").sum()).drop_nulls()):
            best, hits = found.sort("hits", "stem", descending=[True, False]).row(0)
            likely[setting] = (f"^{best}", hits)
    return likely
