"""What `--state` keeps beside Redis: which crawl was interrupted, if any."""

import hashlib
import secrets
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from longline.local.crawl.output import replacing
from longline_shared.errors import LonglineError

_FILE = "crawl.json"


class Attempt(BaseModel):
    """One crawl from its first start to its end, however often it is resumed."""

    format: Literal[1] = 1
    signature: str
    """Of the seeds, the options and the spider."""
    source: str
    """The name under which Redis knows how many of its seeds it has."""
    before: dict[str, dict[str, int]] = {}
    """By run, an incremental crawl's totals when this attempt began."""

    @classmethod
    def of(cls, *identity: Any) -> "Attempt":
        signature = hashlib.sha256(to_json(identity)).hexdigest()
        return cls(signature=signature, source=f"crawl {secrets.token_hex(6)}")

    def interrupted(self, directory: Path) -> "Attempt | None":
        """The saved attempt at the same crawl, if there is one."""
        if not (path := directory / _FILE).exists():
            return None
        try:
            saved = Attempt.model_validate_json(path.read_bytes())
        except ValidationError:
            raise LonglineError(
                f"{path} is not in a format that this version reads. Upgrade Longline, or give "
                "--state another folder."
            ) from None
        if saved.signature != self.signature:
            raise LonglineError(
                f"{directory} holds an interrupted crawl with other seeds or options. Repeat its "
                "command to resume it, or give --state another folder."
            )
        return saved

    def save(self, directory: Path) -> None:
        with replacing(directory / _FILE) as draft:
            draft.write(self.model_dump_json().encode())

    def complete(self, directory: Path) -> None:
        (directory / _FILE).unlink()
