"""The command with which each run began, kept for display for as long as the run's record."""

from typing import Any

from pydantic_core import from_json

from longline_shared.frontier.store import Store


async def read_command(store: Store, run_id: str) -> dict[str, Any] | None:
    """As `protocol.display.for_display` made it. None if the run is gone, or has no command."""
    stored = await store.redis.get(f"{store.home}command:{run_id}")
    return from_json(stored) if stored else None
