"""One lease's check of a tracked URL against what its crawl remembers of it."""

import asyncio
from functools import lru_cache
from typing import NamedTuple, Self

from pydantic_core import to_json
from scrapy import Request
from scrapy.http import Response

from longline_crawler.requests.detours import has_temporary_hop
from longline_crawler.requests.options import CrawlOptions, options_from
from longline_crawler.tracking.door import Door
from longline_crawler.tracking.hashes import HASH_SIZE, basis_of
from longline_crawler.tracking.validators import CONDITIONS, condition_of, validator_in
from longline_shared.frontier.entries import Entry, owner_arguments
from longline_shared.frontier.leases import CheckResult, Known
from longline_shared.frontier.questions import Questions
from longline_shared.protocol.messages import Change
from longline_shared.protocol.tracking import reading_rules
from longline_shared.urls import digest

_STAMP_SIZE, _BASES = 4, 16
_PAUSE = 0.05


class Published(NamedTuple):
    """The hash in a page's latest record."""

    basis: int = 0
    hash: bytes = b""


class Terms(NamedTuple):
    """How a page was last read."""

    basis: int
    """Of its hash."""
    stamp: bytes
    """Names the scope and the rules by which its links were chosen."""
    validator: bytes
    """Empty unless all of those links are in the memory."""
    published: Published
    """Kept only while that has another basis: an edit may show in it alone."""

    @classmethod
    def decode(cls, data: bytes) -> Self:
        published_basis, basis = divmod(data[0] if data else 0, _BASES)
        stamp, rest = data[1 : 1 + _STAMP_SIZE], data[1 + _STAMP_SIZE :]
        size = HASH_SIZE if published_basis else 0
        return cls(basis, stamp, rest[size:], Published(published_basis, rest[:size]))

    def encode(self) -> bytes:
        bases = self.published.basis * _BASES + self.basis
        return bytes([bases]) + self.stamp + self.published.hash + self.validator


@lru_cache(maxsize=256)
def rules_digest(options: bytes) -> bytes:
    """The same for all options under which a page has the same links and content."""
    command = options_from(options).command
    return digest(to_json([reading_rules(command), command.epoch]))


class PageCheck:
    """Asks conditionally where a 304 would say all that is needed, and notes what was found."""

    def __init__(self, known: Known, entry: Entry, options: CrawlOptions, url: str) -> None:
        command = options.command
        self.known, self._entry, self._limit = known, entry, command.maxdepth or 0
        self.basis, self.url = basis_of(command.formats), url
        """`url` comes to be the spelling under which a change is published."""
        self._seed_lineage = b""
        """The lineage of its links, if it is a seed or a seed has redirected to it."""
        self._has_descendants = bool(self._limit or command.sitemaps)
        if self._has_descendants and not options.anchor:
            options = options.with_lineage(options.seed_url or url, url)
            self._seed_lineage = options.lineage
        scope = options.scope if self._limit else ""
        self._stamp = digest(rules_digest(options.text) + scope.encode(), _STAMP_SIZE)
        self.door = Door(known.door)
        self.is_conditional = False
        self.verdict = ""
        """That of the last `Announcement`, if there has been a change to announce."""
        self.move: Response | None = None
        """The permanent redirect that shows that a known page is gone."""
        self._result = CheckResult()
        self._validator: bytes | None = None
        self._published = Published()

    @property
    def bases(self) -> set[int]:
        """Those by which the page must be hashed: this run's, and any that it is compared in."""
        return {self.basis, *self._earlier_hashes()}

    def _earlier_hashes(self) -> dict[int, bytes]:
        terms = Terms.decode(self.known.terms)
        hashes = {terms.basis or self.basis: self.known.hash}
        if terms.published.basis & self.basis and terms.basis != self.basis:
            hashes[terms.published.basis] = terms.published.hash
        return hashes

    @property
    def may_be_held(self) -> bool:
        """Whether those who read the crawl's records may have a page for this URL."""
        return bool(self.known.hash) or self.known.is_pending

    def add_condition(self, request: Request) -> None:
        known, entry, terms = self.known, self._entry, Terms.decode(self.known.terms)
        if entry.is_revisit or self._seed_lineage:
            has_links = known.read_depth <= entry.depth
        else:  # One that is merely nearer than it was is revisited later, where that matters.
            has_links = known.read_depth < self._limit or entry.depth >= self._limit
        needs_all = known.is_pending or known.door or not has_links
        if terms.validator and terms.stamp == self._stamp and not needs_all:
            name, value = condition_of(terms.validator)
            request.headers[name], self.is_conditional = value, True

    def drop_condition(self, successor: Request) -> None:
        """A redirect or a retry is a copy of its request, and gets a check of its own."""
        for name in CONDITIONS:
            successor.headers.pop(name, None)

    def note_move(self, response: Response) -> None:
        """It is believed the second time, since it may yet lead back to the page."""
        if self.may_be_held and not self._entry.is_revisit:
            if self.known.has_moved:
                self.move = response
            else:
                self._result["has_moved"] = True

    def note_unmodified(self) -> None:
        if not self._entry.is_revisit:
            self._result["change"] = "same"

    def note_answer(self, response: Response) -> None:
        """The pages below a seed follow it to where it lands, even if that shows no links."""
        if self._seed_lineage and (response.status < 300 or response.status == 304):
            is_temporary = has_temporary_hop(response.meta)
            self._result["landing"] = owner_arguments(self._seed_lineage), is_temporary

    def note_links_read(self) -> None:
        self._result.update({"was": self.known.hash, "read_depth": self._entry.depth})

    async def compare(
        self, response: Response, hashes: dict[int, bytes] | None, token: bytes, ask: Questions
    ) -> Change | None:
        """Returns the change to publish.

        `hashes` has one for each of `bases`, or is None for a page that is gone.
        """
        while change := self._change_to(hashes):
            self.verdict, url, known = await ask.announce_change(
                token, self.known.hash, is_missing=not hashes
            )
            if self.verdict == "publish":
                self.url = url
                break
            if self.verdict in ("later", "doubtful"):
                self._result["has_moved"] = self.verdict == "later"
            if self.verdict not in ("wait", "outdated"):
                return None
            self.known = known or self.known
            await asyncio.sleep(_PAUSE if self.verdict == "wait" else 0)
        if hashes:
            self._validator = validator_in(response.headers)
            self.note_links_read()
            self._published = Published() if change else self._still_published()
            self._result.update({"change": change or "same", "hash": hashes[self.basis]})
        elif change:
            self._result.update({"change": change, "hash": b"", "terms": b""})
        return change

    def _still_published(self) -> Published:
        terms = Terms.decode(self.known.terms)
        last = terms.published if terms.published.basis else Published(terms.basis, self.known.hash)
        return Published() if last.basis in (0, self.basis) else last

    def _change_to(self, hashes: dict[int, bytes] | None) -> Change | None:
        if not hashes:
            return "removed" if self.may_be_held else None
        if not self.known.hash:
            return "new"
        is_same = self._earlier_hashes().items() <= hashes.items()
        return None if is_same and not self.known.is_pending else "changed"

    def _note_door(self, *, has_failed: bool) -> None:
        result, door = self._result, self.door
        # A try that died may have put the door's cookie in the jar.
        shows_all = self._validator is not None and not self._entry.strikes
        if self._has_descendants and (door.has_given or shows_all):
            result["door"] = door.note()
        is_away = self.may_be_held and not (result.get("change") or result.get("has_moved"))
        if door.missing and (has_failed or is_away):
            result["is_shut"] = True

    def result(
        self, *, is_published: bool, has_all_links: bool, has_failed: bool
    ) -> CheckResult | None:
        """What the memory is to move on to, now that the lease's writes are confirmed."""
        is_unsaid = self._result.get("change", "same") != "same" and not is_published
        if is_unsaid or (self._entry.is_revisit and not has_all_links):
            return None
        if self._validator is not None:
            validator = self._validator if has_all_links else b""
            terms = Terms(self.basis, self._stamp, validator, self._published)
            self._result["terms"] = terms.encode()
        self._note_door(has_failed=has_failed)
        return self._result
