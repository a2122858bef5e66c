"""One crawl of the odd web, compared with what Chromium and curl make of it at this moment."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import urljoin

import pytest

from tests.odd_web.cases import CASES, START
from tests.odd_web.serving import OddServers
from tests.odd_web.witnesses import browser_for, curl_loads
from tests.support.local import run_crawl

pytestmark = pytest.mark.timeout(240)


class Accounts(NamedTuple):
    shown: dict | None
    curl_loads: bool
    page: dict | None
    failure: dict | None


@pytest.fixture(scope="module")
def accounts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    servers = OddServers(folder)
    with ThreadPoolExecutor() as threads:
        try:
            for name, case in CASES.items():
                servers.serve(name, case)
            urls = {name: origin + START for name, origin in servers.origins.items()}
            trust = {"SSL_CERT_FILE": str(servers.root)}
            arguments = (folder, *urls.values(), "--patience", 0)
            crawl = threads.submit(run_crawl, *arguments, environment=trust, RETRY_TIMES=0)
            curl = threads.submit(lambda: {n: curl_loads(u, servers.root) for n, u in urls.items()})
            with browser_for(servers) as ask:
                asked = ((name, case) for name, case in CASES.items() if not case.refused)
                shown = {name: ask(urls[name], moves=case.moves) for name, case in asked}
            result, loads = crawl.result(), curl.result()
        finally:
            servers.close()
    pages = {page["requested_url"]: page for page in result.pages if page["depth"] == 0}
    failures = {failure["url"]: failure for failure in result.failures}
    return {
        name: Accounts(shown.get(name), loads[name], pages.get(url), failures.get(url))
        for name, url in urls.items()
    }


def as_shown(page):
    is_text = page["body_encoding"] == "text"
    return {
        "url": page["url"],
        "status": page["status_code"],
        "text" if is_text else "base64": page["body"],
        "links": sorted(link["url"] for link in page["links"]),
    }


@pytest.mark.parametrize("name", CASES)
def test_longline_agrees_with_the_browser(accounts, name):
    case, (shown, is_loaded_by_curl, page, failure) = CASES[name], accounts[name]

    if case.refused:
        assert (page, failure and failure["reason"]) == (None, case.refused)
        return
    assert page or failure
    if case.despite_curl or (shown and is_loaded_by_curl):
        assert shown
        assert page, failure["detail"]
    if shown and page:
        found = as_shown(page)
        known = case.instead.copy()
        if "links" in known:
            known["links"] = [urljoin(page["url"], link) for link in known["links"]]
        assert found == {key: shown[key] for key in found} | known


def test_at_least_a_hundred_cases_of_all_kinds_were_compared(accounts):
    compared = [name for name, a in accounts.items() if a.shown and a.curl_loads and a.page]
    print(f"{len(compared)} of {len(CASES)} cases were loaded by all three. The others:")
    for name in sorted(CASES.keys() - compared):
        print(name, dict(zip(Accounts._fields, map(bool, accounts[name]), strict=True)))

    assert len(compared) >= max(100, len(CASES) * 3 // 4)
    assert {name.partition(":")[0] for name in compared} == {n.partition(":")[0] for n in CASES}
