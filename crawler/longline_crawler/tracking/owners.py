"""Which of a run's seeds each known URL is fetched under, and with what scope.

A URL's owner is the seed that it descends from, with the place where that seed landed: its anchor.
A seed may land elsewhere in a later run, and its URLs then pass to the new anchor.
"""

from typing import NamedTuple, Self

from pydantic_core import from_json

from longline_crawler.requests.options import CrawlOptions, options_from
from longline_crawler.tracking.page_check import rules_digest
from longline_shared.frontier import memory
from longline_shared.frontier.memory import KnownUrl, Landing
from longline_shared.frontier.store import Store
from longline_shared.urls import Url, fingerprint, resolve


class Owner(NamedTuple):
    """A seed of this run, and a place where it has landed."""

    text: bytes
    lineage: bytes

    @property
    def options(self) -> CrawlOptions:
        return options_from(*self)

    @property
    def reach(self) -> tuple[str, bytes]:
        """The same for owners that allow the same links."""
        return self.options.scope, rules_digest(self.text)


class Owners:
    """A memory's owners, as they stand in one run."""

    def __init__(self, landings: dict[bytes, Landing]) -> None:
        self._landings, self._seed_urls, self._anchors = landings, {}, {b"": b""}
        for name, landing in landings.items():
            self._seed_urls[name], anchor = from_json(landing.lineage)
            self._anchors[name] = anchor.encode()
        self._heirs: dict[bytes, list[Owner]] = {}
        self._by_anchor: dict[bytes, list[Owner]] = {}

    @classmethod
    async def read(cls, store: Store, run: str, options: CrawlOptions, *, is_last: bool) -> Self:
        """Until the run's last recall, some seeds may have yet to land."""
        self = cls(await memory.read_owners(store, str(options.command.memory)))
        seeds = await memory.read_seed_options(store, run, [*self._seed_urls.values()])
        self._find_heirs(seeds, 0 if is_last else options.command.run or 0)
        for name, heirs in self._heirs.items() if is_last else ():
            self._by_anchor[fingerprint(resolve(self._anchors[name].decode()))] = heirs
        return self

    def _find_heirs(self, seeds: dict[str, bytes], awaited_run: int) -> None:
        """A seed whose last redirect was temporary has none until it lands in `awaited_run`."""
        landings = self._landings
        in_order = sorted(landings, key=lambda name: landings[name].run)
        latest = {self._seed_urls[name]: name for name in in_order}
        for name in in_order:
            if not (text := seeds.get(seed_url := self._seed_urls[name])):
                continue
            own, last = landings[name], landings[latest[seed_url]]
            if last.is_temporary and last.run < awaited_run:
                continue
            heirs = self._heirs[name] = [Owner(text, last.lineage)]
            # A site that has moved leaves its old pages outside the scope, still to be removed.
            has_moved = self._anchors[latest[seed_url]] != seed_url.encode()
            if own is not last and has_moved and not own.is_temporary:
                heirs.append(Owner(text, own.lineage))

    @property
    def active(self) -> set[Owner]:
        return {owner for heirs in self._heirs.values() for owner in heirs}

    def url_of(self, known: KnownUrl) -> Url | None:
        """None if this run has only just queued it, under a new owner."""
        anchor = self._anchors.get(known.owner)
        return None if anchor is None else resolve((anchor[: known.shared] + known.rest).decode())

    def heirs_of(self, known: KnownUrl, url: Url) -> list[Owner]:
        """Those that may have the URL, the first with the best claim.

        A page on which a seed has landed has no owner of its own, but is the anchor of one.
        """
        if known.owner:
            return self._heirs.get(known.owner, [])
        return self._by_anchor.get(fingerprint(url), [])

    def has_kept(self, known: KnownUrl, owner: Owner) -> bool:
        """Whether `owner` is the one that the URL is remembered under, and not an heir to it."""
        return not known.owner or self._landings[known.owner].lineage == owner.lineage
