"""Writes results as Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.medians import format_figure, medians
from benchmarks.result import Result


def markdown(results: Sequence[Result]) -> str:
    """Return a table of medians for each workload, and then every problem."""
    lines = []
    for workload, crawlers in medians(results).items():
        lines += [f"### {workload}", "", *_table(crawlers), ""]
    problems = [
        f"- {result.workload}, {result.crawler}: {problem}"
        for result in results
        for problem in result.problems
    ]
    lines += dict.fromkeys(problems) or ["Every run did all of its work."]
    return "\n".join(lines)


def _table(crawlers: dict[str, dict[str, float]]) -> Iterator[str]:
    cost, *others = dict.fromkeys(heading for figures in crawlers.values() for heading in figures)
    first = next(iter(crawlers))
    yield _row(["crawler", cost, f"ratio to {first}", *others])
    yield _row(["---", *["--:"] * (2 + len(others))])
    for crawler, figures in crawlers.items():
        base = crawlers[first][cost]
        ratio = f"{figures[cost] / base:.2f}x" if base else ""
        cells = [format_figure(figures[name]) if name in figures else "" for name in others]
        yield _row([crawler, format_figure(figures[cost]), ratio, *cells])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
