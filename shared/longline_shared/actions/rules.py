"""Rate rules and bans, which hold for every app and spider."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from longline_shared.actions.base import Action, Cluster
from longline_shared.frontier import rules
from longline_shared.frontier.cursors import Change
from longline_shared.protocol.commands import Count
from longline_shared.urls import parse_host


def rule_name(domain: str) -> str:
    domain = domain.strip()
    return "*." + parse_host("a" + domain[1:])[2:] if domain[:2] == "*." else parse_host(domain)


def _checked_domain(domain: str) -> str:
    rule_name(domain)
    return domain


class DomainRule(Action):
    """Set or remove a rate rule or a ban."""

    action: Literal["domain-update", "domain-remove", "blacklist-update", "blacklist-remove"]
    domain: Annotated[str, Field(max_length=300), AfterValidator(_checked_domain)]
    hits: Count | None = None
    window: Annotated[float, Field(ge=0, le=1e9)] | None = None
    scale: Annotated[float, Field(ge=0, le=1)] = 1.0
    concurrency: Annotated[int, Field(ge=1, le=100_000)] | None = None

    counted_as: ClassVar = ("ZookeeperHandler", "ZookeeperMonitor")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.action != "domain-update":
            return self
        if (self.hits is None) != (self.window is None):
            missing = "hits" if self.hits is None else "window"
            raise ValueError(f"{missing}: a rate needs both `hits` and `window`")
        if self.hits is None and self.concurrency is None:
            raise ValueError("hits: a rule needs `hits` and `window`, or `concurrency`")
        return self

    async def apply(self, cluster: Cluster) -> Change:
        name = rule_name(self.domain)
        if self.action == "domain-update":
            hits = None if self.hits is None else math.floor(round(self.hits * self.scale, 6))
            return rules.set_rate(name, hits, self.window, self.concurrency)
        if self.action == "domain-remove":
            return rules.remove_rate(name)
        return rules.set_ban(name, self.action == "blacklist-update")

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        await rules.spread(cluster.store, rule_name(self.domain))
        return {"domain": self.domain}
