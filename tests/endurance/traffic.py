"""Checks what the sites saw against what the cluster promises them."""

from bisect import bisect_left
from itertools import pairwise

_FETCHES_UNTIL_KNOWN = 20
"""Those under way together as an outage begins, those that show it, and the first quick probes."""
_SECONDS_A_PROBE = 2


def busiest_window(times, window):
    """The most fetches in any `window` seconds, and when those began."""
    counts = ((bisect_left(times, time + window) - n, time) for n, time in enumerate(times))
    return max(counts, default=(0, 0))


def excesses(graph, outages, fetches, hits, window):
    """A line for each site that saw more than its rate, or more than probes while it was down."""
    found = []
    for host, times in fetches.items():
        count, start = busiest_window(times, window)
        if count > hits * 1.05 + 1:
            first = bisect_left(times, start)
            gaps = [
                round((b - a) * 1000) for a, b in pairwise(times[max(first - 1, 0) : first + count])
            ]
            excess = f"{count} fetches in {window:g} s at {start:.1f} s"
            found.append(f"{graph.origin(host)} saw {excess}, after gaps in ms of {gaps}")
    for outage in outages:
        is_down = outage.shape == "whole" and outage.kind.stage in ("request", "handshake")
        if is_down and outage.hits > _FETCHES_UNTIL_KNOWN + outage.seconds / _SECONDS_A_PROBE:
            found.append(f"{graph.origin(outage.host)} got more than probes: {outage}")
    return found
