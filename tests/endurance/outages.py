"""What can go wrong with a site, and the seeded plan of when it does."""

import itertools
import random
from dataclasses import dataclass
from typing import Literal, NamedTuple

_STRANGER_PATIENCE, _HOPELESS_PATIENCE = 60, 10
_SHORTEST_SPREAD = 10


class Kind(NamedTuple):
    name: str
    stage: Literal["lookup", "port", "handshake", "request", "robots"]
    """Where a fetch meets it."""
    harm: int | str
    is_hopeless: bool = False
    """An origin that has given no page gets only ten seconds for it."""
    has_retry_after: bool = False


KINDS = {
    kind.name: kind
    for kind in (
        *(Kind(str(status), "request", status) for status in (500, 502, 503, 504, 520, 521, 429)),
        Kind("429 with Retry-After", "request", 429, has_retry_after=True),
        Kind("503 with Retry-After", "request", 503, has_retry_after=True),
        Kind("refused", "port", "refuse", is_hopeless=True),
        Kind("dropped", "request", "drop"),
        Kind("dropped in mid-body", "request", "cut"),
        Kind("silent", "request", "silence"),
        Kind("silent in mid-body", "request", "stall"),
        Kind("SERVFAIL", "lookup", 2),
        Kind("NXDOMAIN", "lookup", 3, is_hopeless=True),
        Kind("silent DNS", "lookup", "silence"),
        Kind("TLS alert", "handshake", "alert"),
        Kind("bad certificate", "handshake", "certificate", is_hopeless=True),
        Kind("robots.txt 503", "robots", 503),
        Kind("robots.txt dropped", "robots", "drop"),
    )
}


@dataclass
class Outage:
    """It lies in wait from `due`, and its time runs from the first fetch that meets it."""

    kind: Kind
    host: int
    due: float | None = None
    """Seconds into the storm. Without it, the outage meets the site's very first fetch."""
    share: float = 1
    """Its length, as a share of the origin's patience."""
    shape: Literal["whole", "flapping by time", "flapping by request"] = "whole"
    period: float = 0
    """Seconds from one flap to the next."""
    duty: float = 1
    """The share of a period, or of the requests, that fails."""
    began: float | None = None
    seconds: float = 0
    hits: int = 0

    def patience(self, host_down_after, *, has_served):
        if has_served:
            return host_down_after
        usual = _HOPELESS_PATIENCE if self.kind.is_hopeless else _STRANGER_PATIENCE
        return min(usual, host_down_after)

    def is_down(self, now, draw):
        if now >= self.began + self.seconds:
            return False
        if self.shape == "flapping by time":
            return (now - self.began) % self.period < self.period * self.duty
        return self.shape == "whole" or draw.random() < self.duty

    def __str__(self):
        shape = self.shape
        if shape != "whole":
            shape += f", {self.duty:.0%}" + f" of {self.period:.1f} s" * ("time" in shape)
        first = " from the first fetch" * (self.due is None)
        when = f"at {self.began:.1f} s for {self.seconds:.1f} s"
        return f"{self.kind.name}{first} ({shape}) {when}, met {self.hits} times"


class Storm(NamedTuple):
    """The outages of one run. All are over `seconds` after the web's first fetch."""

    outages: int
    seconds: float
    host_down_after: float

    def plan(self, graph):
        """Each kind comes once before any comes twice, and each host has as few as can be."""
        draw, kinds, planned = random.Random(graph.seed), list(KINDS.values()), []
        rounds = itertools.chain.from_iterable(
            draw.sample(kinds, len(kinds)) for _ in itertools.count()
        )
        chosen = list(itertools.islice(rounds, self.outages))
        spread = max(self.seconds - self.host_down_after, _SHORTEST_SPREAD)
        loads = dict.fromkeys(draw.sample(range(graph.hosts), graph.hosts), 0)
        # Those that only some hosts can have choose first.
        for kind in sorted(chosen, key=lambda kind: kind.stage in ("request", "robots")):
            host = min((h for h in loads if _can_have(graph, h, kind)), key=loads.get)
            is_first = not loads[host] and draw.random() < (0.5 if kind.stage == "robots" else 0.2)
            loads[host] += 1
            shapes = ["whole", "whole", "flapping by time"]
            shapes += ["flapping by request"] * (kind.stage != "port")
            outage = Outage(
                kind,
                host,
                due=None if is_first else draw.uniform(0, spread),
                share=draw.uniform(draw.choice([0.02, 0.02, 0.9]), 0.99),
                shape=draw.choice(shapes),
                period=self.host_down_after ** draw.uniform(0, 0.7),
                duty=draw.uniform(0.2, 0.9),
            )
            planned.append(outage)
        return sorted(planned, key=lambda outage: outage.due or -1)


def _can_have(graph, host, kind):
    """A port can close before the very first fetch only if a lookup announces that fetch."""
    if kind.stage in ("lookup", "port"):
        return graph.name(host) is not None
    return kind.stage != "handshake" or graph.is_secure(host)
