// The first page: the whole cluster, or only its own crawls for an app's token.

import { call, getToken, withQuery } from "./api.js";
import { count, rate } from "./format.js";
import { drawPlot } from "./plot.js";
import { refresh, refreshIn } from "./poller.js";
import { $, update } from "./rows.js";
import { showClusterTables, showCrawls } from "./tables.js";

const TYPING_MS = 200;
const FIRST_CRAWLS = 50;
const MOST_CRAWLS = 800;

let limit = FIRST_CRAWLS;
let appsToken;

/** The app that the token is for, if it is an app's and has listed a crawl. */
export let ownApp;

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

function showList({ crawls, total, now }, search) {
  const listed = (crawls.length < total ? `${count(crawls.length)} of ` : "") + count(total);
  update($("#crawl-count"), [search ? `${listed} matching` : listed]);
  update($("#crawls .empty"), [search ? `No crawl has “${search}” in its ids.` : "No crawls."]);
  const isAll = crawls.length >= total || limit >= MOST_CRAWLS;
  if (isAll && document.activeElement === $("#more")) $("#crawls h2").focus({ preventScroll: true });
  $("#more").hidden = isAll;
  showCrawls(crawls, now);
}

async function read() {
  const query = { search: $("#search").value.trim(), limit };
  const token = getToken();
  try {
    if (token !== appsToken) return { ...query, ...(await call(withQuery("overview", query))) };
  } catch (error) {
    if (error.status !== 403 || !token) throw error;
    appsToken = token;
  }
  return { ...query, own: await call(withQuery("crawls", query)) };
}

function show({ own, search, cluster, pages_per_second: points, uses_kafka: usesKafka }) {
  for (const section of document.querySelectorAll(".cluster")) section.hidden = Boolean(own);
  ownApp = own && (own.crawls[0]?.appid ?? ownApp);
  if (own) {
    showList({ ...own, now: Date.now() / 1_000 }, search);
    return ["This is an app’s token, so it shows only that app’s crawls. The rest needs the operator’s token."];
  }
  update($("#rate"), [points.length ? rate(points.at(-1)[1]) : "–"]);
  update($("#pages"), [count(cluster.pages)]);
  update($("#queued"), [count(cluster.queued)]);
  update($("#in-flight"), [count(cluster.in_flight)]);
  update($("#worker-count"), [count(cluster.nodes.filter((node) => node.role === "crawler").length)]);
  drawPlot($("#plot"), points);
  showList({ ...cluster, total: cluster.crawl_count }, search);
  showClusterTables(cluster);
  return warningsAbout(cluster, usesKafka);
}

export const overviewPage = () => ({ read, show });

export function connectOverview() {
  $("#search").addEventListener("input", () => refreshIn(TYPING_MS));
  $("#more").addEventListener("click", () => {
    limit = Math.min(2 * limit, MOST_CRAWLS);
    refresh();
  });
}
