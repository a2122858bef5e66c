"""Readers miss nothing, or say so, when a topic gains partitions or is recreated."""

import json
import threading

import pytest

from longline import Client
from longline.cli.topic_dump import Dump, Format
from longline.client.watches import Outstanding
from tests.support.cluster import APP
from tests.support.monitors import monitored_cluster
from tests.support.topics import ChangingTopic
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory):
    with monitored_cluster(kafka_hosts, tmp_path_factory.mktemp("topics")) as cluster:
        yield cluster


@pytest.fixture
def client(shared):
    with Client(APP, settings=shared.settings, timeout=15) as client:
        yield client


def test_dump_follows_a_topic_and_its_bookmark_covers_later_partitions(shared, caplog):
    topic, lines = ChangingTopic(shared, "failed"), []

    def run(**options):
        dump = Dump(topic.settings, "failed", f"{shared.prefix}-dump", from_beginning=False)
        shape = Format({}, no_body=False, just_body=False, pretty=False, decode=False)
        dump.run(shape, lambda line: lines.append(json.loads(line)["name"]), **options)

    run(limit=None, to_end=True)
    topic.write(topic.widen(), "between runs")
    options = {"limit": 3, "to_end": False}
    (following := threading.Thread(target=run, kwargs=options, daemon=True)).start()
    wait_for(lambda: lines)
    topic.write(topic.widen(), "wider")
    wait_for(lambda: len(lines) == 2)
    topic.recreate(1)
    wait_for(lambda: f"{topic.name} was deleted" in caplog.text)
    topic.write(0, "anew")
    following.join(30)
    run(limit=None, to_end=True)

    assert lines == ["between runs", "wider", "anew"]


def test_a_client_gets_a_reply_from_a_partition_that_was_added(shared, client):
    topic = ChangingTopic(shared, "outbound")
    client.info()
    run, session = client._thread.run, client._inner._opened
    expected = run(_expect(session.tracker, "far"))

    topic.write(topic.widen(), "reply", uuid="far")

    assert run(session.reply(expected))["name"] == "reply"


async def _expect(tracker, uuid):
    """A reply that only the test will send."""
    tracker._await(b"", {"appid": APP, "uuid": uuid}, outstanding := Outstanding())
    return outstanding.replies[0]
