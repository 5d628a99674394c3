"""Turn an nginx `log_format` or Apache `LogFormat` string into a regular expression with named groups."""

import re
from collections.abc import Iterable

from topictrail.errors import InputError

ADDRESSES = r"[^ ,]+(?:, ?[^ ,]+)*"
_USUAL_REQUEST = r"(?P<method>[A-Z]+) (?P<url>[^ ]+) HTTP/[0-9.]+"
# Anything else in the quotes (a TLS handshake, "-") still parses, and is counted for its status.
_ANY_REQUEST = r'(?:(?P<method>[A-Z]+) (?P<url>[^ ]+(?: [^ "]+)*?)(?: HTTP/[0-9.]+)?|(?:[^"\\]|\\.)*)'
_APACHE = {
    "h": "remote_addr", "a": "remote_addr", "u": "remote_user", "r": "request", "s": "status",
    "m": "request_method", "U": "uri", "q": "args",
}  # fmt: skip
_APACHE_UNIX_TIMES = ("sec", "msec", "usec")
_ROLES = {
    "remote_addr": "address", "remote_user": "user", "time_local": "time", "time_iso8601": "time", "msec": "time",
    "request_method": "method", "request_uri": "url", "uri": "path", "args": "arguments",
    "query_string": "arguments", "status": "status", "http_user_agent": "agent", "http_cookie": "cookies",
    "http_x_forwarded_for": "forwarded", "proxy_add_x_forwarded_for": "forwarded", "http_x_real_ip": "forwarded",
    "http_cf_connecting_ip": "forwarded", "http_true_client_ip": "forwarded", "uid_got": "device",
    "sent_http_content_type": "content_type",
}  # fmt: skip
_SHAPES = {"time_local": r"[^ \]]+ [-+][0-9]{4}", "time_iso8601": r"[0-9-]{10}[T ][0-9:.Z+-]+", "status": "[0-9]{3}|-"}


def to_patterns(layouts: Iterable[str], cookie: str | None = None) -> list[str]:
    """Patterns for whole lines, with any fields after the declared ones in `extra`.

    Those for a well-formed request come first: with no choice in them, they match three times as fast.
    """
    patterns = [_to_regex(layout, cookie) for layout in layouts]
    return [pattern.replace(_ANY_REQUEST, _USUAL_REQUEST) for pattern in patterns] + patterns


def _to_regex(layout: str, cookie: str | None) -> str:
    pieces = re.split(r"\$\{?(\w+)\}?", _as_nginx(_unwrapped(layout)))
    pattern, used = "^" + _literal(pieces[0]), set[str | None]()
    for before, variable, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        role = _ROLES.get(variable.lower())
        if variable.lower().startswith("cookie_") and (not cookie or variable[7:].lower() == cookie.lower()):
            role = "device"
        quoted = before.endswith('"')
        if variable == "request":
            pattern += _ANY_REQUEST
        else:
            shape = _SHAPES.get(variable) or _shape(role, quoted, after[:1])
            pattern += f"(?P<{role}>{shape})" if role and role not in used else f"(?:{shape})"
        used |= {"method", "url"} if variable == "request" else {role}
        pattern += _literal(after)
    if "time" not in used or not used & {"url", "path"} or not used & {"address", "forwarded", "device", "user"}:
        raise InputError(
            "`log_format` must have a time, a request or URI, and an address or cookie. "
            "Copy it from the server's config."
        )
    return pattern + r"(?:[ \t](?P<extra>.*))?$"


def _shape(role: str | None, quoted: bool, next_character: str) -> str:
    if quoted and next_character == '"':
        return r'(?:[^"\\]|\\.)*'
    if next_character == " ":
        return {"forwarded": ADDRESSES, "agent": ".*?", "cookies": "[^ ;]*(?:; ?[^ ;]+)*"}.get(role or "", "[^ ]*")
    if next_character:
        return f"[^{_literal(next_character)}]*"
    return "[^ ?]*" if role == "path" else ".*" if role in ("agent", "cookies", "forwarded") else "[^ ]*"


def _literal(text: str) -> str:
    return re.sub(r"([\\.^$*+?()\[\]{}|-])", r"\\\1", text)


def _unwrapped(layout: str) -> str:
    """The string itself, also when it was pasted with its directive and quotes."""
    layout = layout.strip().removesuffix(";")
    if layout.startswith(("log_format ", "'")):
        layout = "".join(re.findall(r"'([^']*)'", layout))
    elif directive := re.fullmatch(r'LogFormat\s+"(.*)"\s*\S*', layout):
        layout = directive[1]
    return layout.replace('\\"', '"').replace("\\t", "\t")


def _as_nginx(layout: str) -> str:
    def variable(match: re.Match[str]) -> str:
        argument, letter = match[1] or "", match[2]
        if letter == "t" and not argument:
            return "[${time_local}]"
        if letter == "t":
            is_iso = "%Y-" in argument or argument == "%F %T"
            return "${msec}" if argument in _APACHE_UNIX_TIMES else "${time_iso8601}" if is_iso else "${time_local}"
        prefix = {"i": "http_", "C": "cookie_", "o": "sent_http_"}.get(letter)
        name = prefix + re.sub(r"\W", "_", argument) if prefix else _APACHE.get(letter, "other")
        return "%" if letter == "%" else f"${{{name}}}"

    return layout if "$" in layout else re.sub(r"%[<>!\d,]*(?:\{([^}]*)\})?([a-zA-Z%])", variable, layout)
