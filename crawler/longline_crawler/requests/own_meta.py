"""Meta keys that follow a request through its redirects and retries, and that no spider sees."""

from scrapy import Request

DETOUR, RECOVERIES, ROUND = "longline_detour", "longline_recoveries", "longline_round"
MANNER = "longline_manner"
"""How its last try failed."""


def drop_own_meta(request: Request) -> None:
    for key in request.meta.keys() & (DETOUR, RECOVERIES, ROUND, MANNER):
        del request.meta[key]
