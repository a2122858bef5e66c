"""A cluster for each file of these tests, and tracked crawls on it."""

from contextlib import ExitStack, closing

import pytest

from tests.support.side_by_side import own_cluster
from tests.support.tracking import TaggingSite, TrackedCrawl


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, tmp_path_factory):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("tracking")) as cluster:
        yield cluster.start(FINISH_GRACE="0")


@pytest.fixture
def track(shared_cluster):
    """Returns a crawl of a new site, and that site's pages."""
    with ExitStack() as stack:

        def make(pages, kind=TaggingSite, **fields):
            site = stack.enter_context(closing(kind(pages)))
            return TrackedCrawl(shared_cluster, site, **fields), site.pages

        yield make
