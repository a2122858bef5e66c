"""The Kafka monitor: one reader for commands, and one for the overflow topic."""

from typing import TYPE_CHECKING

from kafka_monitor.draining import Drain
from kafka_monitor.intake import Intake
from kafka_monitor.reader import TopicReader
from shared.actions import load_actions
from shared.errors import LonglineError
from shared.node import Node, run_together
from shared.sinks import open_sink

if TYPE_CHECKING:
    from shared.health import Gauges


async def run_kafka_monitor(node: Node) -> None:
    settings = node.settings
    if not settings.kafka_hosts:
        raise LonglineError(
            "The Kafka monitor needs KAFKA_HOSTS. A cluster without Kafka has none."
        )
    actions = load_actions(settings)
    sink = await open_sink(node, "kafka")
    commands = TopicReader(
        node, settings.incoming_topic, settings.kafka_group, Intake(node, sink, actions).apply
    )
    overflow = TopicReader(
        node,
        settings.overflow_topic,
        f"{settings.kafka_group}.overflow",
        Drain(node, sink).apply,
        trim=True,
    )

    async def read_gauges() -> "Gauges":
        return {("kafka_lag", "incoming"): commands.lag, ("kafka_lag", "overflow"): overflow.lag}

    async def read_overflow_once_ready() -> None:
        await commands.subscribed.wait()
        node.ready()
        await overflow.run()

    if node.health:
        node.health.read_gauges = read_gauges
    node.details = lambda: {"lag": commands.lag}
    try:
        await run_together(commands.run(), read_overflow_once_ready())
    finally:
        await sink.close()
