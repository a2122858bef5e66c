"""Getting a tracked crawl's changes from the state folder to `-o`.

Redis's memory moves on as soon as a worker has written a change, so no run will give it again.
Workers therefore write to a file in the state folder, whatever `-o` is. It outlasts failures,
interruptions and new runs, and goes only once a finished run has been delivered.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from longline.local.crawl.conversion import INTERRUPTED
from longline.local.crawl.output import RECORD_ID, pending_file
from longline.local.crawl.plan import Plan
from longline.local.crawl.state import KeptCorpus
from longline.terminal import printable
from longline.writers import KINDS, is_stream, write_target
from longline.writers.rewriting import replacing
from longline_shared.errors import LonglineError
from longline_shared.frontier.series import Series


class RunEnding(NamedTuple):
    """How far a run has got."""

    is_over: bool
    has_reached_all: bool
    """No cap, stop or failure can have kept it from a page."""
    is_afresh: bool


class ChangeDelivery(ABC):
    """What becomes of the changes, for one kind of `-o`."""

    warning: str | None = None
    """After `deliver`, why `-o` cannot be trusted."""

    def __init__(self, plan: Plan, directory: Path) -> None:
        self._target, self._kind, self._directory = plan.output, KINDS[plan.kind], directory
        self._pending = pending_file(directory)
        self._delivered = directory / "delivered-changes.jsonl"
        self._pages = directory / "corpus-pages.jsonl"

    @abstractmethod
    def can_go_on(self, names: Collection[str], series: list[Series]) -> bool:
        """Whether changes against the memory of these crawls are all that `-o` needs."""

    def forget(self) -> None:
        """Give up the copy of the corpus, before the memory goes on without it."""
        if kept := KeptCorpus.load(self._directory):
            kept.after = {}
            kept.leave_folder()
            kept.save(self._directory)
        self._pages.unlink(missing_ok=True)

    def restart(self, latest: dict[str, int]) -> None:  # noqa: B027
        """The memory has been reset. `latest` is the number of each crawl's last run."""

    def begin(self, *, is_new_run: bool) -> None:
        if is_new_run:
            self._delivered.unlink(missing_ok=True)

    def deliver(self, ending: RunEnding, is_stopped: Callable[[], bool]) -> None:
        """Safe to repeat, until `settle`."""
        try:
            self._write(ending, is_stopped)
        except LonglineError as error:
            raise LonglineError(
                f"{error} No change is lost: run the same command to write "
                f"{printable(self._target)}."
            ) from None

    @abstractmethod
    def _write(self, ending: RunEnding, is_stopped: Callable[[], bool]) -> None: ...

    @abstractmethod
    def settle(self) -> None:
        """The run is complete, and `-o` has its changes."""


class ChangeFile(ChangeDelivery):
    """A file or a stream of one run's changes, after any that earlier runs could not deliver."""

    def can_go_on(self, names: Collection[str], series: list[Series]) -> bool:
        return True

    def begin(self, *, is_new_run: bool) -> None:
        super().begin(is_new_run=is_new_run)
        self.forget()

    def _write(self, ending: RunEnding, is_stopped: Callable[[], bool]) -> None:
        if ending.is_over:
            # A retry adds to its run's file, but does not repeat what a stream has had.
            earlier = [] if is_stream(self._target) else [self._delivered]
            records = _without_repeats(records_in(*earlier, self._pending))
            write_target(self._target, until_stopped(records, is_stopped), self._kind)

    def settle(self) -> None:
        if self._delivered.exists():
            both = _without_repeats(records_in(self._delivered, self._pending))
            with replacing(self._delivered) as file:
                file.writelines(record + b"\n" for record in both)
            self._pending.unlink()
        else:
            self._pending.replace(self._delivered)


def records_in(*paths: Path) -> Iterator[bytes]:
    for path in filter(Path.exists, paths):
        with path.open("rb", 1 << 18) as lines:
            yield from (line[:-1] for line in lines)


def until_stopped(records: Iterable[bytes], is_stopped: Callable[[], bool]) -> Iterator[bytes]:
    for record in records:
        if is_stopped():
            raise SystemExit(INTERRUPTED)
        yield record


def _without_repeats(records: Iterable[bytes]) -> Iterator[bytes]:
    """Two requests can publish one change, such as a link and a redirect to the same page."""
    seen: set[bytes] = set()
    for record in records:
        identity = match[1] if (match := RECORD_ID.match(record)) else record
        if identity not in seen:
            seen.add(identity)
            yield record
