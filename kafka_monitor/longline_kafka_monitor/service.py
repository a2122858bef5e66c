"""The Kafka monitor: one reader for commands, and one for the overflow topic."""

from typing import TYPE_CHECKING

from longline_kafka_monitor.lost_overflow import LostOverflow
from longline_kafka_monitor.overflow_reader import OverflowReader
from longline_kafka_monitor.topic_reader import TopicReader
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import LonglineError
from longline_shared.intake.intake import Intake
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together
from longline_shared.sinks import open_sink

if TYPE_CHECKING:
    from longline_shared.service.health import Gauges


async def run_kafka_monitor(process: ServiceProcess) -> None:
    settings = process.settings
    if not settings.kafka_hosts:
        raise LonglineError(
            "The Kafka monitor needs KAFKA_HOSTS. A cluster without Kafka has none."
        )
    actions = load_actions(settings)
    sink = await open_sink(process, "kafka")
    commands = TopicReader(
        process, settings.incoming_topic, settings.kafka_group, Intake(process, sink, actions).apply
    )
    overflow = TopicReader(
        process,
        settings.overflow_topic,
        f"{settings.kafka_group}.overflow",
        OverflowReader(process, sink).apply,
        LostOverflow(process, sink),
    )

    async def read_gauges() -> "Gauges":
        return {("kafka_lag", "incoming"): commands.lag, ("kafka_lag", "overflow"): overflow.lag}

    async def read_overflow_once_ready() -> None:
        await commands.subscribed.wait()
        process.ready()
        await overflow.run()

    if process.health:
        process.health.read_gauges = read_gauges
    process.details = lambda: {"lag": commands.lag}
    try:
        await run_together(commands.run(), read_overflow_once_ready())
    finally:
        await sink.close()
