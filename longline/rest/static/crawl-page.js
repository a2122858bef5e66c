// One crawl's page: its state, its totals and its command, above its results.

import { addressOf } from "./address.js";
import { callIfFound, withQuery } from "./api.js";
import { actionButtons, listLink, listsOf, progress, stateBadge } from "./crawl-state.js";
import { offerDownload } from "./download.js";
import { count, plain } from "./format.js";
import { showResults } from "./results.js";
import { $, element, term, update } from "./rows.js";

const UNKNOWN = "There is no such crawl. It has not started yet, or it ended more than CRAWL_RETENTION ago.";
const moment = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

function totalTerms(crawl) {
  const numbers = {
    Pages: crawl.pages,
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

function show(asked, detail) {
  const crawl = detail?.crawls.find(({ spiderid }) => spiderid === (asked.spiderid ?? spiderid));
  $("#crawl").classList.toggle("unknown", !crawl);
  if (!crawl) return [UNKNOWN];
  const command = detail.commands[crawl.spiderid];
  const lists = listsOf(crawl);
  const chosen = lists.find(({ name }) => name === asked.show) ?? lists[0];
  const offered = lists.filter((list) => list.total || !list.name || list === chosen);
  showHeading(crawl, detail.crawls.filter((other) => other !== crawl));
  update($("#crawl-state"), [stateBadge(crawl)]);
  update($("#crawl-actions"), actionButtons(crawl));
  update($("#crawl-progress"), progress(crawl, detail.now));
  update($("#crawl-totals"), totalTerms(crawl));
  update($("#crawl-started"), [moment.format(crawl.started_at * 1_000)]);
  update($("#command dl"), commandTerms(command));
  update($("#lists"), offered.map((list) => listLink(crawl, list, { "aria-current": list === chosen })));
  $("#open-download").hidden = !detail.uses_kafka;
  offerDownload(crawl, command);
  showResults(crawl, chosen, detail.uses_kafka);
  return [];
}

/** `asked` is what the address says. Nothing of another crawl stays in sight while this one loads. */
export function crawlPage(asked, isShown) {
  if (!isShown) {
    showHeading(asked);
    $("#crawl").classList.add("unknown");
  }
  const { appid, crawlid } = asked;
  return {
    read: () => callIfFound(withQuery("crawl", { appid, crawlid, domains: 1 })),
    show: (detail) => show(asked, detail),
  };
}
