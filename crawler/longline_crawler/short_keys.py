"""A cache for functions of what sites send, which a site cannot fill with huge values."""

from collections.abc import Callable, Sized
from typing import Any, TypeVar

K = TypeVar("K", bound=Sized)
V = TypeVar("V")

_LONGEST_KEY, _MOST_KEYS = 200, 1024


class _Results(dict[Any, Any]):
    """A hit runs no Python code."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, key: Sized) -> Any:
        result = self._function(key)
        if len(key) <= _LONGEST_KEY:
            if len(self) >= _MOST_KEYS:
                self.clear()
            self[key] = result
        return result


def cached_if_short(function: Callable[[K], V]) -> Callable[[K], V]:
    return _Results(function).__getitem__
