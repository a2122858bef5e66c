"""What a local crawl was asked to do, and the checks before it fetches or overwrites anything.

Heavy modules are imported on first use, which is after the workers have been started.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from longline.local.crawl.documents import without_documents
from longline.terminal import printable
from longline.writers import KINDS
from longline_shared.errors import LonglineError, Rejected

if TYPE_CHECKING:
    from longline_shared.actions.base import Actions

_FLAGS = {
    "allow_regex": "--allow",
    "deny_regex": "--deny",
    "sitemaps": "--sitemaps",
    "formats": "--format",
    "headers": "-H",
    "cookie": "--cookie",
    "track": "--track",
}


@dataclass(frozen=True)
class Plan:
    """The arguments of `longline crawl`."""

    urls: list[str]
    seed_file: str | None
    fields: dict[str, Any]
    """Of the crawl command, with None for one that was not given."""
    spider: str
    arguments: dict[str, str]
    settings: dict[str, str]
    workers: int
    state: Path | None
    output: str
    """Empty for a retry that is to write where the crawl did."""
    failures: str | None
    patience: float | None = None
    """Not among the fields, since it may change when a crawl is resumed."""
    is_retry: bool = False
    documents: bool = False
    kind: str = "jsonl"
    """Of the output. It goes by the name as it was given, and not by where a link leads."""
    spool: str | None = None
    """For a tracked crawl, and any other kind than JSON Lines, where the records wait."""
    is_afresh: bool = False
    starts_early: bool = False
    """Its workers start before the state is looked at, since no earlier one can hold a lease."""
    seed_lines: list[tuple[int, str]] | None = None
    """The seed file's, with their numbers, if it has been read: a pipe can be only once."""

    @property
    def is_tracked(self) -> bool:
        return self.fields.get("track") is True

    @property
    def is_built_in(self) -> bool:
        from longline_shared.protocol.commands import BUILT_IN_SPIDERS

        return self.spider in BUILT_IN_SPIDERS

    @cached_property
    def options(self) -> dict[str, Any]:
        """The fields, with a built-in spider's defaults. A saved state knows their order."""
        defaults = {"maxdepth": 1, "scope": "domain"} if self.is_built_in else {}
        options = {k: defaults.get(k) if v is None else v for k, v in self.fields.items()}
        # Last, so that their places are the same whether they were given or are implied.
        if (formats := self.formats_for(options.pop("formats", None))) is not None:
            options["formats"] = formats
        denied = options.pop("deny_extensions", None)
        if self.documents and (isinstance(denied, list) or (denied is None and self.is_built_in)):
            denied = without_documents(denied)
        return options if denied is None else options | {"deny_extensions": denied}

    def formats_for(self, given: Any) -> Any:
        """A command's `formats`, with the one that the output needs. Bad ones stay as they are."""
        needed = KINDS[self.kind].needs if self.is_built_in else None
        if given is None:
            return needed and [needed]
        if not (given and isinstance(given, list) and all(isinstance(n, str) for n in given)):
            return given
        return sorted({*given, needed} if needed else {*given})

    @property
    def defaults(self) -> dict[str, Any]:
        """What commands are checked with, before a worker has said what its spider is called."""
        from longline_shared.protocol.commands import default_crawl

        return default_crawl(self.spider if self.is_built_in else "own") | self.options

    @property
    def records(self) -> str:
        """Where the workers write pages and items; `-` is standard output."""
        return self.spool or self.output

    @property
    def files(self) -> list[str]:
        """All that the workers write."""
        return [self.records, self.failures] if self.failures else [self.records]

    @property
    def has_seeds(self) -> bool:
        return bool(self.urls) or self.seed_file is not None

    def check_repeating(self, fields: dict[str, Any], place: str = "") -> None:
        """Refuse a command's `schedule`, and a `track` that this crawl cannot honour."""
        track = fields.get("track")
        if fields.get("schedule") is not None:
            why = (
                "`schedule` needs a cluster: use `longline feed`. On one machine, let cron repeat "
                "`longline crawl --track --state DIR`."
            )
        elif not isinstance(track, bool | None):
            why = "`track` must be true or false."
        elif track and self.state is None:
            why = "Tracking needs --state DIR, to remember the pages in from run to run."
        elif track is False and self.is_tracked:
            why = "`track` is false, but one output cannot hold both pages and changes."
        else:
            return
        raise LonglineError(printable(place + why))

    def check(self, actions: "Actions") -> None:
        from longline_shared.protocol.parsing import parse_message

        if self.is_built_in and not (self.has_seeds or self.is_retry):
            raise LonglineError("Give a URL to crawl, or --from-file, or --spider.")
        try:
            parse_message(self.defaults | {"urls": [], "patience": self.patience}, actions)
        except Rejected as error:
            field, _, rule = str(error).partition(": ")
            flag = _FLAGS.get(re.split(r"[\[.]", field)[0], f"--fields: {field}")
            raise LonglineError(printable(f"{flag}: {rule}")) from None
        if self.spool and self.failures and Path(self.failures).resolve() == Path(self.output):
            unless = " and the crawl is not tracked" * self.is_tracked
            raise LonglineError(
                f"-o and --failures can share a file only if it is JSON Lines{unless}."
            )
        inputs = {"seeds": self.seed_file, "spider": None if self.is_built_in else self.spider}
        written = regular_files(self.output, *self.files)
        for content, name in inputs.items():
            if any(r.samefile(w) for r in regular_files(name) for w in written):
                raise LonglineError(f"{name} holds the {content}, and would be overwritten.")


def real_name(name: str) -> str:
    """Where a regular file really is, so that its name stays right when it is replaced."""
    return str(Path(name).resolve()) if regular_files(name) else name


def regular_files(*names: str | None) -> list[Path]:
    return [Path(name) for name in names if name and name != "-" and Path(name).is_file()]
