"""A generated web, and what a crawl of it must give."""

import random
import zlib
from dataclasses import dataclass

ROOTS = 20
_FAN_OUT = 4
# A kind, and how many nodes in a thousand are of it. Only leaves may lack links.
_ANYWHERE = {"moved": 25, "found": 25, "flaky": 10}
_LEAVES = {"broken": 3, "missing": 10, "dropped": 2, "private": 10}
_OUTCOMES = {"broken": 500, "missing": 404, "dropped": "failed", "private": "skipped"}


@dataclass(frozen=True)
class Graph:
    """Each crawl has a forest of its own, spread over `hosts` loopback addresses.

    Two nodes in three can be found only through their parent, so a lost link loses pages.
    """

    seed: int
    port: int
    hosts: int = 100

    @property
    def addresses(self):
        return [self._address(number) for number in range(self.hosts)]

    def _address(self, number):
        return f"127.250.{number % self.hosts // 250}.{number % self.hosts % 250 + 1}"

    def kind(self, crawl, size, node):
        is_leaf = ROOTS + node * _FAN_OUT >= size
        draw = zlib.crc32(b"%d %d %d" % (self.seed, crawl, node)) % 1000
        for kind, share in (_ANYWHERE | _LEAVES if is_leaf else _ANYWHERE).items():
            if (draw := draw - share) < 0:
                return kind
        return "plain"

    def url(self, crawl, size, node, kind=None):
        kind = kind or self.kind(crawl, size, node)
        address = self._address(crawl + node + (kind == "target"))
        return f"http://{address}:{self.port}/{kind}/{crawl}/{size}/{node}"

    def seeds(self, crawl, size):
        return [self.url(crawl, size, node) for node in range(min(ROOTS, size))]

    def links(self, crawl, size, node):
        first, draw = ROOTS + node * _FAN_OUT, random.Random(node)
        shared = range(ROOTS, size, 3)
        nodes = [*range(first, min(first + _FAN_OUT, size)), node]
        # A URL that has failed is open to a later seed, so a second link could add a failure.
        others = draw.choices(shared, k=2) if shared else []
        nodes += [n for n in others if self.kind(crawl, size, n) not in ("dropped", "private")]
        return [self.url(crawl, size, other) for other in nodes]

    def expected(self, crawl, size):
        """For each URL: its page's status, or `failed` or `skipped`."""
        kinds = {node: self.kind(crawl, size, node) for node in range(size)}
        return {self.url(crawl, size, n): _OUTCOMES.get(kind, 200) for n, kind in kinds.items()}
