"""The contract of an action."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

from longline_shared.actions.plugin_faults import came_from
from longline_shared.errors import Rejected, describe_error
from longline_shared.frontier.cursors import Change
from longline_shared.frontier.redis.connection import OUTAGES
from longline_shared.frontier.store import Store
from longline_shared.protocol.commands import Command, ShortId
from longline_shared.settings import Settings


@dataclass(frozen=True)
class Cluster:
    """What an action has to work with."""

    store: Store
    changed: list[str]
    """The runs whose state the action's `apply` changed."""
    schedules: Sequence[str] = ()
    """The crawls whose schedule it changed."""

    @property
    def redis(self) -> Any:
        """The cluster's `redis.asyncio` client. Keys that start with `longline:` are taken."""
        return self.store.redis

    @property
    def settings(self) -> Settings:
        return self.store.settings


class Action(Command):
    """A command that gets a reply. Its fields are its validation, and `action` is its name.

    Both methods can run more than once for one command if a monitor dies.
    """

    uuid: ShortId
    action: str

    counted_as: ClassVar[tuple[str, str] | None] = None
    """Its names in the `stats` of the Kafka monitor and of the Redis monitor."""

    async def apply(self, cluster: Cluster) -> Change | None:
        """Runs in the Kafka monitor, in order with other commands, which wait for it."""
        return None

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        """Runs in the Redis monitor. Returns the reply's fields, beyond those of `envelope`."""
        return {}

    def envelope(self) -> dict[str, Any]:
        return {"action": self.action, "appid": self.appid, "uuid": self.uuid}

    @classmethod
    def counter_names(cls) -> tuple[str, str]:
        return cls.counted_as or (cls.__name__, cls.__name__)


Actions = dict[str, type[Action]]
"""Each action's class by its name."""


class ActionFailed(Rejected):
    """An action's own code has raised the exception that is the cause of this one."""


@contextmanager
def blaming(action: Action, store: Store | None = None) -> Iterator[None]:
    """Let whatever the action raises end its command alone, as ActionFailed.

    Only an outage of Redis and the cancellation of the caller's task pass. Given the `store` that a
    plugin works with, an outage of any other Redis does not.
    """
    task = asyncio.current_task()
    try:
        yield
    except ActionFailed:
        raise
    except BaseException as error:
        if isinstance(error, OUTAGES) and (store is None or came_from(store, error)):
            raise
        if task and task.cancelling():
            raise asyncio.CancelledError from None
        why = f"action: {action.action} raised {describe_error(error)}"
        raise ActionFailed(why, vars(action)) from error


@asynccontextmanager
async def time_limit(action: Action, seconds: float, name: str) -> AsyncIterator[None]:
    """Raises ActionFailed, with the limit's name, once the time is up."""
    limit = asyncio.timeout(seconds)
    try:
        async with limit:
            yield
    except TimeoutError as error:
        if not limit.expired():
            raise
        why = f"action: {action.action} took more than {seconds:g} s ({name})"
        raise ActionFailed(why, vars(action)) from error
