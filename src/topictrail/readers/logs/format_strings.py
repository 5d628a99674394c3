"""Turn an nginx `log_format` or Apache `LogFormat` string into layouts for the scanner."""

import re
import string
from collections.abc import Iterable

from topictrail.errors import InputError
from topictrail.readers.logs.scanner import ANY, ESCAPED, LISTED, OR_DASH, SHORTEST, Field, Layout, all_but
from topictrail.readers.logs.variables import CLIENT_HEADERS, TIME_PARTS, variable

_DIGITS = string.digits.encode()
_QUOTED = Field(all_but('"\\'), ending=ESCAPED)
_METHOD = Field(string.ascii_uppercase.encode(), 1, variable="request_method")
_URI = Field(all_but(" "), 1, before=" ", variable="request_uri")
_VERSION = Field(_DIGITS + b".", 1, before=" HTTP/")
_REQUESTS = {
    "well formed": (_METHOD, _URI, _VERSION),
    "with spaces, or no version": (
        _METHOD,
        _URI,
        Field(all_but('"'), ending=SHORTEST, variable="request_uri"),
        _VERSION._replace(is_optional=True),
    ),
    "anything else, such as a TLS handshake, which is counted for its status": (_QUOTED,),
}
EXTRA_FIELDS = tuple(Field(ANY, before=blank, is_optional=True, variable="extra") for blank in " \t")
_ZONE = (Field(b"-+", 1, 1), Field(_DIGITS, 4, 4))
_SHAPES: dict[str, Layout] = {
    "time_local": (Field(all_but(" ]"), 1), _ZONE[0]._replace(before=" "), _ZONE[1]),
    "time_iso8601": (Field(_DIGITS + b"-", 10, 10), Field(b"T ", 1, 1), Field(_DIGITS + b":.Z+-", 1)),
    "msec": (Field(_DIGITS + b".", 1),),
    "status": (Field(_DIGITS, 3, 3, OR_DASH),),
    "marked_args": (Field(all_but(' "'), before="?", is_optional=True),),
    "year": (Field(_DIGITS, 2, 4),),
    "month_name": (Field(string.ascii_letters.encode() + ANY[128:], 1),),
    **dict.fromkeys(["month", "minute", "second"], (Field(_DIGITS, 2, 2),)),
    **dict.fromkeys(["day", "hour"], (Field(_DIGITS + b" ", 2, 2),)),
    "fraction": (Field(_DIGITS, 1),),
    "half": (Field(b"AaPpMm", 2, 2),),
    "zone": _ZONE,
}
_SHAPED_VARIABLES = {"marked_args": "args", "month_name": "month"} | {part: part for part in TIME_PARTS}
_APACHE = {
    "h": "remote_addr", "a": "remote_addr", "u": "remote_user", "r": "request", "s": "status",
    "m": "request_method", "U": "uri", "q": "marked_args",
}  # fmt: skip
_APACHE_PREFIXES = {"i": "http_", "C": "cookie_", "o": "sent_http_"}
_APACHE_TIMES = {
    "": "[${time_local}]", "sec": "${msec}", "msec": "${msec}", "usec": "${msec}",
    "msec_frac": "${fraction}", "usec_frac": "${fraction}",
}  # fmt: skip
_STRFTIME_SHORTHAND = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%D": "%m/%d/%y", "%R": "%H:%M"}
_STRFTIME = {
    "Yy": "year", "m": "month", "bBh": "month_name", "de": "day", "HIkl": "hour", "M": "minute", "S": "second",
    "pP": "half", "z": "zone", "s": "msec",
}  # fmt: skip


def to_layouts(formats: Iterable[str], rest: Layout = EXTRA_FIELDS) -> tuple[Layout, ...]:
    """Return layouts for whole lines, in which the `rest` follows the declared fields. The strictest come first."""
    formats = list(formats)
    return tuple(dict.fromkeys(_to_layout(each, request) + rest for request in _REQUESTS.values() for each in formats))


def _to_layout(format: str, request: Layout) -> Layout:
    format = re.sub(r"\$\{?is_args\}?\$(?:args|query_string|\{args\})", "${marked_args}", _as_nginx(_unwrapped(format)))
    pieces = re.split(r"\$(\w+|\{\w+\})", format)
    names = [name.strip("{}").lower() for name in pieces[1::2]]
    fields, used = list[Field](), {"request_method", "request_uri"} if "request" in names else set[str]()
    for place, (before, name, after) in enumerate(zip(pieces[::2], names, pieces[2::2], strict=False)):
        read_as = _SHAPED_VARIABLES.get(name) or variable(name)
        shape = _SHAPES.get(name) or (_shape(read_as or name, before[-1:], after[:1], place == len(names) - 1),)
        if request == (_QUOTED,) and name == "request" and not after.startswith('"'):
            request = (Field(all_but('"'), ending=SHORTEST),)
        if read_as and read_as not in used:
            shape = request if name == "request" else tuple(field._replace(variable=read_as) for field in shape)
            used.add(read_as)
        fields += _after(before, shape)
    who = [name for name in used if name.startswith(("remote_", "cookie_", "uid_", "http_cookie", *CLIENT_HEADERS))]
    if not ("time" in used or used >= {"year", "month", "day", "hour"}) or not used & {"request_uri", "uri"} or not who:
        raise InputError(
            "`log_format` must have a time, a request or URI, and an address or cookie. "
            "Copy it from the server's config."
        )
    return (*fields, Field(b"", before=pieces[-1]))


def _after(text: str, fields: Layout) -> Layout:
    return (Field(b"", before=text), *fields) if fields[0].before else (fields[0]._replace(before=text), *fields[1:])


def _shape(name: str, before: str, after: str, is_last: bool) -> Field:
    """Return what a variable may hold, given the characters on each side of it."""
    if before == after == '"':
        return _QUOTED
    if name == "remote_addr" and after == ":":  # An IPv6 address has colons of its own.
        return Field(all_but(" "), 1)
    if not after.isascii():
        return Field(ANY, ending=SHORTEST)
    if after not in ("", " "):
        return Field(all_but(after))
    if name in ("uri", "http_user_agent"):  # Both servers log the path decoded, so it may have spaces.
        return Field(ANY) if is_last and not after else Field(all_but("?" * (name == "uri")), ending=SHORTEST)
    if name.startswith("upstream_") or name in CLIENT_HEADERS or name == "http_cookie":
        return Field(all_but(" "), ending=LISTED)
    return Field(all_but(" " if after or is_last or name == "request_uri" else " /"))


def _unwrapped(layout: str) -> str:
    """Return the string itself, also when it was pasted with its directive and quotes."""
    layout = layout.strip().removesuffix(";")
    if re.match(r"log_format\s|'", layout):
        layout = "".join(map("".join, re.findall(r"""'([^']*)'|"((?:[^"\\]|\\.)*)["]""", layout)))
    elif directive := re.fullmatch(r'(?:LogFormat|CustomLog\s+\S+)\s+"(.*)"\s*\S*', layout.replace("\\\n", "")):
        layout = directive[1]
    return layout.replace('\\"', '"').replace("\\t", "\t")


def _as_nginx(layout: str) -> str:
    def as_variable(match: re.Match[str]) -> str:
        argument, letter = match[1] or "", match[2]
        if letter == "t":
            return _time_variables(re.sub("^(?:begin|end):?", "", argument))
        if (letter == "h" or (letter, argument) == ("a", "c")) and re.search(
            r"%a(?![^{]*\})", layout
        ):  # Beside the client's address, the peer's.
            return "${other}"
        prefix = _APACHE_PREFIXES.get(letter)
        name = prefix + re.sub(r"\W", "_", argument) if prefix else _APACHE.get(letter, "other")
        return "%" if letter == "%" else f"${{{name}}}"

    return layout if "$" in layout else re.sub(r"%[<>!\d,]*(?:\{([^}]*)\})?(\^\w\w|[a-zA-Z%])", as_variable, layout)


def _time_variables(layout: str) -> str:
    """Write the argument of Apache's `%{...}t` with a variable for each piece of the time."""
    if layout in _APACHE_TIMES:
        return _APACHE_TIMES[layout]
    parts = {letter: part for letters, part in _STRFTIME.items() for letter in letters}
    spelled_out = re.sub("%[FTDR]", lambda match: _STRFTIME_SHORTHAND[match[0]], layout)
    return re.sub(r"%(\w)", lambda match: f"${{{parts.get(match[1], 'other')}}}", spelled_out)
