"""Users' regular expressions, run so that none can stall a worker."""

import math
import re
import time
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache

_MAX_REPEATS = 10_000
_REPEAT = re.compile(r"\{(\d+)(?:,\d*)?\}")

Matcher = Callable[[str, float], bool]


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Matcher:
    """Compile a Python pattern, or raise ValueError.

    RE2 matches in linear time. What it cannot express (lookarounds, backreferences) runs on an
    engine that can be given a deadline, and raises TimeoutError past it.
    """
    import re2
    import regex

    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    if "{," not in pattern and "[:" not in pattern:  # RE2 reads these differently.
        options = re2.Options()
        options.log_errors = False
        options.max_mem = 1 << 20
        try:
            linear = re2.compile(pattern.encode(), options)
        except re2.error:
            pass
        else:
            return lambda text, _: linear.search(text.encode()) is not None
    if math.prod(max(1, int(count)) for count in _REPEAT.findall(pattern)) > _MAX_REPEATS:
        raise ValueError(f"its counted repeats multiply to more than {_MAX_REPEATS:,}")
    try:
        timed = regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    return lambda text, deadline: (
        timed.search(text, timeout=max(deadline - time.monotonic(), 0)) is not None
    )


def any_matches(matchers: Iterable[Matcher], text: str, deadline: float) -> bool:
    """Raises TimeoutError once `deadline`, on the monotonic clock, has passed."""
    for matcher in matchers:
        if time.monotonic() > deadline:
            raise TimeoutError
        if matcher(text, deadline):
            return True
    return False
