"""A file's lines, whether it is text, compressed, zipped or a workbook. Its name plays no part."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from longline.inputs.lines import Lines, name_of, numbered
from longline.terminal import printable
from longline_shared.errors import LonglineError

_HEAD_BYTES = 512
_MAX_LAYERS = 3
_MAX_PACKED_LINE = 16_000_000
"""In characters. A few kilobytes can unpack to a line that would fill the memory."""

_ZIP = re.compile(rb"PK(\x03\x04|\x05\x06|\x07\x08)")
_COMPRESSED: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_SAVE_AS = "Save it as .xlsx or CSV"
_UNREADABLE = {
    rb"\xd0\xcf\x11\xe0": f"an .xls or password-protected Office file. {_SAVE_AS}, unprotected",
    rb"(?s).{257}ustar[\0 ]": "a tar archive. Unpack it, and give one of its files",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive. Unpack it, and give one of its files",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it with `zstd -d`",
    rb"%PDF-": "a PDF. Copy its URLs into a text file, one a line",
}
_DAMAGE = (
    *(OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile),
    *(NotImplementedError, ValueError, OverflowError),  # A zip file's versions, names and offsets.
)
_OTHER_DOCUMENTS = {"content.xml", "[Content_Types].xml", "Index/Document.iwa"}
"""Members that mark an OpenDocument, Office or Apple file."""


class _Unreadable(Exception):
    """What the file is, and what to do about it."""


def read_lines(file: str) -> Iterator[tuple[int, str]]:
    """The lines of a file, or of standard input for `-`. Text is UTF-8."""
    name, source = name_of(file), sys.stdin.fileno() if file == "-" else file
    try:
        # Standard input stays open: libuv aborts if a socket of its own gets descriptor 0.
        with open(source, "rb", closefd=file != "-") as stream, ExitStack() as stack:
            yield from _lines_in(stream, name, stack)
    except _Unreadable as error:
        raise LonglineError(f"Cannot read {name}: {printable(str(error))}.") from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise LonglineError(f"Cannot read {name}: {printable(cause)}.") from None


def _lines_in(stream: io.BufferedReader, name: str, stack: ExitStack) -> Lines:
    for layer in range(_MAX_LAYERS + 1):
        head = stream.peek(_HEAD_BYTES)
        # A pipe may have given too little to tell by, and a zip file is read from its end.
        if (len(head) < _HEAD_BYTES or _ZIP.match(head)) and (layer or not stream.seekable()):
            stream = _copied(stream, stack)
            head = stream.peek(_HEAD_BYTES)
        for mark, kind in _UNREADABLE.items():
            if re.match(mark, head):
                raise _Unreadable(f"it is {kind}")
        if _ZIP.match(head):
            archive = stack.enter_context(zipfile.ZipFile(stream))
            if "xl/workbook.xml" in archive.namelist():
                from longline.inputs.workbooks import sheet_lines

                return sheet_lines(stream, name)
            inner = _only_member(archive)
        elif unpack := next((f for mark, f in _COMPRESSED.items() if re.match(mark, head)), None):
            inner = unpack(stream)
        else:
            text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
            stack.enter_context(text)
            return numbered(_bounded_lines(text) if layer else text, name)
        stream = stack.enter_context(io.BufferedReader(inner))
    raise _Unreadable(f"it is packed more than {_MAX_LAYERS} times over. Unpack it")


def _copied(stream: io.BufferedReader, stack: ExitStack) -> Any:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _only_member(archive: zipfile.ZipFile) -> Any:
    if _OTHER_DOCUMENTS.intersection(archive.namelist()):
        raise _Unreadable(f"it is an office document, but no .xlsx workbook. {_SAVE_AS}")
    members = [m for m in archive.infolist() if not _is_litter(m.filename)]
    if not members:
        raise _Unreadable("the archive holds no file")
    if len(members) > 1:
        names = ", ".join(m.filename for m in members[:3]) + ", ..." * (len(members) > 3)
        raise _Unreadable(
            f"the archive holds {len(members):,} files ({names}). Unpack it, and give one of them"
        )
    if members[0].flag_bits & 1:
        raise _Unreadable("the archive is encrypted. Unpack it with its password")
    try:
        return archive.open(members[0])
    except NotImplementedError:
        raise _Unreadable("the archive uses a rare kind of compression. Unpack it") from None


def _is_litter(member: str) -> bool:
    """A folder, or what macOS and Windows add to one unasked."""
    name = member.rpartition("/")[2]
    return name.startswith("._") or name in ("", ".DS_Store", "Thumbs.db", "desktop.ini")


def _bounded_lines(text: io.TextIOBase) -> Iterator[str]:
    while line := text.readline(_MAX_PACKED_LINE):
        if len(line) == _MAX_PACKED_LINE:
            raise _Unreadable(f"it has a line of {_MAX_PACKED_LINE:,} characters. Unpack it")
        yield line
