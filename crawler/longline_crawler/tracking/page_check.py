"""One lease's check of a tracked URL against what its crawl remembers of it."""

from functools import lru_cache
from typing import NamedTuple, Self

from pydantic_core import to_json
from scrapy import Request
from scrapy.http import Response

from longline_crawler.requests.options import CrawlOptions, options_from
from longline_crawler.tracking.hashes import basis_of
from longline_crawler.tracking.validators import CONDITIONS, condition_of, validator_in
from longline_shared.frontier.entries import Entry
from longline_shared.frontier.leases import CheckResult, Known
from longline_shared.frontier.questions import Questions
from longline_shared.protocol.messages import Change
from longline_shared.protocol.tracking import reading_rules
from longline_shared.urls import digest

_STAMP_SIZE = 4


class Terms(NamedTuple):
    """How a page was last read."""

    basis: int
    """Of its hash."""
    stamp: bytes
    """Names the scope and the rules by which its links were chosen."""
    validator: bytes
    """Empty unless all of those links are in the memory."""

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(data[0] if data else 0, data[1 : 1 + _STAMP_SIZE], data[1 + _STAMP_SIZE :])

    def encode(self) -> bytes:
        return bytes([self.basis]) + self.stamp + self.validator


@lru_cache(maxsize=256)
def rules_digest(options: bytes) -> bytes:
    """The same for all options under which a page has the same links and content."""
    command = options_from(options).command
    return digest(to_json([reading_rules(command), command.epoch]))


class PageCheck:
    """Asks conditionally where a 304 would say all that is needed, and notes what was found."""

    def __init__(self, known: Known, entry: Entry, options: CrawlOptions, url: str) -> None:
        self.known, self._entry, self._limit = known, entry, options.command.maxdepth or 0
        self.basis = basis_of(options.command.formats)
        if self._limit and not options.anchor:
            options = options.with_lineage(url, url)
        scope = options.scope if self._limit else ""
        self._stamp = digest(rules_digest(options.text) + scope.encode(), _STAMP_SIZE)
        self.is_conditional = False
        self.move: Response | None = None
        """The permanent redirect with which a page that was known has answered."""
        self._finding: CheckResult | None = None
        self._validator: bytes | None = None

    @property
    def earlier_basis(self) -> int:
        return Terms.decode(self.known.terms).basis or self.basis

    @property
    def may_be_held(self) -> bool:
        """Whether those who read the crawl's records may have a page for this URL."""
        return bool(self.known.hash) or self.known.is_pending

    def add_condition(self, request: Request) -> None:
        known, depth, terms = self.known, self._entry.depth, Terms.decode(self.known.terms)
        if self._entry.is_revisit:
            has_links = known.read_depth <= depth
        else:  # If it is nearer than it was, the frontier has it revisited where that matters.
            has_links = known.read_depth < self._limit or depth >= self._limit
        if terms.validator and terms.stamp == self._stamp and has_links and not known.is_pending:
            name, value = condition_of(terms.validator)
            request.headers[name], self.is_conditional = value, True

    def drop_condition(self, successor: Request) -> None:
        """A redirect or a retry is a copy of its request, and gets a check of its own."""
        for name in CONDITIONS:
            successor.headers.pop(name, None)

    def note_unmodified(self) -> None:
        if not self._entry.is_revisit:
            self._finding = CheckResult(change="same")

    def note_revisit(self) -> None:
        self._finding = CheckResult(was=self.known.hash, read_depth=self._entry.depth)

    async def compare(
        self, response: Response, hashes: tuple[bytes, bytes] | None, token: bytes, ask: Questions
    ) -> Change | bool:
        """Returns the change to publish, or else whether the lease is still held.

        `hashes` are by this run's formats and by the earlier ones, or None for a page that is gone.
        """
        while change := self._change_to(hashes):
            answer = await ask.announce_change(token, self.known.hash)
            if not isinstance(answer, Known):
                if not answer:
                    return False
                break
            self.known = answer
        if hashes:
            self._validator, was, depth = (
                validator_in(response.headers),
                self.known.hash,
                self._entry.depth,
            )
            self._finding = CheckResult(
                change=change or "same", was=was, hash=hashes[0], read_depth=depth
            )
        elif change:
            self._finding = CheckResult(change=change, hash=b"", terms=b"")
        return change or True

    def _change_to(self, hashes: tuple[bytes, bytes] | None) -> Change | None:
        if not hashes:
            return "removed" if self.may_be_held else None
        if not self.known.hash:
            return "new"
        return "changed" if self.known.is_pending or self.known.hash not in hashes else None

    def finding(self, *, is_published: bool, has_all_links: bool) -> CheckResult | None:
        """What the memory is to move on to, now that the lease's writes are confirmed."""
        if not (finding := self._finding) or (self._entry.is_revisit and not has_all_links):
            return None
        if finding.get("change", "same") != "same" and not is_published:
            return None
        if self._validator is not None:
            validator = self._validator if has_all_links else b""
            finding["terms"] = Terms(self.basis, self._stamp, validator).encode()
        return finding
