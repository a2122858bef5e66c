"""A generated web of a few hosts that changes between runs, and knows what a crawl should find."""

import hashlib
import itertools
import secrets
from collections import deque
from dataclasses import dataclass, replace
from email.utils import formatdate
from functools import partial

from tests.support.site import Reply, Site, redirect

_HOSTS = 3
_FILLER = "This sentence gives the page enough text to be read as an article. " * 4


@dataclass(frozen=True)
class Page:
    text: str
    links: tuple
    validator: str | None
    """The header that it has."""
    build: int = 0
    """Changes its validator, and not its content."""


@dataclass(frozen=True)
class Redirect:
    target: str
    status: int


@dataclass(frozen=True)
class Gone:
    status: int = 404


class ChangingWeb:
    """`nodes` has what each URL is now. `intercept(hit)` may delay a request, or answer it."""

    def __init__(self, chance, *, size, seeds, has_tokens):
        self._chance, self._has_tokens, self._numbers = chance, has_tokens, itertools.count(1)
        self.sites = [Site() for _ in range(_HOSTS)]
        for site in self.sites:
            site.default = partial(self._answer, site)
        self.seeds = [site.url() for site in self.sites[:seeds]]
        self.nodes, self.listed, self.intercept = {}, [], lambda _: None
        self._modified, self._undo = {}, {}
        for seed in self.seeds:
            self._put(seed, self._new_page())
        for _ in range(size):
            self._add()
        for _ in range(size // 10):
            for edit in (self._link, self._link, self._link_to_nothing, self._alias, self._list):
                edit()
        self._undo.clear()

    def close(self):
        for site in self.sites:
            site.close()

    def take_hits(self):
        """The requests for pages since the last call, each with its `url` and `status`."""
        hits = [hit for site in self.sites for hit in site.fetches() if hasattr(hit, "status")]
        for site in self.sites:
            site.hits.clear()
        return hits

    def pages_among(self, urls):
        return {url for url in urls if isinstance(self.nodes.get(url), Page)}

    def is_gone(self, url):
        return self.nodes[url].status in (301, 308, 404, 410) if self._is_no_page(url) else False

    def is_away(self, url):
        """Whether it redirects for now."""
        return self._is_no_page(url) and not self.is_gone(url)

    def reach(self, limit, known=None):
        """The depth of each URL within `limit` of the seeds, or of URLs at their `known` depths."""
        depths, starts = {}, [*(known or {}).items(), *((url, 1) for url in self.listed)]
        waiting = deque([(seed, 0) for seed in self.seeds] + starts)
        while waiting:
            url, depth = waiting.popleft()
            if depth < depths.get(url, limit + 1):
                depths[url], node = depth, self.nodes[url]
                if isinstance(node, Redirect):
                    waiting.append((node.target, depth))
                elif isinstance(node, Page):
                    waiting += [(link, depth + 1) for link in node.links]
        return depths

    def change(self, count):
        """Take back some of the last changes, and make `count` new ones."""
        undo, self._undo = self._undo, {}
        for url, node in undo.items():
            if self._chance.random() < 0.4 and not isinstance(node, Redirect):
                self._put(url, node)
        edits = [self._edit] * 3 + [self._add, self._link, self._shortcut, self._revive] * 2
        edits += [self._rebuild, self._move, self._divert, self._delete, self._unlink, self._unlink]
        edits += [self._link_to_nothing, self._alias, self._list, self._unlist]
        for edit in self._chance.choices(edits, k=count):
            edit()

    def _is_no_page(self, url):
        return not isinstance(self.nodes[url], Page)

    def _put(self, url, node):
        self._undo.setdefault(url, self.nodes.get(url, Gone()))
        self.nodes[url], self._modified[url] = node, next(self._numbers)
        return url

    def _new_url(self):
        return self._chance.choice(self.sites).url(f"/p{next(self._numbers)}")

    def _new_page(self):
        validator = self._chance.choice(["ETag", "ETag", "Last-Modified", None])
        return Page(self._new_text(), (), validator)

    def _new_text(self):
        return f"Edition{next(self._numbers)}x"

    def _a_page(self, but=()):
        pages = [url for url in self.nodes if not self._is_no_page(url) and url not in but]
        return self._chance.choice(pages)

    def _alter(self, url, **fields):
        self._put(url, replace(self.nodes[url], **fields))

    def _edit(self):
        self._alter(self._a_page(), text=self._new_text())

    def _rebuild(self):
        self._alter(self._a_page(), build=next(self._numbers))

    def _link(self, target=None):
        url, target = self._a_page([target]), target or self._chance.choice([*self.nodes])
        self._alter(url, links=(*self.nodes[url].links, target))

    def _shortcut(self):
        """Brings what is below a page nearer, although that page is as it was."""
        seed = self._chance.choice(self.seeds)
        linking = [url for url, node in self.nodes.items() if getattr(node, "links", ())]
        self._alter(seed, links=(*self.nodes[seed].links, self._chance.choice(linking or [seed])))

    def _unlink(self):
        links = [*self.nodes[url := self._a_page()].links]
        self._chance.shuffle(links)
        self._alter(url, links=tuple(links[1:]))

    def _add(self):
        self._link(self._put(self._new_url(), self._new_page()))

    def _link_to_nothing(self):
        self._link(self._put(self._new_url(), Gone()))

    def _revive(self):
        """No link changes, so a crawl must remember the URL to notice."""
        url = self._chance.choice([url for url in self.nodes if self._is_no_page(url)] or [None])
        if url:
            below = self._put(self._new_url(), self._new_page())
            self._put(url, replace(self._new_page(), links=(below,)))

    def _alias(self):
        status = self._chance.choice([301, 302, 307, 308])
        self._link(self._put(self._new_url(), Redirect(self._a_page(), status)))

    def _move(self):
        target = self._put(self._new_url(), self.nodes[url := self._a_page(self.seeds)])
        self._put(url, Redirect(target, self._chance.choice([301, 308])))

    def _divert(self):
        url = self._a_page(self.seeds)
        self._put(url, Redirect(self._a_page([url]), self._chance.choice([302, 307])))

    def _delete(self):
        self._put(self._a_page(self.seeds), Gone(self._chance.choice([404, 410])))

    def _list(self):
        self.listed.append(self._put(self._new_url(), self._new_page()))

    def _unlist(self):
        if len(self.listed) > 1:
            self.listed.remove(self._chance.choice(self.listed))

    def _answer(self, site, hit):
        hit.url = site.url(hit.path)
        if reply := self.intercept(hit):
            return reply
        if hit.url == self.sites[0].url("/sitemap.xml"):
            entries = "".join(f"<url><loc>{url}</loc></url>" for url in self.listed)
            return Reply(f"<urlset>{entries}</urlset>", headers={"Content-Type": "text/xml"})
        if (node := self.nodes.get(hit.url)) is None:
            return Reply("", 404)
        if isinstance(node, Page):
            reply = self._page_reply(node, hit)
        elif isinstance(node, Redirect):
            reply = redirect(node.target, node.status)
        else:
            reply = Reply("Nothing is here.", node.status)
        hit.status = reply.status
        return reply

    def _page_reply(self, page, hit):
        """A page that is put back has its old ETag again, and a new date."""
        if page.validator == "ETag":
            asked, value = "If-None-Match", f'"{hashlib.md5(repr(page).encode()).hexdigest()}"'
        else:
            asked, value = (
                "If-Modified-Since",
                formatdate(1e9 + self._modified[hit.url], usegmt=True),
            )
        headers = {page.validator: value} if page.validator else {}
        if headers and hit.headers.get(asked) == value:
            return Reply("", 304, headers)
        token = secrets.token_hex(8) if self._has_tokens else ""
        links = "".join(f'<a href="{link}">more</a> ' for link in page.links)
        body = f"<main><p>{page.text} {_FILLER}</p></main><nav>{links}</nav>"
        return Reply(f"<html><title>T</title><body data-token='{token}'>{body}", headers=headers)
