// How a crawl is doing, as its row and its page both say it.

import { addressOf, keyOf } from "./address.js";
import { count, counted, duration } from "./format.js";
import { badge, element } from "./rows.js";
import { CHANGE_TONES, changesOf, hasMemory } from "./series.js";

const STATUS_TONES = { "2xx": "idle", "3xx": "idle", "4xx": "warn", "5xx": "bad" };

/** The keys of the crawls for which an action is under way. */
export const busyCrawls = new Set();

/** Whether a run is under way. */
export const isActive = ({ state, is_between_runs: isIdle }) => !isIdle && (state === "running" || state === "paused");
export const publishesPages = ({ spiderid }) => spiderid === "link" || spiderid === "wandering";

/** A word for its state, and a tone. Only a crawl that is whole and had no error is green. */
function verdict(crawl) {
  const { state, statuses, changes, pages, failed, skipped, purged, awaited_count: awaited } = crawl;
  if (state === "running") return [state, awaited ? "warn" : "busy"];
  if (state !== "finished") return [state, state === "paused" ? "warn" : "idle"];
  // In a tracked run, a 404 says that a page is gone, and any other error page is a failure.
  const errors = failed + (changes ? 0 : (statuses["4xx"] ?? 0) + (statuses["5xx"] ?? 0));
  const hasGoodPage = statuses["2xx"] || changesOf(crawl).length || pages > Object.values(statuses).reduce((sum, own) => sum + own, 0);
  if (!hasGoodPage && errors + skipped + pages) return ["no good page", "bad"];
  if (purged) return ["capped", "warn"];
  return errors ? ["finished with errors", "warn"] : [state, "good"];
}

export const stateBadge = (crawl) => badge(...verdict(crawl));

/** A bar, and what the crawl waits for or how it ended. */
export function progress(crawl, now) {
  const done = crawl.pages + crawl.failed + crawl.skipped;
  const known = done + crawl.queued + crawl.in_flight + crawl.purged;
  const toCap = isActive(crawl) ? crawl.pages / (crawl.max_pages ?? Infinity) : 0;
  const value = crawl.state === "finished" && !crawl.purged ? 1 : Math.max(done / (known || 1), toCap);
  const cause = { stopped: "when it was stopped", expired: "at its deadline" }[crawl.state] ?? "by its page cap";
  const dropped = crawl.purged && `${counted(crawl.purged, "URL")} dropped ${cause}`;
  const note = [dropped, crawl.why].filter(Boolean).join("; ") || `started ${duration(now - crawl.started_at)} ago`;
  const isNotable = dropped || crawl.waiting_for === "site";
  return [
    element("progress", { value, "data-tone": verdict(crawl)[1], "aria-label": "Share of the known requests that have ended" }),
    element("div", { class: isNotable ? "quiet notable" : "quiet", title: note }, note),
  ];
}

/** The lists of a crawl's results: each one's name in the address, label, total, route and filter. */
export function listsOf(crawl) {
  const hasPages = publishesPages(crawl);
  const byStatus = Object.entries(STATUS_TONES).map(([status, tone]) => {
    const total = crawl.statuses[status] ?? 0;
    // An item has no status. A response that its spider does not handle is a failure.
    return { name: status, label: `${status}: ${count(total)}`, total, tone, route: hasPages ? "pages" : "failures", status };
  });
  const byOutcome = Object.entries({ failed: "bad", skipped: "warn" }).map(([outcome, tone]) => {
    return { name: outcome, label: `${count(crawl[outcome])} ${outcome}`, total: crawl[outcome], tone, route: "failures", outcome };
  });
  const noun = crawl.changes ? "change" : hasPages ? "page" : "item";
  const all = { name: "", label: counted(crawl.items, noun), total: crawl.items, tone: "idle", route: "pages" };
  return [all, ...(crawl.changes ? [] : byStatus), ...byOutcome]; // Most answers of a tracked run leave no record.
}

/** The counts in a crawl's row, as links where there are records to show. */
export function outcomeLinks(crawl) {
  const changes = changesOf(crawl).map(([name, label]) => {
    const link = name !== "same" && { href: addressOf(crawl) };
    return element(link ? "a" : "span", { ...link, "data-tone": CHANGE_TONES[name] }, label);
  });
  const missing = crawl.changes && crawl.statuses["4xx"];
  return [
    ...changes,
    ...(missing ? [element("span", { "data-tone": "idle" }, `4xx: ${count(missing)}`)] : []),
    ...listsOf(crawl).filter((list) => list.name && list.total).map((list) => listLink(crawl, list)),
  ];
}

/** The way to one of those lists. A custom spider leaves no record of a 2xx answer but its items. */
export function listLink(crawl, { name, label, tone }, attributes = {}) {
  if (name === "2xx" && !publishesPages(crawl)) return element("span", { "data-tone": tone }, label);
  return element("a", { href: addressOf(crawl, name, crawl.chosenRun), "data-tone": tone, ...attributes }, label);
}

/** A row has room for two. */
export function actionButtons(crawl, most = Infinity) {
  const isLive = isActive(crawl) || crawl.schedule;
  const offered = {
    pause: isLive && crawl.state !== "paused" && "Pause",
    resume: crawl.state === "paused" && "Resume",
    stop: isLive && "Stop",
    reset: hasMemory(crawl) && "Forget",
    retry: crawl.state === "finished" && crawl.retryable && !crawl.is_run_gone && "Retry",
  };
  const shared = { "data-crawl": keyOf(crawl), "data-scheduled": Boolean(crawl.schedule), "aria-disabled": busyCrawls.has(keyOf(crawl)) };
  const actions = Object.entries(offered).filter(([, label]) => label).slice(0, most);
  return actions.map(([action, label]) => element("button", { "data-action": action, ...shared }, label));
}
