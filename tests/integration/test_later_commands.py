"""What a later command may change of a crawl, and what a run keeps of its first."""

import asyncio
from unittest.mock import patch

import pytest

from longline_shared.frontier import cursors, reviews, runs
from longline_shared.frontier.first_commands import read_command
from longline_shared.status.snapshot import read_snapshot
from tests.support import servers
from tests.support.in_process import bench

SEED = {"url": "http://a.test/"}


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with servers.redis_server(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


def outcomes(own):
    return [(reply["uuid"], reply["action"]) for reply in own.replies]


@pytest.mark.parametrize("cap", ["max_pages", "domain_max_pages"])
@pytest.mark.parametrize("is_one_batch", [True, False])
def test_a_late_cap_is_rejected_and_changes_nothing(redis_url, cap, is_one_batch):
    late = SEED | {cap: 1, "expires": 5, "patience": 0, "webhook": "http://a.test/hook"}
    commands = [
        SEED | {"uuid": "1"},
        late | {"uuid": "2"},
        SEED | {"uuid": "3"},
        late | {"uuid": "4"},
        late | {"uuid": "5"},
        SEED | {"uuid": "6", "crawlid": "other", cap: 1},
    ]

    async def main():
        async with bench(redis_url) as own:
            for batch in [commands] if is_one_batch else [[each] for each in commands]:
                await own.apply(*batch)
            assert await own.store.redis.keys("*:refused:*") == []
            assert await own.store.redis.keys("*:webhooks:*") == []
            return own, {s.run.crawlid: s for s in (await read_snapshot(own.store)).statuses}

    own, statuses = asyncio.run(main())

    kinds = ["accepted", "rejected", "accepted", "rejected", "rejected", "accepted"]
    assert outcomes(own) == list(zip("123456", kinds, strict=True))
    assert own.replies[1]["error"].startswith(f"{cap}: a crawl with these ids is under way")
    run, _, totals = statuses["c"]
    assert (getattr(run, cap), run.expires, run.patience, totals.queued) == (0, 0, None, 2)
    assert getattr(statuses["other"].run, cap) == 1
    assert own.process.totals["commands_rejected",] == 3
    assert own.process.totals["commands", "ScraperHandler"] == 3


def test_a_cap_that_the_run_has_keeps_its_value_and_the_other_is_late(redis_url):
    async def main():
        async with bench(redis_url) as own:
            await own.apply(SEED | {"max_pages": 5}, SEED, SEED | {"max_pages": 1, "uuid": "1"})
            await own.apply(SEED | {"max_pages": 5, "domain_max_pages": 1, "uuid": "2"})
            return outcomes(own), await own.runs()

    heard, (run,) = asyncio.run(main())

    assert heard == [("1", "accepted"), ("2", "rejected")]
    assert (run.max_pages, run.domain_max_pages, run.seeds) == (5, 0, 3)


def test_the_latest_deadline_wins_among_commands_with_and_without_a_cap(redis_url):
    async def main():
        async with bench(redis_url) as own:
            caps = [{"max_pages": 5}, {}, {"max_pages": 5}]
            await own.apply(*(SEED | c | {"expires": 10**10 + n} for n, c in enumerate(caps)))
            return await own.runs()

    assert [run.expires for run in asyncio.run(main())] == [(10**10 + 2) * 1000]


async def die_before_the_cursor_moves(own, *commands):
    with patch.object(cursors, "finish_seeding", side_effect=EOFError), pytest.raises(EOFError):
        await own.apply(*commands)


def test_a_replay_rejects_again_although_the_crawl_has_finished_meanwhile(redis_url):
    late = [SEED | {"max_pages": 1, "uuid": uuid} for uuid in "123"]

    async def main():
        async with bench(redis_url) as own:
            await own.apply({"urls": []})
            await die_before_the_cursor_moves(own, *late[:2])
            await own.finish()
            for command in late:
                await own.apply(command)
            return outcomes(own), await own.runs()

    heard, (run,) = asyncio.run(main())

    assert heard == [("1", "rejected"), ("2", "rejected")] * 2 + [("3", "accepted")]
    assert (run.max_pages, run.seeds) == (1, 1)


def test_a_replay_accepts_again_although_it_has_reopened_the_crawl_itself(redis_url):
    capped = SEED | {"max_pages": 1, "uuid": "1"}

    async def main():
        async with bench(redis_url) as own:
            await own.apply({"urls": []})
            await own.finish()
            await die_before_the_cursor_moves(own, capped)
            await own.apply(capped)
            return outcomes(own), (await read_snapshot(own.store)).statuses

    heard, ((run, _, totals),) = asyncio.run(main())

    assert (heard, run.max_pages, totals.queued) == ([("1", "accepted")] * 2, 1, 1)


def test_a_local_crawl_takes_a_cap_from_any_command_and_a_webhook_from_none(redis_url):
    async def main():
        async with bench(redis_url, "crawl") as own:
            await own.apply(SEED, SEED | {"max_pages": 1}, SEED | {"webhook": "http://a.test/"})
            return own.replies, await own.runs()

    (reply,), (run,) = asyncio.run(main())

    assert reply["error"].startswith("webhook: it needs a cluster")
    assert (run.max_pages, run.seeds) == (1, 2)


def test_a_run_keeps_its_first_command_until_it_leaves_the_archive(redis_url):
    first = {"urls": [], "maxdepth": 2, "cookie": "a=1", "webhook": "http://a.test/hook"}
    shown = {"appid": "app", "crawlid": "c", "maxdepth": 2, "cookie": "***", "webhook": "***"}

    async def main():
        async with bench(redis_url, crawl_retention=0.001, dupefilter_timeout=0.01) as own:
            await own.apply(first, {"urls": [], "maxdepth": 3})
            await own.apply({"urls": [], "maxdepth": 4})
            (run,) = await own.runs()
            assert await read_command(own.store, run.id) == shown

            await runs.stop_run(own.store, run.id)
            with patch("longline_redis_monitor.lifecycle._CLOSED_LINGER", 0):
                await own.review_until(lambda: runs.find_runs(own.store, index="archive"))
            assert await read_command(own.store, run.id) == shown

            async def is_gone():
                await reviews.tidy(own.store)
                return not await runs.find_runs(own.store, index="archive")

            await own.review_until(is_gone)
            assert await read_command(own.store, run.id) is None
            assert await own.store.redis.keys("*:webhooks:*") == []

    asyncio.run(main())
