"""How long to wait after a site has failed or pushed back. Times are in seconds."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

_MAX_RETRY_DELAY = 60


def jitter(chance: float) -> float:
    """A factor from 1 to 1.25, for a `chance` from 0 to 1, so that retries spread out."""
    return 1 + chance / 4


def retry_delay(retry: int, chance: float) -> float:
    """About 1, 2, 4... for the first, second, third... retry."""
    return min(1 << min(max(retry - 1, 0), 10), _MAX_RETRY_DELAY) * jitter(chance)


def retry_after(header: bytes | None, now: datetime, cap: float) -> float | None:
    """The wait that a Retry-After header asks for, as seconds or as a date."""
    text = (header or b"").decode("latin-1").strip()
    try:
        if text.replace(".", "", 1).isdigit():
            seconds = float(text)
        else:
            moment = parsedate_to_datetime(text)
            seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds()
    except (ValueError, OverflowError):
        return None
    return min(seconds, cap) if seconds > 0 else None


class AutoThrottle(NamedTuple):
    """Scrapy's AutoThrottle settings. The delay itself is the cluster's, kept with the budget."""

    start: float
    lowest: float
    highest: float
    concurrency: float

    def next_delay(self, delay: float | None, latency: float, status: int) -> float:
        """Rise at once to the delay that gives the target concurrency, and fall to it by halves.

        An error page comes fast, so it never shortens the delay.
        """
        current, target = self.start if delay is None else delay, latency / self.concurrency
        proposed = min(max(target, (current + target) / 2, self.lowest), self.highest)
        return proposed if status == 200 else max(proposed, current)
