// Choosing the run whose results a crawl's page shows.

import { addressOf, idsOf, openCrawl } from "./address.js";
import { callIfFound, withQuery } from "./api.js";
import { moment } from "./format.js";
import { $, element, update } from "./rows.js";
import { outcomeOf } from "./series.js";

const OFFERED = 50;

/** The newest runs, or those around the chosen one. */
export async function readRuns(crawl, chosen) {
  if (!crawl?.run && !crawl?.last_run) return [];
  const before = chosen && chosen + OFFERED / 2;
  return (await callIfFound(withQuery("crawl/runs", { ...idsOf(crawl), limit: OFFERED, before })))?.runs ?? [];
}

/** Returns the run to show, in the shape of a crawl. Unless one is chosen, that follows the latest. */
export function showRuns(crawl, runs, chosen) {
  const found = runs.find(({ run }) => run === chosen);
  const labels = runs.map((own) => [own.run, `${own.run} · ${moment(own.started_at)} · ${own.finished_at ? outcomeOf(own) : own.state}`]);
  const missing = chosen && !found ? [[chosen, `${chosen} · not kept`]] : [];
  const options = [["", "The latest"], ...missing, ...labels];
  update($("#run"), options.map(([value, label]) => element("option", { value }, label)));
  if ($("#run").value !== String(chosen ?? "")) $("#run").value = chosen ?? "";
  $("#run-picker").hidden = options.length === 1;
  if (!chosen) return crawl;
  return { ...idsOf(crawl), is_run_gone: !found, ...found, chosenRun: chosen };
}

export function connectRunPicker() {
  $("#run").addEventListener("change", ({ target }) => {
    const asked = openCrawl();
    location.hash = addressOf(asked, asked.show, target.value);
  });
}
