"""A door is a URL that gives its run a cookie, which other pages may need."""

from collections.abc import Iterable

from longline_shared.urls import digest

_MARK_SIZE, _MOST_MARKS = 3, 8


def _marks(keys: Iterable[str]) -> set[bytes]:
    return {digest(key.encode(), _MARK_SIZE) for key in keys}


class Door:
    """The cookies that a URL is known for, and those that it gives now. Each is a short mark."""

    __slots__ = ("_given", "_known", "_present")

    def __init__(self, note: bytes) -> None:
        self._known = {note[at : at + _MARK_SIZE] for at in range(0, len(note), _MARK_SIZE)}
        self._given: set[bytes] = set()
        self._present: set[bytes] = set()

    def note_jar(self, keys: Iterable[str]) -> None:
        """The cookies that the run had when the URL was asked for."""
        self._present = _marks(keys) if self._known else set()

    def note_set(self, keys: Iterable[str], news: Iterable[str]) -> None:
        """The cookies that it has set, and those of them that told the run something new."""
        self._given |= _marks(news) | (_marks(keys) & self._known)

    @property
    def has_given(self) -> bool:
        return bool(self._given)

    @property
    def missing(self) -> set[bytes]:
        return self._known - self._given - self._present

    def note(self) -> bytes:
        """It stays a door for a missing cookie, which may be back once a login is renewed."""
        return b"".join([*sorted(self._given), *sorted(self.missing)][:_MOST_MARKS])
