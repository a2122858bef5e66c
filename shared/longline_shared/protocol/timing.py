"""A command's `schedule`: a number of seconds, or a cron line in UTC."""

from datetime import UTC, datetime
from typing import Any

Timing = int | float | str

_SHORTEST, _LONGEST, _LONGEST_LINE = 1, 10**9, 200
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def checked_timing(timing: Any) -> Any:
    """Raises ValueError."""
    if type(timing) in (int, float):
        if not _SHORTEST <= timing <= _LONGEST:
            raise ValueError(f"must be from {_SHORTEST} to {_LONGEST:,} seconds")
        return timing
    fields = timing.split() if isinstance(timing, str) and len(timing) <= _LONGEST_LINE else []
    if (line := " ".join(fields)) not in _NAMED and len(fields) != 5:
        raise ValueError(
            'must be a number of seconds, or a cron line of five fields such as "30 2 * * *"'
        )
    _next_match(line, datetime.now(UTC))
    return line


def next_turn(timing: Timing, last: float, now: float) -> float:
    """The first turn after `now`, given the `last` that fell due. All are in milliseconds."""
    if isinstance(timing, str):
        return _next_match(timing, datetime.fromtimestamp(now / 1000, UTC)).timestamp() * 1000
    step = timing * 1000
    return last + (max(now - last, 0) // step + 1) * step


def _next_match(line: str, after: datetime) -> datetime:
    from cronsim import CronSim, CronSimError

    try:
        return next(CronSim(_NAMED.get(line, line), after))
    except CronSimError as error:
        raise ValueError(f"is not a cron line: {str(error).lower()}") from None
    except StopIteration:
        raise ValueError("is a cron line that never matches") from None
