// The four tables: crawls, domains, processes and failures.

import { count, duration } from "./format.js";
import { $, element, showRows } from "./rows.js";

const STATE_TONES = { running: "busy", paused: "warn", finished: "good" };
const OBSTACLES = {
  rate: ["rate limit", "idle"],
  "crawl-delay": ["Crawl-delay", "idle"],
  "back-off": ["back-off", "warn"],
  ban: ["ban", "bad"],
  concurrency: ["fetches under way", "busy"],
  site: ["site in trouble", "bad"],
  retry: ["retry", "warn"],
  workers: ["a free worker", "busy"],
  resume: ["resume", "warn"],
};
const ROLES = { "kafka-monitor": "Kafka monitor", "redis-monitor": "Redis monitor", rest: "REST" };

const cell = (...children) => element("td", {}, ...children);
const number = (value) => element("td", { class: "number" }, count(value));
const badge = (text, tone) => element("span", { class: "badge", "data-tone": tone }, text);
// Long text is cut short, and whole in its tooltip.
const line = (style, text) => element("div", { class: style, title: text }, text);
const titled = (name, detail) => cell(line("name", name), line("quiet", detail));
const action = (name, label) => element("button", { "data-action": name }, label);

function statusesCell(statuses) {
  const tones = { "4xx": "warn", "5xx": "bad" };
  const found = Object.entries(statuses).filter(([, total]) => total);
  const each = ([name, total]) => element("span", { "data-tone": tones[name] ?? "idle" }, `${name}: ${count(total)}`);
  return element("td", { class: "statuses" }, ...found.map(each));
}

function crawlCells(crawl, now) {
  const tone = crawl.awaited_count || (crawl.state === "finished" && crawl.retryable) ? "warn" : STATE_TONES[crawl.state] ?? "idle";
  const done = crawl.pages + crawl.failed + crawl.skipped;
  const known = done + crawl.queued + crawl.in_flight + crawl.purged;
  const share = Math.max(done / (known || 1), crawl.pages / (crawl.max_pages ?? Infinity));
  const note = crawl.why || `started ${duration(now - crawl.started_at)} ago`;
  const actions = {
    running: () => [action("pause", "Pause"), action("stop", "Stop")],
    paused: () => [action("resume", "Resume"), action("stop", "Stop")],
    finished: () => (crawl.retryable ? [action("retry", "Retry")] : []),
  };
  return [
    titled(crawl.crawlid, `${crawl.appid} · ${crawl.spiderid}`),
    cell(badge(crawl.state, tone)),
    cell(
      element("progress", {
        value: crawl.state === "finished" ? 1 : share,
        "data-tone": tone,
        "aria-label": "Share of the known requests that have ended",
      }),
      line(crawl.waiting_for === "site" ? "quiet awaited" : "quiet", note),
    ),
    statusesCell(crawl.statuses),
    ...[crawl.pages, crawl.queued, crawl.failed, crawl.retryable, crawl.domains].map(number),
    element("td", { class: "actions" }, ...(actions[crawl.state]?.() ?? [])),
  ];
}

function domainCells({ domain, queued, waiting_for: obstacle, seconds }) {
  const [label, tone] = OBSTACLES[obstacle] ?? [obstacle, "idle"];
  const wait = element("span", { class: "quiet" }, seconds >= 0.1 ? ` ${duration(seconds)}` : "");
  return [cell(line("", domain)), number(queued), cell(badge(label, tone), wait)];
}

function nodeCells(node, now) {
  const name = ROLES[node.role] ?? `${node.spider} worker`;
  const lag = node.lag ? ` · ${count(node.lag)} commands behind` : "";
  return [
    titled(name, `${node.host} · pid ${node.pid} · up ${duration(now - node.started_at)}${lag}`),
    cell(Object.keys(node.waiting).length ? badge("waiting", "warn") : badge("ready", "good")),
    number(node.in_flight),
    number(node.pages),
  ];
}

function failureCells({ reason, examples: [latest], last_hour: lastHour, lifetime }) {
  const example = latest ? [latest.url, latest.detail] : [];
  const lines = [line("name", reason), ...example.map((text) => line("quiet", text))];
  return [cell(...lines), number(lastHour), number(lifetime)];
}

/** The ids of the crawl whose row holds this element. */
export function crawlAt(node) {
  return JSON.parse(node.closest("tr").dataset.key);
}

export function showTables({ now, crawls, domains, nodes, failures }) {
  const ids = ({ appid, crawlid, spiderid }) => JSON.stringify({ appid, crawlid, spiderid });
  showRows($("#crawls tbody"), crawls, ids, (crawl) => crawlCells(crawl, now));
  showRows($("#domains tbody"), domains, (row) => row.domain, domainCells);
  showRows($("#nodes tbody"), nodes, (node) => node.id, (node) => nodeCells(node, now));
  showRows($("#failures tbody"), failures, (row) => row.reason, failureCells);
}
