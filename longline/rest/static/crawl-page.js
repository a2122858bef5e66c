// One crawl's page: its state, its totals and its command, above its results.

import { addressOf } from "./address.js";
import { callIfFound, withQuery } from "./api.js";
import { actionButtons, listLink, listsOf, progress, stateBadge } from "./crawl-state.js";
import { offerDownload } from "./download.js";
import { count, moment, plain } from "./format.js";
import { showNoResults, showResults } from "./results.js";
import { $, element, term, update } from "./rows.js";
import { readRuns, showRuns } from "./run-picker.js";
import { seriesTerms } from "./series.js";

const UNKNOWN = "There is no such crawl. It has not started yet, or it ended more than CRAWL_RETENTION ago.";
const GONE = "The last run’s results are no longer kept (CRAWL_RETENTION).";
const NOT_KEPT = "That run has not begun, or its results are no longer kept (CRAWL_RETENTION).";

function totalTerms(crawl) {
  const { changes } = crawl;
  const numbers = {
    Pages: crawl.pages,
    ...(changes && { New: changes.new, Changed: changes.changed, Removed: changes.removed, Same: changes.same }),
    Queued: crawl.queued,
    "In flight": crawl.in_flight,
    Retryable: crawl.retryable,
    Duplicates: crawl.duplicates,
    Dropped: crawl.purged,
  };
  return Object.entries(numbers).map(([name, value]) => term(name, count(value)));
}

function commandTerms(command) {
  if (!command) return [term("Not kept", "This crawl has no command on record.")];
  const { appid, crawlid, spiderid, urls = [], total_urls: total = 0, truncated = [], ...options } = command;
  const seeds = total > urls.length ? [...urls, `and ${count(total - urls.length)} more`] : urls;
  const fields = Object.entries({ ...(total && { urls: seeds.join("\n") }), ...options });
  if (!fields.length) return [term("Options", "All are at their defaults.")];
  return fields.map(([name, value]) => term(truncated.includes(name) ? `${name} (cut short)` : name, plain(value)));
}

function showHeading({ appid = "", crawlid = "", spiderid }, others = []) {
  const links = others.flatMap((other) => [" · also by ", element("a", { href: addressOf(other) }, other.spiderid)]);
  update($("#crawl-name"), [crawlid]);
  update($("#crawl-owner"), [spiderid ? `${appid} · ${spiderid}` : appid, ...links]);
}

/** `run` is the latest, or the one that was chosen. */
function showRun(run, listName, command, usesKafka) {
  $("#open-download").hidden = !usesKafka || Boolean(run.is_run_gone);
  update($("#run-notice"), [(run.chosenRun && run.notice) || ""]);
  if (run.is_run_gone) {
    update($("#lists"), []);
    return showNoResults(run.chosenRun ? NOT_KEPT : GONE);
  }
  const lists = listsOf(run);
  const chosen = lists.find(({ name }) => name === listName) ?? lists[0];
  const offered = lists.filter((list) => list.total || !list.name || list === chosen);
  update($("#lists"), offered.map((list) => listLink(run, list, { "aria-current": list === chosen })));
  offerDownload(run, run.chosenRun ? null : command);
  showResults(run, chosen, usesKafka);
}

async function read({ appid, crawlid, spiderid: spider, run }) {
  const detail = await callIfFound(withQuery("crawl", { appid, crawlid, domains: 1 }));
  const crawl = detail?.crawls.find(({ spiderid }) => spiderid === (spider ?? spiderid));
  const chosenRun = /^[1-9]\d{0,10}$/.test(run) ? Number(run) : undefined;
  return { detail, crawl, chosenRun, runs: await readRuns(crawl, chosenRun) };
}

function show(asked, { detail, crawl, chosenRun, runs }) {
  $("#crawl").classList.toggle("unknown", !crawl);
  if (!crawl) return [UNKNOWN];
  const command = detail.commands[crawl.spiderid];
  showHeading(crawl, detail.crawls.filter((other) => other !== crawl));
  update($("#crawl-state"), [stateBadge(crawl)]);
  update($("#crawl-actions"), actionButtons(crawl));
  update($("#crawl-progress"), progress(crawl, detail.now));
  update($("#crawl-totals"), totalTerms(crawl));
  update($("#crawl-started"), [moment(crawl.started_at)]);
  update($("#command dl"), commandTerms(command));
  update($("#crawl-series"), seriesTerms(crawl, detail.now));
  update($("#crawl-notice"), [crawl.notice ?? ""]);
  showRun(showRuns(crawl, runs, chosenRun), asked.show, command, detail.uses_kafka);
  return [];
}

/** `asked` is what the address says. Nothing of another crawl stays in sight while this one loads. */
export function crawlPage(asked, isShown) {
  if (!isShown) {
    showHeading(asked);
    $("#crawl").classList.add("unknown");
  }
  return { read: () => read(asked), show: (reading) => show(asked, reading) };
}
