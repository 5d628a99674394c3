"""What a request must pass before the application sees it: the host, the token and the size."""

import hmac
import re
from dataclasses import dataclass
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from topictrail import limits

_OPEN_PATHS = ("/health", "/docs", "/openapi.json", "/static-offline-docs/")
_TOO_LARGE = f"A request may have up to {limits.REQUEST_BYTES:,} bytes."


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


@dataclass
class Gate:
    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            return await refusal(scope, receive, send)
        received = 0

        async def counted() -> Message:
            """A chunked body declares no length."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limits.REQUEST_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        return await self.app(scope, counted, send)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        if self.token is None:
            # A web page can reach loopback under a name of its own, and would then be let in.
            if not is_loopback(re.sub(r":\d+$", "", headers.get("host", "localhost"))):
                return JSONResponse({"detail": "Without a token, only localhost is served."}, 403)
        elif not path.startswith(_OPEN_PATHS) and not hmac.compare_digest(
            headers.get("authorization", "").encode("latin-1"), f"Bearer {self.token}".encode()
        ):
            detail = "Send the token as `Authorization: Bearer TOKEN`."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > limits.REQUEST_BYTES:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        return None
