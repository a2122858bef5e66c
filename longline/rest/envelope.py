"""The shape of every answer but that of `/`, and the ways in which a request fails."""

from enum import Enum
from typing import Any, Generic, Literal, TypeVar

import orjson
from fastapi import Response
from pydantic import BaseModel

T = TypeVar("T")


class ErrorKind(Enum):
    """A status and a fixed message, which clients may compare."""

    NOT_JSON = 400, "The body must be JSON, sent as application/json."
    BAD_COMMAND = 400, "The command is not valid."
    BAD_REQUEST = 400, "The request is not valid."
    NO_TOKEN = 401, "A valid token is required."
    FOREIGN = 403, "Requests from other sites are refused."
    OTHER_APP = 403, "An app's token reaches only that app's crawls."
    NO_ENDPOINT = 404, "There is no such endpoint."
    NO_REPLY = 404, "There is no reply with that poll_id."
    NO_CRAWL = 404, "There is no such crawl."
    BAD_METHOD = 405, "The method is not allowed."
    UUID_IN_USE = 409, "Another request is waiting for a reply with that appid and uuid."
    UNFINISHED = 409, "The crawl has not finished."
    EXPIRED = 410, "Some of the results have expired."
    TOO_LARGE = 413, "The body is too large."
    NO_KAFKA = 500, "Kafka cannot be reached."
    NO_REDIS = 500, "Redis cannot be reached."
    UNEXPECTED = 500, "The request failed unexpectedly."


class ApiError(Exception):
    """A request that fails, with the detail if there is any."""

    def __init__(self, kind: ErrorKind, cause: str | None = None) -> None:
        super().__init__(kind, cause)
        self.kind, self.cause = kind, cause

    def response(self) -> Response:
        status, message = self.kind.value
        error = {"message": message} | ({"cause": self.cause} if self.cause else {})
        response = _json({"status": "FAILURE", "data": None, "error": error}, status)
        if self.kind is ErrorKind.NO_TOKEN:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response


def success(data: Any) -> Response:
    return _json({"status": "SUCCESS", "data": data, "error": None}, 200)


def _json(content: dict[str, Any], status: int) -> Response:
    return Response(orjson.dumps(content, default=dict), status, media_type="application/json")


class Succeeded(BaseModel, Generic[T]):
    """The answer to a request that worked, for OpenAPI."""

    status: Literal["SUCCESS"]
    data: T
    error: None


class Error(BaseModel):
    """What went wrong, for OpenAPI."""

    message: str
    cause: str | None = None


class Failed(BaseModel):
    """The answer to a request that failed, for OpenAPI."""

    status: Literal["FAILURE"]
    data: None
    error: Error
