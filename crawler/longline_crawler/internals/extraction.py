"""The steps of Scrapy's link extractor, one by one, so that their results can be remembered."""

import copy
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from scrapy.http import TextResponse
from scrapy.link import Link
from scrapy.linkextractors.lxmlhtml import LxmlLinkExtractor, LxmlParserLinkExtractor, _identity
from scrapy.utils.httpobj import urlparse_cached

_HOOKS = ("_link_allowed", "_process_links", "_extract_links")
_FILTERS = (
    *("allow_res", "deny_res", "allow_domains", "deny_domains"),
    *("deny_extensions", "schemes", "canonicalize"),
)
_filters_of = attrgetter(*_FILTERS)
_parsing_of = attrgetter("scan_tag", "scan_attr", "process_attr", "strip")


def has_tree(response: TextResponse) -> bool:
    return response._cached_selector is not None


class ExtractorSteps:
    """An extractor's steps, with the options that it has now."""

    def __init__(self, extractor: LxmlLinkExtractor) -> None:
        parser = self._parser = extractor.link_extractor
        self._parsing = _parsing_of(parser)
        self._filter = copy.copy(extractor)
        self._filter.restrict_text = []
        for name in _FILTERS:
            setattr(self._filter, name, copy.copy(getattr(extractor, name)))
        self.are_scrapys = type(parser) is LxmlParserLinkExtractor and all(
            getattr(type(extractor), hook) is getattr(LxmlLinkExtractor, hook) for hook in _HOOKS
        )
        """False if a subclass has replaced one, so that nothing can be assumed of it."""
        self.process_value = None if parser.process_attr is _identity else parser.process_attr
        names = [getattr(scan, "args", None) for scan in (parser.scan_tag, parser.scan_attr)]
        self.reads_anchors = names == [({"a", "area"}, set()), ({"href"}, set())]
        """It reads the `href` of `a` and `area`, and no more."""

    def have_changed(self, extractor: LxmlLinkExtractor) -> bool:
        """Spiders do add to `allow_domains` and the like as they go."""
        is_same = _filters_of(extractor) == _filters_of(self._filter)
        return not is_same or _parsing_of(extractor.link_extractor) != self._parsing

    def elements(self, part: Any) -> Iterator[tuple[Any, str]]:
        """Each element under a selector that holds a link, with the link as it is written."""
        if self.reads_anchors and part.type == "html":
            hrefs = ((element, element.get("href")) for element in part.root.iter("a", "area"))
            return (pair for pair in hrefs if pair[1] is not None)
        return ((element, value) for element, _, value in self._parser._iter_links(part.root))

    def filtered(self, url: str, response: TextResponse) -> str | None:
        """The URL, canonical if that was asked for, or None if a filter of URLs drops it."""
        if (schemes := self._filter.schemes) is None:
            schemes = {"http", "https", urlparse_cached(response).scheme}
        links = self._filter._process_links([Link(url)], schemes)
        return links[0].url if links else None
