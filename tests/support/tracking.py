"""A site that answers conditional requests, and a tracked crawl that is run again and again."""

import hashlib
import secrets
from dataclasses import replace

from tests.support.site import Reply, Site, html


def all_new(*paths):
    return dict.fromkeys(paths, "new")


def chain(*paths):
    return {path: html(*paths[n + 1 : n + 2]) for n, path in enumerate(paths)}


class TaggingSite(Site):
    """Gives each 200 an ETag of its body, and answers 304 to that tag."""

    def reply_to(self, hit):
        reply = super().reply_to(hit)
        if reply and reply.status == 200:
            body = reply.body.encode() if isinstance(reply.body, str) else reply.body
            tag = f'"{hashlib.md5(body).hexdigest()}"'
            is_fresh = hit.headers.get("If-None-Match") == tag
            reply = Reply(status=304, delay=reply.delay) if is_fresh else reply
            reply = replace(reply, headers={**reply.headers, "ETag": tag})
        hit.status = reply and reply.status
        return reply

    def sent_in_full(self):
        return sorted(hit.path for hit in self.fetches() if getattr(hit, "status", None) == 200)


class TrackedCrawl:
    """After each `run`, `event`, `records` and `failures` are that run's."""

    def __init__(self, cluster, site, **fields):
        self.cluster, self.site, self.crawlid = cluster, site, secrets.token_hex(4)
        self.fields, self.number = {"track": True, "maxdepth": 9, "scope": "host", **fields}, 0

    def run(self, *seeds, **fields):
        """Returns the change of each path that has one."""
        self.begin(*seeds, **fields)
        return self.wait()

    def begin(self, *seeds, **fields):
        self.site.hits.clear()
        self.number += 1
        urls = [self.site.url(path) for path in seeds or ["/"]]
        self.cluster.crawl(*urls, crawlid=self.crawlid, **self.fields | fields)

    def retry(self):
        """Once in a run. Returns the changes of the whole run."""
        self.ask("retry")
        return self.wait(count=2)

    def wait(self, count=1):
        self.event = self.cluster.finished(self.crawlid, run=self.number, count=count)
        self.records, self.failures = (
            self._own(self.cluster.pages),
            self._own(self.cluster.failures),
        )
        changes = {self._path(record): record["change"] for record in self.records}
        assert len(changes) == len(self.records) == self.event["items"]
        for change in ("new", "changed", "removed"):
            assert self.event["changes"][change] == list(changes.values()).count(change)
        return changes

    def ask(self, action):
        return self.cluster.ask(action=action, crawlid=self.crawlid)

    @property
    def same(self):
        return self.event["changes"]["same"]

    @property
    def reasons(self):
        return {self._path(record): record["reason"] for record in self.failures}

    def _path(self, record):
        return record["url"].removeprefix(self.site.origin)

    def _own(self, records):
        own = (r for r in records if (r["crawlid"], r.get("run")) == (self.crawlid, self.number))
        return list({record["record_id"]: record for record in own}.values())
