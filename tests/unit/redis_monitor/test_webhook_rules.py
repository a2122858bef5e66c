"""Which webhooks and secrets are taken, and when a delivery is tried again."""

import base64

import pytest

from longline_redis_monitor.webhooks.courier import pause_after
from longline_shared.errors import LonglineError, Rejected
from longline_shared.protocol.parsing import parse_message
from longline_shared.settings import Settings, signing_key

COMMAND = {"appid": "app", "crawlid": "c", "url": "a.test"}
SERVERS = {"KAFKA_HOSTS": "", "REDIS_URL": "redis://a.test"}


@pytest.mark.parametrize(
    "webhook",
    [
        *("hush.test/a", "ftp://hush.test/", "http://", "http://hush..test/", "http://[hush/", ""),
        *("http://hush.test:99999/", "http://hush.test/a\r\nb", ["http://hush.test/"]),
        "http://hush.test/" + "x" * 2_000,
    ],
)
def test_a_bad_webhook_is_rejected_without_being_repeated(webhook):
    with pytest.raises(Rejected, match=r"^webhook: ") as caught:
        parse_message(COMMAND | {"webhook": webhook}, {})
    assert "hush" not in str(caught.value.reply)


def test_a_webhook_does_not_travel_with_requests():
    parsed = parse_message(COMMAND | {"webhook": "HTTPS://hush.test/"}, {})
    assert parsed.command.webhook == "HTTPS://hush.test/"
    assert "hush" not in repr(parsed)


@pytest.mark.parametrize("secret", ["hush", "whsec_hush", "hush-" * 10, "é" * 40])
def test_a_secret_that_is_short_or_not_base64_is_refused(secret):
    with pytest.raises(LonglineError, match="WEBHOOK_SECRET is not valid") as caught:
        Settings.parse(SERVERS | {"WEBHOOK_SECRET": secret})
    assert secret not in str(caught.value)


def test_a_secret_needs_neither_its_prefix_nor_its_padding_and_is_not_shown():
    text = base64.b64encode(key := bytes(range(32))).decode()
    assert signing_key(f"whsec_{text}") == signing_key(text.rstrip("=")) == key
    given = {"WEBHOOK_SECRET": text, "REST_APP_TOKENS": f"app={text}"}
    assert text not in repr(Settings.parse(SERVERS | given))


def test_tries_back_off_to_an_hour_and_go_on_for_a_day():
    pauses = []
    while pause := pause_after(len(pauses) + 1, sum(pauses)):
        pauses.append(pause)

    assert pauses[:12] == sorted(pauses[:12])
    assert pauses[0] <= 1 < 2_800 < max(pauses) <= 3_600
    assert 86_400 <= sum(pauses) <= 90_000
    assert pause_after(1, 10 * 86_400)
