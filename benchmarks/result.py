"""What one run of one crawler produced."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Result:
    """`figures` are keyed by column heading. The first is the cost by which crawlers are ranked.

    `problems` are reasons to doubt the figures, such as missing pages. A run that broke has no
    figures.
    """

    workload: str
    crawler: str
    figures: dict[str, float] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
