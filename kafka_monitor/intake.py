"""Applying commands to the frontier: in order, and each once."""

import asyncio
from collections.abc import Iterable

import structlog

from kafka_monitor.seeding import SeedBatch
from shared import records
from shared.actions import Action, Actions, Cluster
from shared.frontier import crawls
from shared.frontier.connection import OUTAGES
from shared.frontier.crawls import Change, Cursor
from shared.node import Node
from shared.parsing import Rejected, Seeds, parse_command
from shared.settings import Settings
from shared.sinks import Sink

log = structlog.get_logger(__name__)

_APPLY_TIMEOUT = 30


def parse_for_intake(data: bytes | None, actions: Actions, settings: Settings) -> Seeds | Action:
    """Every check that a command must pass under these settings. Raises Rejected."""
    command = parse_command(data, actions)
    if settings.kafka_appid_topics:
        from shared.kafka import is_topic_safe

        named = command.command if isinstance(command, Seeds) else command
        if not is_topic_safe(named.appid):
            raise Rejected(
                "appid: with KAFKA_APPID_TOPICS it is part of a topic's name, so it may hold "
                "only letters, digits, dots, dashes and underscores, and may not be `firehose`",
                named.model_dump(),
            )
    return command


class Intake:
    """Commands have positions in a source, and Redis keeps a mark of how far that is applied."""

    def __init__(self, node: Node, sink: Sink, actions: Actions) -> None:
        self._node, self._sink = node, sink
        self._actions = actions

    async def apply(self, cursor: Cursor, commands: Iterable[tuple[int, bytes | None]]) -> Cursor:
        """Apply the commands at or past the cursor's mark, and return the new cursor.

        After StaleCursor or an outage, read the cursor afresh and call again.
        """
        batch = SeedBatch(self._node, self._sink, cursor)
        for position, data in commands:
            if position < (batch.cursor.mark or 0):
                continue
            try:
                command = parse_for_intake(data, self._actions, self._node.settings)
                if isinstance(command, Seeds):
                    batch.add(position, command)
                else:
                    await batch.flush()
                    await self._act(batch, position, command)
            except Rejected as error:
                log.warning("command_rejected", position=position, error=str(error), **error.ids)
                self._node.count("commands_rejected")
                batch.reply(position, records.reply_record(error.reply))
            if batch.is_full:
                await batch.flush()
        await batch.flush()
        return batch.cursor

    async def _act(self, batch: SeedBatch, position: int, action: Action) -> None:
        store = self._node.store
        try:
            async with asyncio.timeout(_APPLY_TIMEOUT):
                change = await action.apply(Cluster(store, []))
        except OUTAGES:
            raise
        except Exception as error:
            log.exception("action_failed", action=action.action)
            message = f"action: {action.action} raised {type(error).__name__}: {error}"
            raise Rejected(message, action.model_dump()) from None
        command = action.model_dump_json(by_alias=True, exclude_unset=True)
        change = change if isinstance(change, Change) else Change()  # A plugin may return anything.
        batch.cursor = await crawls.apply_change(store, batch.cursor, position + 1, change, command)
        self._node.count("commands", action.counter_names()[0])
