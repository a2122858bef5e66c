"""A corpus as one zip stream.

The standard library's writer keeps the directory in memory, and writes it after an exception too.
"""

import struct
import time
from collections.abc import Iterable
from contextlib import closing
from typing import BinaryIO

from zlib_ng import zlib_ng

from longline.writers.markdown.corpus import write_corpus
from longline.writers.spools import DiskMap

_MAX_16, _MAX_32 = 0xFFFF, 0xFFFF_FFFF
"""In a field of that width, each says that the true value is in a Zip64 field."""
_VERSION, _MADE_BY = 45, 3 << 8 | 45
"""Version 4.5 has Zip64, and system 3 is Unix."""
_FLAGS = 1 << 3 | 1 << 11
"""The sizes follow the data, and names are in UTF-8."""
_FILE_MODE = 0o100644 << 16


def write_zip(records: Iterable[bytes], out: BinaryIO) -> int:
    with closing(DiskMap()) as directory:
        stream = _ZipStream(out, directory)
        count = write_corpus(records, stream)
        stream.finish()
    return count


class _ZipStream:
    """Writes each file at once. Of two with one name, the directory lists only the later."""

    is_lasting = False

    def __init__(self, out: BinaryIO, directory: DiskMap) -> None:
        self._out, self._directory, self._position = out, directory, 0
        year, month, day, hour, minute, second, *_ = time.localtime()
        moment = hour << 11 | minute << 5 | second // 2, (year - 1980) << 9 | month << 5 | day
        self._common = struct.pack("<5H", _VERSION, _FLAGS, zlib_ng.DEFLATED, *moment)

    def _write(self, data: bytes) -> None:
        if data:
            self._out.write(data)
            self._position += len(data)

    def add(self, name: str, content: Iterable[bytes]) -> None:
        encoded, offset = name.encode(), self._position
        self._write(b"PK\3\4" + self._common + struct.pack("<12x2H", len(encoded), 0) + encoded)
        packer, start = zlib_ng.compressobj(wbits=-zlib_ng.MAX_WBITS), self._position
        checksum = size = 0
        for piece in content:
            checksum, size = zlib_ng.crc32(piece, checksum), size + len(piece)
            self._write(packer.compress(piece))
        self._write(packer.flush())
        sizes = struct.pack("<3L", checksum, self._position - start, size)
        self._write(b"PK\7\x08" + sizes)
        extra = struct.pack("<2HQ", 1, 8, offset) if offset >= _MAX_32 else b""
        rest = struct.pack("<2H6x2L", len(encoded), len(extra), _FILE_MODE, min(offset, _MAX_32))
        opening = struct.pack("<4sH", b"PK\1\2", _MADE_BY)
        self._directory.put(name, opening + self._common + sizes + rest + encoded + extra)

    def remove(self, name: str) -> None:
        self._directory.remove(name)

    def earlier_lines(self, name: str) -> Iterable[bytes]:
        return ()

    def finish(self) -> None:
        start, count = self._position, 0
        for _, entry in self._directory.items():
            self._write(entry)
            count += 1
        end, size = self._position, self._position - start
        if count >= _MAX_16 or end >= _MAX_32:
            wide = 44, _MADE_BY, _VERSION, count, count, size, start
            self._write(b"PK\6\6" + struct.pack("<Q2H8x4Q", *wide))
            self._write(b"PK\6\7" + struct.pack("<4xQL", end, 1))
        narrow = *[min(count, _MAX_16)] * 2, min(size, _MAX_32), min(start, _MAX_32)
        self._write(b"PK\5\6" + struct.pack("<4x2H2L2x", *narrow))
