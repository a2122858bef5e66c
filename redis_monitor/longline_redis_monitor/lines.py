"""The order in which jobs are answered: each app's one by one, and the apps side by side."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

_AT_ONCE = 32
_PLUGINS_AT_ONCE, _PLUGINS_OF_AN_APP = 256, 16
_PATIENCE, _PATIENCE_AFTER_A_SLOW_ONE = 1.0, 0.05
"""The seconds for which a plugin's answer may hold up its app's later jobs."""


@dataclass
class _AppLine:
    """One app's jobs."""

    front: asyncio.Lock = field(default_factory=asyncio.Lock)
    plugins: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(_PLUGINS_OF_AN_APP)
    )
    jobs: int = 0
    aside: int = 0
    """How many of them have let later ones pass."""


class Lines:
    """Gives jobs their turns in the order in which they ask. A slow plugin lets others pass."""

    def __init__(self) -> None:
        self._lines: dict[str, _AppLine] = {}
        self._built_in = asyncio.Semaphore(_AT_ONCE)
        self._plugins = asyncio.Semaphore(_PLUGINS_AT_ONCE)

    @asynccontextmanager
    async def turn(self, appid: str, *, is_plugin: bool) -> AsyncIterator[None]:
        line = self._lines[appid] = self._lines.get(appid) or _AppLine()
        line.jobs += 1
        try:
            if is_plugin:
                async with self._at_front_briefly(line), line.plugins, self._plugins:
                    yield
            else:
                async with line.front, self._built_in:
                    yield
        finally:
            line.jobs -= 1
            if not line.jobs:
                del self._lines[appid]

    @asynccontextmanager
    async def _at_front_briefly(self, line: _AppLine) -> AsyncIterator[None]:
        is_aside = False

        def step_aside() -> None:
            nonlocal is_aside
            is_aside = True
            line.aside += 1
            line.front.release()

        await line.front.acquire()
        patience = _PATIENCE_AFTER_A_SLOW_ONE if line.aside else _PATIENCE
        must_queue = line.plugins.locked() or self._plugins.locked()
        timer = asyncio.get_running_loop().call_later(0 if must_queue else patience, step_aside)
        try:
            yield
        finally:
            timer.cancel()
            if is_aside:
                line.aside -= 1
            else:
                line.front.release()
