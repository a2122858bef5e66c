"""Where records go. A sink confirms a record only once it is safely there."""

from shared.node import Node
from shared.sinks.base import Refused, Sink, TooLarge

__all__ = ["Refused", "Sink", "TooLarge", "open_sink"]


async def open_sink(node: Node, kind: str, *, linger: float = 0) -> Sink:
    """Waits until the sink can be written to. `linger` lets records gather into larger writes."""
    sink: Sink
    if kind == "kafka":
        from shared.sinks.kafka import KafkaSink

        sink = KafkaSink(node, linger)
    elif kind == "redis":
        from shared.sinks.redis import RedisSink

        sink = RedisSink(node, linger)
    else:
        from shared.sinks.file import FileSink

        sink = FileSink(node.settings, linger)
    await sink.open()
    return sink
