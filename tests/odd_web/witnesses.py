"""Asking Chromium and the curl program about a URL."""

import subprocess
from contextlib import contextmanager

from playwright.sync_api import Error

from tests.support.browser import chromium

_DESCRIBE = """async patience => {
  const pause = ms => new Promise(done => setTimeout(done, ms));
  while (document.readyState == 'loading') {
    if (performance.now() > 2000) return null;  // One that is cut short stays like this.
    await pause(2);
  }
  if (patience) await pause(patience);
  if (location.protocol == 'chrome-error:') return null;
  const data = await fetch(location.href).then(answer => answer.arrayBuffer()).catch(() => null);
  if (!data) return null;
  const bytes = new Uint8Array(data);
  const own = [...document.querySelectorAll('a[href], area[href], frame[src], iframe[src]')]
    .filter(node => node.getAttribute('src') !== '')
    .map(node => node.src ?? (node.href.baseVal ? new URL(node.href.baseVal, node.baseURI).href
                                                : node.href))
    .filter(url => url.startsWith(location.origin));
  return {
    url: location.href.split('#')[0],
    status: performance.getEntriesByType('navigation')[0].responseStatus,
    text: new TextDecoder(document.characterSet).decode(bytes),
    base64: document.contentType.startsWith('image/') && btoa(String.fromCharCode(...bytes)),
    links: [...new Set(own.map(url => url.split('#')[0]))].sort(),
  };
}"""
_MS_TO_REFRESH = 400


@contextmanager
def browser_for(servers):
    """Yields a function from a URL to what Chromium shows there, or to None.

    Its resolver refuses every name and address but those of the servers.
    """
    own = "".join(f", EXCLUDE {address}" for address in servers.addresses)
    with chromium(
        f"--host-resolver-rules=MAP * ~NOTFOUND{own}",
        f"--ignore-certificate-errors-spki-list={','.join(servers.key_hashes)}",
        "--disable-site-isolation-trials",
        "--renderer-process-limit=1",
    ) as browser:
        context = browser.new_context(accept_downloads=False)
        tab = context.new_cdp_session(context.new_page())  # Playwright's own calls cost more.

        def describe(patience):
            call = {"expression": f"({_DESCRIBE})({patience})", "awaitPromise": True}
            reply = tab.send("Runtime.evaluate", call | {"returnByValue": True})
            assert "exceptionDetails" not in reply, reply
            return reply["result"].get("value")

        def ask(url, *, moves):
            if tab.send("Page.navigate", {"url": url}).get("errorText"):
                return None
            try:
                return describe(_MS_TO_REFRESH * moves)
            except Error:  # A refresh took the page away.
                return describe(0)

        yield ask


def curl_loads(url, authority):
    options = ["-q", "--silent", "--location", "--compressed", "--noproxy", "*", "--max-time", "10"]
    options += ["--cacert", authority] if url.startswith("https:") else []
    return subprocess.run(["curl", *options, url], capture_output=True).returncode == 0
