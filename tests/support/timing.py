"""Giving a site many requests, and what it can tell from when they came."""

import itertools


def numbered(origin, count):
    return [f"{origin}/{n}" for n in range(count)]


def times(*sites):
    return sorted(hit.time for site in sites for hit in site.fetches())


def gaps(moments):
    return [later - earlier for earlier, later in itertools.pairwise(moments)]


def rate(moments):
    return (len(moments) - 1) / (moments[-1] - moments[0])


def most_within(seconds, moments):
    return max(sum(start <= t < start + seconds for t in moments) for start in moments)
