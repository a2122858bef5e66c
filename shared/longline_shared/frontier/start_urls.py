"""Taking entries from a user's Redis key without ever holding them only in a process.

Each entry gets a position, as a command in a topic has. Until the source's cursor has passed them,
the entries stay in the hash `longline:{TAG}:hold:SOURCE`, whose tag gives it the user's key's slot.
"""

import itertools
from functools import cache

from redis.crc import key_slot

from longline_shared.frontier.cursors import Cursor
from longline_shared.frontier.scripts import source_of
from longline_shared.frontier.store import Store, unpack

_BATCH = 2_000
_SCRIPT = source_of("intake/take_start_urls")


class WrongType(Exception):
    """The user's key holds something that entries cannot be taken from."""


@cache
def _tag_beside(key: str) -> int:
    slot = key_slot(key.encode())
    return next(n for n in itertools.count() if key_slot(b"%d" % n) == slot)


async def take(store: Store, key: str, cursor: Cursor) -> list[tuple[int, bytes]]:
    """Entries with their positions: the same ones again, until the cursor is past them."""
    hold = f"longline:{{{_tag_beside(key)}}}:hold:{cursor.source}"
    taken = await store.redis.eval(_SCRIPT, 2, key, hold, cursor.position or 0, _BATCH)
    if isinstance(taken, bytes):
        raise WrongType(f"it is a {taken.decode()}, and must be a list, a set or a sorted set")
    return list(enumerate(unpack(taken[1], binary=True), taken[0])) if taken else []


async def has_room(store: Store) -> bool:
    return all(
        await store.on_every_shard(lambda s: store.run(s, "intake/has_room", room=store.room))
    )
