"""Applying commands to the frontier: in order, and each once."""

from collections.abc import Iterable
from contextlib import nullcontext

import structlog

from longline_shared.actions.base import Action, ActionFailed, Actions, Cluster, blaming, time_limit
from longline_shared.actions.plugin_faults import containing_exits
from longline_shared.actions.plugins import is_plugin
from longline_shared.addresses import is_allowed, literal_address
from longline_shared.errors import IDS, Rejected
from longline_shared.frontier import cursors
from longline_shared.frontier.cursors import Change, Cursor
from longline_shared.intake.seed_batch import SeedBatch
from longline_shared.protocol.commands import CrawlCommand
from longline_shared.protocol.parsing import Seeds, parse_for_intake
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Sink
from longline_shared.urls import host_of, parse_seed

log = structlog.get_logger(__name__)

_APPLY_TIMEOUT = 30


class Intake:
    """Applies one source's commands. Each has a position, and Redis keeps the source's cursor."""

    def __init__(self, process: ServiceProcess, sink: Sink, actions: Actions) -> None:
        self._process, self._sink = process, sink
        self._actions = actions
        self._is_local = process.role == "crawl"
        """All the commands of a `longline crawl` are one request of one user's."""

    async def apply(
        self, cursor: Cursor, commands: Iterable[tuple[int, bytes | Rejected | None]]
    ) -> Cursor:
        """Apply the commands at or past the cursor's position, and return the new cursor.

        A Rejected stands for one that could not be read.
        After StaleCursor or an outage, read the cursor afresh and call again.
        """
        batch = SeedBatch(self._process, self._sink, cursor, takes_late_caps=self._is_local)
        for position, data in commands:
            if position < (batch.cursor.position or 0):
                continue
            try:
                if isinstance(data, Rejected):
                    raise data
                command = parse_for_intake(data, self._actions, self._process.settings)
                if isinstance(command, Seeds):
                    self._check_for_cluster(command.command)
                    batch.add(position, command, data or b"")
                else:
                    await batch.flush()
                    await self._act(batch, position, command)
            except Rejected as error:
                if isinstance(error, ActionFailed):
                    log.error("action_failed", exc_info=error.__cause__, **error.ids)
                batch.reject(position, error)
            if batch.is_full:
                await batch.flush()
        await batch.flush()
        return batch.cursor

    def _check_for_cluster(self, command: CrawlCommand) -> None:
        """Not a part of parsing, which clients do too, without the cluster's ALLOWED_NETWORKS."""
        if command.schedule and self._is_local:
            why = "schedule: it needs a cluster, which keeps running. Send it with `longline feed`"
            raise Rejected(why, command.model_dump(include=set(IDS)))
        if command.webhook is None:
            return
        address = literal_address(host_of(parse_seed(command.webhook)[0].origin))
        if self._is_local:
            why = "it needs a cluster, which can try again later. Send it with `longline feed`"
        elif address and not is_allowed(address, self._process.settings.allowed_networks):
            why = "its address is not public, and not in ALLOWED_NETWORKS"
        else:
            return
        raise Rejected(f"webhook: {why}", command.model_dump(include=set(IDS)))

    async def _act(self, batch: SeedBatch, position: int, action: Action) -> None:
        store = self._process.store
        is_foreign = is_plugin(action)
        with blaming(action, store if is_foreign else None):
            async with time_limit(action, _APPLY_TIMEOUT, "the limit for `apply`"):
                with containing_exits() if is_foreign else nullcontext():
                    change = await action.apply(Cluster(store, []))
            command = action.model_dump_json(by_alias=True, exclude_unset=True)
        change = change if isinstance(change, Change) else Change()  # A plugin may return anything.
        batch.cursor = await cursors.apply_change(
            store, batch.cursor, position + 1, change, command
        )
        self._process.count("commands", action.counter_names()[0])
