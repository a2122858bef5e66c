"""Tests that share a module's cluster, and whose waiting overlaps."""

import functools
import inspect
import secrets
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.support import servers
from tests.support.cluster import Cluster
from tests.support.site import Site


@contextmanager
def own_cluster(kafka_hosts, directory):
    with (
        servers.redis_server(directory / "redis") as redis,
        closing(Cluster(kafka_hosts, redis.url, directory)) as cluster,
    ):
        yield cluster


class Case:
    """One test's sites and crawls. A crawl's `name` tells it from the test's others."""

    def __init__(self, cluster, stack):
        self.cluster, self.stack, self._prefix = cluster, stack, secrets.token_hex(4)

    def site(self, *arguments, **options):
        return self.stack.enter_context(closing(Site(*arguments, **options)))

    def crawl(self, *urls, name="", **fields):
        self.cluster.crawl(*urls, crawlid=self._prefix + name, **fields)

    def rule(self, domain, action="domain-update", **fields):
        reply = self.cluster.ask(action=action, domain=domain, **fields)
        assert (reply["action"], reply["domain"]) == (action, domain)

    def ask(self, action, name=""):
        return self.cluster.ask(action=action, crawlid=self._prefix + name)

    def finished(self, name="", **options):
        return self.cluster.finished(self._prefix + name, **options)

    def pages(self, name=""):
        """By the URL that was asked for, once the crawl has finished."""
        return {page["requested_url"]: page for page in self._own(self.cluster.pages, name)}

    def failures(self, name=""):
        return {record["url"]: record for record in self._own(self.cluster.failures, name)}

    def reasons(self, name=""):
        return {url: record["reason"] for url, record in self.failures(name).items()}

    def _own(self, records, name):
        self.finished(name)
        return [record for record in records if record["crawlid"] == self._prefix + name]


def side_by_side(steps):
    """Make a test of a generator that takes a Case and any of the module's fixtures.

    All of a module's tests run up to their `yield` before the first one goes on from there. The
    module imports `begun`, and has a fixture `shared_cluster`.
    """

    def test(begun):
        if isinstance(rest := begun[steps], Exception):
            raise rest
        assert list(rest) == []

    functools.update_wrapper(test, steps)
    test.__signature__, test.steps = inspect.signature(test, follow_wrapped=False), steps
    del test.__wrapped__
    return test


@pytest.fixture(scope="module")
def begun(request, shared_cluster):
    items = [item for item in request.session.items if item.module is request.module]
    with ExitStack() as stack:
        running = {}
        for steps in [item.function.steps for item in items if hasattr(item.function, "steps")]:
            fixtures = map(request.getfixturevalue, list(inspect.signature(steps).parameters)[1:])
            running[steps] = steps(Case(shared_cluster, stack), *fixtures)
            try:
                next(running[steps])
            except Exception as error:
                running[steps] = error
        yield running
