"""Reading the records of one of Kafka's batches, whatever a producer or a disk has made of it."""

import gzip
import io
from collections.abc import Callable, Iterator
from typing import Any

import lz4.frame
import zstandard
from kafka import codec
from kafka.record.util import decode_varint

_CHUNK = 1 << 20
_MOST_HEADERS = 1_000
"""A record's further headers are left out: each costs far more memory than its two bytes."""
_STREAMS: dict[int, Callable[[io.BytesIO], Any]] = {
    1: gzip.open,
    # Snappy cannot shrink anything by more than about twenty times.
    2: lambda packed: io.BytesIO(codec.snappy_decode(packed.getvalue())),
    3: lz4.frame.open,
    4: lambda packed: zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True),
}
"""By the codec's number in a batch's header."""

Fields = tuple[int, int, bytes | None, bytes | None, list[tuple[str, bytes | None]]]
"""A record's offset, timestamp, key, value and headers."""


def unpack(batch: Any, limit: int) -> bytes:
    """The bytes of a batch's records. Raises if they are damaged, or more than `limit`."""
    packed = bytes(memoryview(batch._buffer)[batch.HEADER_STRUCT.size :])
    if not batch.compression_type:
        return packed
    if batch.compression_type not in _STREAMS:
        raise ValueError(f"its batch has the unknown codec {batch.compression_type}")
    unpacked = io.BytesIO()
    with _STREAMS[batch.compression_type](io.BytesIO(packed)) as stream:
        while unpacked.write(stream.read(_CHUNK)):
            if unpacked.tell() > limit:
                raise ValueError(f"its batch unpacks to more than {limit:,} bytes")
    return unpacked.getvalue()


def records_in(batch: Any, data: bytes) -> Iterator[Fields]:
    """`data` is what `unpack` gave. Raises on coming to a record that is malformed."""
    start, base, first_time = 0, batch.base_offset, batch.first_timestamp
    broker_time = batch.timestamp_type and batch.max_timestamp
    for _ in range(batch.records_count):
        length, at = decode_varint(data, start)
        start = at + length
        delay, at = decode_varint(data, at + 1)
        place, at = decode_varint(data, at)
        key, at = _field(data, at)
        value, at = _field(data, at)
        count, at = decode_varint(data, at)
        headers = []
        for _ in range(min(count, _MOST_HEADERS)):
            name, at = _field(data, at)
            content, at = _field(data, at)
            headers.append(((name or b"").decode(errors="replace"), content))
        if not (at <= start <= len(data) and 0 <= place <= batch.last_offset_delta):
            raise ValueError("its batch holds a malformed record")
        yield base + place, broker_time or first_time + delay, key, value, headers


def _field(data: bytes, at: int) -> tuple[bytes | None, int]:
    length, at = decode_varint(data, at)
    return (None, at) if length < 0 else (data[at : at + length], at + length)
