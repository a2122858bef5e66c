"""Remembering what a site's hrefs lead to, since its pages mostly repeat each other's."""

import re
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

_MAX_HREF = 300
_MAX_SIZE = 20_000
# Any other href may have an empty path, as `?page=2` has, and so take the page's own name.
_needs_only = re.compile(r"((?:https?:)?//[\w\[]|/(?![/\x00- ]))|[^/?#;:\x00- ][^:]*\Z").match


class HrefMemory(Generic[T]):
    """Keeps each href's result for every page of the folder, or the site, on which it holds."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._known: dict[tuple[Hashable, str], dict[str, T]] = {}
        self._size = 0

    def recall(
        self, hrefs: Iterable[str], base: str, rules: Hashable, resolve: Callable[[str], T]
    ) -> list[T]:
        """`resolve(href)` for each href of a page, which is called only for those that are new.

        Its results must be true values. `rules` is all else that they depend on, beside `base`.
        """
        if self._size > _MAX_SIZE:
            self.clear()
        folder = base[: base.partition("#")[0].partition("?")[0].rfind("/") + 1]
        by_folder = self._known.setdefault((rules, folder), {})
        by_root = self._known.setdefault((rules, folder[: folder.find("/", 8)]), {})
        by_page: dict[str, T] = {}
        weight = 1 + len(folder) // _MAX_HREF
        self._size += 1 + weight

        def learn(href: str) -> T:
            if len(href) <= _MAX_HREF and href.isascii() and (needs := _needs_only(href)):
                self._size += weight
                return (by_root if needs[1] else by_folder).setdefault(href, resolve(href))
            return by_page.get(href) or by_page.setdefault(href, resolve(href))

        in_folder, in_root = by_folder.get, by_root.get
        return [in_folder(href) or in_root(href) or learn(href) for href in hrefs]
