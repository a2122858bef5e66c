// Starts the dashboard, and shows the page that the address names.

import { adoptToken, keyOf, openCrawl } from "./address.js";
import { getToken } from "./api.js";
import { connectControls } from "./controls.js";
import { crawlPage } from "./crawl-page.js";
import { connectDownload } from "./download.js";
import { connectOverview, overviewPage } from "./overview-page.js";
import { refreshIn, watch } from "./poller.js";
import { closeResults, connectResults } from "./results.js";
import { $ } from "./rows.js";
import { connectRunPicker } from "./run-picker.js";
import { connectSignIn } from "./sign-in.js";
import { connectStart } from "./start.js";

let shown = null;

function route() {
  if (adoptToken()) $("#sign-in").close();
  const [left, asked] = [shown, openCrawl()];
  const isSameCrawl = Boolean(left && asked) && keyOf(left) === keyOf(asked);
  shown = asked;
  closeResults();
  for (const id of ["#preview", "#stop", "#reset"]) $(id).close();
  $("#overview").hidden = Boolean(asked);
  $("#crawl").hidden = !asked;
  $("#open-sign-in").hidden = !getToken();
  document.title = asked ? `${asked.crawlid} · Longline` : "Longline";
  watch(asked ? crawlPage(asked, isSameCrawl) : overviewPage());
  if (asked && !isSameCrawl) {
    scrollTo(0, 0);
    $("#crawl-name").focus();
  } else if (left && !asked) {
    const row = [...$("#crawls tbody").rows].find(({ dataset }) => dataset.key === keyOf(left));
    (row?.querySelector("a") ?? $("#crawls h2")).focus();
  }
}

// The second half of a double click, or a key held down, would press whatever took the button's place.
function ignoreRepeats(event) {
  const button = event.target.closest("button");
  const isRepeat = event.repeat ? event.key === "Enter" : event.detail > 1 && !button?.closest(".pager");
  if (button && (isRepeat || (event.type === "click" && button.getAttribute("aria-disabled") === "true"))) {
    event.preventDefault();
    event.stopPropagation();
  }
}

for (const type of ["click", "keydown"]) document.addEventListener(type, ignoreRepeats, { capture: true });
for (const button of document.querySelectorAll(".close")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
document.addEventListener("visibilitychange", () => refreshIn(0));
addEventListener("hashchange", route);
connectSignIn(() => {
  $("#sign-in").close();
  $("#crawl").classList.add("unknown"); // The new token may not reach the crawl that is in sight.
  route();
});
connectOverview();
connectControls();
connectStart();
connectResults();
connectRunPicker();
connectDownload();
route();
