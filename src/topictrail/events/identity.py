"""Who made a request: their cookie, or a pseudonym of their address and browser."""

import hashlib
import re

import polars as pl
from xxhash import xxh3_64_intdigest

from topictrail.readers.distinct import map_distinct, on_distinct
from topictrail.readers.logs.format_strings import ADDRESSES

_VISITOR_COOKIES = r"_ga|_shopify_y|_pk_id[^=;]*|_sp_id[^=;]*|ajs_anonymous_id|visitor_?id|vid|uid"
_LOOKS_LIKE_AN_ADDRESS = r"^(?:\d{1,3}(?:\.\d{1,3}){3}|\[?[0-9a-fA-F]*:[0-9a-fA-F]*:)"
_LOCAL = r"^(?:10\.|127\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|::1$|f[cde][0-9a-f]{2}:)"


def stable_hash(texts: pl.Series) -> pl.Series:
    """Hash texts to 64 bits. Unlike Polars' own hash, it is the same in every version, so it can be stored."""
    return map_distinct(texts, lambda text: xxh3_64_intdigest(text.encode()), pl.UInt64)


def identify(requests: pl.DataFrame, key: bytes, cookie: str | None) -> pl.DataFrame:
    """Give each request a `device`: its cookie, else a keyed hash of address and agent (which is `weak`)."""
    names = re.escape(cookie).replace("\\ ", " ") if cookie else f"(?i:{_VISITOR_COOKIES})"
    # Analytics cookies add visit counts and times after the id.
    value = pl.coalesce("cookies", "extra").str.extract(rf'(?:^|[;" +]|%20)(?:{names})=([^;" ]+)')
    value = value.str.replace(r"^([0-9a-f-]{16,36})\.\d{10}\..*", "$1")
    forwarded = pl.coalesce("forwarded", pl.col("extra").str.extract(rf'^"?({ADDRESSES})').str.strip_chars_end('"'))
    found = requests.select(device=pl.coalesce("device", value), forwarded=forwarded, address="address")
    client = on_distinct(found["forwarded"], _first_public).fill_null(found["address"])
    client = on_distinct(client, lambda addresses: addresses.str.replace(r"^([\d.]+):\d+$|^\[(.*)\](?::\d+)?$", "$1$2"))
    agents = requests["agent"].fill_null("")
    agents = map_distinct(agents, lambda agent: hashlib.sha256(agent.encode()).hexdigest()[:16], pl.String)
    keyed = hashlib.blake2s(key=key, digest_size=8)

    def pseudonym(visitor: str) -> str:
        digest = keyed.copy()
        digest.update(visitor.encode())
        return digest.hexdigest()

    weak = found["device"].is_null()
    hashed = map_distinct((client + agents).set(~weak, None), pseudonym, pl.String)
    device = found["device"].fill_null(hashed)
    return requests.with_columns(device=device, weak=weak & requests["user"].is_null(), address=client)


def _first_public(lists: pl.Series) -> pl.Series:
    """Return the client in a forwarded-for list. An office proxy may have put a private address before it."""
    address = pl.element().str.strip_chars()
    addresses = lists.str.split(",").list.eval(address.filter(address.str.contains(_LOOKS_LIKE_AN_ADDRESS)))
    public = addresses.list.eval(pl.element().filter(~pl.element().str.contains(_LOCAL)))
    return public.list.first().fill_null(addresses.list.first())
