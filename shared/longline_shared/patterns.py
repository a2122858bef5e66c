"""Users' regular expressions, run so that none can stall a worker."""

import re
import time
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any

MAX_EXPANDED_SIZE = 2_500
"""The engine with a deadline writes repeats out as it compiles, at some 200 bytes an element."""
_SPACED_COUNT = re.compile(r"\{[\d,]*[\s#]")

Matcher = Callable[[str, float], bool]


def _expanded_size(node: Any) -> int:
    if isinstance(node, _parser.SubPattern):
        return sum(
            (value[0] + 1) * _expanded_size(value[2]) + 1
            if kind.name.endswith("_REPEAT")
            else _expanded_size(value) + 1
            for kind, value in node
        )
    if isinstance(node, list):  # The branches of an alternation, or the members of a class.
        return len(node) + sum(map(_expanded_size, node))
    return sum(map(_expanded_size, node)) if isinstance(node, tuple) else 0


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Matcher:
    """Compile a Python pattern, or raise ValueError.

    RE2 matches in linear time. What it cannot express (lookarounds, backreferences) runs on an
    engine that can be given a deadline, and raises TimeoutError past it.
    """
    import re2
    import regex

    try:
        # Not re.compile, which spends milliseconds on each wide character class.
        with warnings.catch_warnings(action="ignore"):
            size = _expanded_size(_parser.parse(pattern))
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
    if _SPACED_COUNT.search(pattern):  # Text to Python, but a count of any size to this engine.
        raise ValueError("a repeat's count may not hold a space or a comment")
    if size > MAX_EXPANDED_SIZE:
        raise ValueError(
            f"with its repeats written out it has more than {MAX_EXPANDED_SIZE:,} elements"
        )
    try:
        timed = regex.compile(pattern, cache_pattern=False)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    return lambda text, deadline: (
        timed.search(text, timeout=max(deadline - time.thread_time(), 0)) is not None
    )


def any_matches(matchers: Iterable[Matcher], text: str, deadline: float) -> bool:
    """Raises TimeoutError once this thread's CPU time is past `deadline`."""
    for matcher in matchers:
        if time.thread_time() > deadline:
            raise TimeoutError
        if matcher(text, deadline):
            return True
    return False
