"""Repeating the commands of schedules."""

import asyncio
import contextlib
from functools import partial

from longline_shared.errors import Rejected
from longline_shared.frontier import cursors, series
from longline_shared.frontier.series import Turn
from longline_shared.intake.seed_batch import SeedBatch
from longline_shared.protocol.parsing import Seeds, parse_message, parse_object
from longline_shared.protocol.timing import next_turn
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Sink

_LONGEST_SLEEP = 0.25
"""Nothing announces a new schedule, or the end of a run that a turn waits for."""


async def repeat_schedules(process: ServiceProcess, sink: Sink) -> None:
    """Runs until cancelled. Any number of processes can do this at once."""
    while True:
        now, turns, wait = await process.persist(lambda: series.claim_turns(process.store))
        for turn in turns:
            await process.persist(partial(take_turn, process, sink, turn, now))
        await asyncio.sleep(0 if turns else min(wait, _LONGEST_SLEEP))


async def take_turn(process: ServiceProcess, sink: Sink, turn: Turn, now: int) -> None:
    store, schedule = process.store, turn.schedule
    cursor = await cursors.cursor_of(store, turn.source)
    batch = SeedBatch(process, sink, cursor, takes_late_caps=True, turn_of=schedule.id)
    # Another monitor has taken over, or the schedule has ended.
    with contextlib.suppress(cursors.StaleCursor):
        async for position, command in series.commands_of(store, turn, cursor.position or 0):
            _add(batch, turn, position, command)
            if batch.is_full:
                await batch.flush()
        await batch.flush()
        await series.end_turn(store, turn, next_turn(schedule.timing, schedule.next, now))


def _add(batch: SeedBatch, turn: Turn, position: int, command: bytes) -> None:
    message = parse_object(command) | {
        "uuid": None,
        "more": position + 1 < turn.first + turn.size,
        "schedule": turn.schedule.timing,
        "expires": turn.schedule.expires // 1000,
    }
    try:
        seeds = parse_message(message, {})
    except Rejected as error:  # Another version of Longline took it.
        return batch.reject(position, Rejected(str(error), message))
    assert isinstance(seeds, Seeds)
    return batch.add(position, seeds)
