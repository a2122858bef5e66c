"""The names that `longline crawl` is to write to, checked before any worker could report them."""

import os
from contextlib import suppress
from pathlib import Path

from longline.terminal import note
from longline.writers import is_stream, kind_of
from longline_shared.errors import LonglineError

_REFUSED = (".csv", ".tsv", ".xml")
_MISLEADING = (".json", ".gz", ".warc", ".md", ".parquet", ".zip")


def output_kind(output: str | None, failures: str | None, state: Path | None) -> str:
    """The name of the kind of `-o`. A pipe, and any name that says no other, gets JSON Lines."""
    if output == "":
        raise LonglineError("-o needs the name of a file, or - for standard output.")
    kind = "jsonl"
    if output and not is_stream(output):
        with suppress(LonglineError):
            kind = kind_of(output).name
    for name, own_kind in ((output, kind), (failures, "jsonl")):
        if name and name != "-":
            if own_kind == "jsonl":
                _check_suffix(Path(name))
            if obstacle := _obstacle(Path(name), own_kind == "markdown", state):
                raise LonglineError(f"Cannot write to {name}: {obstacle}.")
    return kind


def _check_suffix(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in _REFUSED:
        raise LonglineError(
            f"{path} would hold JSON Lines. Name it {path.with_suffix('.jsonl')}. For a table, "
            "give -o a file whose name ends in .csv."
        )
    if suffix in _MISLEADING:
        other = ", and not an array" * (suffix == ".json")
        note(f"Note: the {suffix} file will hold JSON Lines, one object a line{other}.")


def _obstacle(path: Path, is_folder: bool, state: Path | None) -> str | None:
    will_be_made = state and state.resolve().is_relative_to(path.parent.resolve())
    if not (path.parent.is_dir() or will_be_made):
        return f"there is no folder {path.parent}"
    if path.exists() and path.is_dir() != is_folder:
        return "it is not a folder" if is_folder else "it is a folder"
    known = path if path.exists() else path.parent
    return "permission denied" if known.exists() and not os.access(known, os.W_OK) else None
