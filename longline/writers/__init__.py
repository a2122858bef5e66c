"""Writing a crawl's records as the kind of file that a name asks for.

A record is one JSON object with no line break. Each writer, and its library, loads on first use.
"""

import importlib
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from longline.terminal import printable
from longline.writers.rewriting import replacing
from longline_shared.errors import LonglineError


class FileKind(NamedTuple):
    """A kind of file."""

    name: str
    media_type: str
    suffix: str
    needs: str | None
    """The format that page records must carry."""


KINDS = {
    kind.name: kind
    for kind in (
        FileKind("jsonl", "application/x-ndjson", ".jsonl", None),
        FileKind("jsonl.gz", "application/gzip", ".jsonl.gz", None),
        FileKind("csv", "text/csv; charset=utf-8", ".csv", None),
        FileKind("parquet", "application/vnd.apache.parquet", ".parquet", None),
        FileKind("warc.gz", "application/gzip", ".warc.gz", "raw"),
        FileKind("markdown", "inode/directory", "/", "markdown"),
        FileKind("markdown.zip", "application/zip", ".zip", "markdown"),
    )
}

_STREAM_WRITERS = {
    "jsonl": ("lines", "write_lines"),
    "jsonl.gz": ("lines", "write_packed_lines"),
    "csv": ("csv_table", "write_csv"),
    "parquet": ("parquet_table", "write_parquet"),
    "warc.gz": ("warc", "write_warc"),
    "markdown.zip": ("markdown.zip_stream", "write_zip"),
}
_OPEN_FILE = re.compile(r"-|/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")


def is_stream(target: str) -> bool:
    """Whether it is standard output, a pipe or a device, and so cannot be replaced."""
    path = Path(target)
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or _OPEN_FILE.fullmatch(target) is not None


def kind_of(target: str) -> FileKind:
    """By the end of the name. A pipe or a device whose name does not say is JSON Lines."""
    if target not in ("", "-") and Path(target).is_dir():
        return KINDS["markdown"]
    for kind in KINDS.values():
        if target.lower().endswith(kind.suffix):
            return kind
    if is_stream(target):
        return KINDS["jsonl"]
    suffixes = ", ".join(kind.suffix for kind in KINDS.values() if kind.suffix != "/")
    raise LonglineError(
        f"The name `{printable(target)}` does not say what to write. End it in one of {suffixes}, "
        "or in / for a folder of Markdown files."
    )


def check(kind: FileKind) -> None:
    """Raise LonglineError, with the install command, if the kind's library is missing."""
    if kind.name == "parquet":
        try:
            importlib.import_module("pyarrow.parquet")
        except ImportError:
            raise LonglineError(
                "Parquet needs pyarrow. Install it with: pip install 'longline[parquet]'"
            ) from None


def write_stream(kind: FileKind, records: Iterable[bytes], out: BinaryIO) -> int:
    """Returns how many records the result holds. Of `out`, only `write` is used.

    That is all of them, except in a Markdown corpus: see `markdown.corpus`. After an exception,
    what was written lacks the ending that its kind requires.
    """
    if kind.name not in _STREAM_WRITERS:
        raise LonglineError("A folder cannot be sent as a stream. Ask for markdown.zip.")
    check(kind)
    module, function = _STREAM_WRITERS[kind.name]
    count: int = getattr(importlib.import_module(f"{__name__}.{module}"), function)(records, out)
    return count


def write_target(target: str, records: Iterable[bytes], kind: FileKind | None = None) -> int:
    """Write a file, `-`, a pipe or a folder, as `write_stream` does. `kind` overrules the name.

    A file is replaced only once it is whole, and so is each file of a folder. A tracked crawl's
    records amend a folder, and its removals delete files.
    """
    kind = kind or kind_of(target)
    try:
        if kind.name == "markdown":
            from longline.writers.markdown.folder import write_folder

            return write_folder(records, Path(target))
        if target == "-":
            count = write_stream(kind, records, sys.stdout.buffer)
            sys.stdout.buffer.flush()
            return count
        if is_stream(target):
            with Path(target).open("ab") as out:
                return write_stream(kind, records, out)
        with tempfile.TemporaryDirectory() as spare, replacing(Path(target), Path(spare)) as new:
            return write_stream(kind, records, new)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LonglineError(f"Cannot write to {target}: {error.strerror or error}.") from None


def shortfall(target: str, given: int, written: int) -> str | None:
    """What to tell a user whose Markdown corpus has fewer files than there were records."""
    if written == given:
        return None
    from longline.writers.markdown.corpus import LEFT_OUT

    return (
        f"{printable(target)} has {written:,} of {given:,} records. A URL has only its newest "
        "page, or none if that was removed. If there are error pages or documents without text, "
        f"its {LEFT_OUT} lists them."
    )
