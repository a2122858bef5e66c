"""URLs to queue and never fetch. Their hosts are under `.example`, which no DNS resolves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

_URL = "https://www.site-{:05}.example/catalogue/garden-furniture/product-{:08}.html"


@dataclass(frozen=True)
class SeedSupply:
    """Seeds to fill a queue: distinct URLs of 79 bytes, `together` for each domain in turn."""

    domains: int
    per_domain: int
    together: int = 100

    def __len__(self) -> int:
        return self.domains * self.per_domain

    def __iter__(self) -> Iterator[str]:
        for first in range(0, self.per_domain, self.together):
            for domain in range(self.domains):
                for number in range(first, min(first + self.together, self.per_domain)):
                    yield _URL.format(domain, number)

    def __str__(self) -> str:
        order = ", interleaved" if self.together == 1 else ""
        return f"{self.domains:,} domains of {self.per_domain:,} URLs{order}"

    def differences(self, info: Mapping[str, Any]) -> list[str]:
        """Say how a reply to `info` differs from this backlog. Nothing means that they agree."""
        urls, domains = info["total_pending"], info["total_domains"]
        if (urls, domains) == (len(self), self.domains):
            return []
        return [f"info counted {urls:,} URLs on {domains:,} domains, and there were {self}"]
