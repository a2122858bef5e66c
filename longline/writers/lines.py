"""JSON Lines, plain or in gzip."""

from collections.abc import Iterable
from typing import BinaryIO

from zlib_ng import zlib_ng

GZIP = 16 + zlib_ng.MAX_WBITS


def write_lines(records: Iterable[bytes], out: BinaryIO) -> int:
    count = 0
    for record in records:
        out.write(record + b"\n")
        count += 1
    return count


def write_packed_lines(records: Iterable[bytes], out: BinaryIO) -> int:
    # Not a GzipFile, which writes its trailer after an exception too.
    packer, count = zlib_ng.compressobj(wbits=GZIP), 0
    for record in records:
        if packed := packer.compress(record + b"\n"):
            out.write(packed)
        count += 1
    out.write(packer.flush())
    return count
