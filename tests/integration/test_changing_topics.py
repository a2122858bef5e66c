"""Readers miss nothing, or say so, when a topic gains partitions or is recreated."""

import json
import threading
from contextlib import closing, suppress

import pytest
from kafka import errors

from longline import Client, LonglineError
from longline.cli.topic_dump import Dump, Format
from longline.client.replies import Outstanding
from longline_shared.kafka import clients
from longline_shared.kafka.topics import describe_topic
from longline_shared.settings import Settings
from tests.support.cluster import APP
from tests.support.monitors import monitored_cluster
from tests.support.waiting import wait_for


class ChangingTopic:
    """One of a cluster's topics, as an operator changes it."""

    def __init__(self, cluster, stream):
        self.settings = Settings.parse({k: str(v) for k, v in cluster.settings.items()})
        self.name = self.settings.topic(stream)

    def widen(self):
        """Returns the new partition."""
        with closing(clients.open_admin(self.settings)) as admin:
            count = len(describe_topic(admin, self.name).partitions)
            admin.create_partitions({self.name: count + 1})
            wait_for(lambda: count in describe_topic(admin, self.name).partitions)
        return count

    def recreate(self, partitions):
        def create():
            with suppress(errors.TopicAlreadyExistsError):
                wanted = {"num_partitions": partitions, "replication_factor": 1}
                return admin.create_topics({self.name: wanted})

        with closing(clients.open_admin(self.settings)) as admin:
            admin.delete_topics([self.name])
            wait_for(create)
            admin.wait_for_topics([self.name])

    def write(self, partition, name, **fields):
        value = json.dumps({"appid": APP, "name": name, **fields}).encode()
        with closing(clients.open_producer(self.settings)) as producer:
            producer.send(self.name, value, name.encode(), partition=partition).get(30)


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory):
    with monitored_cluster(kafka_hosts, tmp_path_factory.mktemp("topics")) as cluster:
        yield cluster


@pytest.fixture
def client(shared):
    with Client(APP, settings=shared.settings, timeout=15) as client:
        yield client


def names(records):
    return sorted(record["name"] for record in records)


def test_a_crawl_is_read_from_partitions_that_were_added_after_it_began(shared, client):
    topic = ChangingTopic(shared, "crawled")
    crawl = client.crawl("http://site.test/", crawlid="wider")
    topic.write(0, "old", crawlid="wider")
    items = crawl.items()
    assert next(items)["name"] == "old"

    topic.write(topic.widen(), "new", crawlid="wider")
    crawl.stop()

    assert names(items) == ["new"]
    assert names(crawl.items()) == ["new", "old"]


@pytest.mark.parametrize("partitions", [1, 4])
def test_a_crawl_is_read_from_a_recreated_topic_and_a_loss_is_an_error(shared, client, partitions):
    topic, crawlid = ChangingTopic(shared, "crawled"), f"anew{partitions}"
    topic.write(0, "another crawl's")
    crawl = client.crawl("http://site.test/", crawlid=crawlid)
    topic.recreate(partitions)
    topic.write(0, "first", crawlid=crawlid)
    topic.write(partitions - 1, "last", crawlid=crawlid)
    crawl.stop()

    assert names(crawl.items()) == ["first", "last"]
    crawl._watch.finished = crawl.wait().model_copy(update={"items": 3})  # No worker runs here.
    with pytest.raises(LonglineError, match=r"was deleted .* only 2 of its 3 records"):
        list(crawl.items())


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
    topic.write(0, "anew")
    following.join(30)
    run(limit=None, to_end=True)

    assert lines == ["between runs", "wider", "anew"]
    assert f"{topic.name} was deleted" in caplog.text


def test_a_client_gets_a_reply_from_a_partition_that_was_added(shared, client):
    topic = ChangingTopic(shared, "outbound")
    client.info()
    tracker = client._session.tracker
    expected = client._session.run(_expect, tracker, "far")

    topic.write(topic.widen(), "reply", uuid="far")

    assert client._session.reply(expected)["name"] == "reply"


async def _expect(tracker, uuid):
    """A reply that only the test will send."""
    tracker._await({"appid": APP, "uuid": uuid}, outstanding := Outstanding())
    return outstanding.replies[0]
