"""The contract of a transport."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import from_json

if TYPE_CHECKING:
    from longline_shared.kafka.topic_tail import TopicPlace


class Reply(NamedTuple):
    """A reply or an event as it was published, and its place in Kafka if it has one."""

    value: bytes
    source: str = ""
    position: int = 0


class Transport(ABC):
    """How a front door reaches the cluster, from one event loop.

    A server's trouble arrives as its library's own error or as TimeoutError, for a service to wait
    out. `explained` words it for a user.
    """

    silence: str
    """What to tell a user whose command got no reply."""

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def send(self, commands: Sequence[tuple[str, bytes]]) -> None:
        """Return once all are safe. Each comes with its app, and an app's keep their order."""

    @abstractmethod
    async def listen(self) -> None:
        """From now on `receive` misses nothing."""

    @abstractmethod
    async def receive(self) -> list[Reply]:
        """Every app's next replies and events, after a short wait if there are none."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def explained(self) -> AbstractContextManager[None]:
        """Turns the server's errors into an Unreachable that says what to check."""

    async def ends(self, *streams: str) -> dict[str, "TopicPlace"]:
        """By stream, the place at which the next results will be. Nothing without Kafka."""
        return {}


def object_in(value: bytes | None) -> dict[str, Any]:
    """Empty for a record that is no JSON object: anyone may write to a topic."""
    with suppress(ValueError):
        if isinstance(message := from_json(value or b""), dict):
            return message
    return {}
