"""The exceptions that users are meant to read."""

from typing import Any

IDS = ("appid", "crawlid", "spiderid", "uuid")


class LonglineError(Exception):
    """A mistake or a missing prerequisite. Its message says what is wrong and what to do."""


class Rejected(LonglineError):
    """A command that is refused. The message names the field and the rule that it breaks."""

    def __init__(self, error: str, command: dict[str, Any] | None = None) -> None:
        super().__init__(_encodable(error[:1_000]))
        given = command or {}
        self.ids = {
            key: _encodable(given[key][:200]) for key in IDS if isinstance(given.get(key), str)
        }
        """Whichever of the command's ids could be read."""

    @property
    def reply(self) -> dict[str, Any]:
        return {"action": "rejected", "error": str(self), **self.ids}


class Unreachable(LonglineError):
    """A server could not be reached, or no monitor answered in time."""


class UnknownCrawl(LonglineError):
    """The cluster has never had the crawl, or no longer has it."""

    def __init__(self, appid: str, crawlid: str) -> None:
        super().__init__(
            f"The app {appid} has no crawl {crawlid}, or it ended more than CRAWL_RETENTION ago. "
            "`longline status` lists the crawls and their apps."
        )


class ResultsExpired(LonglineError):
    """Some of a crawl's results can no longer be read. `count` says how many."""

    def __init__(self, crawlid: str, count: int, *, is_all: bool = True) -> None:
        super().__init__(
            f"{'' if is_all else 'At least '}{count:,} of the results of the crawl {crawlid} "
            "can no longer be read: they have expired, or Kafka has lost them."
        )
        self.count = count


def describe_error(error: BaseException) -> str:
    """The type and the message of an exception, however badly it is written."""
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:
        return type(error).__name__


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
