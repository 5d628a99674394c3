"""The HTTP interface."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from topictrail.errors import InputError
from topictrail.service.answers import Answers, ScoreAnswers
from topictrail.service.gate import Gate, is_loopback
from topictrail.service.schema import Document, Health, NearestThemes, Score, Visit, VisitorScore
from topictrail.upkeep.repair import open_workspace
from topictrail.workspace.folder import Forgotten, Workspace

_SECONDS_BETWEEN_LOOKS = 0.5


def create_app(workspace: Workspace, token: str | None = None) -> FastAPI:
    forgotten, current = workspace.read(Forgotten), Answers(workspace.published())

    async def follow_releases() -> None:
        """A new release is loaded aside and swapped in whole, so no request waits for it or sees half of it."""
        nonlocal forgotten, current
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            try:
                latest = await asyncio.to_thread(lambda: open_workspace(workspace.path).published())
                # An erasure changes a release in place.
                if (latest, now := workspace.read(Forgotten)) != (current.release, forgotten):
                    forgotten, current = now, await asyncio.to_thread(Answers, latest)
            except Exception as error:
                logging.getLogger(__name__).warning("Still serving release %s: %s", current.release.number, error)
                await asyncio.sleep(10)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        follower = asyncio.create_task(follow_releases())
        yield
        follower.cancel()

    def shop() -> ScoreAnswers:
        if current.scores is None:
            raise HTTPException(404, "This workspace holds documents, so it has themes but no scores.")
        return current.scores

    # The gate checks the token. This only gives the OpenAPI page its button.
    described = [Depends(HTTPBearer(auto_error=False))] if token else []
    app = FastAPIOffline(title="topictrail", lifespan=lifespan, redoc_url=None, dependencies=described)
    app.add_middleware(Gate, token=token)

    @app.exception_handler(RequestValidationError)
    async def explain(_: Request, error: RequestValidationError) -> Response:
        """Say what is wrong with a request, without its input, which may be large, personal or not text."""
        problems = [{key: problem[key] for key in ("loc", "msg", "type")} for problem in error.errors()[:10]]
        return JSONResponse({"detail": problems}, 422)

    @app.exception_handler(InputError)
    async def refuse(_: Request, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @app.get("/health")
    async def health() -> Health:
        """Say that the service is up, and which release it answers from."""
        return Health(status="ok", release=current.release.number)

    @app.post("/score")
    def score(visit: Visit) -> Score:
        """Score a list of events."""
        return shop().of_visit(visit)

    @app.get("/visitors/{visitor:path}")
    async def visitor(visitor: str) -> VisitorScore:
        """Return a known visitor's row of the release's scores."""
        if answer := shop().of_visitor(visitor):
            return answer
        raise HTTPException(404, "The release has no such visitor. Post their events to /score.")

    @app.post("/themes")
    def themes(document: Document) -> NearestThemes:
        """Return the nearest themes of a text. One with no known word has none."""
        return current.themes.of_text(document.text)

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
    announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    # No access log: its paths would hold visitors' ids.
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
