"""Sites whose trouble hides behind a redirect, a cache or a page that looks like any other."""

import pytest

from tests.support.faults import tree
from tests.support.outages import Outage
from tests.support.side_by_side import begun, own_cluster, side_by_side  # noqa: F401
from tests.support.site import Reply, html, redirect
from tests.support.timing import numbered

TO_MAINTENANCE = redirect("/maintenance", 302)
DOWN = Reply(html("/status"), 503)


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, tmp_path_factory):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("maintenance")) as cluster:
        yield cluster.start(2, QUEUE_HITS=10, QUEUE_WINDOW=1)


def closing_site(case, seconds, after, afterwards):
    """For a while, every page redirects to one that answers 503."""
    outage = Outage(tree(13), TO_MAINTENANCE, seconds, after)

    def maintenance(hit):
        return DOWN if hit.time < outage.bad_hits[0].time + seconds else afterwards

    return case.site({"/maintenance": maintenance}, default=outage)


def landings(case, name=""):
    return {asked: (p["url"], p["status_code"]) for asked, p in case.pages(name).items()}


def whole(site):
    return {url: (url, 200) for url in numbered(site.origin, 13)}


@side_by_side
def test_urls_that_were_sent_to_a_maintenance_page_are_fetched_after_it(case):
    endings = {"gone": Reply(status=404), "home": redirect("/0", 302), "stays": DOWN}
    sites = {
        f"{name} {after}": closing_site(case, 12, after, afterwards)
        for name, afterwards in endings.items()
        for after in (0, 2)
    }
    for name, site in sites.items():
        case.crawl(site.url("/0"), name=name, maxdepth=9)
    yield
    for name, site in sites.items():
        assert (name, landings(case, name)) == (name, whole(site))
        assert case.finished(name)["retryable"] == 0
        assert len(site.fetches()) < 13 + 30


@side_by_side
def test_a_maintenance_page_may_be_out_of_scope(case):
    status_host = case.site(default=DOWN)
    targets = {"host": status_host.url(), "image": "/maintenance.png"}
    outages = {name: Outage(tree(13), redirect(to, 302), 10, 2) for name, to in targets.items()}
    sites = {name: case.site(default=outage) for name, outage in outages.items()}
    for name, site in sites.items():
        case.crawl(site.url("/0"), name=name, maxdepth=9, scope="host")
    lasting = case.site(default=Outage(tree(13), redirect(status_host.url(), 302), 999, 1))
    case.crawl(lasting.url("/0"), maxdepth=9, scope="host", patience=4)
    yield
    for name, site in sites.items():
        assert (name, landings(case, name), case.reasons(name)) == (name, whole(site), {})
    assert set(case.reasons().values()) == {"host_down"}
    assert (case.finished()["retryable"], status_host.hits) == (len(case.reasons()), [])


@side_by_side
def test_a_healthy_sites_outward_redirects_are_skipped_promptly(case):
    outward = numbered("/out", 20)
    site = case.site({"/": html(*outward)}, default=redirect(case.site().url(), 302))
    case.crawl(site.url(), maxdepth=1, scope="host")
    yield
    finished = case.finished()
    assert case.reasons() == dict.fromkeys(map(site.url, outward), "out_of_scope")
    assert finished["finished_at"] - finished["started_at"] < 12
    assert len(site.fetches("/")) < len(outward)  # They share the fetches of the witness.


@side_by_side
def test_a_retry_asks_for_the_urls_and_not_for_the_maintenance_page(case):
    is_down, pages = [True], tree(13)

    def answer(hit):
        if hit.path == "/maintenance":
            return DOWN if is_down else Reply(status=404)
        return TO_MAINTENANCE if is_down and hit.path != "/0" else pages[hit.path]

    site = case.site(default=answer)
    case.crawl(site.url("/0"), maxdepth=9)
    yield
    first = case.finished()
    assert first["retryable"] == first["statuses"]["5xx"] + first["failed"] > 1
    is_down.clear()
    assert case.ask("retry")["total_retried"] == first["retryable"]
    assert case.finished(count=2)["retryable"] == 0
    records = [page for page in case.cluster.pages if page["url"].startswith(site.origin)]
    assert sorted(p["url"] for p in records if p["status_code"] != 503) == sorted(whole(site))


@side_by_side
def test_a_site_that_comes_back_with_its_pages_redirecting_is_up_again(case):
    sites = {patience: case.site(default="page") for patience in (0, 15)}
    for patience, site in sites.items():
        case.crawl(site.url("/0"), name=f"before {patience}")
    yield
    for patience, site in sites.items():
        case.finished(f"before {patience}")
        site.default = DOWN
        case.crawl(*numbered(site.origin, 9), name=f"during {patience}", patience=0)
    for patience, site in sites.items():
        assert case.finished(f"during {patience}")["retryable"] == 9
        site.pages |= {path: redirect(f"/en{path}", 302) for path in numbered("", 9)}
        site.default = "page"
        case.crawl(*numbered(site.origin, 9), name=f"after {patience}", patience=patience)
    for patience, site in sites.items():
        moved = {site.url(path): (site.url(f"/en{path}"), 200) for path in numbered("", 9)}
        assert landings(case, f"after {patience}") == moved


@side_by_side
def test_a_seed_that_always_redirects_outlasts_its_targets_trouble(case):
    site = case.site({"/": redirect("/en", 302), "/en": Outage("page", DOWN, 10)})
    case.crawl(site.url())
    yield
    assert landings(case) == {site.url(): (site.url("/en"), 200)}
    assert case.pages()[site.url()]["redirects"] == [site.url()]


@side_by_side
def test_a_redirect_to_a_broken_url_on_a_healthy_site_ends_within_seconds(case):
    site = case.site({"/": html("/old"), "/old": redirect("/new", 302), "/new": Reply("", 500)})
    case.crawl(site.url(), maxdepth=1)
    yield
    finished = case.finished()
    assert landings(case)[site.url("/old")] == (site.url("/new"), 500)
    assert (len(site.fetches("/new")), finished["retryable"]) == (4, 1)
    assert finished["finished_at"] - finished["started_at"] < 20


@side_by_side
def test_a_page_that_a_cache_serves_does_not_vouch_for_the_site_behind_it(case):
    origin = Outage(tree(13), Reply("bad", 502), 25)
    cached = Reply(tree(13)["/0"], headers={"Age": "60", "X-Cache": "HIT"})
    site = case.site({"/0": cached}, default=origin)
    case.crawl(site.url("/0"), maxdepth=9)
    deaf = case.site(
        default=lambda hit: cached if hit.path.partition("?")[0] == "/0" else origin(hit)
    )
    case.crawl(deaf.url("/0"), name="deaf to queries", maxdepth=9)
    yield
    assert landings(case) == whole(site)
    assert landings(case, "deaf to queries") == whole(deaf)


@side_by_side
def test_patience_is_not_outlasted_by_a_retry_after(case):
    site = case.site(default=Outage("page", Reply("", 503, {"Retry-After": "600"}), 999, after=1))
    case.rule(site.address, hits=10, window=1, concurrency=1)
    case.crawl(*numbered(site.origin, 5), patience=3)
    yield
    finished = case.finished()
    assert (finished["pages"], finished["retryable"], len(site.fetches())) == (1, 4, 2)
    assert 3 <= finished["finished_at"] - finished["started_at"] < 10
    assert "asks for 600 s" in case.failures()[site.url("/4")]["detail"]


@side_by_side
def test_a_sitemap_that_may_come_back_has_a_record(case):
    site = case.site({"/": "page", "/sitemap.xml": DOWN})
    case.crawl(site.url(), sitemaps=True, maxdepth=1)
    yield
    assert case.reasons() == {site.url("/sitemap.xml"): "bad_sitemap"}
    assert (case.finished()["retryable"], site.fetches("/status")) == (1, [])
