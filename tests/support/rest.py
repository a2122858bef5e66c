"""`longline rest` as a process, and plain HTTP calls to it."""

import contextlib
import http.client
import json
from typing import Any, NamedTuple
from urllib.parse import urlencode

from longline.local.processes.child import free_port
from tests.support import servers
from tests.support.cluster import Cluster
from tests.support.waiting import wait_for


class Answer(NamedTuple):
    status: int
    headers: Any
    body: Any

    @property
    def data(self):
        assert (self.status, self.body["status"], self.body["error"]) == (200, "SUCCESS", None)
        return self.body["data"]

    @property
    def cause(self):
        assert (self.body["status"], self.body["data"]) == ("FAILURE", None)
        return self.body["error"].get("cause")


class Rest:
    """Started at once, but not waited for."""

    def __init__(self, cluster, **settings):
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.service = cluster.spawn("rest", REST_PORT=self.port, **settings)

    def ready(self):
        self.service.wait_until_ready()
        return self

    def listening(self):
        wait_for(lambda: "rest_listening" in self.service.log, 60, "the REST service to listen")
        return self

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            content = response.read()
        is_json = response.headers["Content-Type"] == "application/json"
        return Answer(
            response.status, response.headers, json.loads(content) if is_json else content
        )

    def get(self, path, headers=None, **query):
        return self.request("GET", f"{path}?{urlencode(query)}", headers=headers)

    def post(self, path, body, headers=None):
        """A dict is sent as JSON, and anything else as it is."""
        data = json.dumps(body) if isinstance(body, dict) else body
        return self.request(
            "POST", path, data, {"Content-Type": "application/json", **(headers or {})}
        )

    def read_all(self, path, headers=None, **query):
        """Every answer of `/crawl/pages` or `/crawl/failures`, up to the last."""
        answers = [self.get(path, headers, **query).data]

        def has_ended():
            if cursor := answers[-1]["cursor"]:
                answers.append(self.get(path, headers, **query | {"cursor": cursor}).data)
            return answers[-1]["cursor"] is None

        wait_for(has_ended, 60, "the last of the results")
        return answers

    def collect(self, uuid, **fields):
        """Poll until the reply has come."""

        def found():
            answer = self.post("/poll", {"poll_id": uuid, **fields})
            return answer.status != 404 and answer

        return wait_for(found, what=f"the reply to {uuid}").data


@contextlib.contextmanager
def cluster_with_rest(kafka_hosts, directory, workers=1):
    """A whole cluster, for a module's tests to share. Its REST service is `rest`."""
    with (
        servers.redis_server(directory / "redis") as redis,
        contextlib.closing(Cluster(kafka_hosts, redis.url, directory)) as cluster,
    ):
        cluster.rest = Rest(cluster, WAIT_FOR_RESPONSE_TIME=30)
        cluster.start(workers).rest.ready()
        yield cluster
