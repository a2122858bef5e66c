"""Settings as the environment and the command line give them."""

import re
from pathlib import Path

import pytest

from longline_shared.errors import LonglineError
from longline_shared.settings import Settings

SERVERS = {"REDIS_HOST": "redis"}


def test_scrapy_clusters_names_and_topics_are_the_defaults():
    settings = Settings.parse(SERVERS | {"KAFKA_HOSTS": "a:1, b:2", "REDIS_PASSWORD": "p@ss/"})
    assert settings.kafka_hosts == ("a:1", "b:2")
    assert settings.redis_address == "redis://:p%40ss%2F@redis:6379/0"
    assert (settings.incoming_topic, settings.kafka_group) == ("demo.incoming", "demo-group")
    assert settings.topic("crawled") == "demo.crawled_firehose"
    assert "p@ss" not in repr(settings)


def test_the_port_that_kubernetes_injects_is_understood():
    assert Settings.parse({"REDIS_PORT": "tcp://10.0.0.7:6380"}).redis_port == 6380


def test_an_empty_value_is_the_default_but_empty_kafka_hosts_means_no_kafka():
    settings = Settings.parse({"QUEUE_HITS": "", "ALLOWED_NETWORKS": "", "KAFKA_HOSTS": ""})
    assert (settings.queue_hits, settings.allowed_networks, settings.sink) == (60, (), "redis")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("QUEUE_HITS", "-1"),
        ("QUEUE_WINDOW", "nan"),
        ("LOG_JSON", "maybe"),
        ("ALLOWED_NETWORKS", "10.0.0.0/8, intranet"),
        ("KAFKA_TOPIC_PREFIX", "two words"),
        ("DNS_SERVERS", "dns.example"),
    ],
)
def test_a_bad_value_is_refused_by_its_name(name, value):
    with pytest.raises(LonglineError, match=f"The setting {name} is not valid"):
        Settings.parse(SERVERS | {name: value})


def test_every_setting_is_in_the_manual():
    manual = (Path(__file__).parents[3] / "docs" / "settings.md").read_text()
    assert set(Settings.names()) - set(re.findall(r"`([A-Z_0-9]+)`", manual)) == set()
