"""`longline.LinkExtractor`: the links that Scrapy's extractor gives, at a fraction of its cost."""

import re
from functools import cached_property, partial
from typing import NamedTuple

from scrapy.http import HtmlResponse, TextResponse
from scrapy.link import Link
from scrapy.linkextractors.lxmlhtml import LxmlLinkExtractor
from w3lib.html import HTML5_WHITESPACE

from longline_crawler import internals
from longline_crawler.links.anchors import Anchors, anchors_in_page, anchors_in_tree
from longline_crawler.links.memory import HrefMemory

_is_plain_fragment = re.compile(r"[\w.-]+", re.ASCII).fullmatch


class _Target(NamedTuple):
    """What an href comes to at each of Scrapy's steps. From a step that drops it on, None."""

    joined: str | None = None
    url: str | None = None
    allowed: str | None = None


class LinkExtractor(LxmlLinkExtractor):
    """Takes the arguments of `scrapy.linkextractors.LinkExtractor`, and gives the same links.

    It streams through a page in place of building its tree, and resolves and filters each of a
    site's hrefs once. It needs nothing else of Longline's, so it works in any Scrapy project.
    Its own names are mangled, so that none can clash with one in a user's subclass.
    """

    @cached_property
    def __steps(self) -> internals.ExtractorSteps:
        return internals.ExtractorSteps(self)

    @cached_property
    def __memory(self) -> HrefMemory[_Target]:
        return HrefMemory()

    def __getstate__(self) -> dict[str, object]:
        """A copy may be given other filters, so it shares no memory."""
        return {k: v for k, v in vars(self).items() if not k.startswith("_LinkExtractor__")}

    def extract_links(self, response: TextResponse) -> list[Link]:
        if not (self.__steps.are_scrapys and response.base_url.startswith(("http://", "https://"))):
            return super().extract_links(response)
        if self.__steps.have_changed(self):
            del self.__steps
            self.__memory.clear()
        links = [link for part in self.__parts(response) for link in self.__links(part, response)]
        if self.link_extractor.unique and (self.canonicalize or self.restrict_xpaths):
            firsts: dict[str, Link] = {}
            return [link for link in links if firsts.setdefault(link.url, link) is link]
        return links

    def __parts(self, response: TextResponse) -> list[Anchors]:
        """A tree that the spider has had built is used, for the spider may have changed it."""
        steps, is_html = self.__steps, isinstance(response, HtmlResponse)
        if self.restrict_xpaths:
            parts = [part for xpath in self.restrict_xpaths for part in response.xpath(xpath)]
        elif is_html and steps.reads_anchors and not internals.has_tree(response):
            if (anchors := anchors_in_page(response)) is not None:
                return [anchors]
            parts = [response.selector]
        else:
            parts = [response.selector]
        return [anchors_in_tree(steps.elements(part)) for part in parts]

    def __links(self, anchors: Anchors, response: TextResponse) -> list[Link]:
        hrefs, fragments = self.__without_fragments(anchors.hrefs)
        rows = zip(self.__targets(hrefs, response), fragments, *anchors[1:], strict=True)
        links, seen, is_unique = [], set(), self.link_extractor.unique
        for (_, url, allowed), fragment, text, nofollow in rows:
            if url is None or allowed is None:
                continue
            if fragment:
                url = url[:-1] + fragment
            if is_unique and url in seen:
                continue
            seen.add(url)
            links.append(Link(allowed if self.canonicalize else url, text, "", nofollow))
        if patterns := self.restrict_text:
            return [link for link in links if any(p.search(link.text) for p in patterns)]
        return links

    def __without_fragments(self, hrefs: list[str]) -> tuple[list[str], list[str]]:
        """Links into one page are resolved as one, with `x` for their fragments, unless a pattern
        or `process_value` could tell them apart. Returns the hrefs, and what each `x` is for."""
        hrefs, fragments = hrefs[:], [""] * len(hrefs)
        if not (self.allow_res or self.deny_res or self.__steps.process_value):
            for row, href in enumerate(hrefs):
                if "#" in href:
                    page, _, fragment = href.partition("#")
                    if _is_plain_fragment(fragment):
                        hrefs[row], fragments[row] = page + "#x", fragment
        return hrefs, fragments

    def __targets(self, hrefs: list[str], response: TextResponse) -> list[_Target]:
        rules = (response.encoding, response.url.partition(":")[0])
        targets = self.__memory.recall(
            hrefs, response.base_url, rules, partial(self.__resolve, response)
        )
        if process := self.__steps.process_value:
            # It may have a state of its own, so it is asked about every link.
            for row, (joined, _, _) in enumerate(targets):
                if joined is not None and (value := process(joined)) != joined:
                    targets[row] = _Target() if value is None else self.__judge(response, value)
        return targets

    def __resolve(self, response: TextResponse, href: str) -> _Target:
        href = href.strip(HTML5_WHITESPACE) if self.link_extractor.strip else href
        try:
            joined = internals.join_url(response.base_url, href)
        except ValueError:
            return _Target()
        return self.__judge(response, joined)

    def __judge(self, response: TextResponse, joined: str) -> _Target:
        try:
            url = internals.join_url(response.url, internals.safe_url(joined, response.encoding))
        except ValueError:
            return _Target(joined)
        return _Target(joined, url, self.__steps.filtered(url, response))
