"""Repeats a measurement for each crawler that was asked for."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping

from benchmarks.errors import RunError
from benchmarks.options import BenchOptions
from benchmarks.result import Result


def take_turns(
    workload: str, options: BenchOptions, runs: Mapping[str, Callable[[], Iterable[Result]]]
) -> Iterator[Result]:
    """`runs` are by crawler. They alternate, so that a busy spell falls on all of them."""
    for crawler in [name for name in runs if name in options.crawlers] * options.runs:
        print(f"{workload}: {crawler}", file=sys.stderr)
        try:
            yield from runs[crawler]()
        except RunError as error:
            yield Result(workload, crawler, problems=[str(error)])
