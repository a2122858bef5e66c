"""Saying so plainly when a user's own module has the name of one of Longline's packages."""

from importlib.util import find_spec
from pathlib import Path

_PACKAGES = ("shared", "crawler", "kafka_monitor", "redis_monitor")


def refuse_shadowed_packages() -> None:
    root = Path(__file__).resolve().parent.parent
    for name in _PACKAGES:
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent.parent != root:
            raise SystemExit(
                f"Error: {spec.origin} hides Longline's own package `{name}`. Python can import "
                "only one of them: rename yours."
            )
