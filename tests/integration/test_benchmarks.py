"""Longline's side of the benchmarks, at a tiny scale, so that they keep up with the product."""

import pytest

from benchmarks.__main__ import BENCHMARKS
from benchmarks.backends import Backends
from benchmarks.backlog import SeedSupply
from benchmarks.frontier import fill_and_drain
from benchmarks.options import BenchOptions

TINY = BenchOptions(
    runs=1, crawlers=["longline"], scale=0.001, workers=[1], domains=[], pages_per_domain=1
)


def test_the_frontier_benchmark_moves_every_url_and_weighs_it():
    with Backends() as backends:
        figures, problems = fill_and_drain("longline", SeedSupply(2, 5_000), backends)

    assert problems == []
    assert 50 < figures["queued"]["bytes/queued URL"] < 126
    assert 10 < figures["seen"]["bytes/seen URL"] < 33


# A cluster takes seconds to start. Between them, these two use most of what the others do.
@pytest.mark.parametrize("name", ["control", "memory"])
def test_a_benchmark_gives_figures_and_finds_its_work_done(name, kafka_hosts):
    with Backends(kafka_hosts) as backends:
        results = list(BENCHMARKS[name](TINY, backends))

    assert [problem for result in results for problem in result.problems] == []
    assert results
    assert all(result.figures for result in results)
