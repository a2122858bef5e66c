"""Fingerprints that Redis has confirmed, so that most of a page's links need not be sent to it."""

from longline_shared.frontier.entries import Profile

_MAX_FINGERPRINTS = 100_000
_SET_COST = 4


class SeenCache:
    """A duplicate for one seed's links stays one for as long as that seed's crawl goes on."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._by_seed: dict[tuple[str, float, float], set[bytes]] = {}
        self._size = 0

    def known(self, profile: Profile) -> set[bytes]:
        """The fingerprints that are duplicates for requests of this profile."""
        key = (profile.run, profile.seed_time, profile.timeout)
        if (known := self._by_seed.get(key)) is None:
            known = self._by_seed[key] = set()
            self._size += _SET_COST
        return known

    def add(self, profile: Profile, fingerprints: list[bytes]) -> None:
        if self._size > _MAX_FINGERPRINTS:
            self.clear()
        self.known(profile).update(fingerprints)
        self._size += len(fingerprints)
