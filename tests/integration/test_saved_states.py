"""What earlier versions stored must open and finish. `tests/saved/make.py` stores it."""

import shutil

import pytest
from redis import Redis

from longline.local.servers.redis import RedisServer
from longline_shared.frontier.formats import FORMAT
from tests.saved import scene
from tests.saved.scene import LINKS, OWN
from tests.support.faults import counts, totals
from tests.support.local import json_lines

pytestmark = pytest.mark.parametrize(
    "saved", [scene.FOLDER / f"format-{n + 1}" for n in range(FORMAT)], ids=lambda path: path.name
)


def test_a_saved_cluster_finishes_its_crawls(saved, cluster, make_site):
    site = make_site(default=scene.answer)
    scene.load(cluster.redis, saved / "cluster.jsonl")

    # With no hits by default, only the saved rules let a request through.
    cluster.start(http_proxy=site.origin, QUEUE_HITS=0, QUEUE_WINDOW=1, LEASE_TIMEOUT=1)
    cluster.add_worker("--spider", str(scene.SPIDER))

    for crawlid in ("link", "saved"):
        assert counts(cluster.finished(crawlid)) == totals(seeds=3, pages=4)
    wanted = [LINKS + path for path in ("/held", "/link", "/seed")]
    assert cluster.page_urls(crawlid="link", status_code=200, attrs={"é": 1}) == wanted
    assert cluster.page_urls(pair=[1, "two"], body="ff") == [f"{OWN}/custom"]
    assert not site.fetches(f"{LINKS}/")


def test_a_saved_state_folder_resumes(saved, crawl, make_site, tmp_path):
    site, state = make_site(default=scene.answer), tmp_path / "state"
    with RedisServer(state / "redis") as server, Redis.from_url(server.url) as redis:
        scene.load(redis, saved / "state.jsonl")
    shutil.copy(saved / "crawl.json", state)
    shutil.copy(saved / "pages.jsonl", tmp_path)

    result = crawl(*scene.CRAWL, environment={"http_proxy": site.origin})

    pages = json_lines((tmp_path / "pages.jsonl").read_bytes())
    wanted = [(LINKS + path, 200) for path in ("/", "/held", "/link", "/seed")]
    assert sorted((page["url"], page["status_code"]) for page in pages) == wanted
    assert "4 pages, 0 failed" in result.stderr
    assert not site.fetches(f"{LINKS}/")


def test_a_state_folder_from_a_later_version_is_refused(saved, crawl, tmp_path):
    (state := tmp_path / "state").mkdir()
    later = (saved / "crawl.json").read_text().replace('"format":', '"format":9')
    (state / "crawl.json").write_text(later)

    result = crawl(*scene.CRAWL)

    assert (result.status, "Upgrade Longline" in result.stderr) == (1, True)
    assert (state / "crawl.json").read_text() == later
