"""The bounds on undoing a content encoding."""

import gzip
import io
import zlib

import brotli
import pytest
import zstandard
from scrapy.exceptions import DecompressionError

from longline_crawler.failures import ResponseTooLarge
from longline_crawler.middlewares.unpacking import unpacked

PACKERS = {
    b"gzip": gzip.compress,
    b"deflate": zlib.compress,
    b"br": lambda data: brotli.compress(data, quality=1),
    b"zstd": zstandard.compress,
}


@pytest.mark.parametrize("coding", PACKERS)
def test_a_body_may_reach_the_limit_and_not_pass_it(coding):
    data = PACKERS[coding](body := bytes(3_000_000))

    assert unpacked(data, coding, len(body)) == unpacked(data, coding, 0) == body
    for limit in (100, len(body) - 1):
        with pytest.raises(ResponseTooLarge):
            unpacked(data, coding, limit)


def test_gzip_members_may_have_names_and_share_the_limit():
    with gzip.GzipFile("page.html", "wb", fileobj=(file := io.BytesIO())) as packer:
        packer.write(b"page")
    member = file.getvalue()

    assert unpacked(member * 2, b"gzip", 8) == b"pagepage"
    with pytest.raises(ResponseTooLarge):
        unpacked(member * 3, b"gzip", 8)
    with pytest.raises(DecompressionError, match="streams"):
        unpacked(member * 2000, b"gzip", 0)
