"""Turn an nginx `log_format` or Apache `LogFormat` string into a regular expression, with a group for each variable."""

import re
from collections.abc import Iterable

from topictrail.errors import InputError
from topictrail.readers.logs.variables import CLIENT_HEADERS, TIME_PARTS, variable

_USUAL_REQUEST = r"(?P<request_method>[A-Z]+) (?P<request_uri>[^ ]+) HTTP/[0-9.]+"
# Anything else in the quotes (a TLS handshake, "-") still parses, and is counted for its status.
_ANY_REQUEST = r'(?:(?P<request_method>[A-Z]+) (?P<request_uri>[^ ]+(?: [^ "]+)*?)(?: HTTP/[0-9.]+)?|(?:[^"\\]|\\.)*)'
_LIST = r"[^ ,]*(?:(?:, ?| : )[^ ,]+)*"
"""Addresses in a chain, or one value for each upstream server that was tried."""
_SHAPES = {
    "time_local": r"[^ \]]+ [-+][0-9]{4}", "time_iso8601": r"[0-9-]{10}[T ][0-9:.Z+-]+", "msec": r"[0-9.]+",
    "status": "[0-9]{3}|-", "marked_args": r'(?:\?[^ "]*)?',
    "year": "[0-9]{4}|[0-9]{2}", "month": r"[0-9]{2}|\p{L}+", "day": "[ 0-9][0-9]", "hour": "[ 0-9][0-9]",
    "minute": "[0-9]{2}", "second": "[0-9]{2}", "fraction": "[0-9]+", "half": "[AaPp][Mm]", "zone": "[-+][0-9]{4}",
}  # fmt: skip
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
    "Yy": "year", "mbBh": "month", "de": "day", "HIkl": "hour", "M": "minute", "S": "second", "pP": "half",
    "z": "zone", "s": "msec",
}  # fmt: skip


def to_patterns(layouts: Iterable[str]) -> list[str]:
    """Return patterns for whole lines, with any fields after the declared ones in `extra`.

    Those for a well-formed request come first: with no choice in them, they match three times as fast.
    """
    patterns = list(map(_to_regex, layouts))
    return list(dict.fromkeys([*(pattern.replace(_ANY_REQUEST, _USUAL_REQUEST) for pattern in patterns), *patterns]))


def _to_regex(layout: str) -> str:
    layout = re.sub(r"\$\{?is_args\}?\$(?:args|query_string|\{args\})", "${marked_args}", _as_nginx(_unwrapped(layout)))
    pieces = re.split(r"\$(\w+|\{\w+\})", layout)
    names = [name.strip("{}").lower() for name in pieces[1::2]]
    pattern, used = "^" + _literal(pieces[0]), set[str]()
    if "request" in names:
        used |= {"request_method", "request_uri"}
    for place, (before, name, after) in enumerate(zip(pieces[::2], names, pieces[2::2], strict=False)):
        group = name if name in TIME_PARTS else "args" if name == "marked_args" else variable(name)
        shape = _SHAPES.get(name) or _shape(group or name, before[-1:], after[:1], is_last=place == len(names) - 1)
        if not group or group in used:
            pattern += f"(?:{shape})"
        else:
            pattern += _ANY_REQUEST if name == "request" else f"(?P<{group}>{shape})"
            used.add(group)
        pattern += _literal(after)
    who = [name for name in used if name.startswith(("remote_", "cookie_", "uid_", "http_cookie", *CLIENT_HEADERS))]
    if not ("time" in used or used >= {"year", "month", "day", "hour"}) or not used & {"request_uri", "uri"} or not who:
        raise InputError(
            "`log_format` must have a time, a request or URI, and an address or cookie. "
            "Copy it from the server's config."
        )
    return pattern + r"(?:[ \t](?P<extra>.*))?$"


def _shape(name: str, before: str, after: str, is_last: bool) -> str:
    """Return what a variable may hold, given the characters on each side of it."""
    if before == after == '"':
        return r'(?:[^"\\]|\\.)*'
    if name == "remote_addr" and after == ":":  # An IPv6 address has colons of its own.
        return "[^ ]+"
    if after not in ("", " "):
        return f"[^{_literal(after)}]*"
    if name in ("uri", "http_user_agent"):  # Both servers log the path decoded, so it may have spaces.
        return ".*" if is_last and not after else "[^?]*?" if name == "uri" else ".*?"
    if name.startswith("upstream_") or name in CLIENT_HEADERS:
        return _LIST
    if name == "http_cookie":
        return "[^ ;]*(?:; ?[^ ;]+)*"
    return "[^ ]*" if after or is_last or name == "request_uri" else "[^ /]*"


def _literal(text: str) -> str:
    return re.sub(r"([\\.^$*+?()\[\]{}|-])", r"\\\1", text)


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
