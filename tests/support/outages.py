"""Sites that fail for a while."""

import time

from tests.support.site import Reply, html


def chain(size):
    """Pages that each link to the next, so that one lost page loses all that follow."""
    return {f"/{n}": html(*[f"/{n + 1}"] * (n + 1 < size)) for n in range(size)}


class Outage:
    """Answers with `healthy`, but with `bad` for `seconds` from the hit after `after` good ones."""

    def __init__(self, healthy, bad, seconds, after=0):
        self._healthy, self._bad, self._seconds, self._left = healthy, bad, seconds, after
        self._began = None
        self.bad_hits = []

    def __call__(self, hit):
        if self._left == 0 and self._began is None:
            self._began = hit.time
        self._left -= 1
        if self._began is not None and time.monotonic() < self._began + self._seconds:
            self.bad_hits.append(hit)
            return self._bad(hit) if callable(self._bad) else self._bad
        if isinstance(self._healthy, dict):
            return self._healthy.get(hit.path, Reply("not found", 404))
        return self._healthy


def cut_short(status, seconds=0):
    """An answer that promises more than it sends, and hangs up after `seconds`."""

    def answer(hit):
        hit.stream.write(b"HTTP/1.1 %d X\r\nContent-Length: 9999\r\n\r\n<html>" % status)
        time.sleep(seconds)

    return answer
