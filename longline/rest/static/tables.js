// The overview's four tables: crawls, domains, processes and failures.

import { addressOf, keyOf } from "./address.js";
import { actionButtons, outcomeLinks, progress, stateBadge } from "./crawl-state.js";
import { count, duration } from "./format.js";
import { $, badge, cell, element, showRows } from "./rows.js";
import { seriesLines } from "./series.js";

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

const number = (value) => element("td", { class: "number" }, count(value));
// On a narrow screen there are no headings, and each number has its label.
const labelled = ([label, value]) => element("td", { class: "number", "data-label": label }, count(value));
// Long text is cut short, and whole in its tooltip.
const line = (style, text, content = text) => element("div", { class: style, title: text }, content);
const titled = (name, detail) => cell(line("name", name), line("quiet", detail));

function crawlCells(crawl, now) {
  const name = element("a", { href: addressOf(crawl) }, crawl.crawlid);
  const owner = [crawl.appid, crawl.spiderid, crawl.run && `run ${crawl.run}`].filter(Boolean).join(" · ");
  const numbers = { Pages: crawl.pages, Queued: crawl.queued, Retryable: crawl.retryable, Domains: crawl.domains };
  return [
    cell(line("name", crawl.crawlid, name), line("quiet", owner)),
    cell(stateBadge(crawl)),
    element("td", { class: "progress" }, ...progress(crawl, now), ...seriesLines(crawl, now)),
    element("td", { class: "statuses" }, ...outcomeLinks(crawl)),
    ...Object.entries(numbers).map(labelled),
    element("td", { class: "actions" }, ...actionButtons(crawl, 2)),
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
  const name = element("div", { class: "name" }, reason);
  const example = latest ? [latest.url, latest.detail].map((text) => line("quiet", text)) : [];
  if (latest) {
    const crawl = element("a", { href: addressOf(latest, latest.outcome, latest.run) }, latest.crawlid);
    name.append(element("span", { class: "quiet" }, " in ", crawl));
  }
  return [cell(name, ...example), number(lastHour), number(lifetime)];
}

export function showCrawls(crawls, now) {
  showRows($("#crawls tbody"), crawls, keyOf, (crawl) => crawlCells(crawl, now));
}

export function showClusterTables({ now, domains, nodes, failures }) {
  showRows($("#domains tbody"), domains, (row) => row.domain, domainCells);
  showRows($("#nodes tbody"), nodes, (node) => node.id, (node) => nodeCells(node, now));
  showRows($("#failures tbody"), failures, (row) => row.reason, failureCells);
}
