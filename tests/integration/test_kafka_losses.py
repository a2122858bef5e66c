"""A broker that loses the end of its log, damages a record, or whose answer is lost."""

import json
import os
import signal
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import yaml
from kafka import TopicPartition, errors

from longline.local.processes.child import free_port
from longline.local.servers.kafka import SYNCED, KafkaServer
from longline_shared.kafka.tail import Tail
from longline_shared.settings import Settings
from tests.support.cluster import APP, Topics
from tests.support.commands import longline
from tests.support.faults import counts, totals
from tests.support.lossy_proxy import LossyProxy
from tests.support.producers import write_batches
from tests.support.rest import Rest
from tests.support.side_by_side import own_cluster
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Clients that come through its `proxy` stay with it."""
    port, behind = free_port(), free_port()
    with LossyProxy(behind) as proxy:
        properties = {
            "listeners": f"PLAINTEXT://127.0.0.1:{port},PROXIED://127.0.0.1:{behind}",
            "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port},PROXIED://127.0.0.1:{proxy.port}",
            "listener.security.protocol.map": (
                "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT"
            ),
        }
        server = KafkaServer(tmp_path_factory.mktemp("kafka"), port=port, properties=properties)
        server.start().proxy = proxy
        yield server
        server.kill()


@pytest.fixture
def new_cluster(broker, tmp_path_factory):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(own_cluster(broker.hosts, tmp_path_factory.mktemp("own")))


def segment(broker, cluster, topic):
    return broker.directory / "data" / f"{cluster.prefix}.{topic}-0" / f"{0:020}.log"


def losses_in(monitor, topic):
    lines = [line for line in monitor.log.splitlines() if "log_end_lost" in line]
    return [line for line in lines if f".{topic}" in line and "error" in line.lower()]


def seed(uuid, url="http://site.test/"):
    """A command that is fetched as often as it is applied."""
    return {"appid": APP, "crawlid": uuid, "uuid": uuid, "url": url, "dont_filter": True}


def apply(cluster, *uuids):
    cluster.send(*map(seed, uuids))
    cluster.until(lambda: cluster.replies_with(uuid=uuids[-1]))


def forget_clients(cluster):
    """The test's own producer and consumer start afresh, from the topics' beginnings."""
    Topics.close(cluster)
    Topics.__init__(cluster, cluster.hosts, cluster.prefix)


def set_full(cluster, is_full):
    cluster.redis.config_set("maxmemory", 100_000 * is_full)


@pytest.mark.timeout(240)
def test_after_a_power_cut_new_commands_are_applied_once_and_the_loss_is_reported(
    broker, new_cluster, make_site
):
    """One cluster's monitor sleeps through it. The other's starts only afterwards."""
    site, running, restarted = make_site(default="fine"), new_cluster(), new_cluster()
    rest, earlier = Rest(running, WAIT_FOR_RESPONSE_TIME=30), restarted.spawn("kafka-monitor")
    (monitor,) = running.start().running("kafka-monitor")

    def feed(name):
        assert rest.post("/feed", seed(name, site.url(f"/{name}"))).data["action"] == "accepted"

    rest.ready()
    feed("kept")
    running.finished("kept")
    running.ask(crawlid="backlog", spiderid="nobody", url=site.url())
    apply(restarted, "kept")
    topics = [(running, name) for name in ("incoming", "overflow", "outbound_firehose")]
    files = [segment(broker, *topic) for topic in [*topics, (restarted, "incoming")]]
    on_disk = {file: file.stat().st_size for file in files}

    apply(restarted, "lost 1", "lost 2")
    earlier.stop()
    set_full(running, True)
    feed("came-back")
    set_full(running, False)
    running.finished("came-back")
    set_full(running, True)
    running.ask(crawlid="waits", urls=[site.url(f"/waits/{n}") for n in range(10)])
    place = TopicPartition(f"{restarted.prefix}.incoming", 0)
    with closing(Tail(Settings(kafka_hosts=broker.hosts), 30)) as tail:
        tail.seek(old_end := tail.ends([place]))
        wait_for(lambda: tail.poll(0.1) or tail._consumer.highwater(place))

        monitor.send_signal(signal.SIGSTOP)
        for cluster in (running, restarted):
            forget_clients(cluster)
        broker.kill()
        for file, size in on_disk.items():
            os.truncate(file, size)
        broker.start()
        new = [f"new-{n}" for n in range(4)]
        running.send(*(seed(name, site.url(f"/{name}")) for name in new[:3]))
        restarted.send(seed(new[0]))

        (record,) = wait_for(lambda: tail.poll(0.1))
        assert json.loads(record.value)["uuid"] == new[0]
        with pytest.raises(errors.KafkaError, match="lost the end"):
            tail.has_reached(old_end)

    restarted.send(*map(seed, new[1:]))
    later = restarted.spawn("kafka-monitor")
    monitor.send_signal(signal.SIGCONT)

    restarted.until(lambda: restarted.replies_with(uuid=new[-1]))
    assert [reply["uuid"] for reply in restarted.replies] == ["kept", "lost 1", "lost 2", *new]
    assert len(losses_in(later, "incoming")) == 1

    running.until(lambda: running.replies_with(uuid=new[2]))
    set_full(running, False)
    assert counts(running.finished("waits")) == totals(seeds=10, failed=10)
    assert [(f["crawlid"], "lost 10 requests" in f["detail"]) for f in running.failures] == [
        ("waits", True)
    ]
    # REST's producer has lost its last write, and this command's seed takes a lost offset.
    set_full(running, True)
    wait_for(lambda: rest.service.get("/readyz"))
    feed(new[3])
    set_full(running, False)
    for name in new:
        assert counts(running.finished(name)) == totals(pages=1)
    assert rest.collect(new[0])["action"] == "accepted"
    assert sorted(site.paths()) == [f"/{name}" for name in ("came-back", "kept", *new)]
    assert [len(losses_in(monitor, topic)) for topic in ("incoming", "overflow")] == [1, 1]
    assert "overflow_lost" in monitor.log


def test_a_damaged_batch_is_reported_and_passed_over_by_every_reader(broker, new_cluster):
    cluster = new_cluster()
    values = [json.dumps(seed(name)).encode() for name in ("before", "damaged", "too", "after")]
    write_batches(broker.hosts, f"{cluster.prefix}.incoming", values[:1], values[1:3], values[3:])
    with segment(broker, cluster, "incoming").open("r+b") as file:
        file.seek(file.read().index(b"damaged"))
        file.write(b"D")
    monitor = cluster.spawn("kafka-monitor")
    arguments = ("dump", "-t", "incoming", "--from-beginning", "--to-end")
    dumped = longline(*arguments, settings=cluster.settings)
    cluster.until(lambda: cluster.replies_with(uuid="after"))

    where = "partition 0, offsets 1 to 2 cannot be read"
    assert [reply.get("uuid") for reply in cluster.replies] == ["before", None, "after"]
    assert where in cluster.replies_with(action="rejected")[0]["error"]
    assert where in monitor.log
    assert [record["uuid"] for record in dumped.records] == ["before", "after"]
    assert where in dumped.stderr

    os.kill(broker.pid, signal.SIGSTOP)
    try:
        monitor.send_signal(signal.SIGTERM)
        assert monitor.wait(15) == 0
    finally:
        os.kill(broker.pid, signal.SIGCONT)


def test_a_command_is_written_once_though_the_answer_to_feed_is_lost(broker):
    proxy, command = broker.proxy, seed("paid-for") | {"method": "POST"}
    proxy.loses = lambda request: b"paid-for" in request and not proxy.lost
    settings = {"KAFKA_HOSTS": f"127.0.0.1:{proxy.port}", "KAFKA_TOPIC_PREFIX": "lossy"}

    fed = longline("feed", json.dumps(command | {"uuid": None}), settings=settings)

    assert (fed.returncode, proxy.lost) == (0, 1)
    with closing(Tail(Settings(kafka_hosts=broker.hosts), 30)) as tail:
        assert list(tail.ends([TopicPartition("lossy.incoming", 0)]).values()) == [1]


def test_the_broker_of_compose_syncs_as_that_of_up_does():
    compose = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())
    environment = compose["services"]["kafka"]["environment"]

    assert {
        name: environment[f"KAFKA_{name.upper().replace('.', '_')}"] for name in SYNCED
    } == SYNCED
