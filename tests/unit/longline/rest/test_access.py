"""Who may call the REST service, and how its rate is worked out."""

import pytest
from starlette.datastructures import Headers

from longline.rest.access import all_tokens, check_access, choose_token
from longline.rest.envelope import ApiError, ErrorKind
from longline.rest.throughput import Throughput
from longline_shared.errors import LonglineError
from longline_shared.settings import Settings


def verdict(path="/crawls", token="", **headers):
    given = {"host": "localhost:5343"} | {k.replace("_", "-"): v for k, v in headers.items()}
    try:
        return check_access(path, Headers(given), {token: None} if token else {})
    except ApiError as failure:
        return failure.kind


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.1:5343", "[::1]:5343"])
def test_without_a_token_a_loopback_host_is_served(host):
    assert verdict(host=host, origin=f"http://{host}", sec_fetch_site="same-origin") is None


@pytest.mark.parametrize("path", ["/crawls", "/ui"])
@pytest.mark.parametrize(
    "host", ["", "other.test", "localhost.other.test", "127.0.0.1.other.test:5343", "0.0.0.0", "["]
)
def test_without_a_token_any_other_host_is_refused(path, host):
    assert verdict(path, host=host) is ErrorKind.FOREIGN


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "null"},
        {"origin": "http://localhost:8000"},
        {"sec_fetch_site": "same-site"},
        {"sec_fetch_site": "cross-site"},
    ],
)
def test_another_origin_may_link_to_the_dashboard_and_do_nothing_else(headers):
    assert verdict("/ui", **headers) is None
    assert verdict("/", **headers) is ErrorKind.FOREIGN


@pytest.mark.parametrize("given", ["", "Bearer", "Bearer secre", "Basic secret", "Bearer sécret"])
def test_only_the_token_itself_is_accepted(given):
    assert verdict(token="secret", authorization=given) is ErrorKind.NO_TOKEN
    assert verdict(token="secret", authorization="bearer secret", host="any.test") is None


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "rest.test"])
def test_an_address_beyond_loopback_needs_a_token(host):
    with pytest.raises(LonglineError, match="Set REST_TOKEN"):
        choose_token(Settings(rest_host=host))
    assert choose_token(Settings(rest_host=host, rest_token="secret")) == "secret"


def test_a_random_token_is_new_each_time():
    assert len({choose_token(Settings(rest_token="random")) for _ in range(3)}) == 3


def test_a_token_that_no_header_could_carry_is_refused():
    with pytest.raises(LonglineError, match="printable ASCII"):
        choose_token(Settings(rest_token="secret\n"))


def test_each_app_may_have_tokens_of_its_own():
    settings = Settings(rest_app_tokens=" shop=a==, shop = b,\nnews=c,")

    assert all_tokens(settings, "op") == {"op": None, "a==": "shop", "b": "shop", "c": "news"}


@pytest.mark.parametrize(
    ("pairs", "operators", "words"),
    [
        ("shop=hidden", "", "needs REST_TOKEN"),
        ("hidden", "op", "Pair 1"),
        ("shop=hidden news=hidden", "op", "Pair 1"),
        ("shop=hidden,news=hidden", "op", "Pair 2 .* somebody else's"),
        ("shop=hidden", "hidden", "somebody else's"),
    ],
)
def test_app_tokens_that_are_not_clear_are_refused_without_being_shown(pairs, operators, words):
    with pytest.raises(LonglineError, match=words) as refusal:
        all_tokens(Settings(rest_app_tokens=pairs), operators)
    assert "hidden" not in str(refusal.value)


def test_the_rate_is_taken_over_ten_seconds_and_survives_lost_counters():
    throughput = Throughput()
    for step, pages in enumerate([500, 600, 600, 600, 600, 600, 600, 0, 10]):
        throughput.add(2 * step, pages)

    assert list(throughput.points) == [
        (2, 50), (4, 25), (6, 16.67), (8, 12.5), (10, 10), (12, 0), (16, 5)
    ]  # fmt: skip
