"""Applying commands to the frontier: in order, and each once."""

from collections.abc import Iterable
from contextlib import nullcontext

import structlog

from longline_shared.actions.base import Action, ActionFailed, Actions, Cluster, blaming, time_limit
from longline_shared.actions.plugin_faults import containing_exits
from longline_shared.actions.plugins import is_plugin
from longline_shared.errors import Rejected
from longline_shared.frontier import cursors
from longline_shared.frontier.cursors import Change, Cursor
from longline_shared.intake.seed_batch import SeedBatch
from longline_shared.protocol import records
from longline_shared.protocol.parsing import Seeds, parse_for_intake
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Sink

log = structlog.get_logger(__name__)

_APPLY_TIMEOUT = 30


class Intake:
    """Applies one source's commands. Each has a position, and Redis keeps the source's cursor."""

    def __init__(self, process: ServiceProcess, sink: Sink, actions: Actions) -> None:
        self._process, self._sink = process, sink
        self._actions = actions

    async def apply(
        self, cursor: Cursor, commands: Iterable[tuple[int, bytes | Rejected | None]]
    ) -> Cursor:
        """Apply the commands at or past the cursor's position, and return the new cursor.

        A Rejected stands for one that could not be read.
        After StaleCursor or an outage, read the cursor afresh and call again.
        """
        batch = SeedBatch(self._process, self._sink, cursor)
        for position, data in commands:
            if position < (batch.cursor.position or 0):
                continue
            try:
                if isinstance(data, Rejected):
                    raise data
                command = parse_for_intake(data, self._actions, self._process.settings)
                if isinstance(command, Seeds):
                    batch.add(position, command)
                else:
                    await batch.flush()
                    await self._act(batch, position, command)
            except Rejected as error:
                if isinstance(error, ActionFailed):
                    log.error("action_failed", exc_info=error.__cause__, **error.ids)
                log.warning("command_rejected", position=position, error=str(error), **error.ids)
                self._process.count("commands_rejected")
                batch.reply(position, records.reply_record(error.reply))
            if batch.is_full:
                await batch.flush()
        await batch.flush()
        return batch.cursor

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
