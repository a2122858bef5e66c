"""What `--state` keeps beside Redis: the crawl that was interrupted, or the one that finished."""

import hashlib
import secrets
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json

from longline.writers.rewriting import replacing
from longline_shared.errors import LonglineError
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.messages import Counts

_MOST_FOLDERS = 100


def new_source() -> str:
    return f"crawl {secrets.token_hex(6)}"


def signature_of(*identity: Any) -> str:
    return hashlib.sha256(to_json(identity)).hexdigest()


class _StateFile(BaseModel):
    """One of the folder's files. Only its owner may read it: settings can hold secrets."""

    file_name: ClassVar[str]

    format: Literal[1] = 1

    @classmethod
    def load(cls, directory: Path) -> Self | None:
        if not (path := directory / cls.file_name).exists():
            return None
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise LonglineError(
                f"{path} is not in a format that this version reads. Upgrade Longline, or give "
                "--state another folder."
            ) from None

    def save(self, directory: Path) -> None:
        with replacing(directory / self.file_name) as draft:
            Path(draft.name).chmod(0o600)
            draft.write(self.model_dump_json().encode())

    @classmethod
    def remove(cls, directory: Path) -> None:
        (directory / cls.file_name).unlink(missing_ok=True)


class Attempt(_StateFile):
    """One crawl from its first start to its end, however often it is resumed."""

    file_name = "crawl.json"

    signature: str
    """Of the seeds, the options and the spider."""
    source: str = Field(default_factory=new_source)
    """The name under which Redis knows how many of its commands it has."""
    before: dict[str, Counts] = {}
    """By run, what had been counted when this attempt began."""
    outputs: list[str] = []
    """The real names of the files that its pages have gone to."""
    is_tracked: bool = False
    is_afresh: bool = False


class RetryAttempt(BaseModel):
    """One `--retry` from its first start to its end."""

    source: str = Field(default_factory=new_source)
    before: dict[str, Counts]
    keys: set[CrawlKey] = set()
    """The crawls that have something to retry."""
    ids: set[str] = set()
    """Of the requests that it queues."""
    revisits: set[str] = set()
    """Those of them whose page the crawl has, and that are fetched only for its links."""
    forgotten: int = 0


class FinishedCrawl(_StateFile):
    """What `--retry` needs in order to go on from the folder's last crawl. Paths are absolute."""

    file_name = "finished.json"

    attempt: Attempt
    keys: set[CrawlKey]
    options: dict[str, Any]
    spider: str
    arguments: dict[str, str]
    settings: dict[str, str]
    output: str
    kind: str = "jsonl"
    failures: str | None
    retry: RetryAttempt | None = None
    """One that has not ended."""


class KeptCorpus(_StateFile):
    """Which memory a tracked crawl's copy of its pages belongs to, and where they were written."""

    file_name = "corpus.json"

    after: dict[str, int] = {}
    """By crawl, the number of the last run before the copy began. Empty if there is no copy."""
    folder: str | None = None
    """The one that has had every change."""
    folders_behind: list[str] = []
    """The latest of those that once had, and so hold no other crawl's pages of the same sites."""

    def leave_folder(self) -> None:
        if self.folder:
            others = [name for name in self.folders_behind if name != self.folder]
            self.folders_behind = [*others, self.folder][-_MOST_FOLDERS:]
        self.folder = None
