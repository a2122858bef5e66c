"""How many requests a worker asks for."""

import time

from longline_crawler.byte_budget import MODEST, ByteBudget, Share, Stage
from longline_crawler.worker.capacity import MAX_TAKE, Capacity


def busy(concurrency, downloading, held=None, budget=None):
    capacity = Capacity(concurrency, budget or ByteBudget(3_000), 10**6)
    capacity.downloading, capacity.held = downloading, downloading if held is None else held
    return capacity


def test_a_worker_asks_for_what_it_can_start_in_batches():
    assert [busy(256, n).room([]) for n in (0, 250, 256)] == [MAX_TAKE, 6, 0]


def test_what_has_been_asked_for_counts_as_started():
    capacity = busy(16, 4)
    capacity.reserve(10)

    assert capacity.room([]) == 2


def test_stalled_downloads_leave_room_until_the_worker_holds_all_that_it_may():
    now = time.monotonic()
    starts = [now - 60] * 10 + [now] * 6

    assert [busy(16, 16, held).room(starts) for held in (16, 125, 128)] == [10, 3, 0]


def test_a_worker_is_crowded_once_a_quarter_of_its_places_have_stalled():
    for stalled, is_crowded in ((31, False), (32, True)):
        capacity = busy(16, stalled)
        capacity.room([time.monotonic() - 60] * stalled)
        assert capacity.is_crowded is is_crowded


def test_a_slow_sink_or_slow_callbacks_stop_it_asking():
    capacity = busy(16, 0, budget=(budget := ByteBudget(3_000)))

    Share(budget).settle_at(1_001)

    assert capacity.room([]) == 0


def test_stalled_downloads_that_hold_much_leave_no_room():
    capacity = busy(16, 16, budget=(budget := ByteBudget(3_000)))

    budget.stalled = 1_000

    assert capacity.room([time.monotonic() - 60] * 16) == 0


def line_up(budget, stage, **counts):
    """Large bodies of each run wait behind one that fills the budget."""
    Share(budget).try_grow(Stage.PROCESSING, MODEST + 1, 1, list)
    for run, count in counts.items():
        for _ in range(count):
            assert not Share(budget, run).try_grow(stage, MODEST + 1, 1, list)


def test_a_run_gets_no_more_once_its_large_bodies_hold_half_of_the_places():
    capacity = busy(16, 0, budget=(budget := ByteBudget(3_000)))

    line_up(budget, Stage.UNPACKING, files=6, pages=1)
    assert capacity.runs_behind() == set()

    Share(budget, "files").try_grow(Stage.UNPACKING, MODEST + 1, 1, list)
    assert capacity.runs_behind() == {"files"}


def test_a_run_gets_no_more_once_its_paused_downloads_hold_half_of_the_room_to_stall():
    capacity = busy(16, 0, budget=(budget := ByteBudget(3_000)))
    line_up(budget, Stage.DOWNLOAD, files=50)

    budget.stalled = 290
    assert capacity.runs_behind() == set()

    budget.stalled = 310
    assert capacity.runs_behind() == {"files"}


def test_only_a_worker_that_was_full_is_woken_by_room():
    capacity, wakes = busy(16, 16), []
    capacity.on_room = lambda: wakes.append(capacity.downloading)

    capacity.end_download()
    capacity.reserve(0)
    capacity.end_download()
    capacity.end_download()

    assert wakes == [14]


def test_a_busy_instance_gives_way_to_one_that_was_refused_up_to_an_even_share():
    greedy, late = busy(16, 16), busy(16, 0)
    greedy.peers = late.peers = [greedy, late]
    assert late.room([]) == 0

    greedy.downloading = 10
    assert (greedy.room([]), late.room([])) == (0, 6)

    greedy.downloading, late.downloading = 4, 8
    assert (late.room([]), greedy.room([])) == (0, 4)


def test_an_idle_instance_takes_no_room_from_another():
    working, idle = busy(16, 2), busy(16, 0)
    working.peers = idle.peers = [working, idle]

    assert working.room([]) == 14
