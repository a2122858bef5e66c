"""The command line: `python -m benchmarks --help`."""

import argparse
import json
import os
import platform
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

from benchmarks import workloads
from benchmarks.backends import Backends
from benchmarks.control import measure_control
from benchmarks.crawl import measure_crawls
from benchmarks.frontier import measure_frontier
from benchmarks.idle import measure_idle
from benchmarks.intake import measure_intake
from benchmarks.interfaces import measure_interfaces
from benchmarks.latency import measure_latency
from benchmarks.medians import format_figure
from benchmarks.memory import measure_memory
from benchmarks.options import CRAWLERS, BenchOptions
from benchmarks.plot import svg
from benchmarks.report import markdown
from benchmarks.result import Result
from benchmarks.tracking import measure_tracking, measure_tracking_memory
from longline_shared.errors import LonglineError

BENCHMARKS: dict[str, Callable[[BenchOptions, Backends], Iterator[Result]]] = {
    "follow": partial(measure_crawls, workloads.follow),
    "list": partial(measure_crawls, workloads.url_list),
    "wide": partial(measure_crawls, workloads.wide),
    "web": partial(measure_crawls, workloads.web),
    "news": partial(measure_crawls, workloads.news),
    "crawlspider": partial(measure_crawls, workloads.crawl_spider),
    "frontier": measure_frontier,
    "intake": measure_intake,
    "latency": measure_latency,
    "control": measure_control,
    "idle": measure_idle,
    "interfaces": measure_interfaces,
    "track": measure_tracking,
    "memory": measure_memory,
    "track-memory": measure_tracking_memory,
}
_USUAL = [name for name in BENCHMARKS if not name.endswith("memory")]


def main() -> int:
    """Return 1 if a run broke or did other work than it should."""
    arguments = _parse_arguments()
    options = BenchOptions(
        **{field.name: getattr(arguments, field.name) for field in fields(BenchOptions)}
    )
    # nginx and the crawlers inherit this. They hold a connection for each of thousands of domains.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))

    results = []
    with Backends() as backends:
        for name in arguments.workloads or _USUAL:
            for result in BENCHMARKS[name](options, backends):
                results.append(result)
                _show_progress(result)
    if not results:
        raise LonglineError("None of those crawlers runs those workloads.")

    print(markdown(results))
    _save(results, options, arguments.json)
    if arguments.plot:
        arguments.plot.write_text(svg(results))
    return int(any(result.problems for result in results))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure Longline beside other crawlers, on servers started for the purpose.",
    )
    add = parser.add_argument
    choices = f"{', '.join(_USUAL)} (the default), and the slow memory and track-memory"
    add("workloads", nargs="*", metavar="WORKLOAD", help=choices)
    add("--runs", type=_count, default=1, metavar="N", help="runs to take medians of (default: 1)")
    add("--crawlers", default=",".join(CRAWLERS), metavar="A,B", help="default: %(default)s")
    add("--scale", type=float, default=1.0, metavar="F", help="multiplies each workload's size")
    add("--workers", type=_counts, default=[1], metavar="N,M", help="Longline's (default: 1)")
    add("--domains", type=_counts, default=[], metavar="N,M", help="of wide (default: 5000)")
    add("--pages-per-domain", type=_count, default=10, metavar="N", help="of wide and web (10)")
    add("--pages", type=Path, metavar="DIR", help="HTML files for news (default: generated ones)")
    add("--json", type=Path, metavar="FILE", help="every run's figures (default: a temporary file)")
    add("--plot", type=Path, metavar="FILE.svg", help="a bar chart of the medians")
    arguments = parser.parse_args()
    arguments.crawlers = arguments.crawlers.split(",")
    for names, known in ((arguments.workloads, BENCHMARKS), (arguments.crawlers, CRAWLERS)):
        if unknown := set(names) - set(known):
            parser.error(f"{', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    if sys.platform != "linux":
        parser.error("the test web needs Linux, where all of 127.0.0.0/8 is loopback")
    return arguments


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part) for part in text.split(",")]


def _show_progress(result: Result) -> None:
    figures = [f"{format_figure(value)} {name}" for name, value in result.figures.items()]
    print(f"  {'; '.join(figures[:3] + result.problems)}", file=sys.stderr)


def _save(results: list[Result], options: BenchOptions, path: Path | None) -> None:
    if path is None:
        descriptor, name = tempfile.mkstemp(prefix="longline-bench-", suffix=".json")
        os.close(descriptor)
        path = Path(name)
    machine = {
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
    }
    runs = [asdict(result) for result in results]
    path.write_text(
        json.dumps({**machine, "options": asdict(options), "runs": runs}, indent=2, default=str)
    )
    print(f"Every run's figures are in {path}", file=sys.stderr)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LonglineError as error:
        sys.exit(str(error))
