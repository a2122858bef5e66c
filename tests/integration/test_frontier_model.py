"""Random operations on the frontier's scripts, on a real Redis, against an in-memory model."""

import asyncio
import itertools
import random
import time
from dataclasses import asdict, replace
from functools import partial

import pytest

from longline_redis_monitor.reviewer import Reviewer
from longline_shared.frontier import cursors, reviews, rules, runs
from longline_shared.frontier.admission import AdmitBatch
from longline_shared.frontier.entries import (
    AdmitResult,
    Entry,
    Kind,
    Profile,
    admit_arguments,
    split_payload,
)
from longline_shared.frontier.leases import (
    Outcome,
    Permit,
    Report,
    Setback,
    acknowledge_arguments,
    decode_leases,
)
from longline_shared.frontier.policy import Policy
from longline_shared.frontier.runs import totals_of
from longline_shared.service.process import ServiceProcess
from longline_shared.settings import Settings
from longline_shared.urls import Url, domain_of, fingerprint
from tests.support.frontier_model import CONCURRENCY, Model, Wanted

ORIGINS = [f"http://www.site{n}.test" for n in range(5)]
WORKERS = ["link a", "link b", "link c"]
LASTING_KEYS = {"format", "state", "marks", "jobs"}
NO_RULES = {"copy": {"body": b"", "stamp": b""}, "ttl": 200}
PAGE = Report(result="page", witness="/")
SETBACKS = [
    Setback("host_down", "it answers 502", 1),
    Setback("host_down", "it answers 429", 1, retry_after=50, pushes_back=True),
    Setback("host_down", "it gives no answer", 1, backs_off=True),
]


class Driver:
    """Does each operation to both. Calls that may be resent in real life are sent twice."""

    def __init__(self, process, chance):
        self.process, self.store, self.chance, self.model = process, process.store, chance, Model()
        self.policy = Policy.of(process.settings, "link", robots=False)
        self.cursor, self.positions = cursors.Cursor("test", None), itertools.count(1)
        self.reviewer = Reviewer(process)
        self.leased = []
        """Every lease so far, so that late and repeated messages are among those sent."""

    async def script(self, shard, name, *, twice=False, **arguments):
        calls = [(name, arguments)] * (1 + (twice and self.chance.random() < 0.3))
        return (await self.store.run_all(shard, calls, binary=True))[0]

    async def admit(self, run, seed_time, priority, depth, *, filtered):
        origin = self.chance.choice(ORIGINS)
        paths = [f"/{self.chance.randrange(90)}" for _ in range(self.chance.randrange(1, 12))]
        profile = Profile(run, "link", priority, b"{}", seed_time, Kind.LINK, 0, depth, depth)
        batch = AdmitBatch()
        for path in paths:
            item = fingerprint(Url(origin, path)) + path.encode()
            batch.add(profile._replace(filtered=filtered), origin, item)
        arguments = admit_arguments(batch.groups) | {"room": self.store.room}
        shard = self.store.shard_of(domain_of(origin))
        (results,) = (await self.script(shard, "worker/admit", twice=filtered, **arguments))[
            b"results"
        ]
        wanted = [Wanted(run, origin, path, priority, depth) for path in paths]
        expected = [self.model.admit(each, filtered=filtered) for each in wanted]
        assert [result == AdmitResult.DUPLICATE for result in results] == expected

    async def seed(self):
        wanted = [cursors.Opening("app", self.chance.choice("xyz"), "link")]
        now, (crawl,) = await cursors.open_runs(self.store, self.cursor, wanted)
        priority, filtered = self.chance.choice((1, 1, 50)), self.chance.random() < 0.5
        await self.admit(crawl.id, now, priority, 0, filtered=filtered)
        fed = [cursors.Seeded(crawl.id, crawl.version)]
        self.cursor = await cursors.finish_seeding(
            self.store, self.cursor, next(self.positions), fed
        )

    async def follow(self):
        if self.leased:
            _, lease = self.chance.choice(self.leased[-20:])
            entry = Entry.decode(lease.data)
            await self.admit(
                lease.run, entry.seed_time, lease.priority, entry.depth + 1, filtered=True
            )

    async def lease(self, shard, worker, want):
        arguments = {"worker": worker, "taking": "link", "want": want, "load": 0}
        taken = await self.script(shard, "worker/take", policy=asdict(self.policy), **arguments)
        return decode_leases(shard, taken, 0)

    async def take(self):
        worker, want = self.chance.choice(WORKERS), self.chance.choice((1, 4, 50))
        for shard in self.store.shards:
            leases = await self.lease(shard, worker, want)
            for lease in leases:
                entry = Entry.decode(lease.data)
                path = split_payload("", entry.kind, entry.payload)[0]
                wanted = Wanted(lease.run, lease.origin, path, lease.priority, entry.depth)
                self.model.lease(worker, lease.permit.token, wanted)
                self.leased.append((worker, lease))
                assert lease.options == b"{}"
            left = {self.store.shard_of(domain_of(w.origin)) for w in self.model.available()}
            assert len(leases) == want or (len(leases) < want and shard not in left)

    async def finish(self):
        for worker, lease in self.chance.sample(self.leased[-25:], min(8, len(self.leased))):
            token, shard = lease.permit.token, lease.permit.shard
            await self.script(
                shard, "worker/release", twice=True, worker=worker, tokens=[token], reports={}
            )
            self.model.release(token)
            if self.chance.random() < 0.7:
                ended = acknowledge_arguments(
                    [Outcome(token=token, seen="fetched", counts={"pages": 1})]
                )
                await self.script(shard, "worker/acknowledge", twice=True, worker=worker, **ended)
                self.model.acknowledge(token)

    async def lose_worker(self):
        worker = self.chance.choice(WORKERS)
        for shard in self.store.shards:
            nothing = {"held": {"leases": [], "permits": []}, "lease_timeout": 1000}
            while await self.script(
                shard, "worker/heartbeat", twice=True, worker=worker, **nothing
            ):
                pass
        self.model.take_back(worker)

    async def change(self, change):
        self.cursor = await cursors.apply_change(
            self.store, self.cursor, next(self.positions), change, "{}"
        )

    async def control(self, state=None, ids=None):
        state = state or self.chance.choice(("paused", "open", "open", "closed"))
        ids = ids or await runs.find_runs(self.store, "app", self.chance.choice("xyz"))
        await self.change(cursors.Change(ids, state, "stopped"))
        for run in ids:
            self.model.set_state(run, state)
        await self.review()

    async def ban(self):
        origin, banned = self.chance.choice(ORIGINS), self.chance.random() < 0.3
        await self.change(rules.set_ban(domain_of(origin), banned))
        await rules.spread(self.store, domain_of(origin))
        (self.model.banned.add if banned else self.model.banned.discard)(origin)

    async def review(self):
        while await self.reviewer.review_due() == 0:
            pass

    async def check_totals(self):
        found = (await runs.read_runs(self.store, list(self.model.runs))).runs
        parts = await runs.read_run_shards(self.store, [crawl.id for crawl in found])
        for crawl, shards in zip(found, parts, strict=True):
            t = totals_of(crawl, shards)
            assert (t.queued, t.in_flight, t.pages, t.purged) == self.model.totals(crawl.id)
        for run in self.model.runs.keys() - {crawl.id for crawl in found}:
            assert self.model.totals(run)[:2] == (0, 0)

    async def keys_left_after_stopping_everything(self):
        await self.control("closed", list(self.model.runs))
        await reviews.reclaim(self.store, all_dead=True)
        for origin in ORIGINS:
            await self.change(rules.set_ban(domain_of(origin), False))
            await rules.spread(self.store, domain_of(origin))
        for _ in range(200):
            await self.review()
            keys = [key.decode() for key in await self.store.redis.keys()]
            lasting = [key for key in keys if await self.store.redis.pttl(key) == -1]
            if not (left := {key.split(":")[2] for key in lasting} - LASTING_KEYS):
                break
            await asyncio.sleep(0.05)
        return left


async def drive(settings, seed):
    process = ServiceProcess("test", settings)
    await process.start()
    try:
        driver = Driver(process, random.Random(seed))
        operations = {"seed": 3, "follow": 6, "take": 8, "finish": 8, "lose_worker": 1}
        operations |= {"control": 1, "ban": 1, "review": 1}
        for name in driver.chance.choices(list(operations), list(operations.values()), k=400):
            await getattr(driver, name)()
            await driver.check_totals()
        assert sum(run.counts["pages"] for run in driver.model.runs.values()) > 50
        # No linger for a stop's reply, which nobody here is waiting for.
        process.settings = settings.model_copy(update={"lease_timeout": 0, "crawl_retention": 0})
        assert await driver.keys_left_after_stopping_everything() == set()
    finally:
        await process.close()


@pytest.mark.parametrize(("seed", "shards"), [(1, 1), (2, 1), (3, 1), (4, 3), (5, 3)])
def test_the_frontier_does_what_the_model_does(redis_url, seed, shards):
    given = {"REDIS_URL": redis_url, "REDIS_SHARDS": shards, "DOMAIN_CONCURRENCY": CONCURRENCY}
    asyncio.run(drive(Settings.parse(given | {"QUEUE_WINDOW": 0, "LEASE_TIMEOUT": 1}), seed))


class RoughDriver(Driver):
    """Adds all that depends on time, which the model cannot foresee: it knows only what is owed."""

    def __init__(self, process, chance):
        super().__init__(process, chance)
        self.permits, self.rule_names = [], set()

    async def take(self):
        worker = self.chance.choice(WORKERS)
        for shard in self.store.shards:
            for lease in await self.lease(shard, worker, self.chance.choice((1, 4, 50))):
                if lease.permit.charged or lease.permit.fetch_robots:
                    self.permits.append((worker, lease.origin, lease.permit))
                if not lease.permit.fetch_robots:
                    entry = Entry.decode(lease.data)
                    path = split_payload("", entry.kind, entry.payload)[0]
                    wanted = Wanted(lease.run, lease.origin, path, lease.priority, entry.depth)
                    self.model.hand_over(worker, lease.permit.token, wanted)
                    self.leased.append((worker, lease))

    async def ask_permit(self):
        worker, origin = self.chance.choice(WORKERS), self.chance.choice(ORIGINS)
        shard = self.store.shard_of(domain := domain_of(origin))
        asked = {"worker": worker, "origin": origin, "domain": domain, "waited": 0}
        answer = await self.script(shard, "worker/permit", policy=asdict(self.policy), **asked)
        self.note_permit(worker, origin, shard, answer)

    async def release(self, *, is_well=False):
        permits, self.permits = self.permits, []
        for worker, origin, permit in permits:
            common = {"worker": worker, "policy": asdict(self.policy), "room": self.store.room}
            has_failed = not is_well and self.chance.random() < 0.15
            setback = self.chance.choice(SETBACKS)._asdict()
            if permit.fetch_robots:
                result = {"setback": setback, "ttl": 200} if has_failed else NO_RULES
                await self.script(
                    permit.shard, "worker/store_robots", token=permit.token, **common, **result
                )
                continue
            report = self.chance.choice((PAGE, PAGE, Report(result="unused")))
            report = Report(result="setback", setback=setback) if has_failed else report
            ended = {"tokens": [permit.token], "reports": {permit.token: report}}
            await self.script(permit.shard, "worker/release", twice=True, **common, **ended)
            if has_failed:
                case = {"origin": origin, "domain": domain_of(origin), "setback": setback}
                case |= {"started": permit.issued_at, "waited": 0, "needed": 1}
                answer = await self.script(permit.shard, "worker/judge", **common, **case)
                self.note_permit(worker, origin, permit.shard, answer)

    def note_permit(self, worker, origin, shard, answer):
        if token := answer.get(b"token"):
            self.permits.append((worker, origin, Permit.decode(token, shard, answer[b"terms"], 0)))

    async def change_policy(self):
        hits, window = self.chance.choice(((0, 1), (200, 1), (60, 0), (1, 1)))
        changes = {"queue_hits": hits, "queue_window": window}
        changes["domain_concurrency"] = self.chance.choice((1, 8))
        changes["scheduler_type_enabled"] = self.chance.random() < 0.3
        changes["scheduler_ip_enabled"] = self.chance.random() < 0.3
        changes["egress_name"] = self.chance.choice(("north", "south"))
        settings = self.store.settings.model_copy(update=changes)
        self.policy = Policy.of(settings, "link", robots=self.chance.random() < 0.5)

    async def change_rule(self):
        domain = domain_of(self.chance.choice(ORIGINS))
        self.rule_names.add(name := self.chance.choice((domain, f"*.{domain}", "*.test")))
        hits, window = self.chance.choice(((0, 1), (1, 3600), (500, 1), (None, None)))
        rate = rules.set_rate(name, hits, window, self.chance.choice((1, 5)))
        change = self.chance.choice(
            (rate, rate, rules.set_ban(name, True), rules.remove_rate(name))
        )
        await self.change(change)
        await rules.spread(self.store, name)

    async def lift_every_limit(self):
        """In any order and with workers about, so that lifting one cannot make up for another."""

        async def lift_rules():
            for name in sorted(self.rule_names):
                await self.change(rules.remove_rate(name))
                await self.change(rules.set_ban(name, False))
                await rules.spread(self.store, name)

        async def lift_policy():
            self.policy = Policy.of(self.store.settings, "link", robots=True)

        self.policy = replace(self.policy, paused=True, interval=None)
        resume = partial(self.control, "open", list(self.model.runs))
        *first, last = self.chance.sample([lift_rules, lift_policy, resume], 3)
        for lift in first:
            await lift()
            await self.release()
            await self.take()
        await last()

    async def work_off(self):
        """Returns what is still queued after workers have had twenty seconds for it."""
        deadline = time.monotonic() + 20
        while self.model.queued() and time.monotonic() < deadline:
            await self.release(is_well=True)
            await self.take()
            await asyncio.sleep(0.002)
        return self.model.queued()


async def drive_roughly(settings, seed):
    process = ServiceProcess("test", settings)
    await process.start()
    try:
        driver = RoughDriver(process, random.Random(seed))
        operations = {"seed": 4, "follow": 4, "take": 8, "release": 4, "finish": 3, "control": 1}
        operations |= {"ask_permit": 3, "change_policy": 2, "change_rule": 2, "lose_worker": 1}
        for name in driver.chance.choices(list(operations), list(operations.values()), k=400):
            await getattr(driver, name)()
            await driver.check_totals()
        assert len(driver.model.queued()) > 20
        await driver.lift_every_limit()
        assert await driver.work_off() == []
        await driver.check_totals()
    finally:
        await process.close()


@pytest.mark.parametrize(("seed", "shards"), [(1, 1), (2, 1), (3, 1), (4, 1), (5, 3), (6, 3)])
def test_whatever_is_queued_runs_once_nothing_forbids_it(redis_url, seed, shards):
    given = {"REDIS_URL": redis_url, "REDIS_SHARDS": shards, "QUEUE_WINDOW": 0}
    asyncio.run(drive_roughly(Settings.parse(given), seed))
