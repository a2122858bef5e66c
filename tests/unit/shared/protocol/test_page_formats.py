"""What `Page` gives for each choice of formats."""

import pytest

from longline_shared.errors import LonglineError
from longline_shared.protocol.messages import Page

_NAMES = "appid crawlid spiderid record_id url requested_url status_msg timestamp"
RECORD = dict.fromkeys(_NAMES.split(), "x") | {
    **{"attrs": None, "redirects": [], "links": [], "status_code": 200, "encoding": "utf-8"},
    **{"response_headers": {}, "request_headers": {}, "body_size": 3, "truncated": False},
}
BODY = {"body": "<p>", "body_encoding": "text"}


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        (BODY, "<p>"),
        (BODY | {"text": "main"}, "main"),
        ({"text": None, "body": "QUJD", "body_encoding": "base64"}, "ABC"),
        ({"text": None, "raw": []}, ""),
    ],
)
def test_text_is_the_main_text_or_else_the_body(fields, text):
    assert Page.model_validate(RECORD | fields).text == text


def test_a_page_without_a_body_says_so_and_dumps_as_it_came():
    page = Page.model_validate(record := RECORD | {"text": "main", "markdown": "# main"})

    with pytest.raises(LonglineError, match="add `body` to `formats`"):
        _ = page.content
    assert page.model_dump(exclude_unset=True) == record
    assert "main" not in repr(page)
