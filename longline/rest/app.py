"""The application: its routes, the dashboard's files, and how errors become answers."""

import asyncio
from importlib.metadata import version
from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from longline.rest.access import Guard, Tokens
from longline.rest.bodies import describe
from longline.rest.envelope import ApiError, ErrorKind, Failed
from longline_shared.frontier.redis.connection import OUTAGES
from longline_shared.frontier.store import Store
from longline_shared.service.process import ServiceProcess

_PING_TIMEOUT = 2
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def store_of(process: ServiceProcess) -> Store:
    """The service answers from its start, before Redis may have."""
    if not hasattr(process, "store"):
        raise ApiError(ErrorKind.NO_REDIS)
    return process.store


async def redis_answers(process: ServiceProcess) -> bool:
    try:
        async with asyncio.timeout(_PING_TIMEOUT):
            return bool(await store_of(process).redis.ping())
    except (ApiError, TimeoutError, *OUTAGES):
        return False


def build_app(tokens: Tokens, *routers: APIRouter) -> ASGIApp:
    # FastAPI's own pages for OpenAPI load their scripts from a CDN.
    app = FastAPI(
        title="Longline",
        version=version("longline"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Failed}, "5XX": {"model": Failed}},
    )
    # This only describes the token in OpenAPI. The guard checks it.
    security = [Security(HTTPBearer(auto_error=False))] if tokens else []
    for router in routers:
        app.include_router(router, dependencies=security)
    app.include_router(_dashboard_routes())
    for kind in (ApiError, HTTPException, RequestValidationError, *OUTAGES, Exception):
        app.add_exception_handler(kind, _answer_error)
    return Guard(app, tokens)


def _dashboard_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    static = {f.name: f.read_bytes() for f in (files("longline.rest") / "static").iterdir()}

    @router.get("/ui")
    async def page() -> Response:
        return await file("index.html")

    @router.get("/ui/")
    async def page_with_slash() -> Response:
        return Response(status_code=308, headers={"Location": "../ui"})

    @router.get("/ui/{name}")
    async def file(name: str) -> Response:
        if name not in static:
            raise ApiError(ErrorKind.NO_ENDPOINT)
        return Response(static[name], media_type=_MEDIA_TYPES.get(PurePath(name).suffix))

    return router


async def _answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return error.response()
    if isinstance(error, RequestValidationError):
        return ApiError(ErrorKind.BAD_REQUEST, describe(error.errors()[0])).response()
    if isinstance(error, HTTPException):
        is_usual = request.method in ("GET", "POST")
        return ApiError(ErrorKind.NO_ENDPOINT if is_usual else ErrorKind.BAD_METHOD).response()
    # Starlette raises an unexpected error again after this answer, and uvicorn logs it.
    return ApiError(
        ErrorKind.NO_REDIS if isinstance(error, OUTAGES) else ErrorKind.UNEXPECTED
    ).response()
