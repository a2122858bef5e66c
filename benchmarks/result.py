"""What one run of one crawler produced."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Result:
    """What a run measured, by column heading. Crawlers are ranked by the first figure, a cost.

    `problems` are reasons to doubt the figures, such as missing pages. A run that broke has no
    figures.
    """

    workload: str
    crawler: str
    figures: dict[str, float] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
