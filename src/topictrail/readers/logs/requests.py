"""From a block of an access log to rows of requests: who asked for what, and when."""

from collections.abc import Iterable, Iterator

import polars as pl

from topictrail import limits
from topictrail.readers.files import Block
from topictrail.readers.logs.formats import W3C, LogFormat
from topictrail.readers.logs.variables import CLIENT_HEADERS, PREFETCH_HEADERS
from topictrail.readers.times import parse_times
from topictrail.settings import ReadSettings


def with_directives(source: Iterable[Block], format: LogFormat) -> Iterator[Block]:
    """Start each block of a W3C log with the `#Fields` line in force, so that it can be parsed alone."""
    directive = ""
    for block in source:
        yield Block(directive + block.text, block.first_line - 1) if directive else block
        if isinstance(format, W3C) and (start := block.text.rfind("#Fields:")) >= 0:
            directive = block.text[start : block.text.find("\n", start) + 1]


def log_rows(block: Block, format: LogFormat, settings: ReadSettings) -> pl.DataFrame:
    """Return one row a request. Cookies that were logged one by one keep their `cookie_` columns."""
    lines = block.lines()
    is_comment = lines.start_with("#") & ~lines.start_with("#Fields:")
    too_long = lines.stops - lines.starts > limits.LOG_LINE_BYTES
    refused = pl.DataFrame({"line": lines.numbers[too_long]}).with_columns(
        dropped=pl.lit("line too long"), time=pl.lit(None, pl.String)
    )
    rows = pl.concat([format.parse(lines[~is_comment & ~too_long]), refused], how="diagonal")

    def given(name: str) -> pl.Expr:
        return pl.when(pl.col(name) != "-", pl.col(name) != "").then(name) if name in rows else pl.lit(None, pl.String)

    def joined(names: Iterable[str]) -> pl.Expr:
        values = [given(name) for name in names if name in rows]
        together = pl.concat_str(values, separator=", ", ignore_nulls=True) if values else pl.lit(None, pl.String)
        return pl.when(together != "").then(together)

    has_referrers = "http_referer" in rows and rows["http_referer"].count()
    request, query = given("request"), ("?" + given("args").str.strip_prefix("?")).fill_null("")
    return rows.select(
        "line",
        "dropped",
        *(given(name).alias(name) for name in rows.columns if name.startswith("cookie_")),
        time=parse_times(rows["time"], settings.timezone),
        written_time="time",
        event=pl.lit("view"),
        address=given("remote_addr"),
        forwarded=joined(CLIENT_HEADERS),
        extra=given("extra"),
        user=given("remote_user"),
        device=given("uid_got"),
        cookies=given("http_cookie"),
        agent=given("http_user_agent"),
        # Empty is not the same as not logged.
        referrer=given("http_referer").fill_null("") if has_referrers else pl.lit(None, pl.String),
        prefetch=joined(PREFETCH_HEADERS).str.contains(r"(?i)\b(?:prefetch|prerender|preview|1)\b"),
        content_type=given("sent_http_content_type"),
        status=given("status").cast(pl.Int16, strict=False),
        method=pl.coalesce(given("request_method"), request.str.extract(r"^([A-Z]+) ")),
        url=pl.coalesce(given("request_uri"), request.str.extract(r"^[A-Z]+ ([^ ]+)"), given("uri") + query),
    )
