"""Access log formats. Each is a short declaration that turns lines into named text columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from topictrail import limits
from topictrail.readers import json_lines
from topictrail.readers.distinct import on_distinct
from topictrail.readers.logs.format_strings import to_patterns
from topictrail.settings import ReadSettings


class LogFormat(Protocol):
    @property
    def name(self) -> str: ...

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        """From `line` and `text` to `line` and a column a role. A line that does not fit has no `time`."""


@dataclass(frozen=True)
class Patterned:
    """Lines that fit one of some patterns. Each is tried on the lines that those before it left."""

    name: str
    patterns: Sequence[str]

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        parts = []
        for pattern in self.patterns:
            groups = pl.col("text").str.extract_groups(pattern)
            fields = lines.lazy().with_columns(fields=groups).collect().unnest("fields")
            lines = fields.filter(pl.col("time").is_null()).select("line", "text")
            parts.append(fields.drop("text").filter(pl.col("time").is_not_null()))
            if lines.is_empty():
                break
        return pl.concat([*parts, lines.select("line")], how="diagonal")


@dataclass(frozen=True)
class Json:
    """One object a line. Each role takes the first of its JSON pointers that has a value."""

    name: str
    pointers: dict[str, str]

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        every = {pointer: pointer for pointers in self.pointers.values() for pointer in pointers.split()}
        fields = json_lines.fields(json_lines.within_limits(lines, limits.LOG_LINE_BYTES), every)
        roles = {
            role: pl.coalesce(pl.when(~pl.col(pointer).is_in(["", "-"])).then(pointer) for pointer in pointers.split())
            for role, pointers in self.pointers.items()
        }
        return fields.select("line", "dropped", **roles)


@dataclass(frozen=True)
class W3C:
    """IIS and CloudFront: a `#Fields` line names the columns of the lines after it."""

    name: str = "W3C extended (IIS, CloudFront)"

    def parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        is_directive = pl.col("text").str.starts_with("#Fields:")
        sections = lines.with_columns(fields=pl.when(is_directive).then("text").forward_fill()).filter(~is_directive)
        parts = [self._parse_section(str(part["fields"][0]), part) for part in sections.partition_by("fields")]
        return pl.concat(parts or [lines.select("line").clear()], how="diagonal")

    def _parse_section(self, directive: str, lines: pl.DataFrame) -> pl.DataFrame:
        names = directive.lower().split()[1:]
        text = lines["text"].str.strip_chars_end()
        if text.head(5).str.contains("\t", literal=True).any():
            values = text.str.split("\t")
        elif text.str.contains(r'(?:^| )"').any():
            values = text.str.extract_all(r'"[^"]*"|[^ ]+')
        else:
            values = text.str.split(" ")
        whole = values.list.len() >= len(names)
        found = {
            role: values.list.get(names.index(name), null_on_oob=True).str.strip_chars('"').set(~whole, None)
            for name, role in _W3C_ROLES.items()
            if name in names
        }
        if "date" not in found or "time" not in found:
            return lines.select("line")
        found["time"] = found.pop("date") + " " + found["time"] + ("" if "time-local" in names else "Z")
        if "agent" in found:
            found["agent"] = on_distinct(found["agent"], lambda agents: agents.str.replace_all(r"%2520|%20|\+", " "))
        for role in {"arguments", "cookies"} & set(found) if "x-edge-location" in names else ():
            # CloudFront escapes what is already escaped.
            found[role] = found[role].str.replace_all("%25([0-9A-Fa-f]{2})", "%$1")
        return lines.select("line", **found)


_W3C_ROLES = {
    "date": "date", "date-local": "date", "time": "time", "time-local": "time", "c-ip": "address",
    "cs-username": "user", "cs-method": "method", "cs-uri": "url", "cs-uri-stem": "path",
    "cs-uri-query": "arguments", "sc-status": "status", "cs(user-agent)": "agent", "cs(cookie)": "cookies",
    "x-forwarded-for": "forwarded", "cs(x-forwarded-for)": "forwarded", "sc-content-type": "content_type",
}  # fmt: skip

_CLIENTS = [
    "$remote_addr",
    "$host $remote_addr",
    "$http_x_forwarded_for",
    "$http_x_forwarded_for $remote_addr",
    "$host $http_x_forwarded_for",
]
_COMMON = ' $ident $remote_user [$time_local] "$request" $status $bytes'
_COMBINED = to_patterns(f'{client}{_COMMON} "$http_referer" "$http_user_agent"' for client in _CLIENTS)
# Or a combined line that was cut short would pass as a common one.
_BARE = [
    pattern.replace("(?P<extra>.*)", '(?P<extra>[^"].*)')
    for pattern in to_patterns(client + _COMMON for client in _CLIENTS)
]
_BALANCER = (
    '$time_iso8601 $name $remote_addr $target $t1 $t2 $t3 $status $target_status $in $out "$request" "$http_user_agent"'
)

FORMATS: list[LogFormat] = [
    Patterned("combined", _COMBINED + _BARE),
    Patterned("AWS load balancer", to_patterns([f"$type {_BALANCER}", _BALANCER])),
    W3C(),
    Json(
        "Caddy JSON",
        {
            "time": "/ts",
            "address": "/request/client_ip /request/remote_ip /request/remote_addr",
            "forwarded": "/request/headers/X-Forwarded-For/0",
            "user": "/user_id",
            "method": "/request/method",
            "url": "/request/uri",
            "status": "/status",
            "agent": "/request/headers/User-Agent/0",
            "cookies": "/request/headers/Cookie/0",
            "content_type": "/resp_headers/Content-Type/0",
        },
    ),
    Json(
        "Traefik JSON",
        {
            "time": "/StartUTC /StartLocal",
            "address": "/ClientHost",
            "forwarded": "/request_X-Forwarded-For",
            "user": "/ClientUsername",
            "method": "/RequestMethod",
            "url": "/RequestPath",
            "status": "/DownstreamStatus",
            "agent": "/request_User-Agent",
            "cookies": "/request_Cookie",
            "content_type": "/downstream_Content-Type",
        },
    ),
    Json(
        "nginx JSON",
        {
            "time": "/time_iso8601 /time_local /@timestamp /timestamp /time /date /msec",
            "address": "/remote_addr /client_ip /remote_ip /ip",
            "forwarded": "/http_x_forwarded_for /x_forwarded_for",
            "user": "/remote_user",
            "method": "/request_method /method",
            "request": "/request",
            "url": "/request_uri /url",
            "path": "/uri /path",
            "arguments": "/args /query_string",
            "status": "/status",
            "agent": "/http_user_agent /user_agent /agent",
            "cookies": "/http_cookie",
        },
    ),
]


def recognise(head: str, settings: ReadSettings) -> LogFormat | None:
    """The format that reads most of a file's first lines."""
    first = [line[: limits.LOG_LINE_BYTES] for line in head.splitlines()[:200]]
    lines = pl.DataFrame({"text": first}, {"text": pl.String}).with_row_index("line")
    if re.search("^#Fields:", head, re.MULTILINE):
        return W3C()
    if settings.log_format:
        custom = Patterned("log_format", to_patterns([settings.log_format], settings.cookie))
        if _fitting(custom, lines):
            return custom
    for format in (format for format in FORMATS if isinstance(format, Patterned)):
        # The strictest pattern that fits most lines goes first.
        for usual in format.patterns:
            if 2 * lines["text"].str.contains(usual).sum() > len(lines):
                return Patterned(format.name, [usual, *(pattern for pattern in format.patterns if pattern != usual)])
    is_json = bool(re.search(r"^\s*\{", head, re.MULTILINE))
    fits = [(_fitting(format, lines), format) for format in FORMATS if is_json or not isinstance(format, Json)]
    count, best = max(fits, key=lambda fit: fit[0])
    return best if count else None


def _fitting(format: LogFormat, lines: pl.DataFrame) -> int:
    parsed = format.parse(lines)
    if "time" not in parsed:
        return 0
    # An address and a status tell a JSON log from a table of events.
    return len(parsed.drop_nulls(["time", "address", "status"] if isinstance(format, Json) else ["time"]))
