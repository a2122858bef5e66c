"""Rate rules and bans. A name is a domain, a host, or `*.suffix` for each host under the suffix."""

from typing import Any

from longline_shared.frontier.cursors import Change
from longline_shared.frontier.policy import Rate
from longline_shared.frontier.runs import CHUNK, find_runs
from longline_shared.frontier.store import Store, pack
from longline_shared.urls import registered_domain


def _change(field: str, value: bytes) -> Change:
    return Change(rule={"field": field, "value": value})


def set_rate(name: str, hits: int | None, window: float | None, concurrency: int | None) -> Change:
    rule = {} if hits is None or window is None else Rate.of(hits, window)._asdict()
    given = {"hits": hits, "window": window, "concurrency": concurrency}
    return _change(f"rate {name}", pack({**rule, **given}))


def remove_rate(name: str) -> Change:
    return _change(f"rate {name}", b"")


def set_ban(name: str, banned: bool) -> Change:
    return _change(f"ban {name}", b"1" if banned else b"")


async def spread(store: Store, name: str) -> None:
    """Put the home shard's rules for `name` into effect on every shard and on queued requests."""
    fields, copied = [f"rate {name}", f"ban {name}"], None
    # Another monitor may be spreading a later change: whichever ends last must leave the latest.
    while (values := await store.redis.hmget(store.home + "rules", fields)) != copied:
        for shard in store.shards[1:]:
            for field, value in zip(fields, values, strict=True):
                await store.run(shard, "monitor/copy_rule", field=field, value=value or b"")
        copied = values
    runs = await find_runs(store)
    for shard in store.shards:
        sites = await _sites(store, shard, runs, name)
        while sites:
            sites = sites[CHUNK:] + await store.run(
                shard, "monitor/move_lanes", sites=sites[:CHUNK]
            )


async def _sites(store: Store, shard: int, runs: list[str], name: str) -> list[Any]:
    domain = registered_domain(name.replace("*", "a"))
    if not name.startswith("*.") or domain != name.replace("*", "a"):
        return [
            {"run": run, "domain": domain, "scan": "0"}
            for run in runs
            if store.shard_of(domain) == shard
        ]
    # The suffix is a public one, such as *.org, so the rule covers many domains.
    return [
        {"run": run, "domain": found.decode(), "scan": "0"}
        for run in runs
        async for found, _ in store.redis.zscan_iter(
            f"{store.prefixes[shard]}domains:{run}", match=name, count=1_000
        )
    ]
