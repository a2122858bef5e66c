"""An intake that died with its seeds admitted and its cursor not yet moved."""

import asyncio
import json
from unittest.mock import Mock, patch

import pytest

from longline_shared.actions.plugins import load_actions
from longline_shared.frontier import cursors
from longline_shared.intake.intake import Intake
from longline_shared.service.process import ServiceProcess
from longline_shared.settings import Settings
from longline_shared.status.snapshot import read_snapshot


@pytest.mark.parametrize(
    ("first_epoch", "second_epoch", "losses", "queued"),
    [
        pytest.param(3, 3, 0, 1, id="the same record again"),
        pytest.param(3, 4, 0, 2, id="another record at a lost offset"),
        pytest.param(3, 3, 1, 2, id="another record, on a broker that has kept its epoch"),
        pytest.param(-1, 3, 0, 1, id="the same record, after a cursor stored without its epoch"),
    ],
)
def test_an_offset_is_admitted_once_in_each_epoch(
    redis_url, first_epoch, second_epoch, losses, queued
):
    command = {"appid": "app", "crawlid": "c", "url": "http://a.test/", "dont_filter": True}
    process = ServiceProcess("kafka-monitor", Settings(redis_url=redis_url))

    async def apply(epoch):
        cursor = await cursors.cursor_of(process.store, "source")
        cursor = await cursors.enter_epoch(process.store, cursor, epoch)
        intake = Intake(process, Mock(), load_actions(process.settings))
        await intake.apply(cursor, [(0, json.dumps(command).encode())])

    async def main():
        await process.start()
        try:
            with (
                patch.object(cursors, "finish_seeding", side_effect=EOFError),
                pytest.raises(EOFError),
            ):
                await apply(first_epoch)
            await cursors.finish_seeding(
                process.store, cursors.Cursor("source", None, -1, losses), 0
            )
            await apply(second_epoch)
            return (await read_snapshot(process.store)).statuses
        finally:
            await process.close()

    ((_, _, totals),) = asyncio.run(main())

    assert totals.queued == queued
