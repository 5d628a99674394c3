"""Access log formats. Each is a short declaration that turns lines into a text column for each of nginx's variables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from topictrail import limits
from topictrail.readers import json_lines
from topictrail.readers.distinct import factorise, on_distinct
from topictrail.readers.lines import Lines
from topictrail.readers.logs.format_strings import to_layouts
from topictrail.readers.logs.scanner import ANY, WHOLE, Field, Layout, all_but, scan
from topictrail.readers.logs.variables import HEADERS, header_name, variable


class LogFormat(Protocol):
    @property
    def name(self) -> str: ...

    def parse(self, lines: Lines) -> pl.DataFrame:
        """Return `line` and a column a variable. A line that does not fit has no time."""


@dataclass(frozen=True)
class Scanned:
    """Lines that fit one of some layouts, which are tried in turn."""

    name: str
    layouts: tuple[Layout, ...]

    def parse(self, lines: Lines) -> pl.DataFrame:
        parsed = scan(lines, self.layouts)
        return parsed if "time" in parsed else parsed.with_columns(time=_assembled_time(parsed.columns))


@dataclass(frozen=True)
class Json:
    """One object a line. Each variable takes the first of its JSON pointers that has a value."""

    name: str
    pointers: dict[str, list[str]]

    def parse(self, lines: Lines) -> pl.DataFrame:
        every = {pointer: pointer for pointers in self.pointers.values() for pointer in pointers}
        fields = json_lines.fields(json_lines.within_limits(lines.frame(), limits.LOG_LINE_BYTES), every)
        variables = {
            name: pl.coalesce(pl.when(~pl.col(pointer).is_in(["", "-"])).then(pointer) for pointer in pointers)
            for name, pointers in self.pointers.items()
        }
        return fields.select("line", "dropped", **variables)


@dataclass(frozen=True)
class CloudFrontJson(Json):
    def parse(self, lines: Lines) -> pl.DataFrame:
        return _from_w3c(super().parse(lines), is_utc=True, is_cloudfront=True)


@dataclass(frozen=True)
class W3C:
    """IIS and CloudFront: a `#Fields` line names the columns of the lines after it."""

    name: str = "W3C extended (IIS, CloudFront)"

    def parse(self, lines: Lines) -> pl.DataFrame:
        is_directive = lines.start_with("#Fields:")
        directives, codes = factorise(pl.concat([pl.Series([""]), lines[is_directive].texts]))
        sections = np.where(is_directive, -1, codes.to_numpy().astype(np.int64)[is_directive.cumsum()])
        parts = [self._parse_section(text, lines[sections == number]) for number, text in enumerate(directives)]
        return pl.concat(parts, how="diagonal")

    def _parse_section(self, directive: str, lines: Lines) -> pl.DataFrame:
        names = directive.lower().split()[1:]
        places = {_w3c_variable(name): place for place, name in enumerate(names)}
        if not {"date", "time"} <= set(places):
            return pl.DataFrame({"line": lines.numbers})
        separator = "\t" if lines[:5].texts.str.strip_chars_end().str.contains("\t", literal=True).any() else " "
        variables, fields = {place: name for name, place in places.items()}, list[Field]()
        # Between spaces, a value is never empty, so several spaces are one separator.
        least, spaces = (1, b" ") if separator == " " else (0, b"")
        for place in range(len(names)):
            value = Field(all_but(separator), least, ending=WHOLE, variable=variables.get(place))
            quoted = value._replace(holds=all_but('"' + separator.strip(" ")), least=0, before='"', is_optional=True)
            fields += [Field(spaces, ending=WHOLE, before=separator * bool(place)), quoted, value]
        found = scan(lines, ((*fields, Field(ANY)),)).with_columns(pl.col(pl.String).str.strip_chars_end('" \t'))
        return _from_w3c(found, "time-local" not in names, "x-edge-location" in names)


def flat_json(keys: Sequence[str]) -> Json:
    """Return the format of objects with these keys, which are named for nginx's variables or CloudFront's fields."""
    is_cloudfront, pointers = "cs-uri-stem" in keys, defaultdict[str, list[str]](list)
    # Of several times, the one with the longest name says most: `time_iso8601` before `date`.
    for key in sorted(keys, key=lambda key: (-len(key), key == "date")):
        if name := _w3c_variable(key) if is_cloudfront else variable(key):
            pointers[name].append(json_lines.pointer(key))
    return CloudFrontJson("CloudFront JSON", pointers) if is_cloudfront else Json("nginx JSON", pointers)


def _w3c_variable(field: str) -> str | None:
    return "date" if field in ("date", "date-local") else None if field.startswith("timestamp") else variable(field)


def _from_w3c(fields: pl.DataFrame, is_utc: bool, is_cloudfront: bool) -> pl.DataFrame:
    """Join the date to the time, and undo the escaping of values."""
    if "date" in fields and "time" in fields:
        fields = fields.with_columns(time=pl.format("{}T{}Z" if is_utc else "{} {}", "date", "time")).drop("date")
    if "http_user_agent" in fields:
        agents = on_distinct(fields["http_user_agent"], lambda agents: agents.str.replace_all(r"%2520|%20|\+", " "))
        fields = fields.with_columns(agents)
    # CloudFront escapes what is already escaped.
    twice = {"uri", "args", "http_cookie"} & set(fields.columns) if is_cloudfront else set()
    return fields.with_columns(pl.col(name).str.replace_all("%25([0-9A-Fa-f]{2})", "%$1") for name in twice)


def _assembled_time(parts: Sequence[str]) -> pl.Expr:
    """Write a time that was logged in pieces as one text, in ISO 8601 where its month is a number."""
    year = pl.col("year").str.replace(r"^(\d\d)$", "20$1")
    day, hour = (pl.col(name).str.replace(" ", "0") for name in ("day", "hour"))
    minute, second = (pl.col(name) if name in parts else pl.lit("00") for name in ("minute", "second"))
    ending = {"fraction": "." + pl.col("fraction"), "half": pl.col("half"), "zone": pl.col("zone")}
    layout = "{}-{}-{}T{}:{}:{}" if "zone" in parts else "{}-{}-{} {}:{}:{}"
    start = pl.format(layout, year, "month", day, hour, minute, second)
    return pl.concat_str(start, *(piece for name, piece in ending.items() if name in parts))


def _nested_json(name: str, header: str, **pointers: str) -> Json:
    """Declare a JSON format by its pointers. `header` is the pointer to any header, in title case or lower."""
    headers = {each: [header.format(Name=header_name(each), name=header_name(each).lower())] for each in HEADERS}
    return Json(name, headers | {each: listed.split() for each, listed in pointers.items()})


_CLIENTS = [
    "$remote_addr",
    "$host $remote_addr",
    "$http_x_forwarded_for",
    "$http_x_forwarded_for $remote_addr",
    "$host $http_x_forwarded_for",
]
_COMMON = ' $ident $remote_user [$time_local] "$request" $status $bytes'
_COMBINED = to_layouts(f'{client}{_COMMON} "$http_referer" "$http_user_agent"' for client in _CLIENTS)
# No quote may follow, or a combined line that was cut short would pass as a common one.
_UNQUOTED = (Field(b" \t", 1, 1), Field(all_but('"'), 1, 1, variable="extra"), Field(ANY, variable="extra"))
_BARE = sum((to_layouts((client + _COMMON for client in _CLIENTS), rest) for rest in ((), _UNQUOTED)), ())
_BALANCER = (
    "$time_iso8601 $name $remote_addr:$port $target $t1 $t2 $t3 $status $target_status $in $out "
    '"$request" "$http_user_agent"'
)

COMBINED = Scanned("combined", _COMBINED + _BARE)
# What follows a balancer's agent names its targets, never a client.
_BALANCERS = to_layouts([f"$type {_BALANCER}", _BALANCER], (Field(ANY, before=" ", is_optional=True),))
SCANNED = [COMBINED, Scanned("AWS load balancer", _BALANCERS)]
NESTED_JSON = [
    _nested_json(
        "Caddy JSON",
        "/request/headers/{Name}/0",
        time="/ts",
        remote_addr="/request/client_ip /request/remote_ip /request/remote_addr",
        remote_user="/user_id",
        request_method="/request/method",
        request_uri="/request/uri",
        status="/status",
        sent_http_content_type="/resp_headers/Content-Type/0",
    ),
    _nested_json(
        "Traefik JSON",
        "/request_{Name}",
        time="/StartUTC /StartLocal",
        remote_addr="/ClientHost",
        remote_user="/ClientUsername",
        request_method="/RequestMethod",
        request_uri="/RequestPath",
        status="/DownstreamStatus",
        sent_http_content_type="/downstream_Content-Type",
    ),
    _nested_json(
        "Cloudflare JSON",
        "/RequestHeaders/{name}",
        time="/EdgeStartTimestamp",
        remote_addr="/ClientIP",
        request_method="/ClientRequestMethod",
        request_uri="/ClientRequestURI /ClientRequestPath",
        status="/EdgeResponseStatus",
        http_user_agent="/ClientRequestUserAgent",
        http_referer="/ClientRequestReferer",
        http_cookie="/Cookies",
        sent_http_content_type="/EdgeResponseContentType",
    ),
]
