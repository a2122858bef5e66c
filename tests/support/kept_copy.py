"""A consumer's copy of a changing web, kept by a tracked crawl and checked after each run."""

import secrets
from collections import Counter
from datetime import datetime

from tests.support.run_faults import Ambush

NO_LIMIT = 1_000
SETTINGS = {"FINISH_GRACE": "0", "LEASE_TIMEOUT": "2"}
_CUTS = {"stop", "cap", "long_outage"}
"""These leave a run incomplete."""


class KeptCopy:
    """`run` fails an assertion if the crawl breaks a promise. `tally` counts what was checked."""

    def __init__(self, cluster, web, faults, chance, *, form, limit):
        self._cluster, self._web, self._faults, self._chance = cluster, web, faults, chance
        self._form, self._limit = form, limit
        self._crawlid, self._number = secrets.token_hex(4), 0
        self._latest = {}
        """Each URL's latest record."""
        self._read_as = {}
        """What each page of the copy was on the web, when its record came."""
        self._record_ids = set()
        self._may_know, self._must_know = {}, {}
        """URLs with their depths. The two differ by what incomplete runs may have found."""
        self._in_doubt = set()
        """URLs whose change may have been begun, and not confirmed, in an incomplete run."""
        self._is_in_step = False
        self.tally = Counter()

    @property
    def pages(self):
        return {u: r[self._form] for u, r in self._latest.items() if r["change"] != "removed"}

    def run(self, *faults, edits=0):
        """Change the web, and crawl it. `faults` are "stop", "cap" and those of RunFaults."""
        if edits:
            self._web.change(edits)
        self._may_know = self._web.reach(self._limit, self._may_know)
        stale = {url for url in self._may_know if self._is_stale(url)}
        event = self._crawl(faults)
        hits, records = self._web.take_hits(), self._take_records()
        assert {hit.url for hit in hits} <= self._may_know.keys()
        for record in records:
            self._check_cause(record)
            self._apply(record)
        is_complete = not _CUTS & {*faults}
        is_unconfirmed = not is_complete and bool({"kill_worker", "restart_redis"} & {*faults})
        self._check_event(event, faults, records, is_exact=not is_unconfirmed)
        if is_unconfirmed:
            self._in_doubt |= stale
        if is_complete:
            self._check_whole_copy(event, {hit.url for hit in hits})
            self._in_doubt = set(filter(self._web.is_away, self._in_doubt))
        if self._is_in_step and not (edits or faults):
            self._check_quiet_run(hits, records)
        self._is_in_step = is_complete
        self.tally.update(["runs", *faults, *(record["change"] for record in records)])

    def _is_stale(self, url):
        return self._read_as.get(url) != self._content_now(url)

    def _content_now(self, url):
        page = self._web.nodes[url]
        return (page.text, page.links) if self._web.pages_among([url]) else None

    def _fields(self):
        return {"maxdepth": self._limit, "sitemaps": True, "formats": [self._form]}

    def _crawl(self, faults):
        cluster, web, self._number = self._cluster, self._web, self._number + 1
        half = max(2, len(web.pages_among(web.reach(self._limit))) // 2)
        fields = self._fields() | {"patience": 0 if "long_outage" in faults else 120}
        fields |= {"max_pages": half} if "cap" in faults else {}
        ambush = web.intercept = Ambush(self._chance.randint(1, half))
        if not faults:
            ambush.release()
        cluster.crawl(*web.seeds, crawlid=self._crawlid, track=True, **fields)
        try:
            for fault in faults:
                assert ambush.sprung.wait(60), "the run never came as far as its fault"
                if fault == "stop":
                    cluster.ask(action="stop", crawlid=self._crawlid)
                elif fault != "cap":
                    getattr(self._faults, fault)(ambush)
        finally:
            ambush.release()
        event = cluster.finished(self._crawlid, run=self._number)
        web.intercept = lambda _: None
        return event

    def _take(self, records, crawlid):
        own = [record for record in records if record["crawlid"] == crawlid]
        records[:] = [record for record in records if record["crawlid"] != crawlid]
        return own

    def _take_records(self):
        """This run's, without the repeats that their ids give away."""
        records = []
        for record in self._take(self._cluster.pages, self._crawlid):
            assert record["run"] == self._number, f"it came after its run's end: {record}"
            if record["record_id"] in self._record_ids:
                self.tally["repeats within a run"] += 1
            else:
                self._record_ids.add(record["record_id"])
                records.append(record)
        twice = [url for url, count in Counter(r["url"] for r in records).items() if count > 1]
        assert not twice, f"said twice in a run: {[r for r in records if r['url'] in twice]}"
        return records

    def _check_cause(self, record):
        url, change, held = record["url"], record["change"], self.pages
        if change == "removed":
            assert self._web.is_gone(url), f"removed without evidence: {record}"
            is_news = url in held
        else:
            assert self._web.pages_among([url]), f"it is no page: {record}"
            assert self._web.nodes[url].text in record[self._form]
            is_news = (change == "changed") == (url in held) and self._is_stale(url)
            is_news = is_news and record[self._form] != held.get(url)
        if not is_news:
            assert url in self._in_doubt, f"no cause for {record}\nafter {self._latest.get(url)}"
            self.tally["repeats in a later run"] += 1
        elif url in held and url not in self._in_doubt:
            is_same_hash = record["content_hash"] == self._latest[url]["content_hash"]
            assert is_same_hash == (change == "removed")

    def _apply(self, record):
        url, time = record["url"], datetime.fromisoformat
        last = self._latest.get(url)
        if not last or time(last["timestamp"]) < time(record["timestamp"]):
            self._latest[url], self._read_as[url] = record, self._content_now(url)

    def _check_event(self, event, faults, records, *, is_exact):
        failures = self._take(self._cluster.failures, self._crawlid)
        reason = "stopped" if "stop" in faults else "capped" if "cap" in faults else "done"
        assert (event["reason"], event["tracked_since"]) == (reason, 1), event
        if "long_outage" in faults:
            assert failures, "the outage cost nothing"
        elif not _CUTS & {*faults}:
            assert not failures, failures
        said = Counter(record["change"] for record in records)
        for change in ("new", "changed", "removed"):
            counted = event["changes"][change]
            assert counted == said[change] if is_exact else counted <= said[change], (event, said)

    def _check_whole_copy(self, event, asked):
        """The copy is a fresh crawl, and the pages that have lost their last link.

        Those are the live pages that the seeds no longer lead to within the limit, and a URL that
        the crawl has known does. A page that redirects for now stays as it was.
        """
        web, limit = self._web, self._limit
        copy = {url: page for url, page in self.pages.items() if not web.is_away(url)}
        linked = web.pages_among(web.reach(limit))
        unlinked = copy.keys() - linked
        fresh, live = self._crawl_untracked(unlinked)
        assert fresh.keys() == linked, f"a fresh crawl is not the model: {fresh.keys() ^ linked}"
        truth = fresh | live
        wrong = {url: web.nodes[url] for url in copy | truth if copy.get(url) != truth.get(url)}
        assert not wrong, f"the copy differs from the web: {wrong}"
        if limit == NO_LIMIT:
            self._may_know = dict.fromkeys(asked, 1)
            self._must_know |= self._may_know
        self._must_know = web.reach(limit, self._must_know)
        missed = {url: depth for url, depth in self._must_know.items() if url not in asked}
        assert not missed, f"not asked for: {missed}"
        assert copy.keys() == web.pages_among(asked)
        counted = sum(event["changes"][change] for change in ("new", "changed", "same"))
        assert counted == len(copy), (event, len(copy))
        assert event.get("unchecked", 0) == len(self.pages) - len(copy), event
        self.tally.update({"pages compared": len(copy), "without a link": len(unlinked)})

    def _crawl_untracked(self, urls):
        """The pages of a fresh crawl, and those at `urls`."""
        cluster, name = self._cluster, f"{self._crawlid}-{self._number}"
        crawls = {f"{name}-fresh": (self._web.seeds, self._fields())}
        crawls[f"{name}-live"] = urls, {"formats": [self._form]}
        for crawlid, (seeds, fields) in crawls.items():
            if seeds:
                cluster.crawl(*seeds, crawlid=crawlid, **fields)
        found = []
        for crawlid, (seeds, _) in crawls.items():
            if seeds:
                cluster.finished(crawlid)
            records = self._take(cluster.pages, crawlid)
            found.append({r["url"]: r[self._form] for r in records if r["status_code"] == 200})
        self._web.take_hits()
        return found

    def _check_quiet_run(self, hits, records):
        assert not records
        in_full = {hit.url for hit in hits if hit.status == 200}
        needless = {url for url in in_full if self._web.nodes[url].validator}
        assert not needless, f"sent in full, although nothing had changed: {needless}"
        self.tally.update({"quiet runs": 1, "304s in them": sum(h.status == 304 for h in hits)})
