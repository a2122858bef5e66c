"""Files that are not pages, whatever their servers call them."""

import base64

from tests.support.site import Reply, html

PDF = b"%PDF-1.4\n" + b"1 0 obj << >> endobj\n" * 300 + bytes(range(256))
PLAIN_AT_FIRST = b"header\n" * 1_000 + bytes(range(256))


def test_a_document_keeps_its_exact_bytes(crawl, make_site):
    kinds = ("application/pdf", "text/html; charset=UTF-8", "text/plain", "")
    files = {f"/{n}.pdf": (PDF, kind) for n, kind in enumerate(kinds)}
    files["/a.docx"] = b"PK\x03\x04" + bytes(range(256)), "text/html"
    files["/data"] = PLAIN_AT_FIRST, "application/octet-stream"
    pages = {
        path: Reply(body, headers={"Content-Type": kind}) for path, (body, kind) in files.items()
    }
    site = make_site({"/": html(*files), **pages})

    found = {page["url"]: page for page in crawl(site.url(), "--documents").pages}

    for path, (body, _) in files.items():
        page = found[site.url(path)]
        assert (path, page["body_encoding"]) == (path, "base64")
        assert base64.b64decode(page["body"]) == body


def test_a_page_that_starts_a_download_is_still_a_page(crawl, make_site):
    refresh = '<meta http-equiv=refresh content="3;url=/setup.zip">'
    site = make_site({"/": html("/get"), "/get": refresh + html("/help"), "/help": "help"})

    result = crawl(site.url(), "--depth", 2)

    assert (result.page_urls(), result.failures) == (sorted(map(site.url, site.pages)), [])
