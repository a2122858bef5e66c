// Reads the cluster's overview again and again, and shows it.

import { adoptToken, call, explain } from "./api.js";
import { connectControls } from "./controls.js";
import { count, rate } from "./format.js";
import { drawPlot } from "./plot.js";
import { $, element, update } from "./rows.js";
import { showTables } from "./tables.js";

const INTERVAL_MS = 1_000;
const IDLE_RATIO = 5; // A slow overview is asked for less often, so that it cannot occupy the service.
const TYPING_MS = 200;
const FIRST_CRAWLS = 50;
const MOST_CRAWLS = 800;

let limit = FIRST_CRAWLS;
let timer;
let latest = 0;

function showConnection(text, tone, warnings) {
  if ($("#connection").textContent !== text) $("#connection").textContent = text;
  $("#connection").dataset.tone = tone;
  document.body.classList.toggle("stale", tone === "bad");
  update($("#warnings"), warnings.map((warning) => element("li", {}, warning)));
}

function warningsAbout({ nodes, spiders_without_workers: spiders }, usesKafka) {
  const lacks = (role) => !nodes.some((node) => node.role === role);
  const servers = new Map(nodes.flatMap((node) => Object.entries(node.waiting)));
  const more = spiders.length > 5 ? ` and ${count(spiders.length - 5)} more` : "";
  return [
    ...Array.from(servers, ([server, why]) => `Waiting for ${server}: ${why}`),
    usesKafka && lacks("kafka-monitor") && "No Kafka monitor is running, so commands are not applied.",
    lacks("redis-monitor") && "No Redis monitor is running, so nothing is answered or finished.",
    spiders.length && `Requests are queued for spiders that no worker runs: ${spiders.slice(0, 5).join(", ")}${more}.`,
  ].filter(Boolean);
}

function offerSpiders(nodes) {
  const names = [...new Set(nodes.flatMap((node) => node.spiders))].sort();
  const offered = [...$("#spiders").options].map((option) => option.value);
  if (String(names) !== String(offered)) $("#spiders").replaceChildren(...names.map((name) => new Option("", name)));
}

function show({ cluster, pages_per_second: points, uses_kafka: usesKafka }) {
  const { crawls, crawl_count: total } = cluster;
  showConnection("Live", "good", warningsAbout(cluster, usesKafka));
  $("#rate").textContent = points.length ? rate(points.at(-1)[1]) : "–";
  $("#pages").textContent = count(cluster.pages);
  $("#queued").textContent = count(cluster.queued);
  $("#in-flight").textContent = count(cluster.in_flight);
  $("#worker-count").textContent = count(cluster.nodes.filter((node) => node.role === "crawler").length);
  $("#crawl-count").textContent = (crawls.length < total ? `${count(crawls.length)} of ` : "") + count(total);
  $("#more").hidden = crawls.length >= total || limit >= MOST_CRAWLS;
  offerSpiders(cluster.nodes);
  drawPlot($("#plot"), points);
  showTables(cluster);
}

async function refresh() {
  const turn = ++latest;
  const started = performance.now();
  const filters = { appid: $("#filter-app").value, crawlid: $("#filter-crawl").value, limit };
  const query = new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
  const [answer] = await Promise.allSettled([call(`overview?${query}`)]);
  if (turn !== latest) return;
  const took = performance.now() - started;
  refreshIn(answer.reason ? INTERVAL_MS : Math.max(INTERVAL_MS, IDLE_RATIO * took));
  if (!answer.reason) {
    $("#sign-in").close();
    return show(answer.value);
  }
  showConnection("Not live", "bad", [explain(answer.reason)]);
  if (answer.reason.status === 401 && !$("#sign-in").open) $("#sign-in").showModal();
}

function refreshIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || refresh(), milliseconds);
}

for (const filter of [$("#filter-app"), $("#filter-crawl")]) {
  filter.addEventListener("input", () => refreshIn(TYPING_MS));
}
$("#more").addEventListener("click", () => {
  limit *= 2;
  refresh();
});
document.addEventListener("visibilitychange", () => refreshIn(0));
addEventListener("hashchange", adoptToken);
adoptToken();
connectControls(refresh);
refresh();
