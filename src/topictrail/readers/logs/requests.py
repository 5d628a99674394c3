"""From a block of an access log to rows of requests: who asked for what, and when."""

from collections.abc import Iterable, Iterator

import polars as pl

from topictrail import limits
from topictrail.readers.files import Block
from topictrail.readers.logs.formats import W3C, LogFormat
from topictrail.readers.times import parse_times
from topictrail.settings import ReadSettings

_ROLES = (
    "dropped time address forwarded user device cookies method request url "
    "path arguments status agent content_type extra"
)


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
        pl.col("line", "dropped", "address", "forwarded", "cookies", "extra", "content_type", "agent"),
        time=parse_times(rows["time"], settings.timezone),
        event=pl.lit("view"),
        user=given("user"),
        device=given("device"),
        status=pl.col("status").cast(pl.Int16, strict=False),
        method=pl.coalesce(given("method"), pl.col("request").str.extract(r"^([A-Z]+) ")),
        url=pl.coalesce(given("url"), pl.col("request").str.extract(r"^[A-Z]+ ([^ ]+)"), given("path") + arguments),
    )
