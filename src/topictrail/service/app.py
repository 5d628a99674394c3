"""The HTTP interface."""

import asyncio
import gc
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Annotated, Any, NotRequired

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic import BaseModel, Field
from pydantic_core import to_json
from typing_extensions import TypedDict

from topictrail import limits
from topictrail.errors import InputError
from topictrail.service.answers import Answers, Event, Time
from topictrail.service.gate import Gate, is_loopback
from topictrail.workspace.folder import Workspace

_SECONDS_BETWEEN_LOOKS = 0.5


class Visit(TypedDict):
    """One visitor's events, in any order. They are scored as of the last, or as of `as_of`."""

    events: Annotated[list[Event], Field(min_length=1, max_length=limits.EVENTS_IN_A_REQUEST)]
    as_of: NotRequired[Time | None]


class Document(BaseModel):
    text: str


class LikelyCategory(BaseModel):
    category: str
    probability: float


class Score(BaseModel):
    as_of: datetime
    purchase_probability: float
    category: str | None
    category_probability: float | None
    categories: list[LikelyCategory]
    intent: int | None
    intent_name: str | None
    reasons: list[str]
    release: int


def create_app(workspace: Workspace, token: str | None = None) -> FastAPI:
    current = Answers(workspace.published())

    async def follow_releases() -> None:
        """A new release is loaded aside and swapped in whole, so no request waits for it or sees half of it."""
        nonlocal current
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            try:
                if (latest := workspace.published()) != current.release:
                    current = await asyncio.to_thread(Answers, latest)
            except Exception as error:
                logging.getLogger(__name__).warning("Still serving release %s: %s", current.release.number, error)
                await asyncio.sleep(10)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        follower = asyncio.create_task(follow_releases())
        yield
        follower.cancel()

    def shop() -> Answers:
        if not current.is_shop:
            raise HTTPException(404, "This workspace holds documents, so it has themes but no scores.")
        return current

    # The gate checks the token. This only gives the OpenAPI page its button.
    described = [Depends(HTTPBearer(auto_error=False))] if token else []
    app = FastAPIOffline(title="topictrail", lifespan=lifespan, redoc_url=None, dependencies=described)
    app.add_middleware(Gate, token=token)

    @app.exception_handler(RequestValidationError)
    async def explain(_: Request, error: RequestValidationError) -> Response:
        """Without the input, which may be large, personal or not text."""
        return JSONResponse(
            {"detail": [{key: problem[key] for key in ("loc", "msg", "type")} for problem in error.errors()[:10]]},
            422,
        )

    @app.exception_handler(InputError)
    async def refuse(_: Request, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @app.get("/health")
    async def health() -> Response:
        """That the service is up, and the release that it answers from."""
        return _json({"status": "ok", "release": current.release.number})

    @app.post("/score", response_model=Score)
    async def score(visit: Visit) -> Response:
        """Score a list of events."""
        return _json(shop().score(visit["events"], visit.get("as_of")), 422, "Every event is later than as_of.")

    @app.get("/visitors/{visitor:path}", response_model=Score)
    async def visitor(visitor: str) -> Response:
        """A known visitor's row of the release's scores."""
        return _json(
            shop().known_visitor(visitor),
            404,
            "The release has no such visitor. Post their events to /score.",
        )

    @app.post("/themes")
    def themes(document: Document) -> Response:
        """The nearest themes of a text. One with no known word has none."""
        return _json(current.themes_of(document.text))

    return app


def serve(workspace: Workspace, host: str, port: int, token: str | None, announce: Callable[[str], None]) -> None:
    if not token and not is_loopback(host):
        raise InputError(
            f"Serving on {host} would show visitors' scores to the network. Set TOPICTRAIL_TOKEN, or pass --token."
        )
    app = create_app(workspace, token or None)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    gc.freeze()  # Or a full collection walks every loaded library, in the middle of a request.
    announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    # No access log: its paths would hold visitors' ids.
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


def _json(answer: dict[str, Any] | None, status: int = 500, otherwise: str = "") -> Response:
    if answer is None:
        raise HTTPException(status, otherwise)
    return Response(to_json(answer), media_type="application/json")
