"""Who an event is from: a user id, a cookie or device id, or a pseudonym of an address and browser."""

import hashlib
import re
from collections.abc import Iterable
from datetime import timedelta

import polars as pl
import polars_hash
from xxhash import xxh3_64_intdigest

from topictrail.events.addresses import client_addresses
from topictrail.events.blake2 import keyed_digests
from topictrail.readers.distinct import map_distinct, on_distinct

_VISITOR_COOKIES = {
    "visitor_?id|vid": "a shop's own",
    "_shopify_y": "Shopify",
    "_ga": "Google Analytics",
    r"_pk_id[\w.]*": "Matomo",
    r"_sp_id[\w.]*": "Snowplow",
    "ajs_anonymous_id": "Segment",
    "uid": "nginx",
}
"""The first that a request has is taken. A server sets its cookies before a script can, so those come first."""
_PREFERENCE_COOKIES = (
    r"curr|lang|locale|count|region|store|consent|theme|zone|variant|cart|logged|(?:^|_)(?:ab|tz)(?:_|$)"
)
STAND_INS = (
    r"(?i)^(?:|-+|-1(?:\.0)?|0\.0|0{4}[0-]*|undefined|null|nil|none|nan|n/a|false|true|unknown|anon|anonymous|guest|deleted"
    r"|not[-_ ]?(?:set|logged[-_ ]?in)|logged[-_ ]?out|\[object object\]|\{\{.*\}\}|\"\")$"
)
"""What programs write where they have no id."""
PSEUDONYM = "^[0-9a-f]{16}$"
"""Some cookies and user ids look the same."""
GA_PREFIX = r"^GA\d\.\d+(?:-\d+)?\.(\d+\.\d+)$"
GA_ID = r"^\d+\.\d+$"
GA_STARTS = ("", "GA1.1.", "GA1.2.", "GA1.3.", "GA1.4.")
"""What may stand before one: nothing in an export, and the rest in the `_ga` cookie."""
_MOST_DEVICES = 20
_AT_ONCE = timedelta(minutes=10)


def hash_of_id(text: str) -> int:
    return xxh3_64_intdigest(text.encode())


def stable_hash(texts: pl.Series) -> pl.Series:
    """Hash texts to 64 bits. Unlike Polars' own hash, it is the same in every version, so it can be stored."""
    return texts.to_frame().select(polars_hash.col(texts.name).nchash.xxh3_64()).to_series()


def as_exported(id: str) -> str:
    """Return an id as the tables hold it, if it is the `_ga` cookie's value."""
    return re.sub(GA_PREFIX, r"\1", id)


def spellings(ids: Iterable[str]) -> list[str]:
    """Return the ids, and each of GA4's both as it is exported and as the `_ga` cookie holds it."""
    ids = list(ids)
    bare = [own for text in ids if re.fullmatch(GA_ID, own := as_exported(text))]
    return list(dict.fromkeys([*ids, *(start + own for start in GA_STARTS for own in bare)]))


def without_stand_ins(rows: pl.DataFrame) -> pl.DataFrame:
    """Blank each `user` and `device` that stands in for an id, and give the `_ga` cookie's as GA4 exports it."""
    for name in ("device", "user"):
        if rows[name].count():
            own = pl.col(name)
            rows = rows.with_columns(_as_id(own))
            if (rows[name] == "0").any():
                # Some shops count their users from 0. That user has about as many rows as others do.
                others = rows.filter(own != "0")[name].unique_counts().max()
                is_busiest = others is not None and (rows[name] == "0").sum() > 2 * others  # type: ignore[operator]
                has_another_id = pl.col("device").is_not_null() if name == "user" else pl.lit(False)
                rows = rows.with_columns(
                    pl.when(own != "0").then(own).when(~has_another_id & (not is_busiest)).then(own)
                )
    return _without_shared(rows, "user", pl.col("device"))


def with_cookies(requests: pl.DataFrame, cookie: str | None) -> pl.DataFrame:
    """Set each request's `device` from the named cookie, or else from a well-known one, or any logged on its own.

    The next best that it has is its `other_cookie`.
    """
    alone = {name.removeprefix("cookie_"): pl.col(name) for name in requests.columns if name.startswith("cookie_")}
    header = requests["cookies"].fill_null(requests["extra"])
    header = header.str.replace_all('":"', "=", literal=True)
    values = []
    for name in [re.sub(r"\\?\W", "[^=]", re.escape(cookie))] if cookie else _VISITOR_COOKIES:
        values += [value for logged, value in alone.items() if re.fullmatch(name, logged, re.IGNORECASE)]
        if header.count() and header.str.contains(key := rf'(?i)(?:^|[;" +]|%20)(?:{name})=').any():
            values.append(pl.lit(header.str.extract(rf'{key}(?:\\?"|\\x22|%22)?([^;" \\]+)')))
    values.append(pl.col("device"))
    if not cookie:
        values += [value for logged, value in alone.items() if not re.search(_PREFERENCE_COOKIES, logged)]
    # Analytics cookies add visit counts and times after the id.
    bare = (value.str.replace(r"^([0-9a-f-]{16,36})\.\d{10}\..*", "$1") for value in values)
    ids = requests.select(_as_id(value).alias(str(place)) for place, value in enumerate(bare))
    device = pl.coalesce(ids.columns)
    others = pl.coalesce(pl.when(pl.col(name) != device).then(name) for name in ids.columns)
    return requests.with_columns(ids.select(device=device, other_cookie=others))


def with_pseudonyms(requests: pl.DataFrame, key: bytes) -> pl.DataFrame:
    """Add the `pseudonym` of each request that has no cookie, or `shows_cookie_first`.

    That is a keyed hash of its address and agent, and is the `device` of a request with no cookie.
    """
    requests = requests.with_columns(client_addresses(requests))
    agents = requests["agent"].fill_null("")
    agents = map_distinct(agents, lambda agent: hashlib.sha256(agent.encode()).hexdigest()[:16], pl.String)
    requests = _without_shared(requests.with_columns(client=requests["address"] + agents), "device", pl.col("client"))
    has_cookie = requests["device"].is_not_null()
    clients = requests["client"].set(has_cookie & ~requests["shows_cookie_first"], None)
    hashed = on_distinct(clients, lambda distinct: keyed_digests(distinct, key, 8))
    requests = requests.with_columns(
        has_cookie=has_cookie, pseudonym=hashed, device=requests["device"].fill_null(hashed)
    )
    return _without_site_password(_without_shared(requests, "user", pl.col("device")))


def _as_id(text: pl.Expr) -> pl.Expr:
    return pl.when(~text.str.contains(STAND_INS)).then(text.str.replace(GA_PREFIX, "$1"))


def _without_shared(rows: pl.DataFrame, name: str, finer: pl.Expr) -> pl.DataFrame:
    """Blank the ids that a large share of all devices or addresses have in common, such as a currency."""
    if min(rows[name].count(), rows.select(finer.count()).item()) < _MOST_DEVICES:
        return rows
    spread = rows.drop_nulls(name).group_by(name).agg(spread=finer.n_unique()).filter(pl.col("spread") >= _MOST_DEVICES)
    if spread.is_empty():
        return rows
    shared = spread.filter(20 * pl.col("spread") >= rows.select(finer.n_unique()).item())[name]
    return rows.with_columns(pl.when(~pl.col(name).is_in(shared.implode())).then(name))


def _without_site_password(requests: pl.DataFrame) -> pl.DataFrame:
    """Blank a Basic-auth name that most devices have, if three of them began to use it at once."""
    if not requests["user"].count():
        return requests
    logins = requests.drop_nulls("user").group_by("user", "device").agg(pl.col("time").min()).sort("time")
    at_once = (pl.col("time").diff(2) <= _AT_ONCE).any() & (2 * pl.len() > requests["device"].n_unique())
    shared = logins.group_by("user").agg(shared=at_once).filter("shared")["user"]
    return requests.with_columns(pl.when(~pl.col("user").is_in(shared.implode())).then("user"))
