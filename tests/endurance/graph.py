"""A generated web, and what a crawl of it must give."""

import random
import zlib
from dataclasses import dataclass

from tests.support.site import html

ROOTS = 20
_FAN_OUT = 4
# A kind, and how many nodes in a thousand are of it. Only leaves may lack links.
_ANYWHERE = {"moved": 25, "found": 25, "flaky": 10}
_LEAVES = {"broken": 3, "missing": 10, "dropped": 2, "private": 10}
_VARIED_LEAVES = _LEAVES | {"dead": 8, "file": 1}
_VARIED_ANYWHERE = _ANYWHERE | {"large": 1}
_OUTCOMES = {
    "broken": 500,
    "missing": 404,
    "dropped": "failed",
    "private": "skipped",
    "dead": "failed",
}
DEATHS = ("refused", "NXDOMAIN", "bad certificate", "503", "silent", "SERVFAIL")
"""The outages, without end, of the dead hosts. These are numbered after the live ones."""


@dataclass(frozen=True)
class Graph:
    """Each crawl has a forest of its own, spread over `hosts` loopback addresses.

    Two nodes in three can be found only through their parent, so a lost link loses pages.
    If it `is_varied`, a third of the hosts have names, a third speak HTTPS, and some more are dead.
    Two bodies in a thousand are then large.
    """

    seed: int
    port: int
    hosts: int = 100
    is_varied: bool = False

    def address(self, host):
        return f"127.250.{host // 250}.{host % 250 + 1}"

    def name(self, host):
        if host >= self.hosts:
            is_named = DEATHS[host - self.hosts] in ("NXDOMAIN", "SERVFAIL")
        else:
            is_named = self.is_varied and host % 3 == 1
        return f"site-{host}.test" if is_named else None

    def is_secure(self, host):
        if host >= self.hosts:
            return DEATHS[host - self.hosts] == "bad certificate"
        return self.is_varied and host % 3 == 2

    def origin(self, host):
        scheme = "https" if self.is_secure(host) else "http"
        return f"{scheme}://{self.name(host) or self.address(host)}:{self.port}"

    def kind(self, crawl, size, node):
        is_leaf = ROOTS + node * _FAN_OUT >= size
        draw = zlib.crc32(b"%d %d %d" % (self.seed, crawl, node)) % 1000
        leaves = _VARIED_LEAVES if self.is_varied else _LEAVES
        anywhere = _VARIED_ANYWHERE if self.is_varied else _ANYWHERE
        for kind, share in (anywhere | leaves if is_leaf else anywhere).items():
            if (draw := draw - share) < 0:
                return kind
        return "plain"

    def url(self, crawl, size, node, kind=None):
        kind = kind or self.kind(crawl, size, node)
        host = (crawl * ROOTS + node + (kind == "target")) % self.hosts
        if kind == "dead":
            host = self.hosts + node % len(DEATHS)
        return f"{self.origin(host)}/{kind}/{crawl}/{size}/{node}"

    def seeds(self, crawl, size):
        return [self.url(crawl, size, node) for node in range(min(ROOTS, size))]

    def links(self, crawl, size, node):
        first, draw = ROOTS + node * _FAN_OUT, random.Random(node)
        shared = range(ROOTS, size, 3)
        nodes = [*range(first, min(first + _FAN_OUT, size)), node]
        # A URL that has failed is open to a later seed, so a second link could add a failure.
        others = draw.choices(shared, k=2) if shared else []
        failing = ("broken", "dropped", "private", "dead")
        nodes += [n for n in others if self.kind(crawl, size, n) not in failing]
        return [self.url(crawl, size, other) for other in nodes]

    def body(self, kind, crawl, size, node):
        """A large page has its links at its end. It and a file have up to 5 MB."""
        draw = random.Random(crawl * size + node) if kind in ("large", "file") else None
        if kind == "file":
            return b"%PDF-" + draw.randbytes(draw.randrange(500_000, 5_000_000))
        filler = f'<p title="é">{node:08}</p>' * draw.randrange(20_000, 200_000) if draw else ""
        return (filler + html(*self.links(crawl, size, node))).encode()

    def expected(self, crawl, size):
        """For each URL: its page's status, or `failed` or `skipped`."""
        kinds = {node: self.kind(crawl, size, node) for node in range(size)}
        return {self.url(crawl, size, n): _OUTCOMES.get(kind, 200) for n, kind in kinds.items()}
