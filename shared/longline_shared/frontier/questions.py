"""What a worker asks of a shard one call at a time, outside its stream of leases."""

import time
from typing import Any

from longline_shared.frontier.leases import Announcement, Judgement, Known, Permit, Setback, Wait
from longline_shared.frontier.shard_client import ShardClient
from longline_shared.urls import domain_of


class Questions:
    """Each goes with the shard client's next round trip, and waits through outages."""

    def __init__(self, client: ShardClient) -> None:
        self._client = client

    async def read_cookies(self, run: str, jar: str) -> bytes:
        jars: list[bytes] = await self._client.ask(
            "worker/cookies", changes=[], reads=[{"run": run, "jar": jar}]
        )
        return jars[0]

    async def ask_permit(
        self,
        origin: str,
        *,
        robots: bool = False,
        run: str | None = None,
        waited: float = 0,
        is_hop: bool = False,
    ) -> Permit | Wait:
        """Leave to fetch outside the queue, for a request that has `waited` so many seconds."""
        policy = {**self._client.policy, "robots": robots and not is_hop}
        about = {"origin": origin, "domain": domain_of(origin), "run": run, "is_hop": is_hop}
        asked_at = time.monotonic()
        answer = await self._client.ask(
            "worker/permit", policy=policy, waited=waited * 1000, **about
        )
        return self._permit_or_wait(answer, asked_at)

    async def judge(
        self, origin: str, permit: Permit, setback: Setback, *, waited: float | None, **case: Any
    ) -> tuple[Judgement | Permit | Wait, float | None]:
        """See judge.lua. Returns its answer, and the `since` for the next call."""
        asked_at = time.monotonic()
        answer = await self._client.ask(
            "worker/judge",
            policy=self._client.policy,
            origin=origin,
            domain=domain_of(origin),
            setback=setback._asdict(),
            started=permit.issued_at,
            waited=waited and waited * 1000,
            **case,
        )
        if verdict := answer.get(b"verdict"):
            return Judgement(verdict.decode(), answer[b"doubts"]), None
        return self._permit_or_wait(answer, asked_at), answer[b"since"]

    def _permit_or_wait(self, answer: dict[bytes, Any], asked_at: float) -> Permit | Wait:
        if b"wait" in answer:
            return Wait(answer[b"wait"] / 1000, bool(answer.get(b"in_trouble")))
        return Permit.decode(answer[b"token"], self._client.shard, answer[b"terms"], asked_at)

    async def store_robots(self, token: bytes, **result: Any) -> None:
        """See store_robots.lua."""
        ttl = self._client.store.settings.robotstxt_cache_time * 1000
        common = {"policy": self._client.policy, "room": self._client.store.room, "ttl": ttl}
        await self._client.ask("worker/store_robots", token=token, **common, **result)
        self._client.forget_permit(token)

    async def read_robots(self, origin: str, stamp: bytes) -> bytes | None:
        body: bytes | None = (
            await self._client.ask("worker/read_robots", origin=origin, stamp=stamp) or None
        )
        return body

    async def wait_for_slot(self, slot: str, delay: float, *, is_taken: bool) -> float:
        """Seconds until a named download slot has a turn. With 0, one that `is_taken` is had."""
        turn = {"slot": slot, "delay": delay * 1000, "is_taken": is_taken}
        return float(await self._client.ask("worker/take_slot", **turn)) / 1000

    async def announce_change(self, token: bytes, was: bytes, *, is_missing: bool) -> Announcement:
        """See announce_change.lua."""
        answer = await self._client.ask(
            "worker/announce_change", token=token, was=was, is_missing=is_missing
        )
        verdict, url, known = answer + [b""] * (3 - len(answer))
        return Announcement(verdict.decode(), url.decode(), Known(*known) if known else None)

    async def strike(self, token: bytes, strikes: int) -> bool:
        return bool(await self._client.ask("worker/strike", token=token, strikes=strikes))
