"""Reading a request's body, within a size."""

from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from longline.rest.envelope import ApiError, ErrorKind
from longline_shared.protocol.commands import MAX_COMMAND_BYTES

M = TypeVar("M", bound=BaseModel)


async def read_body(request: Request) -> bytes:
    """A form on another site cannot send this content type, nor a script without a preflight."""
    kind = request.headers.get("content-type", "").partition(";")[0]
    if kind.strip().lower() != "application/json":
        raise ApiError(ErrorKind.NOT_JSON, "Content-Type: must be application/json")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_COMMAND_BYTES:
                raise ApiError(
                    ErrorKind.TOO_LARGE, f"it may take {MAX_COMMAND_BYTES:,} bytes at most"
                )
    except ClientDisconnect:
        raise ApiError(ErrorKind.NOT_JSON, "the body was cut short") from None
    return bytes(body)


async def read_model(request: Request, model: type[M]) -> M:
    try:
        return model.model_validate_json(await read_body(request))
    except ValidationError as error:
        first = error.errors()[0]
        kind = ErrorKind.BAD_REQUEST if first["loc"] else ErrorKind.NOT_JSON
        raise ApiError(kind, describe(first)) from None


def describe(error: Any) -> str:
    """One of pydantic's errors, as the field and its rule."""
    rule: str = error["msg"][0].lower() + error["msg"][1:]
    return f"{str(error['loc'][-1])[:50]}: {rule}" if error["loc"] else rule


def documented(*models: type[BaseModel]) -> dict[str, Any]:
    """OpenAPI for a route that reads its own body, which is one of these."""
    schemas = [model.model_json_schema() for model in models]
    schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
