"""What the command line asked for."""

from dataclasses import dataclass
from pathlib import Path

CRAWLERS = (
    "longline",
    "longline-careless",
    "longline-extractor",
    "scrapy-redis",
    "scrapy",
    "crawlee",
    "crawlee-parsel",
)


@dataclass(frozen=True)
class BenchOptions:
    """What to measure. Each value of `workers` and of `domains` is measured in turn."""

    runs: int
    crawlers: list[str]
    scale: float
    workers: list[int]
    domains: list[int]
    pages_per_domain: int
    pages: Path | None = None

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))
