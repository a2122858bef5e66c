"""The contract of a way to a cluster."""

from abc import ABC, abstractmethod
from typing import Any


class Channel(ABC):
    """Any method may raise Unreachable."""

    silence: str
    """What to tell a user whose command got no reply."""

    @abstractmethod
    def listen(self) -> None:
        """From now on no reply is missed."""

    @abstractmethod
    def send(self, appid: str, command: bytes) -> None:
        """An app's commands keep their order. Memory stays bounded."""

    @abstractmethod
    def flush(self) -> None:
        """Return once all that was sent is safe."""

    @abstractmethod
    def replies(self, wait: float) -> list[dict[str, Any]]:
        """Every app's new replies and events, waiting up to `wait` seconds for the first."""

    @abstractmethod
    def close(self) -> None: ...
