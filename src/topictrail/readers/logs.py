"""From a block of an access log to rows of requests: who asked for what, and when."""

import hashlib
import re
from collections.abc import Iterable, Iterator

import polars as pl

from topictrail import limits
from topictrail.readers.distinct import map_distinct, on_distinct
from topictrail.readers.files import Block
from topictrail.readers.log_formats import W3C, LogFormat
from topictrail.readers.log_strings import ADDRESSES
from topictrail.readers.spellings import parse_times
from topictrail.settings import ReadSettings

_ROLES = (
    "dropped time address forwarded user device cookies method request url "
    "path arguments status agent content_type extra"
)
_VISITOR_COOKIES = r"_ga|_shopify_y|_pk_id[^=;]*|_sp_id[^=;]*|ajs_anonymous_id|visitor_?id|vid|uid"
_LOOKS_LIKE_AN_ADDRESS = r"^(?:\d{1,3}(?:\.\d{1,3}){3}|\[?[0-9a-fA-F]*:[0-9a-fA-F]*:)"
_LOCAL = r"^(?:10\.|127\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|::1$|f[cde][0-9a-f]{2}:)"


def with_directives(source: Iterable[Block], format: LogFormat) -> Iterator[Block]:
    """Start each block of a W3C log with the `#Fields` line in force, so that it can be parsed alone."""
    directive = ""
    for block in source:
        yield Block(directive + block.text, block.first_line - 1) if directive else block
        if isinstance(format, W3C) and (start := block.text.rfind("#Fields:")) >= 0:
            directive = block.text[start : block.text.find("\n", start) + 1]


def log_rows(block: Block, format: LogFormat, settings: ReadSettings) -> pl.DataFrame:
    lines, text = block.lines(), pl.col("text")
    comment = text.str.starts_with("#") & ~text.str.starts_with("#Fields:")
    too_long = text.str.len_bytes() > limits.LOG_LINE_BYTES
    refused = lines.filter(too_long).select("line", dropped=pl.lit("line too long"))
    parsed = format.parse(lines.filter(~comment & ~too_long))
    blank = pl.DataFrame(schema={"line": pl.UInt32} | dict.fromkeys(_ROLES.split(), pl.String))
    rows = pl.concat([blank, parsed, refused], how="diagonal")

    def given(role: str) -> pl.Expr:
        return pl.when(pl.col(role) != "-", pl.col(role) != "").then(role)

    arguments = ("?" + given("arguments").str.strip_prefix("?")).fill_null("")
    return rows.select(
        "line",
        "dropped",
        "address",
        "forwarded",
        "cookies",
        "extra",
        "content_type",
        time=parse_times(rows["time"], settings.timezone),
        event=pl.lit("view"),
        user=given("user"),
        device=given("device"),
        agent="agent",
        status=pl.col("status").cast(pl.Int16, strict=False),
        method=pl.coalesce(given("method"), pl.col("request").str.extract(r"^([A-Z]+) ")),
        url=pl.coalesce(given("url"), pl.col("request").str.extract(r"^[A-Z]+ ([^ ]+)"), given("path") + arguments),
    )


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
    agents = map_distinct(
        requests["agent"].fill_null(""),
        lambda agent: hashlib.sha256(agent.encode()).hexdigest()[:16],
        pl.String,
    )
    keyed = hashlib.blake2s(key=key, digest_size=8)

    def pseudonym(visitor: str) -> str:
        digest = keyed.copy()
        digest.update(visitor.encode())
        return digest.hexdigest()

    weak = found["device"].is_null()
    hashed = map_distinct((client + agents).set(~weak, None), pseudonym, pl.String)
    return requests.with_columns(
        device=found["device"].fill_null(hashed), weak=weak & requests["user"].is_null(), address=client
    )


def _first_public(lists: pl.Series) -> pl.Series:
    """The client in a forwarded-for list. An office proxy may have put a private address before it."""
    address = pl.element().str.strip_chars()
    addresses = lists.str.split(",").list.eval(address.filter(address.str.contains(_LOOKS_LIKE_AN_ADDRESS)))
    public = addresses.list.eval(pl.element().filter(~pl.element().str.contains(_LOCAL)))
    return public.list.first().fill_null(addresses.list.first())
