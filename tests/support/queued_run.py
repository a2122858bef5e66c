"""A run with queued requests on a real Redis, for tests that play the worker themselves."""

from contextlib import asynccontextmanager
from dataclasses import asdict

from longline_shared.frontier import admission, cursors
from longline_shared.frontier.entries import Group, Kind, Profile
from longline_shared.frontier.leases import decode_leases
from longline_shared.frontier.policy import Policy
from longline_shared.frontier.store import HOME, Store
from longline_shared.settings import Settings
from longline_shared.urls import digest

WORKER = "link one"


@asynccontextmanager
async def queued(redis_url, origins, each):
    """Yields a store with one shard, and a run with `each` requests for every origin."""
    settings = {"REDIS_URL": redis_url, "REDIS_SHARDS": 1, "QUEUE_WINDOW": 0}
    store = await Store.open(Settings.parse(settings | {"DOMAIN_CONCURRENCY": 1_000}))
    try:
        opening = cursors.Opening("app", "crawl", "link")
        now, (run,) = await cursors.open_runs(store, cursors.Cursor("test", None), [opening])
        profile = Profile(run.id, "link", 1, b"{}", now, Kind.LINK, 0)
        groups = [
            Group(profile, o, [digest(f"{o}{n}".encode(), 10) + b"/%d" % n for n in range(each)])
            for o in origins
        ]
        await admission.admit_once(store, HOME, admission.Span("test", 1, 1), groups)
        yield store, run.id
    finally:
        await store.close()


def policy_of(store):
    return Policy.of(store.settings, "link", robots=False)


async def take(store, want):
    asking = {"worker": WORKER, "taking": "link", "want": want, "load": 0}
    policy = asdict(policy_of(store))
    taken = await store.run_binary(HOME, "worker/take", policy=policy, **asking)
    return decode_leases(HOME, taken, 0)
