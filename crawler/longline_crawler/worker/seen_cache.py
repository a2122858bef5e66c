"""Fingerprints that Redis has confirmed, so that most of a page's links need not be sent to it."""

from longline_shared.frontier.entries import Profile

_MAX_FINGERPRINTS = 100_000
_SET_COST = 4


def matters_below(profile: Profile) -> int:
    """The depth below which the same request is news to Redis, once it has had this one."""
    return profile.depth if profile.limited else 0


class SeenCache:
    """A duplicate for one seed's links stays one for as long as that seed's crawl goes on."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._by_seed: dict[tuple[object, ...], dict[bytes, int]] = {}
        self._size = 0

    def known(self, profile: Profile) -> dict[bytes, int]:
        """The fingerprints that are duplicates for requests of this profile, each with its
        `matters_below`: Redis must still hear of a request whose own is smaller."""
        # A tracked crawl's memory must hear of each seed that has links.
        key = (
            profile.run,
            profile.seed_time,
            profile.timeout,
            profile.remembered and profile.lineage,
        )
        if (known := self._by_seed.get(key)) is None:
            known = self._by_seed[key] = {}
            self._size += _SET_COST
        return known

    def add(self, profile: Profile, fingerprints: list[bytes]) -> None:
        if self._size > _MAX_FINGERPRINTS:
            self.clear()
        self.known(profile).update(dict.fromkeys(fingerprints, matters_below(profile)))
        self._size += len(fingerprints)
