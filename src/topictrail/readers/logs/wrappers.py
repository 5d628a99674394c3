"""What containers and syslog put around a server's log lines."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from topictrail import limits
from topictrail.readers import json_lines
from topictrail.readers.lines import Lines
from topictrail.readers.logs.formats import LogFormat


@dataclass(frozen=True)
class Wrapper:
    name: str
    mark: str
    """Matches a wrapped line. Unless the line is JSON, it matches just the prefix."""
    errors: str
    """Matches a wrapped line that the server wrote as a message, and not as a request."""
    pointer: str | None = None

    def unwrap(self, lines: Lines) -> Lines:
        if self.pointer is None:
            return Lines.of_frame(lines.frame().with_columns(pl.col("text").str.replace(self.mark, "")))
        wrapped = json_lines.within_limits(lines.frame(), limits.LOG_LINE_BYTES)
        inner = json_lines.fields(wrapped, {"text": self.pointer})
        return Lines.of_frame(inner.with_columns(pl.col("text").str.strip_chars_end()))


@dataclass(frozen=True)
class Wrapped:
    wrapper: Wrapper
    inner: LogFormat

    @property
    def name(self) -> str:
        return f"{self.inner.name}, in {self.wrapper.name}"

    def parse(self, lines: Lines) -> pl.DataFrame:
        parsed = self.inner.parse(self.wrapper.unwrap(lines))
        unread = lines[np.isin(lines.numbers, parsed.filter(pl.col("time").is_null())["line"])].frame()
        is_message = pl.col("line").is_in(
            unread.filter(pl.col("text").str.contains(self.wrapper.errors))["line"].implode()
        )
        dropped = pl.when(is_message).then(pl.lit("server message"))
        return parsed.with_columns(dropped=dropped.otherwise("dropped") if "dropped" in parsed else dropped)


_STAMP = r"\d{4}-\d\d-\d\dT\S+"
_SEVERITY = r"\[(?:\w*:)?(?:debug|info|notice|warn|error|crit|alert|emerg)\]"
WRAPPERS = [
    Wrapper("Docker's json-file", r'^\{.*"log" ?:', rf'"stream" ?: ?"stderr"|{_SEVERITY}', "/log"),
    Wrapper("journald's JSON", r'^\{.*"MESSAGE" ?:', _SEVERITY, "/MESSAGE"),
    Wrapper("a log shipper's JSON", r'^\{.*"message" ?:', _SEVERITY, "/message"),
    Wrapper("a Kubernetes log", rf"^{_STAMP} std(?:out|err) [FP] ", rf"^\S+ stderr |{_SEVERITY}"),
    Wrapper("syslog", r'^(?:<\d+>)?1 (?:\S+ ){5}(?:-|(?:\[(?:[^\]"]|"[^"]*")*\])+) \x{FEFF}?', _SEVERITY),  # RFC 5424
    Wrapper(
        "syslog", rf"^(?:<\d+>)?(?:\w{{3}} [ \d]\d \d\d:\d\d:\d\d|{_STAMP}) (?:\S+ )?\S+: +", _SEVERITY
    ),  # RFC 3164
    Wrapper("Docker Compose's output", rf"^\S+ +\|(?:\x1b\[0m | \x1b\[0m| )(?:{_STAMP} )?", _SEVERITY),
    Wrapper("timestamped output", rf"^{_STAMP} ", _SEVERITY),
]
