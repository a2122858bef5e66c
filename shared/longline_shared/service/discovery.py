"""How a process finds the cluster that `longline up` runs for the same user, whatever its ports."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import orjson

ADDRESSES = ("KAFKA_HOSTS", "REDIS_URL", "REDIS_HOST", "REDIS_PORT", "REDIS_SENTINELS")


def folder() -> Path:
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(base, "longline")


def with_local_cluster(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Settings that name no server gain those of a running `up`. Any others are left alone."""
    if any(values.get(name) is not None for name in ADDRESSES):
        return values
    try:
        with (folder() / "up.json").open() as record:
            try:
                fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:  # Only a live `up` holds the lock.
                given = {name: value for name, value in values.items() if value is not None}
                return {**orjson.loads(record.read()), **given}
    except (OSError, ValueError):
        pass
    return values


@contextmanager
def announce(settings: Mapping[str, str]) -> Iterator[bool]:
    """Yields False if another `up` is this user's local cluster, or the folder is not writable."""
    with ExitStack() as files:
        try:
            folder().mkdir(parents=True, exist_ok=True, mode=0o700)
            # A lock of its own, because readers hold the record's for a moment.
            turn = files.enter_context((folder() / "up.lock").open("w"))
            fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
            record = files.enter_context((folder() / "up.json").open("w"))
            print(orjson.dumps(settings).decode(), file=record, flush=True)
            fcntl.flock(record, fcntl.LOCK_EX)
        except OSError:
            is_first = False
        else:
            is_first = True
        yield is_first
