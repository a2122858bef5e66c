"""The dashboard, in Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support import jobs
from tests.support.browser import chromium
from tests.support.cluster import APP
from tests.support.outage import ALL_DOWN, LOST, PARTLY_DOWN, recover
from tests.support.rest import Rest, cluster_with_rest
from tests.support.site import Reply, html

MARKUP = "<img src=x onerror=alert(1)>"
REBOUND = "rebound.test"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory):
    with cluster_with_rest(kafka_hosts, tmp_path_factory.mktemp("dashboard")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def browser():
    with chromium(f"--host-resolver-rules=MAP {REBOUND} 127.0.0.1") as browser:
        yield browser


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert errors == []


def row(page, table, text):
    return page.locator(f"#{table} tbody tr").filter(has=page.get_by_text(text, exact=True))


def endless(hit):
    return html(f"{hit.path}a", f"{hit.path}b")


def test_an_operator_starts_pauses_resumes_and_stops_a_crawl(shared, page, make_site):
    site, requested, logged = make_site(default=endless), [], []
    shared.ask(action="domain-update", domain=site.address, hits=10, window=1)
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: logged.append(message.text))
    page.goto(f"{shared.rest.origin}/ui/")

    page.get_by_role("button", name="Start a crawl").click()
    page.get_by_label("URLs").fill("ftp://a.test/")
    page.get_by_label("Crawl id", exact=True).fill(MARKUP)
    page.get_by_label("Depth").fill("30")
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator("#start .error")).to_contain_text("urls[0]")
    page.get_by_label("URLs").fill(f" {site.url()}\n\n")
    page.get_by_role("button", name="Start", exact=True).click()

    crawl = row(page, "crawls", MARKUP)
    expect(crawl.locator(".badge")).to_have_text("running")
    expect(page.locator("#rate")).to_have_text(re.compile("[1-9]"))
    expect(page.locator("#plot .curve")).to_have_attribute("points", re.compile(r"\d \d"))
    crawl.get_by_role("button", name="Pause").click()
    expect(crawl.locator(".badge")).to_have_text("paused")
    crawl.get_by_role("button", name="Stop").click()
    page.get_by_role("button", name="Cancel").click()
    crawl.get_by_role("button", name="Resume").click()
    expect(crawl.locator(".badge")).to_have_text("running")
    crawl.get_by_role("button", name="Stop").click()
    page.get_by_role("button", name="Stop the crawl").click()

    expect(page.locator("#notice")).to_have_text(f"Stopped {MARKUP}.")
    assert shared.finished(MARKUP)["reason"] == "stopped"
    assert page.locator("img").count() == 1
    assert [url for url in requested if not url.startswith(shared.rest.origin)] == []
    assert [text for text in logged if "400" not in text] == []


def test_it_says_why_each_domain_waits_and_what_has_failed(shared, page, make_site):
    robots = Reply("User-agent: *\nCrawl-delay: 600\nDisallow: /private")
    sites = {
        "rate limit": make_site(default="page"),
        "Crawl-delay": make_site({"/robots.txt": robots}, default="page"),
        "site in trouble": make_site({"/": html("/x"), "/x": Reply("", 429, {"Retry-After": 600})}),
        "ban": make_site(),
    }
    closed = make_site({"/robots.txt": Reply("User-agent: *\nDisallow: /")})
    shared.ask(action="domain-update", domain=sites["rate limit"].address, hits=1, window=600)
    shared.ask(action="blacklist-update", domain=sites["ban"].address)
    seeds = [site.url(path) for site in sites.values() for path in ("/", "/1", "/2")]
    shared.crawl(*seeds, closed.url(), crawlid="why", maxdepth=1)
    shared.crawl("http://idle.test/", crawlid="idle", spiderid=MARKUP)

    page.goto(f"{shared.rest.origin}/ui")

    for obstacle, site in sites.items():
        expect(row(page, "domains", site.address).locator(".badge")).to_have_text(obstacle)
    expect(row(page, "failures", "robots")).to_contain_text(closed.url())
    expect(row(page, "nodes", "link worker")).to_contain_text("ready")
    expect(page.locator("#warnings")).to_contain_text(f"no worker runs: {MARKUP}")


def test_it_names_an_awaited_site_and_retries_a_crawl_with_holes(shared, page, make_site):
    down, holed = make_site(ALL_DOWN), make_site(PARTLY_DOWN)
    shared.crawl(down.url(), crawlid="awaiting", patience=600)
    shared.crawl(holed.url(), crawlid="holed", maxdepth=2, patience=0)
    shared.crawl(holed.url("/b"), crawlid="capped", max_pages=1, patience=0)
    page.goto(f"{shared.rest.origin}/ui")
    crawl, retry = row(page, "crawls", "holed"), page.get_by_role("button", name="Retry")

    expect(row(page, "crawls", "awaiting")).to_contain_text(f"for {down.origin} (it answers 502)")
    expect(crawl.locator(".statuses span")).to_have_text(["2xx: 3", "4xx: 1", "5xx: 2"])
    row(page, "crawls", "capped").locator(retry).click()
    expect(page.locator("#notice")).to_contain_text("1 URL can no longer be retried")
    expect(crawl.locator(retry)).to_be_visible()
    recover(holed)
    crawl.locator(retry).click()

    expect(page.locator("#notice")).to_have_text("Queued 3 URLs of holed again.")
    assert shared.finished("holed", count=2)["retryable"] == 0
    assert sorted(holed.paths()) == LOST
    expect(crawl.locator(".statuses span").first).to_have_text("2xx: 7")
    expect(crawl.locator(retry)).to_have_count(0)


def test_the_token_comes_from_the_address_or_is_asked_for(shared, page):
    rest = Rest(shared, REST_TOKEN="s3+cr/et=").ready()

    page.goto(f"{rest.origin}/ui#token=wrong")
    expect(page.locator("#connection")).to_have_text("Not live")
    page.get_by_label("REST_TOKEN").fill("s3+cr/et=")
    page.get_by_role("button", name="Continue").click()
    expect(page.locator("#connection")).to_have_text("Live")

    page.evaluate("sessionStorage.clear()")
    page.goto("about:blank")
    page.goto(f"{rest.origin}/ui#token=s3+cr/et=")
    expect(page.locator("#connection")).to_have_text("Live")
    assert page.url == f"{rest.origin}/ui"

    rest.service.stop()
    expect(page.locator("#warnings")).to_have_text("The REST service does not answer.")


def test_another_sites_page_can_neither_command_nor_read_nor_frame_it(shared, page, make_site):
    origin = shared.rest.origin
    other = make_site({"/": f'<iframe src="{origin}/ui"></iframe>'})
    command = {"appid": "foreign", "crawlid": "c", "spiderid": "idle"}
    page.goto(other.url())

    outcomes = page.evaluate(
        """async ([origin, command]) => {
            const post = {method: "POST", body: JSON.stringify(command)};
            const headers = {"Content-Type": "application/json"};
            const tries = await Promise.allSettled([
                fetch(`${origin}/feed`, {...post, headers}),
                fetch(`${origin}/feed`, {...post, headers, mode: "no-cors"}),
                fetch(`${origin}/crawls`),
            ]);
            return tries.map((outcome) => outcome.status);
        }""",
        [origin, command],
    )

    assert outcomes == ["rejected"] * 3
    assert page.frames[1].url.startswith("chrome-error:")
    assert page.goto(f"http://{REBOUND}:{shared.rest.port}/crawls").status == 403
    shared.ask(action="info")
    assert shared.rest.get("/crawls", appid="foreign").data["total"] == 0


@pytest.mark.long
def test_it_stays_quick_with_100_000_domains_and_3_000_crawls(cluster, page):
    rest = Rest(cluster)
    cluster.start(workers=0)
    for start in range(0, 100_000, 20_000):
        urls = (f"http://site{n}.test/" for n in range(start, start + 20_000))
        cluster.crawl(*urls, crawlid="broad")
    cluster.send(*({"crawlid": f"c{n}", "url": f"http://own{n}.test/"} for n in range(2_999)))
    cluster.ask(action="info", crawlid="c0", timeout=100)

    def seconds(call):
        started = time.monotonic()
        call()
        return time.monotonic() - started

    def load():
        page.goto(f"{rest.origin}/ui")
        page.locator("#crawls td").first.wait_for()

    rest.ready()
    overview = sorted(seconds(lambda: rest.get("/overview").data) for _ in range(5))[2]
    loading = sorted(seconds(load) for _ in range(3))[1]
    size = int(rest.get("/overview").headers["Content-Length"])
    print(f"overview: {overview:.3f} s, {size:,} bytes; page load: {loading:.3f} s")

    assert overview < 2
    assert size < 100_000
    expect(page.locator("#crawl-count")).to_have_text("50 of 3,000")
    expect(page.locator("#queued")).to_have_text("102,999")
    expect(page.locator("#domains tbody tr")).to_have_count(20)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#crawls tbody tr")).to_have_count(100)
    page.get_by_label("Show only this app id").fill(APP)
    page.get_by_label("Show only this crawl id").fill("broad")
    expect(row(page, "crawls", "broad").locator(".number").last).to_have_text("100,000")


def test_the_form_offers_the_running_spiders_and_sends_a_job_its_arguments(shared, page, make_site):
    site = make_site(default="page")
    worker = shared.add_worker("--spider=plain", cwd=jobs.PROJECT, JOBS_OUT=shared.directory)
    page.goto(f"{shared.rest.origin}/ui/")
    page.get_by_role("button", name="Start a crawl").click()
    expect(page.locator("#spiders option[value=plain]")).to_be_attached()
    page.get_by_label("Spider", exact=True).fill("plain")
    page.get_by_label("Crawl id", exact=True).fill("job")
    page.get_by_label("Arguments").fill("count")
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator("#start .error")).to_contain_text("name=value")
    page.get_by_label("Arguments").fill(f"origin={site.origin}\n count = 2\n")
    page.get_by_role("button", name="Start", exact=True).click()

    assert (shared.finished("job")["items"], sorted(site.paths())) == (2, ["/0", "/1"])
    assert page.request.get(f"{shared.rest.origin}/spiders").json()["data"] == ["link", "plain"]
    worker.stop()
