"""Pages like a news site's: about 170 KB, mostly script and markup, with 150 links each."""

import json
import random
import string
from pathlib import Path

PAGES = 60
_MENU_LINKS, _STORY_LINKS, _OUTSIDE_LINKS = 70, 55, 25


def write_news_pages(folder: Path) -> Path:
    """The same ones each time. They share a menu, and each has stories of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    writer = _Writer()
    menu = "".join(writer.link(f"/{writer.slug(2)}/") for _ in range(_MENU_LINKS))
    for number in range(PAGES):
        (folder / f"{number}.html").write_text(writer.page(menu), encoding="utf-8")
    return folder


class _Writer:
    """Draws words by Zipf's law, so that a page compresses about as well as a real one."""

    def __init__(self) -> None:
        chance = self._chance = random.Random(0)
        letters = string.ascii_lowercase
        self._words = ["".join(chance.choices(letters, k=chance.randint(2, 9))) for _ in range(900)]
        self._weights = [rank**-1.2 for rank in range(1, len(self._words) + 1)]

    def words(self, count: int, between: str = " ") -> str:
        return between.join(self._chance.choices(self._words, self._weights, k=count))

    def slug(self, count: int) -> str:
        return "-".join(self._chance.choices(self._words, k=count))

    def link(self, href: str) -> str:
        anchor = (
            f'<a class="link link--{self.words(1)}" href="{href}" data-track="{self.words(2)}">'
        )
        return f'<li class="item--{self.words(1)}">{anchor}{self.words(4)}</a></li>\n'

    def teaser(self) -> str:
        slug = self.slug(6)
        sizes = ", ".join(f"/images/{slug}-{width}.jpg {width}w" for width in (320, 640, 1280))
        link = self.link(f"/2027/{self._chance.randint(1, 12):02}/{slug}.html")
        image = f'<img srcset="{sizes}" alt="{self.words(5)}" loading="lazy">'
        return f'<div class="card card--{self.words(1)}">\n    {image}\n    {link}</div>\n'

    def script(self) -> str:
        calls = "".join(
            f'function {self.words(1)}(e){{return {self.words(2, ".")}<9?"{self.words(2)}":null}}'
            for _ in range(40)
        )
        data = json.dumps({self.words(2, "_"): self.words(4) for _ in range(50)})
        return f"<script>\n{calls};window.{self.words(1)}={data};\n</script>\n"

    def page(self, menu: str) -> str:
        metas = "".join(
            f'<meta name="og:{self.words(1)}" content="{self.words(8)}">\n' for _ in range(30)
        )
        style = "".join(
            f".{self.words(2, '__')}{{margin:{n % 9}px;display:flex}}" for n in range(400)
        )
        scripts = "".join(self.script() for _ in range(20))
        story = "".join(f"<p>“{self.words(50)}” — {self.words(20)}.</p>\n" for _ in range(25))
        teasers = "".join(self.teaser() for _ in range(_STORY_LINKS))
        outside = "".join(
            self.link(f"https://{self.slug(1)}.example/share?{self.words(1)}={self.slug(4)}")
            for _ in range(_OUTSIDE_LINKS)
        )
        return (
            f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n{metas}'
            f"<title>{self.words(8)}</title><style>{style}</style>\n{scripts}</head>\n<body>"
            f"<nav><ul>{menu}</ul></nav><article>{story}</article><aside>{teasers}</aside>"
            f"<footer><ul>{outside}</ul></footer></body></html>\n"
        )
