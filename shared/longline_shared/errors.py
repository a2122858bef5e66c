"""The exceptions that users are meant to read."""

from typing import Any

_IDS = ("appid", "crawlid", "spiderid", "uuid")


class LonglineError(Exception):
    """A mistake or a missing prerequisite. Its message says what is wrong and what to do."""


class Rejected(LonglineError):
    """A command that is refused. The message names the field and the rule that it breaks."""

    def __init__(self, error: str, command: dict[str, Any] | None = None) -> None:
        super().__init__(error[:1_000])
        given = command or {}
        self.ids = {key: given[key][:200] for key in _IDS if isinstance(given.get(key), str)}
        """Whichever of the command's ids could be read."""

    @property
    def reply(self) -> dict[str, Any]:
        return {"action": "rejected", "error": str(self), **self.ids}


class Unreachable(LonglineError):
    """A server could not be reached, or no monitor answered in time."""
