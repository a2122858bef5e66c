"""Running plugins' answers where they cannot hold up or end the monitor's own work."""

import asyncio
import contextlib
import threading
from typing import Any

from longline_shared.actions.base import Action, Cluster, blaming
from longline_shared.frontier.store import Store
from longline_shared.settings import Settings


class PluginThread:
    """An event loop with its own connection to Redis. It starts when it is first needed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loop: asyncio.AbstractEventLoop | None = None
        self._store: Store | None = None
        self._connecting = asyncio.Lock()

    async def answer(self, action: Action, runs: list[str]) -> dict[str, Any]:
        """Raises ActionFailed, or an outage."""
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=_run_for_ever, args=(self._loop,), daemon=True).start()
        answering = asyncio.run_coroutine_threadsafe(self._answer(action, runs), self._loop)
        return await asyncio.wrap_future(answering)

    async def _answer(self, action: Action, runs: list[str]) -> dict[str, Any]:
        async with self._connecting:
            self._store = self._store or await Store.open(self._settings)
        with blaming(action, self._store):
            return await action.answer(Cluster(self._store, runs))


def _run_for_ever(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets these two out of the loop when any task raises them, as a plugin's own may.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
