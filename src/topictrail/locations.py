"""Where input and copies are: paths, or the URLs of buckets, databases and frames. No URL is kept with its password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

FRAME = "frame://"
_URL = re.compile(r"[a-zA-Z][\w+]+://")
_LOGIN = re.compile(r"(?P<user>[^:/?\[]*):(?!\d+(?:[/?,]|$))(?P<password>.*?)@(?=[^@/?]*(?:[/?]|$))", re.DOTALL)
"""A colon starts a password, unless a port follows. People do not always escape what is in one."""
_PARAMETER = re.compile(r"(?<=[?&])((?:ssl)?password)=([^&]*)&?")
_passwords: dict[str | None, dict[str, str]] = {}
"""By user and host, or under None for any. They live in this process alone."""


def is_url(location: object) -> bool:
    return isinstance(location, str) and bool(_URL.match(location))


def is_database(location: object) -> bool:
    return isinstance(location, str) and location.startswith(("postgresql://", "postgres://"))


def located(given: str | Path) -> str:
    """Return a location as it may be stored: a path that holds in any folder, or a URL without its password."""
    if not is_url(given):
        return str(Path(given).expanduser().absolute())
    # SQLAlchemy's URLs name a driver too.
    url, passwords = _parted(re.sub(r"^(postgres(?:ql)?)\+\w+", r"\1", str(given)))
    if passwords:
        _passwords[_account(url)] = passwords
    return url


def without_password(location: str) -> str:
    return _parted(location)[0] if is_url(location) else location


def without_passwords(text: str) -> str:
    """Take them out of the URLs in a message."""
    return re.sub(r"\w+://\S+", lambda found: without_password(found[0]), text)


def passwords_for(url: str) -> dict[str, str]:
    """Return any `password` and `sslpassword` that this process has been given for a database."""
    return _passwords.get(None, {}) | _passwords.get(_account(url), {})


def has_given_passwords() -> bool:
    return any(_passwords)


@contextmanager
def using_password(password: str | None) -> Iterator[None]:
    """Give this password to any database whose URL came with none."""
    _passwords.update({None: {"password": password}} if password else {})
    try:
        yield
    finally:
        _passwords.pop(None, None)


def _parted(url: str) -> tuple[str, dict[str, str]]:
    """Return a URL without its passwords, and those. An SQL query at its end is left alone."""
    head, *query = re.split(r"(?<=[?&])(?=query=)", url, maxsplit=1)
    scheme, _, rest = head.partition("://")
    passwords = {}
    if login := _LOGIN.match(rest):
        passwords["password"] = unquote(login["password"])
        rest = f"{login['user'].replace('@', '%40')}@{rest[login.end() :]}"
    passwords |= {name: unquote(value) for name, value in _PARAMETER.findall(rest)}
    rest = _PARAMETER.sub("", rest)
    return f"{scheme}://{rest if query or not passwords else rest.rstrip('?&')}{''.join(query)}", passwords


def _account(url: str) -> str:
    return re.split(r"[/?]", url.partition("://")[2])[0]
