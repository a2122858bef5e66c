"""The dashboard, in Chromium."""

import csv
import json
import os
import re
import signal
import threading
import time
import zipfile
from contextlib import closing
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support import jobs
from tests.support.browser import chromium
from tests.support.cluster import APP
from tests.support.local import json_lines
from tests.support.outage import ALL_DOWN, LOST, PARTLY_DOWN, recover
from tests.support.rest import Rest, cluster_with_rest
from tests.support.site import Reply, Site, html
from tests.support.tracking import TaggingSite
from tests.support.waiting import wait_for

MARKUP = "<img src=x onerror=alert(1)>"
REBOUND = "rebound.test"
PRIVATE = {"/robots.txt": Reply("User-agent: *\nDisallow: /private")}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory):
    """The crawl in `troubled` starts at once, so that its tries pass while other tests run."""
    with (
        cluster_with_rest(kafka_hosts, tmp_path_factory.mktemp("dashboard")) as cluster,
        closing(Site(PARTLY_DOWN | PRIVATE)) as site,
    ):
        with closing(Site()) as refusing:
            name, seeds = "a/b?&#é", [site.url(), site.url("/private"), refusing.url()]
        cluster.crawl(*seeds, crawlid=name, maxdepth=1, patience=0, cookie="login=secret")
        cluster.troubled = name, site, seeds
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


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def address_of(origin, crawlid, **fields):
    return f"{origin}/ui#crawl?{urlencode({'appid': APP, 'crawlid': crawlid, **fields})}"


def fill_form(page, urls, crawlid):
    page.get_by_label("URLs").fill(urls)
    page.get_by_label("App id").fill(APP)
    page.get_by_label("Crawl id").fill(crawlid)


def download(page, **choices):
    button(page, "Download").click()
    for name, value in choices.items():
        page.locator(f"#download [name={name}]").select_option(value)
    with page.expect_download() as saved:
        page.locator("#download .primary").click()
    return saved.value


def states(rest, crawlid):
    answer = rest.get("/crawl", appid=APP, crawlid=crawlid)
    return [] if answer.status == 404 else [crawl["state"] for crawl in answer.data["crawls"]]


def wait_until_archived(cluster, crawlid):
    def names():
        archives = cluster.redis.keys("*:archive")
        return [name.decode() for key in archives for name in cluster.redis.zrange(key, 0, -1)]

    wait_for(lambda: any(f" {crawlid} " in name for name in names()))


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
    expect(page.locator("#urls-error")).to_contain_text("Line 1")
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
    assert [text for text in logged if not re.search("status of 40[04]", text)] == []


def test_it_says_why_each_domain_waits_and_what_has_failed(shared, page, make_site):
    robots = Reply("User-agent: *\nCrawl-delay: 600\nDisallow: /private")
    sites = {
        "rate limit": make_site(default="page"),
        "Crawl-delay": make_site({"/robots.txt": robots}, default="page"),
        "site in trouble": make_site({"/": html("/x"), "/x": Reply("", 429, {"Retry-After": 600})}),
        "ban": make_site(),
    }
    closed = make_site({"/robots.txt": Reply("User-agent: *\nDisallow: /")})
    shared.until(lambda: any(failure["reason"] == "robots" for failure in shared.failures))
    shared.ask(action="domain-update", domain=sites["rate limit"].address, hits=1, window=600)
    shared.ask(action="blacklist-update", domain=sites["ban"].address)
    seeds = [site.url(path) for site in sites.values() for path in ("/", "/1", "/2")]
    shared.crawl(*seeds, closed.url(), crawlid="why", maxdepth=1)
    shared.crawl("http://idle.test/", crawlid="idle", spiderid=MARKUP)

    page.goto(f"{shared.rest.origin}/ui")

    for obstacle, site in sites.items():
        expect(row(page, "domains", site.address).locator(".badge")).to_have_text(obstacle)
    expect(row(page, "failures", closed.url())).to_contain_text("robots in")
    expect(link(row(page, "failures", closed.url()), "why")).to_be_visible()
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
    expect(crawl.locator(".statuses a")).to_have_text(["2xx: 3", "4xx: 1", "5xx: 2", "1 failed"])
    row(page, "crawls", "capped").locator(retry).click()
    expect(page.locator("#notice")).to_contain_text("1 URL can no longer be retried")
    expect(crawl.locator(retry)).to_be_visible()
    link(crawl, "holed").click()
    expect(page.locator("#results tbody tr")).to_have_count(6)
    recover(holed)
    retry.click()

    expect(page.locator("#notice")).to_have_text("Queued 3 URLs of holed again.")
    assert shared.finished("holed", count=2)["retryable"] == 0
    assert sorted(holed.paths()) == LOST
    expect(link(page, "2xx: 7")).to_be_visible()
    expect(page.locator("#results tbody tr")).to_have_count(10)
    expect(row(page, "results", holed.url("/b1"))).to_have_count(1)
    expect(retry).to_have_count(0)


def test_the_token_comes_from_the_address_or_is_asked_for_and_may_be_an_apps(
    shared, page, make_site
):
    rest = Rest(shared, REST_TOKEN="s3+cr/et=", REST_APP_TOKENS="shop=ours")
    site, problem = make_site(default="page"), page.locator("#sign-in .error")
    shared.crawl(site.url(), crawlid="own", appid="shop")
    shared.crawl(site.url(), crawlid="foreign")
    rest.ready()

    page.goto(f"{rest.origin}/ui#token=wrong")
    expect(page.locator("#connection")).to_have_text("Not live")
    expect(problem).to_have_text("The service does not accept that token.")
    for wrong, message in [("", "Enter the token."), ("guess", "not accept"), ("né", "ASCII")]:
        page.get_by_label("REST_TOKEN").fill(wrong)
        button(page, "Continue").click()
        expect(problem).to_contain_text(message)
    page.get_by_label("REST_TOKEN").fill("s3+cr/et=")
    page.get_by_role("button", name="Continue").click()
    expect(page.locator("#connection")).to_have_text("Live")

    page.evaluate("sessionStorage.clear()")
    page.goto("about:blank")
    page.goto(f"{rest.origin}/ui#token=s3+cr/et=")
    expect(page.locator("#connection")).to_have_text("Live")
    assert page.url == f"{rest.origin}/ui"

    button(page, "Change token").click()
    page.get_by_label("REST_TOKEN").fill("ours")
    button(page, "Continue").click()
    expect(page.locator("#warnings")).to_contain_text("shows only that app")
    expect(page.locator("#crawls .name")).to_have_text(["own"])
    expect(page.locator("#throughput")).to_be_hidden()
    button(page, "Start a crawl").click()
    expect(page.get_by_label("App id")).to_have_value("shop")
    button(page, "Cancel").click()
    link(page, "own").click()
    expect(page.locator("#crawl-state")).to_have_text("finished")
    assert [r["url"] for r in json_lines(download(page).path().read_bytes())] == [site.url()]
    page.goto(address_of(rest.origin, "foreign"))
    expect(page.locator("#warnings")).to_contain_text("reaches only that app's crawls")
    expect(page.locator("#results")).to_be_hidden()
    foreign, ours = {"appid": APP, "crawlid": "foreign"}, {"Authorization": "Bearer ours"}
    assert rest.post("/crawl/reset", foreign, ours).status == 403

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
    page.get_by_role("searchbox").fill(f"{APP} broad")
    expect(row(page, "crawls", "broad").locator(".number").last).to_have_text("100,000")


def test_the_form_offers_the_running_spiders_and_sends_a_job_its_arguments(shared, page, make_site):
    site = make_site({"/0": "page", "/1": "page"})
    worker = shared.add_worker("--spider=plain", cwd=jobs.PROJECT, JOBS_OUT=shared.directory)
    page.goto(f"{shared.rest.origin}/ui/")
    page.get_by_role("button", name="Start a crawl").click()
    expect(page.locator("#spiders option[value=plain]")).to_be_attached()
    page.get_by_label("Spider", exact=True).fill("plain")
    expect(page.get_by_label("Depth")).to_have_value("")
    page.get_by_label("Crawl id", exact=True).fill("job")
    page.get_by_label("Arguments").fill("count")
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator("#args-error")).to_contain_text("name=value")
    page.get_by_label("Arguments").fill(f"origin={site.origin}\n count = 3\n")
    page.get_by_role("button", name="Start", exact=True).click()

    assert (shared.finished("job")["items"], sorted(site.paths())) == (2, ["/0", "/1", "/2"])
    assert page.request.get(f"{shared.rest.origin}/spiders").json()["data"] == ["link", "plain"]
    worker.stop()
    link(row(page, "crawls", "job"), "4xx: 1").click()
    expect(page.locator("#results .url")).to_have_text([site.url("/2")])
    expect(page.locator("#command")).to_contain_text('"count":"3"')
    link(page, "2 items").click()
    button(row(page, "results", '{"path":"1"}'), "Preview").click()
    expect(page.locator("#preview pre")).to_contain_text('"path": "1"')


def test_a_row_shows_what_went_wrong_and_leads_to_each_url_and_its_cause(shared, page):
    name, site, seeds = shared.troubled
    shared.crawl(site.url("/private"), crawlid="forbidden")
    shared.crawl(site.url("/missing"), crawlid="missing")
    page.goto(f"{shared.rest.origin}/ui")
    crawl, urls = row(page, "crawls", name), page.locator("#results .url")
    causes = {
        "4xx: 1": {site.url("/missing"): "404.*Not Found"},
        "5xx: 2": {
            site.url("/b"): "502.*Bad Gateway",
            site.url("/new"): "redirected from .*/moved",
        },
        "2 failed": {site.url("/c"): "^connection", seeds[-1]: "^robots_unreachable"},
        "1 skipped": {site.url("/private"): "robots.txt does not allow it"},
    }

    expect(crawl.locator(".badge")).to_have_text("finished with errors")
    for other in ("forbidden", "missing"):
        expect(row(page, "crawls", other).locator(".badge")).to_have_text("no good page")
    for label, expected in causes.items():
        link(crawl, label).click()
        expect(urls).to_have_count(len(expected))
        for url, cause in expected.items():
            expect(row(page, "results", url)).to_contain_text(re.compile(cause))
        page.go_back()
    page.go_forward()
    page.reload()

    expect(urls).to_have_text([site.url("/private")])
    expect(page.locator("#crawl-name")).to_have_text(name)
    expect(page.locator("#command dd")).to_have_text(["\n".join(seeds), "1", "0", "***"])
    page.goto(address_of(shared.rest.origin, "never"))
    expect(page.locator("#warnings")).to_contain_text("There is no such crawl.")


def test_it_pages_through_a_crawl_as_it_runs_and_finds_errors_far_into_it(shared, page, make_site):
    gate, note = threading.Event(), page.locator("#results-note")
    site = make_site(default="page")
    late = make_site(default=lambda _: gate.wait(60) and Reply("gone", 404))
    missing = [late.url(f"/{n}") for n in range(60)]
    shared.crawl(*(site.url(f"/{n}") for n in range(2_100)), *missing, crawlid="large")
    page.goto(address_of(shared.rest.origin, "large", show="4xx"))

    def urls(expected):
        expect(note).to_have_text(expected)
        return page.locator("#results .url").all_inner_texts()

    assert urls("None yet.") == []
    link(page, "2,100 pages").click()
    first = urls("1\u201350 of 2,100.")
    button(page, "Next").click()
    second = urls("51\u2013100 of 2,100.")
    button(page, "Next").click()
    assert len({*first, *second, *urls("101\u2013150 of 2,100.")}) == 150
    button(page, "Previous").click()
    assert urls("51\u2013100 of 2,100.") == second
    assert download(page).suggested_filename == "large-partial.jsonl"
    page.go_back()
    gate.set()

    found = urls("1\u201350 of 60.")
    button(page, "Next").click()
    assert sorted(found + urls("51\u201360 of 60.")) == sorted(missing)
    expect(button(page, "Next")).to_be_disabled()
    answers = shared.rest.read_all(
        "/crawl/pages", appid=APP, crawlid="large", status="4xx", limit=7
    )
    assert sorted(r["url"] for answer in answers for r in answer["records"]) == sorted(missing)
    assert max(len(answer["records"]) for answer in answers) == 7
    assert sum(answer["passed_over"] for answer in answers) == 2_100


def test_a_screen_that_filled_as_the_crawl_ran_keeps_its_rows_and_their_digits(
    shared, page, make_site
):
    site, note, attrs = make_site(default="page"), page.locator("#results-note"), {"id": 2**63 + 1}

    def add(numbers, expected):
        shared.crawl(*(site.url(f"/{n}") for n in numbers), crawlid="grown", attrs=attrs)
        expect(note).to_have_text(expected)

    def press(name, expected):
        button(page, name).click()
        expect(note).to_have_text(expected)
        return page.locator("#results .url").all_inner_texts()

    page.goto(address_of(shared.rest.origin, "grown"))
    add(range(30), "1\u201330 of 30.")
    add(range(30, 60), "1\u201350 of 60.")
    first = page.locator("#results .url").all_inner_texts()
    add(range(60, 120), "1\u201350 of 120.")
    second = press("Next", "51\u2013100 of 120.")
    third = press("Next", "101\u2013120 of 120.")

    assert len({*first, *second, *third}) == 120
    assert press("Previous", "51\u2013100 of 120.") == second
    assert press("Previous", "1\u201350 of 120.") == first
    expect(page.locator("#command")).to_contain_text(str(attrs["id"]))


def test_crawled_content_is_shown_as_text_and_never_runs(shared, page, make_site):
    script = "<script>fetch('/ran')</script><img src=/ran>"
    body = f"<title>{MARKUP.replace('<', '&lt;')}</title>{script}<h1>Top</h1>"
    binary = Reply(bytes(range(256)), headers={"Content-Type": "application/pdf"})
    site = make_site({"/": body + "<p>Some more words.</p>" * 20_000, "/file": binary})
    shared.crawl(
        site.url(), site.url("/file"), crawlid="shown", formats=["body", "markdown", "raw"]
    )
    shared.finished("shown")
    with page.expect_response(re.compile("crawl/pages")) as listing:
        page.goto(address_of(shared.rest.origin, "shown"))

    assert len(listing.value.body()) < 40_000
    expect(row(page, "results", site.url())).to_contain_text(MARKUP)
    button(row(page, "results", site.url("/file")), "Preview").click()
    expect(page.locator("#preview")).to_contain_text("This body is not text.")
    button(page, "Close").click()
    button(row(page, "results", site.url()), "Preview").click()
    expect(page.locator("#preview pre")).to_contain_text(["# Top", script, "text/html"])
    expect(page.locator("#preview summary").first).to_have_text("Markdown (only its start)")
    assert (page.locator("img").count(), page.locator("script").count()) == (1, 1)
    assert sorted(site.paths()) == ["/", "/file"]

    site.pages["/"] = "visited"
    with page.expect_popup() as popup:
        link(page.locator("#preview"), site.url()).click()
    expect(popup.value.locator("body")).to_have_text("visited")
    assert popup.value.evaluate("[opener, document.referrer]") == [None, ""]
    are_links = page.evaluate(
        """async (urls) => {
            const { outsideLink } = await import("./ui/rows.js");
            return urls.map((url) => outsideLink(url) instanceof Node);
        }""",
        [
            "HTTPS://a.test/",
            "javascript:alert(1)//http://a.test/",
            "data:,x",
            "//a.test",
            "http://",
        ],
    )
    assert are_links == [True, False, False, False, False]


def test_a_download_is_whole_or_says_that_it_is_not(shared, page, make_site):
    site, saved = make_site(PRIVATE, default="<h1>Title</h1><p>Words.</p>"), []
    urls = sorted(site.url(f"/{n}") for n in range(30))
    earlier = set(shared.redis.keys("*results:*:crawled"))
    shared.crawl(*urls, site.url("/private"), crawlid="saved", formats=["markdown"])
    shared.finished("saved")
    indexes = set(shared.redis.keys("*results:*:crawled")) - earlier

    def break_off_exports(hit):
        if not hit.path.startswith("/crawl/export"):
            answer = shared.rest.request("GET", hit.path)
            content = json.dumps(answer.body) if isinstance(answer.body, dict) else answer.body
            return Reply(content, answer.status, {"Content-Type": answer.headers["Content-Type"]})
        head = 'Transfer-Encoding: chunked\r\nContent-Disposition: attachment; filename="a.jsonl"'
        hit.stream.write(f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n3\r\n{{}}\n\r\n".encode())
        return None

    page.on("download", lambda file: saved.append(file.suggested_filename))
    page.goto(address_of(make_site(default=break_off_exports).origin, "saved"))
    button(page, "Download").click()
    expect(page.locator("option[value='warc.gz']")).to_be_disabled()
    button(page, "Save the file").click()
    expect(page.locator("#download .error")).to_contain_text("broke off")

    page.goto(address_of(shared.rest.origin, "saved"))
    assert sorted(r["url"] for r in json_lines(download(page).path().read_bytes())) == urls
    with zipfile.ZipFile(download(page, format="markdown.zip").path()) as files:
        assert sum(name.endswith(".md") for name in files.namelist()) == 30
    table = download(page, failures="true", format="csv").path().read_text()
    assert [failure["reason"] for failure in csv.DictReader(table.splitlines())] == ["robots"]

    # As CRAWL_RETENTION would, and to this crawl alone. The list's head counts what it has lost.
    (index,) = [key for key in indexes if shared.redis.llen(key) == 31]
    shared.redis.ltrim(index, 10, -1)
    shared.redis.lset(index, 0, 10)
    page.reload()
    expect(page.locator("#results-note")).to_contain_text("10 records of this crawl can no longer")
    button(page, "Download").click()
    button(page, "Save the file").click()
    expect(page.locator("#download-partial")).to_contain_text("have expired")
    with page.expect_download() as rest:
        button(page, "Save a partial file").click()
    assert len(json_lines(rest.value.path().read_bytes())) == 20
    assert saved == ["saved.jsonl", "saved.zip", "saved-failures.csv", "saved-partial.jsonl"]


def test_the_form_says_by_each_field_what_is_wrong_with_it(shared, page, make_site):
    url = make_site().url()
    shared.ask(crawlid="taken", url=url, spiderid="idle")
    page.goto(f"{shared.rest.origin}/ui")
    button(page, "Start a crawl").click()

    for label, text, message in [
        ("URLs", " \n", "Enter at least one URL."),
        ("URLs", f"{url}\n\nftp://a.test/", "Line 3: only http and https URLs can be crawled."),
        ("URLs", f"{url}\n{url}a {url}b", "Line 2 seems to hold more than one URL."),
        ("URLs", f"{url}a,{url}b", "Line 1 seems to hold more than one URL."),
        ("Crawl id", "   ", "Enter a crawl id."),
        ("App id", "ab", "Use 3 to 40 characters."),
        ("Most pages", "0", "Enter a whole number, 1 or more."),
        ("Crawl id", "taken", "This id is taken by a crawl that is under way."),
    ]:
        fill_form(page, url, "refused")
        page.get_by_label("Most pages").fill("1")
        page.get_by_label(label).fill(text)
        button(page, "Start").click()
        expect(page.get_by_label(label)).to_have_accessible_description(
            re.compile(re.escape(message))
        )
        expect(page.get_by_label(label)).to_be_focused()
        expect(page.locator("#start .error:not(:empty)")).to_have_count(1)

    shared.ask(action="stop", crawlid="refused")
    assert (states(shared.rest, "refused"), states(shared.rest, "taken")) == ([], ["running"])
    assert shared.ask(action="stop", crawlid="taken")["total_purged"] == 1


def test_a_capped_crawl_says_so_and_the_next_form_is_fresh(shared, page, make_site):
    site = make_site(default="<p>Words.</p>")
    page.goto(f"{shared.rest.origin}/ui")
    button(page, "Start a crawl").click()
    fill_form(page, "\n".join(site.url(f"/{n}") for n in range(5)), "short")
    page.get_by_label("Most pages").fill("2")
    page.get_by_label("Body").uncheck()
    page.get_by_label("Text").check()
    button(page, "Start").click()

    expect(row(page, "crawls", "short").locator(".badge")).to_have_text("capped")
    expect(row(page, "crawls", "short")).to_contain_text("3 URLs dropped by its page cap")
    shared.finished("short")
    assert [p.get("text") for p in shared.pages if p["crawlid"] == "short"] == ["Words."] * 2
    button(page, "Start a crawl").click()
    expect(page.get_by_label("Most pages")).to_have_value("")
    expect(page.get_by_label("Text")).not_to_be_checked()
    expect(page.get_by_label("Crawl id")).to_have_value(re.compile("crawl-"))


def test_cancel_during_a_slow_start_leaves_no_crawl_running(shared, page, make_site):
    url, held = make_site().url(), []
    page.goto(f"{shared.rest.origin}/ui")

    def cancel_during(pattern):
        page.route(re.compile(pattern), lambda route: held.append(route), times=1)
        button(page, "Start a crawl").click()
        fill_form(page, url, "undone")
        page.get_by_label("Spider", exact=True).fill("idle")
        button(page, "Start").click()
        wait_for(lambda: page.title() and held)
        button(page, "Cancel").click()

    cancel_during(r"/crawl\?")
    expect(page.locator("#notice")).to_have_text("Cancelled. Nothing was started.")
    held.pop().continue_()
    cancel_during("/feed")
    expect(page.locator("#start-status")).to_contain_text("has been sent already")
    held.pop().continue_()

    expect(page.locator("#start-status")).to_contain_text(
        "undone had started, and has been stopped"
    )
    expect(page.get_by_label("URLs")).to_have_value(url)
    assert shared.finished("undone")["seeds"] == 1
    assert states(shared.rest, "undone") == ["stopped"]


def test_a_tracked_schedule_shows_each_runs_changes_and_can_be_held_and_ended(shared, page):
    name, results = f"t{MARKUP}", page.locator("#results tbody tr")
    with closing(TaggingSite({"/": html("/a", "/b"), "/a": "1", "/b": "2"})) as site:

        def run(number, **fields):
            options = {"track": True, "scope": "domain", "maxdepth": 1} | fields
            shared.crawl(site.url(), crawlid=name, **options)
            shared.finished(name, run=number)

        page.goto(f"{shared.rest.origin}/ui")
        button(page, "Start a crawl").click()
        fill_form(page, site.url(), name)
        page.get_by_label("Track changes").check()
        page.get_by_label("Schedule").fill("daily")
        button(page, "Start").click()
        expect(page.locator("#schedule-error")).to_contain_text("or a cron line")
        page.get_by_label("Schedule").fill("7200")
        button(page, "Start").click()
        shared.finished(name, run=1)
        run(2)
        crawl = row(page, "crawls", name)
        expect(crawl).to_contain_text(re.compile(r"run 2.*every 2 h · next run: in 1\d\d min"))
        expect(crawl.locator(".statuses")).to_have_text("3 same")
        expect(crawl.locator(".badge")).to_have_text("finished")

        link(crawl, name).click()
        expect(page.locator("#results-note")).to_have_text("None.")
        site.pages["/a"] = "edited"
        del site.pages["/b"]
        run(3, maxdepth=2)
        expect(results).to_have_count(2)
        expect(row(page, "results", site.url("/a")).locator(".badge")).to_have_text("changed")
        expect(row(page, "results", site.url("/b")).locator(".badge")).to_have_text("removed")
        expect(page.locator("#crawl-state")).to_have_text("finished")
        expect(page.locator("#crawl-notice")).to_contain_text("differs from the last in maxdepth")
        page.locator("#run").select_option("1")
        expect(results.locator(".badge")).to_have_text(["new"] * 3)
        run(4, maxdepth=2)
        expect(page.locator("#crawl-series")).to_contain_text("2 same (run 4, done at ")
        assert [r["run"] for r in json_lines(download(page).path().read_bytes())] == [1] * 3
        expect(results).to_have_count(3)

    button(page, "Pause").click()
    expect(page.locator("#crawl-state")).to_have_text("paused")
    button(page, "Resume").click()
    expect(page.locator("#crawl-state")).to_have_text("finished")
    button(page, "Stop").click()
    expect(page.locator("#stop").get_by_text("This ends its schedule")).to_be_visible()
    button(page, "Stop the crawl").click()
    expect(page.locator("#notice")).to_have_text(f"Stopped {name}, and ended its schedule.")
    expect(page.locator("#crawl-series dt")).to_have_text(["Run", "Last run", "Remembers"])
    assert page.locator("img").count() == 1


def test_a_crawl_whose_run_is_no_longer_kept_can_be_found_and_forgotten(shared, page, make_site):
    url = make_site(default="page").url()
    shared.crawl(url, crawlid="kept", track=True, schedule="@yearly", dedupe_timeout=0.01)
    wait_until_archived(shared, "kept")
    # As CRAWL_RETENTION would, and to this crawl alone.
    (key,) = shared.redis.keys("*:archive")
    (member,) = [own for own in shared.redis.zrange(key, 0, -1) if b" kept " in own]
    shared.redis.zadd(key + b"d", {member.split()[-1]: 1})
    page.goto(f"{shared.rest.origin}/ui")

    link(row(page, "crawls", "kept"), "kept").click()
    expect(page.locator("#results-note")).to_contain_text("results are no longer kept")
    expect(page.locator("#crawl-series")).to_contain_text(re.compile("@yearly.*1 new.*1 page"))
    button(page, "Pause").click()
    expect(page.locator("#crawl-state")).to_have_text("paused")
    button(page, "Forget").click()
    button(page, "Forget the pages").click()
    expect(page.locator("#warnings")).to_contain_text("There is no such crawl.")


def test_a_double_click_on_pause_pauses(shared, page, make_site):
    shared.ask(crawlid="twice", url=make_site().url(), spiderid="idle")
    page.goto(f"{shared.rest.origin}/ui")
    crawl, posted, held = row(page, "crawls", "twice"), [], []
    page.route("**/crawl/pause", lambda route: held.append(route), times=1)
    page.on("request", lambda request: request.post_data and posted.append(request.url))

    button(crawl, "Pause").click()
    page.keyboard.press("Enter")
    wait_for(lambda: page.title() and held).pop().continue_()
    button(crawl, "Resume").click(trial=True)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    button(crawl, "Stop").click()
    button(page, "Stop the crawl").click()

    expect(crawl.locator(".badge")).to_have_text("stopped")
    assert [url.rpartition("/")[2] for url in posted] == ["pause", "stop"]


def test_a_stall_is_marked_and_followed_by_prompt_refreshes(shared, page):
    page.goto(f"{shared.rest.origin}/ui")
    expect(page.locator("#connection")).to_have_text("Live")
    os.kill(shared.rest.service.pid, signal.SIGSTOP)
    try:
        expect(page.locator("#connection")).to_have_text("Stale", timeout=10_000)
    finally:
        os.kill(shared.rest.service.pid, signal.SIGCONT)

    expect(page.locator("#connection")).to_have_text("Live")
    page.wait_for_event("request", timeout=10_000)


def test_part_of_an_id_finds_live_and_archived_crawls_and_leaves_the_totals(
    shared, page, make_site
):
    url = make_site(default="page").url()
    shared.crawl(url, crawlid="Old-Needle", dedupe_timeout=0.01)
    shared.crawl(url, crawlid="needles", spiderid="idle")
    shared.crawl(url, crawlid="haystack", spiderid="idle")
    wait_until_archived(shared, "Old-Needle")
    page.goto(f"{shared.rest.origin}/ui")

    page.get_by_role("searchbox").fill("nEEd")
    expect(page.locator("#crawls .name")).to_have_text(["needles", "Old-Needle"])
    expect(page.locator("#crawl-count")).to_have_text("2 matching")
    assert shared.rest.get("/crawls", search="old- test", appid=APP).data["total"] == 1
    page.get_by_role("searchbox").fill("no such")
    expect(page.locator("#crawls .empty")).to_have_text("No crawl has “no such” in its ids.")
    expect(page.locator("#queued")).to_have_text(re.compile("[1-9]"))
    expect(page.locator("#domains td").first).to_be_visible()
    page.get_by_role("searchbox").fill("old-n")
    link(page, "Old-Needle").click()
    expect(page.locator("#results .url")).to_have_text([url])
    expect(page.locator("#command")).to_contain_text(url)


def test_it_works_in_a_narrow_window_with_the_keyboard_alone(shared, page, make_site):
    name, site = "narrow" + "w" * 34, make_site(default="page")
    shared.ask(action="domain-update", domain=site.address, hits=2, window=600, scale=1)
    shared.crawl(*(site.url(f"/{n}" + "x" * 200) for n in range(4)), crawlid=name)
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(f"{shared.rest.origin}/ui")
    crawl = row(page, "crawls", name)

    def tab_to(target):
        expect(target).to_be_enabled()
        for _ in range(20):
            if target.evaluate("(node) => node === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {target}")

    def press(target):
        tab_to(target)
        page.keyboard.press("Enter")

    tab_to(page.get_by_role("searchbox"))
    page.keyboard.type("narrow")
    expect(page.locator("#crawls .name")).to_have_text([name])
    press(button(crawl, "Pause"))
    expect(button(crawl, "Resume")).to_be_focused()
    crawl.scroll_into_view_if_needed()
    for part in (link(crawl, name), button(crawl, "Resume"), button(crawl, "Stop")):
        expect(part).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    press(button(crawl, "Stop"))
    press(button(page, "Stop the crawl"))
    expect(link(crawl, name)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#crawl-name")).to_be_focused()
    expect(page.locator("#crawl-progress")).to_contain_text("dropped when it was stopped")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.keyboard.press("Shift+Tab")
    press(link(page, "← All crawls"))
    expect(link(crawl, name)).to_be_focused()


def test_without_kafka_a_stopped_crawl_stays_and_its_page_says_where_results_are(cluster, page):
    cluster.settings |= {"KAFKA_HOSTS": "", "LEASE_TIMEOUT": 1}
    rest, ids = Rest(cluster), {"appid": APP, "crawlid": "plain"}
    cluster.spawn("redis-monitor").wait_until_ready()
    assert rest.ready().post("/feed", ids | {"url": "http://idle.test/"}).status == 200
    assert rest.post("/crawl/stop", ids).status == 200
    wait_until_archived(cluster, "plain")

    page.goto(f"{rest.origin}/ui")
    link(page, "plain").click()

    expect(page.locator("#crawl-state")).to_have_text("stopped")
    expect(page.locator("#results-note")).to_contain_text("without Kafka")
    expect(button(page, "Download")).to_be_hidden()
