"""What a tracked crawl's second run moves and costs, and what its memory weighs in Redis."""

import random
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from string import ascii_lowercase

from benchmarks.backends import Backends
from benchmarks.options import BenchOptions
from benchmarks.result import Result
from benchmarks.sites import addresses, documentation_sites
from benchmarks.tracked_runs import LOGGED, compare_runs
from benchmarks.turns import take_turns
from benchmarks.workloads import Workload

_EDITED_PAGES = 5
_CHILDREN = 10
_PATH_LENGTH = 57
"""With the origin, that is about 80 characters."""
_VARIANTS = {"track": "", "track (gzip)": "gzip on; gzip_comp_level 6;"}
# nginx's own tags are short. This site never changes, so any tag that it has given is still good.
_LONG_TAGS = """
    etag off;
    add_header ETag '"$request_id"';
    if ($http_if_none_match) { return 304; }
"""


def measure_tracking(options: BenchOptions, backends: Backends) -> Iterator[Result]:
    """The PostgreSQL manual, with five pages edited."""
    for name, directives in _VARIANTS.items():
        run = partial(_run_manual, name, directives, backends)
        yield from take_turns(name, options, {"longline": run})


def measure_tracking_memory(options: BenchOptions, backends: Backends) -> Iterator[Result]:
    """A large site with long URLs and ETags, which does not change."""
    run = partial(_run_generated, options.scaled(50_000), backends)
    return take_turns("track-memory", options, {"longline": run})


def _workload(name: str, folder: Path, directives: str, pages: int) -> Workload:
    (address,) = addresses(1)
    return Workload(
        name,
        {address: folder},
        [f"{address}/index.html"],
        follow_links=True,
        pages_per_site=pages,
        directives=LOGGED + directives,
    )


def _run_manual(name: str, directives: str, backends: Backends) -> Iterator[Result]:
    folder = shutil.copytree(documentation_sites()[0], backends.new_directory() / "manual")
    pages = sorted(folder.glob("*.html"))
    workload = _workload(name, folder, directives, len(pages))
    (address,) = workload.sites

    def edit() -> list[str]:
        chosen = random.Random(0).sample(pages, _EDITED_PAGES)
        for page in chosen:
            page.write_bytes(page.read_bytes().replace(b"</p>", b" This is new.</p>", 1))
        return [f"{address}/{page.name}" for page in chosen]

    return compare_runs(workload, edit, backends, warm_up=True)


def _run_generated(count: int, backends: Backends) -> Iterator[Result]:
    folder = backends.new_directory()
    _write_site(folder, count)
    workload = _workload("track-memory", folder, _LONG_TAGS, count)
    return compare_runs(workload, list, backends, warm_up=False)


def _write_site(folder: Path, count: int) -> None:
    """Write a tree of pages whose paths share nothing with the seed's."""
    chance, paths = random.Random(0), ["index.html"]
    for number in range(1, count):
        words = (
            "".join(chance.choices(ascii_lowercase, k=chance.randint(3, 9))) for _ in range(12)
        )
        start, end = f"news/{2000 + number % 25}/{'-'.join(words)}", f"-{number}.html"
        paths.append(start[: _PATH_LENGTH - len(end)] + end)
    for number, path in enumerate(paths):
        children = paths[_CHILDREN * number + 1 : _CHILDREN * (number + 1) + 1]
        links = "".join(f'<li><a href="/{child}">More</a>' for child in children)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(f"<!doctype html><p>This is page {number}.</p><ul>{links}</ul>")
