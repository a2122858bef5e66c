"""Checks what arrives on the topics against the graph."""

import base64
import json
from collections import Counter, defaultdict
from contextlib import closing, suppress

from longline import Client, UnknownCrawl
from longline_shared.kafka.parts_reader import PartsReader
from longline_shared.protocol.messages import STATUS_CLASSES
from longline_shared.protocol.parts import parts_of
from longline_shared.settings import Settings
from tests.endurance.graph import ROOTS
from tests.support.cluster import APP

_TOTALS = ("seeds", "pages", "failed", "skipped", "retryable")


class Ledger:
    """It takes the records out of the cluster's lists, so that a long run stays small."""

    def __init__(self, cluster, graph, size):
        self._cluster, self._graph, self._size = cluster, graph, size
        self._results = defaultdict(lambda: defaultdict(dict))
        """By crawl, URL and record id: a page's status, or the outcome of a failure."""
        self._events = defaultdict(list)
        self._details, self._heads = {}, []
        self.problems = []
        self.pages = self.repeats = self.large = 0

    @property
    def finished(self):
        return len(self._events)

    def results_of(self, crawl):
        return len(self._results[crawl])

    def read(self):
        """Does what a consumer is told to: on `finished`, read the topics to their ends."""
        self._cluster.poll()
        replies = _take(self._cluster.replies)
        if replies:
            self._cluster.read_to_end()
        self._note_records()
        for reply in replies:
            assert reply["action"] == "finished", reply
            crawl = int(reply["crawlid"])
            self._events[crawl].append(reply)
            expected = self._graph.expected(crawl, self._size)
            if missing := expected.keys() - self._results[crawl].keys():
                self._note(crawl, f"finished with {len(missing)} URLs missing", min(missing))
            for url, outcome in expected.items():
                if outcome not in self._results[crawl].get(url, {0: outcome}).values():
                    print(f"So far {url} is wrong{self._details.get(url, '')}", flush=True)

    def _note_records(self):
        for page in _take(self._cluster.pages):
            own = self._results[int(page["crawlid"])][page["requested_url"]]
            is_repeat = isinstance(own.get(page["record_id"]), int)
            self.pages, self.repeats = self.pages + (not is_repeat), self.repeats + is_repeat
            own[page["record_id"]] = page["status_code"]
            if page["truncated"]:
                self._heads.append(parts_of(page))
            else:
                self._check_body(page)
        for failure in _take(self._cluster.failures):
            own = self._results[int(failure["crawlid"])][failure["url"]]
            own.setdefault(failure["record_id"], failure["outcome"])
            self._details[failure["url"]] = f" ({failure['reason']}: {failure['detail']})"

    def _check_body(self, page):
        kind, *numbers = page["url"].split("/")[3:]
        if page["status_code"] == 200:
            is_text, body = page["body_encoding"] == "text", page["body"]
            body = body.encode() if is_text else base64.b64decode(body)
            self.large += kind in ("large", "file")
            if body != self._graph.body(kind, *map(int, numbers)):
                self._note(page["crawlid"], f"the body of {page['url']} is not the site's")

    def close(self, crawls):
        """The last check, once nothing more will come."""
        self._cluster.read_to_end()
        self.read()
        with closing(PartsReader(Settings.parse(self._cluster.settings), 60)) as reader:
            for parts in self._heads:
                self._check_body(json.loads(reader.whole(parts)))
        self._check_reading_by_crawl(crawls)
        for crawl in range(crawls):
            expected, results = self._graph.expected(crawl, self._size), self._results[crawl]
            for url in expected.keys() | results.keys():
                if list(results.get(url, {}).values()) != [expected.get(url)]:
                    got = f"{[*results.get(url, {}).values()]}{self._details.get(url, '')}"
                    self._note(crawl, f"{url} gave {got}, not {expected.get(url)}")
            totals = Counter(o if isinstance(o, str) else "pages" for o in expected.values())
            totals["seeds"] = min(ROOTS, self._size)
            totals["retryable"] = sum(o in (500, "failed") for o in expected.values())
            totals.update(f"{o // 100}xx" for o in expected.values() if isinstance(o, int))
            if crawl not in self._events:
                self._note(crawl, "it never finished")
            for event in self._events.get(crawl, []):
                said = dict.fromkeys(STATUS_CLASSES, 0) | event["statuses"]
                said |= {name: event[name] for name in _TOTALS}
                for name, count in said.items():
                    if count != totals[name]:
                        self._note(crawl, f"finished says {count} {name}, not {totals[name]}")

    def _check_reading_by_crawl(self, crawls):
        """A full Redis forgets the crawls that ended first, so it may know only the later ones."""
        known = 0
        with Client(APP, settings=Settings.parse(self._cluster.settings), timeout=60) as client:
            for crawl in self._events.keys() & range(crawls):
                with suppress(UnknownCrawl):
                    handle = client.get(str(crawl))
                    urls = [page["requested_url"] for page in handle.items()]
                    urls += [failure.url for failure in handle.failures()]
                    if sorted(urls) != sorted(self._graph.expected(crawl, self._size)):
                        self._note(crawl, "the client does not give each of its results once")
                    known += 1
        print(f"{known:,} crawls were read again by their ids.")
        if not known:
            self._note("*", "no crawl could be read by its id")

    def _note(self, crawl, *words):
        self.problems.append(f"crawl {crawl}: {': '.join(words)}")
        print(self.problems[-1], flush=True)


def _take(records):
    taken = records[:]
    records.clear()
    return taken
