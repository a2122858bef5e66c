"""Sites and checks that the tests of faults share."""

import threading

from tests.support.site import html

LASTING_KEYS = {
    "format",
    "state",
    "marks",
    "jobs",
    "nodes",
    "counters",
    "failures",
    "workers",
    "rules",
}


def counts(finished):
    return {name: finished[name] for name in ("seeds", "pages", "failed", "skipped")}


def totals(*, seeds=1, pages=0, failed=0, skipped=0):
    return {"seeds": seeds, "pages": pages, "failed": failed, "skipped": skipped}


def distinct_urls(records):
    """What a consumer has once it has dropped repeats by their `record_id`."""
    return sorted({record["record_id"]: record["url"] for record in records}.values())


def tree(size, fan_out=3):
    """The pages of a site on which /0 leads to /1 ... /size-1, each by one path only."""

    def children(node):
        return range(node * fan_out + 1, min((node + 1) * fan_out + 1, size))

    return {f"/{node}": html(*(f"/{child}" for child in children(node))) for node in range(size)}


def urls_of(site):
    return sorted(map(site.url, site.pages))


class Held:
    """A page that is not answered until `release`."""

    def __init__(self, reply="held"):
        self._reply, self._released = reply, threading.Event()
        self.release = self._released.set

    def __call__(self, hit):
        self._released.wait(100)
        return self._reply


def leftover_keys(redis):
    """Keys other than the cluster's own few, and other than those that will expire."""
    names = {key: key.decode("latin-1").split(":", 2)[2] for key in redis.scan_iter(count=5_000)}
    return sorted(
        name
        for key, name in names.items()
        if name not in LASTING_KEYS and not name.startswith("hungry:") and redis.ttl(key) == -1
    )
