"""A worker's conversation with one shard: all that it has to say, then a request for more work."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any, Protocol

from redis import exceptions

from longline_shared.frontier.admission import MAX_CALL_COST, AdmitBatch
from longline_shared.frontier.entries import admit_arguments
from longline_shared.frontier.leases import (
    Lease,
    Outcome,
    Permit,
    Report,
    acknowledge_arguments,
    decode_leases,
)
from longline_shared.frontier.policy import Policy
from longline_shared.frontier.redis.connection import OUTAGES
from longline_shared.frontier.store import Call, Store
from longline_shared.service.tasks import Alarm

LINGER = 0.01
"""How long news that nobody is waiting for may gather before it is sent."""
_MAX_TOKENS = 200
"""How many permits or leases one script ends."""


class LeaseReceiver(Protocol):
    """The worker, as a shard client sees it."""

    @property
    def is_crowded(self) -> bool:
        """So many downloads have stalled that no domain may start a second one here."""

    def runs_behind(self) -> Iterable[str]:
        """Those whose fetches outside the queue must catch up before it takes more of theirs."""

    def reserve(self, shard: int) -> int:
        """How many requests it can start at once. The room is held until `receive`."""

    def receive(self, leases: list[Lease], reserved: int) -> None: ...

    def connected(self, shard: int, error: Exception | None) -> None:
        """Called when the shard stops answering, and with None when it answers again."""


class ShardClient:
    """Calls go out in order, one round trip at a time, and are repeated until Redis answers."""

    def __init__(
        self, store: Store, shard: int, worker: str, policy: Policy, receiver: LeaseReceiver
    ) -> None:
        self.store, self.shard, self._worker = store, shard, worker
        self.policy, self._receiver = asdict(policy), receiver
        self._alarm = Alarm()
        self._leases: set[bytes] = set()
        self._permits: set[bytes] = set()
        self._releases: list[tuple[bytes, Report | None]] = []
        self._outcomes: list[Outcome] = []
        self._cookies: list[dict[str, Any]] = []
        self._admits: deque[tuple[AdmitBatch, asyncio.Future[list[bytes]]]] = deque()
        self._questions: list[tuple[Call, Callable[[Any], None]]] = []
        self._next_heartbeat = 0.0
        self._leaving = False
        self._is_lingering = False
        """The alarm is set for the news that has come since the last round trip began."""
        self._shared_outages = store.worker_outages(shard)
        self.outages = 0
        """Grows with each outage, after which Redis may have lost what it had confirmed."""

    def wake(self) -> None:
        self._alarm.ring()

    def release(self, permit: Permit, report: Report | None) -> None:
        """End a fetch. No report means a good page, with nothing to add."""
        self._releases.append((permit.token, report))
        if permit.tight or (report and report["result"] in ("setback", "unused")):
            self._alarm.ring()
        elif not self._is_lingering:
            self._linger()

    def admit(self, batch: AdmitBatch) -> asyncio.Future[list[bytes]]:
        """Resolves to admit.lua's results."""
        future = asyncio.get_running_loop().create_future()
        self._admits.append((batch, future))
        self._alarm.ring_within(LINGER if len(self._permits) > len(self._releases) else 0)
        return future

    def acknowledge(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        if not self._is_lingering:
            self._linger()

    def _linger(self) -> None:
        self._is_lingering = True
        self._alarm.ring_within(LINGER)

    def give_up(self, token: bytes) -> None:
        """Let the next heartbeat put a lease back in its queue, or free an unused permit."""
        self._leases.discard(token)
        self._permits.discard(token)
        self._next_heartbeat = 0
        self._alarm.ring_within(LINGER)

    def store_cookies(self, run: str, jar: str, changes: dict[bytes, bytes]) -> None:
        self._cookies.append({"run": run, "jar": jar, "cookies": changes})
        self._alarm.ring()

    def forget_permit(self, token: bytes) -> None:
        """For one that a script other than release.lua has ended."""
        self._permits.discard(token)

    def ask(self, script: str, **arguments: Any) -> asyncio.Future[Any]:
        """Run a script in the next round trip. See `questions.py`."""
        future = asyncio.get_running_loop().create_future()

        def answered(result: Any) -> None:
            if future.done():
                return  # The next heartbeat takes back any permit that it was given.
            if isinstance(result, dict) and (token := result.get(b"token")):
                self._permits.add(token)
            future.set_result(result)

        self._questions.append(((script, {"worker": self._worker, **arguments}), answered))
        self._alarm.ring()
        return future

    @property
    def _spider(self) -> str:
        return self._worker.partition(" ")[0]

    def leave(self) -> None:
        """Make `run` say what is left to say, give back every lease, and return."""
        self._leaving = True
        self._alarm.ring()

    async def run(self) -> None:
        pause = 0.0
        while True:
            try:
                if self._leaving and not self._has_news():
                    return await self._say_goodbye()
                wait = await self._round_trip()
            except OUTAGES as error:
                self._shared_outages = self.store.worker_outages(self.shard)
                if not pause:
                    self._forget_unsafe_outcomes()
                self._next_heartbeat = 0
                self._receiver.connected(self.shard, error)
                await asyncio.sleep(pause := min(max(pause * 2, 0.05), 1))
                continue
            if pause:
                pause = 0
                self._receiver.connected(self.shard, None)
            if wait > 0 and not self._admits:
                await self._alarm.sleep(max(wait, LINGER))

    async def _say_goodbye(self) -> None:
        has_more = True
        while has_more:
            has_more = await self.store.run(
                self.shard, "worker/heartbeat", worker=self._worker, leaving=True
            )

    def _has_news(self) -> bool:
        return bool(self._releases or self._outcomes or self._cookies or self._admits)

    def _forget_unsafe_outcomes(self) -> None:
        """A restarted Redis may have lost the children of these leases, so they run again."""
        self.outages += 1
        self._leases.difference_update(outcome["token"] for outcome in self._outcomes)
        self._outcomes.clear()

    async def _round_trip(self) -> float:
        """Returns the seconds until it is worth asking for work again."""
        if self.store.worker_outages(self.shard) != self._shared_outages:
            raise exceptions.ConnectionError("another of the worker's spiders has lost Redis")
        self._is_lingering = False
        releases, outcomes = self._releases[:_MAX_TOKENS], self._outcomes[:_MAX_TOKENS]
        cookies, questions, admits = self._cookies[:], self._questions[:], self._next_admits()
        want = 0 if self._leaving else self._receiver.reserve(self.shard)
        common: dict[str, Any] = {"worker": self._worker, "taking": self._spider if want else None}
        calls: list[Call] = []
        if cookies:
            calls.append(("worker/cookies", {"changes": cookies, "reads": []}))
        if releases:
            ended = {
                "tokens": [token for token, _ in releases],
                "reports": {token: report for token, report in releases if report},
                "policy": self.policy,
            }
            calls.append(("worker/release", common | ended))
        if outcomes:
            calls.append(("worker/acknowledge", common | acknowledge_arguments(outcomes)))
        first_question = len(calls)
        if has_heartbeat := self._heartbeat_is_due():
            # Before any call that hands out: it takes back whatever it does not name.
            calls.append(("worker/heartbeat", {**common, **self._held()}))
            first_question += 1
        calls += [call for call, _ in questions]
        if admits:
            groups = [group for batch, _ in admits for group in batch.groups]
            calls.append(
                ("worker/admit", {**common, **admit_arguments(groups), "room": self.store.room})
            )
        if want:
            load = {
                "want": want,
                "load": len(self._permits),
                "is_crowded": self._receiver.is_crowded,
                "behind": dict.fromkeys(self._receiver.runs_behind(), True),
            }
            calls.append(("worker/take", {**common, **load, "policy": self.policy}))

        leases: list[Lease] = []
        asked_at = time.monotonic()
        wait = min(1.0, self.store.settings.lease_timeout / 4)
        try:
            results = await self.store.run_all(self.shard, calls, binary=True) if calls else []
            del self._cookies[: len(cookies)], self._questions[: len(questions)]
            del self._releases[: len(releases)], self._outcomes[: len(outcomes)]
            self._permits.difference_update([token for token, _ in releases])
            self._leases.difference_update([outcome["token"] for outcome in outcomes])
            for (_, answered), result in zip(questions, results[first_question:], strict=False):
                answered(result)
            if admits:
                self._answer_admits(admits, results[first_question + len(questions)][b"results"])
            if want:
                leases = self._hold(decode_leases(self.shard, results[-1], asked_at))
                wait = min(wait, results[-1][b"wait"] / 1000)
            if has_heartbeat and results[first_question - 1]:
                self._next_heartbeat = wait = 0  # It has more to take back.
        finally:
            self._receiver.receive(leases, want)
        return 0 if len(releases) == _MAX_TOKENS or len(outcomes) == _MAX_TOKENS else wait

    def _next_admits(self) -> list[tuple[AdmitBatch, asyncio.Future[list[bytes]]]]:
        admits: list[tuple[AdmitBatch, asyncio.Future[list[bytes]]]] = []
        cost = 0
        for admit in self._admits:
            cost += admit[0].cost
            if admits and cost > MAX_CALL_COST:
                break
            admits.append(admit)
        return admits

    def _answer_admits(self, admits: list[Any], results: list[bytes]) -> None:
        start = 0
        for batch, future in admits:
            self._admits.popleft()
            end = start + len(batch.groups)
            if not future.done():
                future.set_result(results[start:end])
            start = end

    def _heartbeat_is_due(self) -> bool:
        if time.monotonic() < self._next_heartbeat:
            return False
        self._next_heartbeat = time.monotonic() + self.store.settings.lease_timeout / 4
        return True

    def _held(self) -> dict[str, Any]:
        held = {"leases": list(self._leases), "permits": list(self._permits)}
        timeout = self.store.settings.lease_timeout * 1000
        return {"held": held, "lease_timeout": timeout}

    def _hold(self, leases: list[Lease]) -> list[Lease]:
        for lease in leases:
            permit = lease.permit
            if not permit.fetch_robots:
                self._leases.add(permit.token)
            if permit.charged or permit.fetch_robots:
                self._permits.add(permit.token)
        return leases
