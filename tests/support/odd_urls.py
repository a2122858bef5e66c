"""Seeded hrefs made of the pieces on which URL parsers differ, and pages for them to be on."""

BASES = [
    "http://example.org/a/one.html",
    "http://example.org/a/two.html?x=/y#z",
    "http://example.org/a/three;p",
    "http://example.org/a/",
    "http://example.org/a//b/../c",
    "http://example.org",
    "https://example.org/a/one.html#top",
    "http://other.test:80/b/one",
    "http://user:secret@EXAMPLE.org:8080/a/one.html",
]
_STARTS = [
    *("", "", "", "", "/", "//", "../", "./", "?", "#", ";", " ", "\t", "http:", "https:"),
    *("http://", "https://", "HTTP://", "http://example.org/", "https://other.test:443/"),
    *("http://1.2.3/", "http://a..b:99999/", "http://xn--a.test/", "//[::1]/", "mailto:", "data:"),
]
_PIECES = [
    *("a", "b", "x", "one.html", "f.pdf", "/", "/", ".", "..", "#", "#top", "?", "q=1", ";", ":"),
    *("~", "-", "_", "%", "%2e", "%7E", " ", "\n", "\\", "@", "[", "é", "語", "|", "'", "+"),
]


def odd_href(rng):
    return rng.choice(_STARTS) + "".join(rng.choices(_PIECES, k=rng.randrange(5)))
