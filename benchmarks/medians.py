"""Reduces the runs of each crawler on each workload to their medians."""

from collections.abc import Iterable
from statistics import median

from benchmarks.result import Result

Medians = dict[str, dict[str, dict[str, float]]]
"""Figures by workload, then crawler, then heading, each in order of first appearance."""


def medians(results: Iterable[Result]) -> Medians:
    samples: dict[tuple[str, str, str], list[float]] = {}
    for result in results:
        for heading, value in result.figures.items():
            samples.setdefault((result.workload, result.crawler, heading), []).append(value)
    table: Medians = {}
    for (workload, crawler, heading), values in samples.items():
        table.setdefault(workload, {}).setdefault(crawler, {})[heading] = median(values)
    return table


def format_figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
