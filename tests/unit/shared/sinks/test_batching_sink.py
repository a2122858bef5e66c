"""A sink whose `write` raises."""

import asyncio

import pytest

from longline_shared.protocol.records import Record
from longline_shared.service.process import ServiceProcess
from longline_shared.settings import Settings
from longline_shared.sinks import Refused, base


class Fussy(base.BatchingSink):
    def __init__(self):
        super().__init__(ServiceProcess("crawler", Settings()), 0)
        self.written, self.failures, self.is_down = [], 0, False

    async def write(self, records):
        values = [record.value for record in records]
        if self.is_down or b"bad" in values:
            self.failures += 1
            raise ValueError("no")
        self.written += values

    def put(self, value):
        return self.send(Record("crawled", value))


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(base, "_RETRY_PAUSE", 0.005)


def test_a_record_that_fails_alone_is_refused_and_holds_up_no_other():
    async def run():
        sink = Fussy()
        first, bad, second = map(sink.put, (b"first", b"bad", b"second"))
        await asyncio.gather(first, second)
        await sink.put(b"later")
        assert not bad.done()
        with pytest.raises(Refused, match="ValueError: no"):
            await bad
        assert sink.written == [b"first", b"second", b"later"]
        assert sink.pending_bytes == 0
        assert "the sink" not in sink._process.waiting

    asyncio.run(asyncio.wait_for(run(), 10))


@pytest.mark.parametrize("count", [1, 3])
def test_records_wait_while_no_write_works(count):
    async def run():
        sink = Fussy()
        await sink.put(b"before")
        sink.is_down = True
        sent = asyncio.gather(*[sink.put(b"%d" % n) for n in range(count)])
        while sink.failures < 30 * count and not sent.done():
            await asyncio.sleep(0.005)
        assert sink._process.waiting["the sink"] == "ValueError: no"
        sink.is_down = False
        await sent
        assert sink.written == [b"before", b"0", b"1", b"2"][: count + 1]

    asyncio.run(asyncio.wait_for(run(), 10))
