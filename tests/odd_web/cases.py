"""The table. It says what each server sends, and never what should be made of it."""

import gzip
import zlib
from dataclasses import dataclass, field

import brotli
import zstandard

START = "/dir/case"
OK = b"HTTP/1.1 200 OK"
HTML = b"Content-Type: text/html; charset=utf-8"
PAGE = "<!doctype html><title>Caf\u00e9</title><a href=/one>One</a><a href=two>Two</a>".encode()
LONG = PAGE + b"".join(b"<p>Line %d</p>" % (n * 7919 % 10007) for n in range(3000))
CHUNKED = b"Transfer-Encoding: chunked"


@dataclass
class Odd:
    answer: bytes
    """To START. In any answer, HOST stands for the server's address and port."""
    others: dict = field(default_factory=dict)
    """Every path that is not here answers with the Cookie header that it was sent."""
    moves: bool = False
    """It has a refresh, so the browser is given time to follow one."""
    despite_curl: bool = False
    """Longline must load it even if curl does not."""
    refused: str = ""
    """The reason of the failure record, where Longline is stricter on purpose."""
    instead: dict = field(default_factory=dict)
    """The `text` or `links` that Longline gives, where docs/fetching.md says that it differs."""
    tls: str = ""


def wire(*lines, body=PAGE, status=OK, end=b"\r\n"):
    """With no framing but the end of the connection, unless a line gives one."""
    return end.join([status, *lines, b"Connection: close", b"", body])


def sized(*lines, body=PAGE, **options):
    return wire(*lines, b"Content-Length: %d" % len(body), body=body, **options)


def chunks(body, size=b"%x", last=b"0\r\n\r\n"):
    pieces = (body[at : at + 30] for at in range(0, len(body), 30))
    return b"".join(size % len(piece) + b"\r\n" + piece + b"\r\n" for piece in pieces) + last


def headed(*lines, **options):
    return Odd(sized(HTML, *lines), **options)


def status(line, *lines, **options):
    return Odd(sized(HTML, *lines, status=line), **options)


def packed(name, body, **options):
    return Odd(sized(HTML, b"Content-Encoding: " + name, body=body), **options)


def typed(kind, body=PAGE, *lines, **options):
    named = [] if kind is None else [b"Content-Type: " + kind]
    return Odd(sized(*named, *lines, body=body), **options)


def written(text, codec, kind=b"text/html", start=b"", **options):
    markup = f"{text}<a href='/{text[-2:]}?q={text[-2:]}'>x</a>"
    return typed(kind, start + markup.encode(codec), **options)


def moved(location, *lines, code=302):
    return sized(b"Location: " + location, *lines, body=b"", status=b"HTTP/1.1 %d Moved" % code)


def setting(*cookies, to=b"/dir/echo"):
    return moved(to, *(b"Set-Cookie: " + cookie for cookie in cookies))


def baked(*cookies, then=(), to=b"/dir/echo"):
    return Odd(setting(*cookies, to=b"/dir/then"), {"/dir/then": setting(*then, to=to)})


def page(markup, **options):
    return Odd(sized(HTML, body=b"<!doctype html>" + markup.encode()), **options)


def refresh(content, around="{}"):
    return page(around.format(f'<meta http-equiv="Refresh" content="{content}">'), moves=True)


LENGTH = b"Content-Length: %d" % len(PAGE)
GZIP, DEFLATE = gzip.compress(PAGE), zlib.compress(PAGE)
PLAIN_GZIP = gzip.compress(PAGE.replace("\u00e9".encode(), b"e"))
BROTLI, ZSTD = brotli.compress(PAGE), zstandard.compress(PAGE)
GIF = bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b")
RUSSIAN, JAPANESE = "Привет, это страница", "日本語のページ①髙"

FRAMING = {
    "ends with its connection": Odd(wire(HTML)),
    "length twice": headed(LENGTH, despite_curl=True),
    "length as a list": Odd(wire(HTML, LENGTH + b", %d" % len(PAGE))),
    "length with zeros": Odd(wire(HTML, b"Content-Length:   000%d " % len(PAGE))),
    "length that is a word": Odd(wire(HTML, b"Content-Length: unknown")),
    "length that is empty": Odd(wire(HTML, b"Content-Length:")),
    "length that is negative": Odd(wire(HTML, b"Content-Length: -1")),
    "length with a unit": Odd(wire(HTML, LENGTH + b" bytes")),
    "lengths that disagree": headed(b"Content-Length: 9", refused="bad_response"),
    "length too small": Odd(wire(HTML, b"Content-Length: 55")),
    "comment after the body": Odd(sized(HTML) + b"<!-- cached -->", despite_curl=True),
    "empty body": Odd(sized(HTML, body=b"")),
    "chunks": Odd(wire(HTML, CHUNKED, body=chunks(PAGE))),
    "chunks with extensions": Odd(wire(HTML, CHUNKED, body=chunks(PAGE, b"%x;a=b"))),
    "chunks with padded sizes": Odd(wire(HTML, CHUNKED, body=chunks(PAGE, b"%06X  "))),
    "chunks with a trailer": Odd(wire(HTML, CHUNKED, body=chunks(PAGE, last=b"0\r\nA: b\r\n\r\n"))),
    "chunks with bare line feeds": Odd(wire(HTML, CHUNKED, body=chunks(PAGE).replace(b"\r", b""))),
    "chunks and a length": Odd(wire(HTML, b"Content-Length: 9", CHUNKED, body=chunks(PAGE))),
    "chunks in capitals": Odd(wire(HTML, CHUNKED.upper(), body=chunks(PAGE))),
    "chunks named twice": Odd(wire(HTML, CHUNKED, CHUNKED, body=chunks(PAGE))),
    "transfer encoding identity": headed(b"Transfer-Encoding: identity"),
    "transfer encoding unknown": headed(b"Transfer-Encoding: none"),
    "transfer encoding binary, in chunks": Odd(
        wire(HTML, b"Transfer-Encoding: binary", CHUNKED, body=chunks(PAGE))
    ),
    "cut short of its length": Odd(wire(HTML, b"Content-Length: 999"), refused="connection"),
    "cut short of its last chunk": Odd(
        wire(HTML, CHUNKED, body=chunks(PAGE, last=b"")), refused="connection"
    ),
}
STATUS_LINES = {
    "HTTP 1.0": status(b"HTTP/1.0 200 OK"),
    "no reason": status(b"HTTP/1.1 200"),
    "reason in Latin-1": status(b"HTTP/1.1 200 Tr\xe8s bien"),
    "reason with no space": status(b"HTTP/1.1 200OK"),
    "two spaces": status(b"HTTP/1.1  200  OK"),
    "lower case": status(b"http/1.1 200 ok"),
    "version 2 in text": status(b"HTTP/2 200"),
    "version 1.2": status(b"HTTP/1.2 200 OK"),
    "blank line first": status(b"\r\n" + OK),
    "203": status(b"HTTP/1.1 203 Non-Authoritative Information"),
    "299": status(b"HTTP/1.1 299 Odd"),
    "404": status(b"HTTP/1.1 404 Not Found"),
    "404 with a substatus": status(b"HTTP/1.1 404.3 Not Found"),
    "999": status(b"HTTP/1.1 999 Request denied"),
    "100 first": status(b"HTTP/1.1 100 Continue\r\n\r\n" + OK),
    "103 first": status(b"HTTP/1.1 103 Early Hints\r\nContent-Type: text/plain\r\n\r\n" + OK),
}
HEADERS = {
    "34 KB": headed(b"Content-Security-Policy-Report-Only: " + b"a" * 34_000, despite_curl=True),
    "400 of them": headed(*(b"X-%d: a" % n for n in range(400))),
    "no colon": headed(b"X-Frame-Options=DENY", despite_curl=True),
    "a second status line": headed(OK),
    "folded": Odd(sized(b"Content-Type: text/html;", b"\tcharset=koi8-r")),
    "first one indented": Odd(sized(b" X-A: b", HTML)),
    "bare line feeds": Odd(sized(HTML, end=b"\n")),
    "space in a name": headed(b"Cache Control: none"),
    "space before the colon": Odd(sized(b"Content-Type : text/html; charset=koi8-r")),
    "no name": headed(b": value"),
    "bytes beyond ASCII": headed(b"X-Caf\xe9: \xff\xfe"),
    "control character": headed(b"X-A: a\x01b"),
    "bare carriage return": headed(b"X-A: a\rX-B: b"),
    "upgrade offered": headed(b"Upgrade: h2,h2c", b"Connection: Upgrade"),
}
CONTENT_ENCODINGS = {
    "gzip": packed(b"gzip", GZIP),
    "x-gzip": packed(b"x-gzip", GZIP),
    "gzip in capitals": packed(b"GZIP", GZIP),
    "gzip in chunks": Odd(wire(HTML, CHUNKED, b"Content-Encoding: gzip", body=chunks(GZIP))),
    "gzip and then a comment": packed(b"gzip", GZIP + b"<!-- cached -->"),
    "gzip with no checksum": packed(b"gzip", GZIP[:-8]),
    "gzip with a wrong checksum": packed(b"gzip", GZIP[:-8] + bytes(8)),
    "gzip of nothing": packed(b"gzip", gzip.compress(b"")),
    "gzip and no body": packed(b"gzip", b""),
    "gzip twice": packed(b"gzip, gzip", gzip.compress(GZIP)),
    "gzip twice, on two lines": packed(b"gzip\r\nContent-Encoding: gzip", gzip.compress(GZIP)),
    "gzip and then br": packed(b"gzip,br", brotli.compress(GZIP)),
    "gzip that is not": packed(b"gzip", PAGE, refused="bad_response"),
    "gzip that is deflate": packed(b"gzip", DEFLATE),
    "gzip of a list of types": typed(
        b"text/html, text/html", PLAIN_GZIP, b"Content-Encoding: gzip"
    ),
    "x-gzip of types": typed(b"text/html, text/html", PLAIN_GZIP, b"Content-Encoding: x-gzip"),
    "gzip of no type": typed(None, PLAIN_GZIP, b"Content-Encoding: gzip"),
    "deflate": packed(b"deflate", DEFLATE),
    "raw deflate": packed(b"deflate", DEFLATE[2:-4]),
    "deflate with no checksum": packed(b"deflate", DEFLATE[:-4]),
    "br": packed(b"br", BROTLI),
    "br and then a line": packed(b"br", BROTLI + b"\n"),
    "zstd": packed(b"zstd", ZSTD),
    "zstd in two frames": packed(b"zstd", ZSTD + ZSTD),
    "identity": packed(b"identity", PAGE),
    "empty": packed(b"", PAGE),
    "none": packed(b"none", PAGE, despite_curl=True),
    "a charset": packed(b"UTF-8", PAGE, despite_curl=True),
    "gzip cut short": packed(b"gzip", gzip.compress(LONG)[:3000], refused="bad_response"),
    "deflate cut short": packed(b"deflate", zlib.compress(LONG)[:3000], refused="bad_response"),
    "br cut short": packed(b"br", brotli.compress(LONG, quality=4)[:3000], refused="bad_response"),
    "zstd cut short": packed(b"zstd", zstandard.compress(LONG)[:3000], refused="bad_response"),
}
ASCII = b"<a href=/one>One</a>"
CONTENT_TYPES = {
    "a list": typed(b"text/html, text/html; charset=utf-8"),
    "a list that ends in any": typed(b"text/html; charset=utf-8, */*"),
    "two lines": typed(b"text/plain", PAGE, HTML),
    "two charsets": typed(b"text/html; charset=koi8-r", PAGE, HTML),
    "charset on the first line": typed(
        b"text/html; charset=koi8-r", PAGE, b"Content-Type: text/html"
    ),
    "capitals": typed(b"TEXT/HTML; CHARSET=UTF-8"),
    "no semicolon": typed(b"text/html charset=utf-8", ASCII),
    "a type in a parameter": typed(b'text/html; a="b, text/plain"; charset=utf-8'),
    "none, and a doctype": typed(
        None, b'<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 4.01//EN">' + ASCII
    ),
    "none, and html with attributes": typed(None, b"\n <html lang=en>" + ASCII),
    "none, and a comment": typed(None, b"<!-- top -->" + ASCII),
    "none, and text": typed(None, b"Write <html> and then " + ASCII),
    "none, and an image": typed(None, GIF),
    "empty": typed(b"", b"<head></head>" + ASCII),
    "no slash": typed(b"html", b"<body>" + ASCII),
    "unknown": typed(b"unknown/unknown", b"<p>" + ASCII),
    "any": typed(b"*/*", b"<div>" + ASCII),
    "markup as plain text": typed(b"text/plain; charset=utf-8"),
    "JSON": typed(b"application/json", '{"a": "\u00e9 <a href=/one>"}'.encode()),
    "XHTML": typed(
        b"application/xhtml+xml",
        b'<html xmlns="http://www.w3.org/1999/xhtml"><body><a href="/one"/></body></html>',
    ),
    "an image": typed(b"image/gif", GIF),
}
CHARSETS = {
    "Latin-1 means 1252": written(
        "\u20ac \u201cd\u00e9", "cp1252", b"text/html; charset=iso-8859-1"
    ),
    "ASCII means 1252": written("caf\u00e9", "cp1252", b"text/html; charset=us-ascii"),
    "holes of 1252": typed(b"text/html; charset=windows-1252", b"<p>\x81\x8d\x90"),
    "quoted": written(RUSSIAN, "cp1251", b'text/html; charset="windows-1251"'),
    "utf8": written(RUSSIAN, "utf-8", b"text/html;charset=utf8"),
    "meta": written("<meta charset=koi8-r>" + RUSSIAN, "koi8-r"),
    "http-equiv": written(
        "<meta content='text/html; charset=cp1251' http-equiv=content-type>" + RUSSIAN, "cp1251"
    ),
    "meta in a comment": written(
        "<!-- <meta charset=koi8-r> --><meta charset=cp1251>" + RUSSIAN, "cp1251"
    ),
    "late meta": written(f"<head><!--{'x' * 5000}--><meta charset=koi8-r>" + RUSSIAN, "koi8-r"),
    "header over meta": written(
        "<meta charset=koi8-r>" + RUSSIAN, "cp1251", b"text/html;charset=cp1251"
    ),
    "meta over an unknown label": written(
        "<meta charset=koi8-r>" + RUSSIAN, "koi8-r", b"text/html; charset=none"
    ),
    "meta that says UTF-16": written("<meta charset=utf-16>" + RUSSIAN, "utf-8"),
    "XML declaration": written('<?xml version="1.0" encoding="koi8-r"?>' + RUSSIAN, "koi8-r"),
    "mark over header": written(RUSSIAN, "utf-8", b"text/html; charset=koi8-r", b"\xef\xbb\xbf"),
    "UTF-16 LE": written(RUSSIAN, "utf-16-le", start=b"\xff\xfe"),
    "UTF-16 BE": written(RUSSIAN, "utf-16-be", start=b"\xfe\xff"),
    "UTF-16 with no mark": written(RUSSIAN, "utf-16-le", b"text/html; charset=utf-16"),
    "Shift JIS": written(JAPANESE + "日本", "cp932", b"text/html; charset=Shift_JIS"),
    "EUC-JP": written("日本語", "euc-jp", b"text/html; charset=euc-jp"),
    "ISO-2022-JP": written("日本語", "iso2022_jp", b"text/html; charset=iso-2022-jp"),
    "GB2312 means GBK": written("朱镕基", "gbk", b"text/html; charset=gb2312"),
    "EUC-KR means 949": written("똠방각하", "cp949", b"text/html; charset=ks_c_5601-1987"),
    "Big5": written("中文網頁", "big5", b"text/html; charset=big5"),
    "Thai": written("ภาษาไทย", "cp874", b"text/html; charset=tis-620"),
    "UTF-8 that is not declared": typed(b"text/html", instead={"text": PAGE.decode()}),
    "broken UTF-8": typed(b"text/html; charset=utf-8", b"<p>\xe9 \xf0\x9f \xed\xa0\x80" + ASCII),
    "query beyond the charset": typed(b"text/html; charset=latin1", b"<a href='?q=&#1046;'>x</a>"),
}
PAST, FUTURE = b"Thu, 01 Jan 1970 00:00:01 GMT", b"Fri, 01 Jan 2066 00:00:00 GMT"
COOKIES = {
    "several lines": baked(b"z=1", b"a=2", b"m=3"),
    "longer paths first": baked(b"a=1; Path=/", b"b=2; Path=/dir/echo", b"a=3; Path=/dir"),
    "replaced": baked(b"a=1", b"b=2", b"c=3", then=[b"a=4", b"b=2"]),
    "control characters": baked(b"a=b\x01c", b"b=1", b"c=\x7f", b"d=1; Path=/\x02"),
    "a tab": baked(b"a=b\tc", b"b=\t1\t"),
    "quotes": baked(b'a="b c"', b'b="c;d"', b'c="', b'd=e"f\\g'),
    "commas, spaces and signs": baked(b"a=1, b=2", b" c d = e f ", b"e==f=", b"g[h]={}"),
    "no name": baked(b"token", b"a=1"),
    "empty name": baked(b"=first", b"=second", b"=a=b"),
    "no value": baked(b"a=", b"=", b"", b";b=1"),
    "named like attributes": baked(b"path=1", b"expires=2", b"$Version=3", b"secure"),
    "bytes beyond ASCII": baked(b"a=caf\xc3\xa9", b"b=caf\xe9", b"\xff=1"),
    "forms of a past date": baked(
        b"a=1; Expires=" + PAST,
        b"b=1; expires=Thursday, 01-Jan-98 00:00:01 GMT",
        b"c=1; Expires=Thu Jan  1 0:0:1 2004",
        b"d=1; Expires=1 january 2004 10:00:00 +0100",
        b'e=1; Expires="Thu, 01-Jan-2004 00:00:01 GMT"',
        b"f=1; Expires=Mon, 01 Jan 1900 00:00:00 GMT",
        b"g=1",
    ),
    "dates that are none": baked(
        b"a=1; Expires=0",
        b"b=1; Expires=-1",
        b"c=1; Expires=",
        b"d=1; Expires=2004-01-01",
        b"e=1; Expires=Thu, 01 Jan 2004",
        b"f=1; Expires=31 Feb 2004 00:00:00",
    ),
    "far dates": baked(b"a=1; Expires=31 Dec 9999 23:59:59", b"b=1; Expires=01-Jan-68 00:00:00"),
    "a server with a slow clock": Odd(
        moved(
            b"/dir/echo",
            b"Date: Thu, 01 Jan 2004 00:00:00 GMT",
            b"Set-Cookie: a=1; Expires=Thu, 01 Jan 2004 01:00:00 GMT",
        )
    ),
    "Max-Age": baked(
        b"a=1; Max-Age=60; Expires=" + PAST,
        b"b=1; Max-Age=-1; Expires=" + FUTURE,
        b"c=1; Max-Age=soon",
        b"d=1; Max-Age=" + b"9" * 30,
        b"e=1; Max-Age=0.5",
    ),
    "removed": baked(b"a=1", b"b=2", b"c=3", then=[b"a=; Max-Age=0", b"b=x; Expires=" + PAST]),
    "paths": baked(
        b"a=1; Path=/di",
        b"b=1; Path=dir",
        b"c=1; Path=",
        b"d=1; Path=/dir/",
        b"e=1; Path=/x; Path=/",
        b'f=1; Path="/x"',
        b"g=1; Path=/DIR",
    ),
    "default path": baked(b"a=1", b"b=1; Path=/", to=b"/directory"),
    "domains": baked(b"a=1; Domain=other.test", b"b=1; Domain=", b"c=1; Domain=HOST"),
    "old attributes": baked(b'a=1; Version=1; Comment=x; Port="1"', b"b=1; Version=x;; HttpOnly"),
    "prefixes": baked(
        b"__Host-a=1; Path=/",
        b"__Secure-b=1",
        b"__Host-c=1; Secure; Path=/",
        b"__Host-d=1; Secure",
        b"__secure-e=1; Secure",
        b"=__Host-f",
    ),
    "SameSite": baked(b"a=1; SameSite=None", b"b=1; SameSite=Strict", b"c=1; SameSite=odd"),
    "sizes": baked(b"a=" + b"x" * 4095, b"b=" + b"x" * 4096, b"c=1; Path=/" + b"x" * 1100),
}
REDIRECTS = {
    **{str(code): Odd(moved(b"/next", code=code)) for code in (301, 302, 303, 307, 308)},
    "relative": Odd(moved(b"../a/./b?c")),
    "only a query": Odd(moved(b"?page=2")),
    "no scheme": Odd(moved(b"//HOST/next")),
    "scheme in capitals": Odd(moved(b"HTTP://HOST/next")),
    "spaces": Odd(moved(b"  /a b?c d ")),
    "UTF-8": Odd(moved("/\u00e9?\u00e9".encode())),
    "Latin-1": Odd(moved(b"/\xe9?\xe9")),
    "backslashes": Odd(moved(b"\\a\\b")),
    "a fragment": Odd(moved(b"/next#part")),
    "odd escapes": Odd(moved(b"/100%?a=%zz&b=%7e[]")),
    "Location twice": Odd(moved(b"/next", b"Location: /next")),
    "an empty Location after it": Odd(moved(b"/next", b"Location:")),
    "no Location": status(b"HTTP/1.1 302 Found"),
    "empty Location": status(b"HTTP/1.1 302 Found", b"Location:"),
    "Location on a 200": headed(b"Location: /next"),
    "Location on a 300": status(b"HTTP/1.1 300 Multiple Choices", b"Location: /next"),
    "false gzip": Odd(
        wire(b"Location: /next", b"Content-Encoding: gzip", status=b"HTTP/1.1 302 F")
    ),
    "body cut short": Odd(
        wire(b"Location: /next", b"Content-Length: 999", status=b"HTTP/1.1 302 F")
    ),
    "15 in a row": Odd(moved(b"/0"), {f"/{n}": moved(b"/%d" % (n + 1)) for n in range(14)}),
}
REFRESHES = {
    "usual": refresh("0; url=/next"),
    "quoted, in capitals": refresh("0;URL='next?a=1&amp;b=2'"),
    "no url=": refresh("0, /next"),
    "a fraction": refresh("0.1 ; url = /next"),
    "under a base": refresh("0; url=next", "<base href=/base/>{}"),
    "after 90 seconds": refresh("90; url=/logout"),
    "no delay": refresh("url=/next"),
    "in noscript": refresh("0; url=/next", "<noscript>{}</noscript>"),
    "in a comment": refresh("0; url=/next", "<!-- {} -->"),
    "in a template": refresh("0; url=/next", "<template>{}</template>"),
}
A, B = "<a href=/a>A</a>", "<a href=/b>B</a>"
LINKS = {
    "quoting": page("<A HREF = '/a'>A</A><a href=/b/>B</a><a title='>'href=\"/c\"><a/href=/d>"),
    "href twice": page("<a href=/a href=/b>A</a>"),
    "white space": page("<a href=' \n/a\t/b\n '>A</a><a href='/c d'>B</a>"),
    "entities": page("<a href='/?a=1&amp;b&copy=2&not;&#x41;&reg'>A</a>"),
    "empty and bare": page("<a href=''>A</a><a href>B</a><a>C</a><a href=#top>D</a>"),
    "other schemes": page("<a href=mailto:a@b.test>A</a><a href=javascript:x()>B</a>" + A),
    "dots and slashes": page(r"<a href=../../a/%2e%2e/b>A</a><a href=\c\d>B</a><a href=http:e>"),
    "two bases": page("<base target=x><a href=a>A</a><base href=/one/><base href=/two/>"),
    "base in a template": page("<template><base href=/x/></template><a href=a>A</a>"),
    "comments": page(f"<!-->{A}<!-- <a href=/no> --!>{B}<!-- <a href=/never>"),
    "conditional comments": page(f"<!--[if IE]>{A}<![endif]--><![if !IE]>{B}<![endif]>"),
    "scripts": page(f"<script>'{A}'</script ><script><!--<script></script>{A}--></script>{B}"),
    "script that closes itself": page(
        f"{A}<script src=/x />{B}</script><a href=/c>C</a>", instead={"links": ["/a", "/b", "/c"]}
    ),
    "noscript": page(f"<body><noscript>{A}</noscript>{B}", instead={"links": ["/a", "/b"]}),
    "raw text": page(f"<title>{A}</title><textarea>{A}</textarea><xmp>{A}</xmp>{B}"),
    "fallbacks": page(f"<iframe>{A}</iframe><noembed>{A}</noembed><noframes>{A}</noframes>{B}"),
    "plaintext": page(f"{A}<plaintext>{B}"),
    "CDATA": page(f"<![CDATA[ > {A} ]]>{B}"),
    "after the end": page(f"<html><body>{A}</body></html>{B}"),
    "never closed": page("<p><a href=/a>A<div><a href=/b>B<table><a href=/c>C<tr><td><a href=/d>"),
    "ends in a tag": page(f"{A}<a href=/b"),
    "null": page(f"\0{A}<a href='/b\0c'>B</a>", instead={"links": ["/a", "/bc"]}),
    "image map": page("<map name=m><area href=/a alt=A></map>"),
    "frame": page("<frameset><frame src=/next></frameset>"),
    "iframe": page("<iframe src=/next></iframe><iframe src=''></iframe>"),
    "template": page("<template><a href=/item/{{id}}>x</a></template>" + A),
    "template, and one in a script": page(
        f"<script>'<template>'</script>{A}<script>'</template>'</script><template>{B}</template>"
    ),
    "template never closed": page(f"{A}<template>{B}"),
    "svg title never closed": page(f"<svg><title>Icon</svg>{A}"),
    "svg title that closes itself": page(f"<svg><title/></svg>{A}"),
    "svg link": page(f"<svg><a href=/b><text>B</text></a></svg>{A}"),
    "deep": page("<div>" * 600 + A),
}
CERTIFICATES = {
    name: Odd(wire(HTML), tls=name, refused="tls" if name == "for another name" else "")
    for name in (
        "usual",
        "with its root",
        "out of order",
        "repeated",
        "TLS 1.2",
        "for another name",
    )
}

CASES = {
    f"{group}: {name}": case
    for group, cases in {
        "framing": FRAMING,
        "status": STATUS_LINES,
        "header": HEADERS,
        "encoding": CONTENT_ENCODINGS,
        "type": CONTENT_TYPES,
        "charset": CHARSETS,
        "cookie": COOKIES,
        "redirect": REDIRECTS,
        "refresh": REFRESHES,
        "links": LINKS,
        "certificate": CERTIFICATES,
    }.items()
    for name, case in cases.items()
}
