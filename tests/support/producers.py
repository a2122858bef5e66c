"""Writing to a topic as other people's producers do."""

import secrets
from contextlib import closing
from unittest.mock import patch

import zstandard
from kafka import KafkaProducer
from kafka.record import default_records


def _streamed_zstd(data):
    """As Java's producer writes it: the frame does not say how large its content is."""
    stream = zstandard.ZstdCompressor().compressobj()
    frame = stream.compress(data) + stream.flush()
    assert zstandard.frame_content_size(frame) == -1
    return frame


def write_batches(hosts, topic, *batches, codec=None):
    """Write each list of values as one batch. Returns the offset of the first value."""
    options = {"batch_size": 1 << 28, "max_request_size": 1 << 28, "linger_ms": 30_000}
    sent = []
    with (
        patch.object(default_records, "zstd_encode", _streamed_zstd),
        closing(
            KafkaProducer(bootstrap_servers=hosts, compression_type=codec, **options)
        ) as client,
    ):
        for values in batches:
            sent += [client.send(topic, value, partition=0) for value in values]
            client.flush(60)
    return next(iter([future.get(0).offset for future in sent]))


def write_transactions(hosts, topic, *transactions):
    """Each is a value, and whether it is committed. One producer writes them all."""
    name = secrets.token_hex(8)
    with closing(KafkaProducer(bootstrap_servers=hosts, transactional_id=name)) as client:
        client.init_transactions()
        for value, is_committed in transactions:
            client.begin_transaction()
            client.send(topic, value, partition=0).get(30)
            client.commit_transaction() if is_committed else client.abort_transaction()
