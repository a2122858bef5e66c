"""What a job's instance has given to its feeds, kept in Redis for a worker that takes over."""

import asyncio
import zlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import msgpack

from longline_shared.frontier.seats import Seat, SeatHolder
from longline_shared.service.process import ServiceProcess

_GATHER, _CHUNK_BYTES = 0.02, 1_000_000


class Journal:
    """Entries are written in order, a chunk at a time."""

    def __init__(self, seat: Seat, holder: SeatHolder, process: ServiceProcess) -> None:
        self.seat, self._holder, self._persist = seat, holder, process.persist
        self.is_discarded = False
        """Another instance will write the feeds."""
        self.problems: dict[tuple[str, str], None] = {}
        """The reason and the detail of a failure record for each feed that is not whole."""
        self._position = self._size = 0
        self._entries: list[bytes] = []
        self._writing: asyncio.Task[None] | None = None

    async def read(self) -> AsyncIterator[Any]:
        """What has been added so far."""
        read, position = partial(self._holder.read_journal, self.seat), 0
        while chunks := await self._persist(partial(read, position)):
            position += len(chunks)
            self._position = max(self._position, position)
            for chunk in chunks:
                unpacker = msgpack.Unpacker(max_buffer_size=0)
                unpacker.feed(zlib.decompress(chunk))
                for entry in unpacker:
                    yield entry

    def add(self, entry: Any) -> asyncio.Future[None]:
        """After a whole `read`. The result is done once Redis has the entry, or has refused it."""
        if not self._entries or self._size > _CHUNK_BYTES:
            self._entries, self._size = [], 0
            self._writing = asyncio.create_task(self._write(self._entries, self._writing))
        self._entries.append(packed := msgpack.packb(entry))
        self._size += len(packed)
        assert self._writing
        return self._writing

    async def _write(self, entries: list[bytes], before: asyncio.Task[None] | None) -> None:
        await asyncio.sleep(_GATHER)
        if before:
            await before
        if entries is self._entries:
            self._entries = []
        chunk, position = zlib.compress(b"".join(entries), 1), self._position
        self._position += 1
        if not await self._persist(partial(self._holder.write_journal, self.seat, position, chunk)):
            self.is_discarded = True
