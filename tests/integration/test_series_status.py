"""What `info` and the overview say of tracked and scheduled crawls, with or without runs."""

import asyncio
import re
import time
from types import SimpleNamespace

from rich.console import Console

from longline.cli.status_tables import render
from longline_shared.actions.base import Cluster
from longline_shared.actions.info import InfoAction
from longline_shared.actions.reply_size import MAX_REPLY_BYTES, size_of
from longline_shared.frontier import runs
from longline_shared.frontier.backlog import RunBacklog
from longline_shared.frontier.store import HOME, pack, unpack
from longline_shared.protocol.messages import Info, SeriesFacts
from longline_shared.status.overview import read_overview
from longline_shared.status.views import CrawlView
from longline_shared.status.waiting import explain_wait
from tests.support.in_process import bench

SEED = {"url": "http://idle.test/"}
PLAIN_KEYS = {"total_pending", "total_domains", "spiders_without_workers", "state", "statuses"}
PLAIN_KEYS |= {"in_flight", "pages", "failed", "skipped", "retryable"}


def action(name, **fields):
    return {"action": name, "uuid": "1", **fields}


async def info(own, crawlid=None, appid="app"):
    asked = InfoAction(action="info", appid=appid, uuid="1", crawlid=crawlid)
    return await asked.answer(Cluster(own.store, []))


async def end_runs(own):
    """Close every run as done, which leaves its schedule, and wait until none is live."""

    async def are_gone():
        return not await own.runs()

    ids = await runs.find_runs(own.store)
    await own.store.run(HOME, "intake/apply_action", runs=ids, state="closed", reason="done")
    await own.review_until(are_gone)


async def multiply(store, count):
    """Copy the only series, which has no run left. A later name has an earlier turn."""
    (key,) = await store.redis.keys(f"{store.home}series:*")
    record = unpack(await store.redis.get(key))
    first, records, turns = record["schedule"]["next"], {}, {}
    for number in range(count):
        name = runs.index_name("app", f"n{number:05}", "link")
        turns[name] = first - 1 - number
        finished = record["finished"].replace('"crawlid":"c"', f'"crawlid":"n{number:05}"')
        schedule = record["schedule"] | {"next": turns[name]}
        copy = record | {"name": name, "finished": finished, "schedule": schedule}
        records[f"{store.home}series:{name}"] = pack(copy)
    await store.redis.mset(records)
    await store.redis.zadd(store.home + "series", dict.fromkeys(turns, 0))
    await store.redis.zadd(store.home + "schedules", turns)


async def listed(own, *ids, **options):
    overview = await read_overview(own.store, *ids, **options)
    return overview.crawl_count, [crawl.crawlid for crawl in overview.crawls]


async def printed(own, *ids):
    console = Console(width=1_000)
    with console.capture() as captured:
        console.print(render(await read_overview(own.store, *ids), why=True))
    return " ".join(captured.get().split())


def on_bench(redis_url, check, **settings):
    async def run():
        async with bench(redis_url, **settings) as own:
            await check(own)

    asyncio.run(run())


def test_info_describes_a_series_and_leaves_other_crawls_as_they_were(redis_url):
    async def check(own):
        await own.apply(SEED | {"crawlid": "plain"})
        assert (await info(own)).keys() == PLAIN_KEYS | {"crawlids", "total_crawlids"}
        await own.apply(SEED | {"track": True, "schedule": 3600})
        assert (await info(own, "plain")).keys() == PLAIN_KEYS | {"domains"}
        crawl, app = Info(**await info(own, "c")), Info(**await info(own))
        for said in (crawl, app.crawlids["c"], *app.schedules):
            assert (said.state, said.run, said.schedule) == ("running", 1, 3600)
            assert (said.last_run, said.tracked_pages, said.changes["new"]) == (None, 0, 0)
            assert 3500 < said.next_run_at - time.time() <= 3600
        assert (app.total_schedules, app.memories, list(crawl.domains)) == (1, [], ["idle.test"])

        ending = SEED | {"track": True, "expires": int(time.time()) + 600}
        await own.apply(ending)  # That ends one run, and not the schedule.
        assert (await info(own, "c"))["next_run_at"] == crawl.next_run_at
        await own.apply(ending | {"schedule": 3600})
        assert "next_run_at" not in await info(own, "c")
        await own.apply(action("stop"), SEED | {"track": True, "maxdepth": 2})
        crawl = Info(**await info(own, "c"))
        assert (crawl.run, crawl.schedule, "maxdepth" in crawl.notice) == (2, None, True)

    on_bench(redis_url, check)


def test_a_schedule_and_a_memory_are_known_once_their_runs_are_gone(redis_url):
    async def check(own):
        await own.apply(SEED | {"schedule": "@yearly"}, SEED | {"crawlid": "m", "track": True})
        await end_runs(own)
        assert await runs.find_runs(own.store, index="archive") == []
        crawl, memory, app = [Info(**await info(own, name)) for name in ("c", "m", None)]
        assert (crawl.state, memory.state, app.state) == ("finished",) * 3
        assert (crawl.last_run.number, crawl.last_run.seeds, crawl.run) == (1, 1, 1)
        assert (crawl.tracked_pages, memory.tracked_pages, memory.schedule) == (None, 0, None)
        assert [each.crawlid for each in (*app.schedules, *app.memories)] == ["c", "m"]
        assert crawl.next_run_at > time.time()
        assert (await info(own, appid="other"))["state"] == "unknown"

        assert await listed(own) == await listed(own, "app") == (2, ["c", "m"])
        assert await listed(own, max_crawls=1) == (2, ["c"])
        assert await listed(own, None, "m") == await listed(own, search="M LINK") == (1, ["m"])
        assert await listed(own, "other") == await listed(own, "") == (0, [])

        await own.apply(action("pause"), action("reset", crawlid="m"))
        shown = await printed(own)
        assert re.search(r"c link 1 @yearly paused #1 capped .* its schedule is paused", shown)
        crawl = Info(**await info(own, "c"))
        assert (crawl.state, crawl.next_run_at) == ("paused", None)
        assert (await info(own, "m"))["state"] == "unknown"

    on_bench(redis_url, check, crawl_retention=0)


def test_very_many_schedules_are_cut_and_counted(redis_url):
    async def check(own):
        await own.apply(SEED | {"schedule": 3600})
        await end_runs(own)
        await multiply(own.store, 9_999)
        app = await info(own)
        assert (app["total_schedules"], app["truncated"]) == (10_000, True)
        assert [each["crawlid"] for each in app["schedules"][:2]] == ["n09998", "n09997"]
        assert MAX_REPLY_BYTES / 3 < size_of(app) < MAX_REPLY_BYTES

        async def commands_run():
            return (await own.store.redis.info("stats"))["total_commands_processed"]

        before = await commands_run()
        assert await listed(own, max_crawls=2) == (10_000, ["n09998", "n09997"])
        assert await commands_run() - before < 4_000
        assert await listed(own, "app", search="n05000") == (1, ["n05000"])

    on_bench(redis_url, check, crawl_retention=0)


def test_a_schedule_comes_after_crawls_under_way_and_before_newer_finished_ones(redis_url):
    async def check(own):
        await own.apply(SEED | {"crawlid": "m", "track": True}, SEED | {"schedule": 3600})
        await end_runs(own)
        await own.apply(*(SEED | {"crawlid": f"later{number}"} for number in range(4)))
        await end_runs(own)
        await own.apply(SEED | {"crawlid": "live"})
        for appid in (None, "app"):
            assert await listed(own, appid, max_crawls=3) == (7, ["live", "c", "m"])
        live, scheduled = (await read_overview(own.store, max_crawls=2)).crawls
        assert (scheduled.is_between_runs, scheduled.is_run_gone) == (True, False)
        assert not live.model_dump().keys() & {*SeriesFacts.model_fields, "is_between_runs"}
        assert re.search(r"c link 1 every 3,600 s in (59|60) min #1", await printed(own))

    on_bench(redis_url, check)


def test_a_turn_that_is_due_says_that_it_waits_for_the_run(redis_url):
    async def check(own):
        await own.apply(SEED | {"schedule": 1})
        async with asyncio.timeout(30):
            while "every 1 s after this one" not in await printed(own, "app", "c"):
                await asyncio.sleep(0.1)
        assert (await info(own, "c"))["next_run_at"] <= time.time()

    on_bench(redis_url, check)


def test_a_queued_recall_is_not_taken_for_overflow():
    run = runs.Run.model_construct(memory="m")
    view = CrawlView.model_construct(state="running", spiderid="link", queued=1, in_flight=0)
    workers = [SimpleNamespace(spiders=["link"], waiting={})]

    def word(has_overflow):
        return explain_wait(run, view, RunBacklog(), workers, 0, has_overflow=has_overflow)[0]

    assert (word(False), word(True)) == ("recall", "overflow")
