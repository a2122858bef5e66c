"""What becomes of requests for which Redis has no room."""

import asyncio
from collections import Counter

from longline_shared.frontier.admission import Overflowed, encode_overflow
from longline_shared.frontier.entries import ID_SIZE, Group, split_payload
from longline_shared.protocol import records
from longline_shared.protocol.commands import StoredOptions
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Refused, Sink
from longline_shared.urls import digest


def count_by_run(groups: list[Group]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for group in groups:
        counts[group.profile.run] += len(group.payloads)
    return counts


async def overflow(
    process: ServiceProcess, sink: Sink, groups: list[Group], salt: bytes
) -> Overflowed:
    """Write one shard's requests to the overflow topic or, failing that, as failures."""
    if sink.has_overflow:
        try:
            offset = await sink.send(records.Record("overflow", encode_overflow(groups)))
        except Refused:
            process.count("records_refused")
        else:
            return Overflowed(count_by_run(groups), offset + 1, Counter())
    return Overflowed(Counter(), 0, await fail_as_full(process, sink, groups, salt))


async def fail_as_full(
    process: ServiceProcess, sink: Sink, groups: list[Group], salt: bytes
) -> Counter[str]:
    """`salt` names where the requests came from, so that a replay gives the same record ids."""
    sent = []
    for group in groups:
        profile = group.profile
        options = StoredOptions.decode(profile.options)
        for payload in group.payloads:
            url, _ = split_payload(group.origin, profile.kind, payload)
            record_id = digest(salt + profile.run.encode() + payload, ID_SIZE).hex()
            detail = "Redis is past its high-water mark (REDIS_HIGH_WATER)"
            failure = records.failure(record_id, options, url, "frontier_full", detail, 0)
            process.note_failure(failure)
            sent.append(sink.send(records.failure_record(failure)))
    await asyncio.gather(*sent, return_exceptions=True)
    return count_by_run(groups)
