"""Sending what a blocking writer writes, while it writes it."""

import asyncio
import gc
import io
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, BinaryIO, TypeVar

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

T = TypeVar("T")

_CHUNK = 256 * 1024


class Download(io.RawIOBase):
    """A file that one thread writes, no faster than the caller reads it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._chunks = asyncio.Queue[bytes | Exception | None](2)
        self._gathered = bytearray()
        self._waiting: Future[Any] | None = None
        self._is_abandoned = False

    def wait_for(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """For the writer's thread. Raises CancelledError once the caller has gone."""
        waiting = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        self._waiting = waiting
        if self._is_abandoned:
            waiting.cancel()
        try:
            return waiting.result()
        finally:
            self._waiting = None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        for start in range(0, len(view), _CHUNK):
            self._gathered += view[start : start + _CHUNK]
            if len(self._gathered) >= _CHUNK:
                self._hand_over()
        return len(view)

    def _hand_over(self) -> None:
        chunk, self._gathered = bytes(self._gathered), bytearray()
        self.wait_for(self._chunks.put(chunk))

    def _run(self, write: Callable[[BinaryIO], object]) -> None:
        with suppress(CancelledError):
            try:
                write(self)  # type: ignore[arg-type]
                self._hand_over()
            except Exception as error:
                self.wait_for(self._chunks.put(error))
            else:
                return self.wait_for(self._chunks.put(None))
        gc.collect()  # What was fetched and not sent is in cycles, and may be very large.
        return None

    async def _next(self) -> bytes | None:
        if isinstance(chunk := await self._chunks.get(), Exception):
            raise chunk
        return chunk

    def abandon(self) -> None:
        self._is_abandoned = True
        if waiting := self._waiting:
            waiting.cancel()

    async def respond(
        self, write: Callable[[BinaryIO], object], media_type: str, headers: dict[str, str]
    ) -> StreamingResponse:
        """What `write` raises within the first chunk is raised here. Later, it breaks the
        connection, so that no client takes the file for whole."""
        threading.Thread(target=self._run, args=(write,), daemon=True).start()
        try:
            first = await self._next()
        except BaseException:
            self.abandon()
            raise

        async def chunks() -> AsyncIterator[bytes]:
            chunk = first
            while chunk is not None:
                yield chunk
                chunk = await self._next()

        response = _DownloadResponse(chunks(), media_type=media_type, headers=headers)
        response.download = self
        return response


class _DownloadResponse(StreamingResponse):
    """Ends its writer however the exchange ends."""

    download: Download

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self.download.abandon()
