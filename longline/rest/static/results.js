// The table of a crawl's pages, items or failures.

import { explain } from "./api.js";
import { isActive, publishesPages } from "./crawl-state.js";
import { count, counted, plain, size } from "./format.js";
import { isCut, ownFields, showPreview, urlOf } from "./preview.js";
import { ResultPager } from "./result-pager.js";
import { $, badge, cell, element, outsideLink, setOff, showRows, update } from "./rows.js";
import { CHANGE_TONES } from "./series.js";

const NO_KAFKA = "This cluster runs without Kafka, so it has no results to show or download. They are in the Redis list that REDIS_ITEMS_KEY names.";
const SUMMARY_LENGTH = 200;

let shown = null;

const quiet = (text) => element("div", { class: "quiet" }, text);
const address = (record) => element("div", { class: "url" }, isCut(record, "url") ? `${record.url}…` : outsideLink(record.url));
const previewCell = () => element("td", { class: "actions" }, element("button", {}, "Preview"));

function pageCells(page) {
  const code = page.status_code;
  const redirected = page.requested_url !== page.url && `redirected from ${page.requested_url}`;
  const answer = page.change ? `${code} ${page.status_msg}` : page.status_msg;
  const facts = [code >= 300 && answer, page.title?.slice(0, SUMMARY_LENGTH), size(page.body_size), redirected];
  return [
    cell(page.change ? badge(page.change, CHANGE_TONES[page.change]) : badge(code, code >= 500 ? "bad" : code >= 300 ? "warn" : "good")),
    cell(address(page), quiet(facts.filter(Boolean).join(" · "))),
    previewCell(),
  ];
}

function itemCells(item) {
  const fields = plain(ownFields(item));
  const summary = quiet(fields.length > SUMMARY_LENGTH ? `${fields.slice(0, SUMMARY_LENGTH)}…` : fields);
  return [cell(badge("item", "idle")), cell(...(urlOf(item) ? [address(item)] : []), summary), previewCell()];
}

function failureCells(failure) {
  const { reason, outcome, url, detail, attempts } = failure;
  return [
    cell(badge(reason, outcome === "failed" ? "bad" : "warn")),
    cell(url ? address(failure) : "The whole job", quiet(attempts > 1 ? `${detail} (${attempts} attempts)` : detail)),
  ];
}

function describe({ crawl, list, pager }) {
  const { records, start, end, total, error } = pager;
  const range = records.length && `${count(start.found + 1)}–${count(end.found)} of ${count(Math.max(total, end.found))}.`;
  const isReading = pager.hasMore && !pager.hasNext;
  const searched = list.route === "pages" ? crawl.items : crawl.failed + crawl.skipped;
  const search = `Searching: ${count(end.examined)} of ${counted(searched, "record")} read.`;
  const isHandled = !pager.hasMore && end.found < total && list.status && !publishesPages(crawl);
  return [
    range,
    error ? explain(error) : isReading && (list.status || list.outcome ? search : "Reading…"),
    !total && (isActive(crawl) ? "None yet." : "None."),
    end.expired && `${counted(end.expired, "record")} of this crawl can no longer be read, having expired.`,
    isHandled && "An answer that the spider handles itself leaves no record with its status.",
  ].filter(Boolean).join(" ");
}

function draw() {
  const { crawl, list, pager } = shown;
  const cells = list.route === "failures" ? failureCells : publishesPages(crawl) ? pageCells : itemCells;
  showRows($("#results tbody"), pager.records, (_, index) => String(index), cells);
  update($("#results-note"), [describe(shown)]);
  $("#results .pager").hidden = !pager.hasPrevious && pager.records.length >= pager.total;
  for (const id of ["#first", "#previous"]) setOff($(id), !pager.hasPrevious);
  setOff($("#next"), !pager.hasNext);
}

export function closeResults() {
  shown?.pager.close();
  shown = null;
  $("#results tbody").replaceChildren();
  $("#results-note").replaceChildren();
  $("#results .pager").hidden = true;
}

export function showNoResults(why) {
  if (shown) closeResults();
  update($("#results-note"), [why]);
}

/** Called with each fresh reading of the crawl, which is when the list looks for new records. */
export function showResults(crawl, list, usesKafka) {
  if (!usesKafka) return showNoResults(NO_KAFKA);
  if (shown?.crawl.started_at !== crawl.started_at) closeResults(); // A new run has begun.
  shown = { crawl, list, pager: shown?.pager ?? new ResultPager(crawl, list, draw) };
  shown.pager.total = list.total;
  draw();
  shown.pager.fill();
}

export function connectResults() {
  for (const move of ["first", "previous", "next"]) {
    $(`#${move}`).addEventListener("click", () => {
      shown.pager[move]();
      draw();
      shown.pager.fill();
    });
  }
  $("#results tbody").addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    showPreview(shown.pager.records[target.closest("tr").sectionRowIndex], publishesPages(shown.crawl));
  });
}
