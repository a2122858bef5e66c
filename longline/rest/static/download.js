// Saving a crawl's results as a file. The browser is given the file only once all of it has come.

import { idsOf } from "./address.js";
import { Refusal, request, withQuery } from "./api.js";
import { isActive, publishesPages } from "./crawl-state.js";
import { size } from "./format.js";
import { notify } from "./notice.js";
import { $, setOff, update } from "./rows.js";

const KEEP_MS = 60_000; // For the browser to begin saving.
const PARTIAL = {
  409: "The crawl has not finished, so the file will have only what there is now.",
  410: "Some of the results have expired, so the file will have only the rest.",
};
const dialog = $("#download");
const form = $("#download form");

let latest; // The open page's crawl and command.
let offered; // The same, as the dialog was opened.
let isPartial;
let underWay;

export function offerDownload(crawl, command) {
  latest = { crawl, command };
}

function setPartial(why = "") {
  isPartial = Boolean(why);
  $("#download-partial").textContent = why;
  $("#download .primary").textContent = isPartial ? "Save a partial file" : "Save the file";
}

function offerFormats() {
  const { crawl, command } = offered;
  const { failures, format } = form.elements;
  const mayHave = (name) => publishesPages(crawl) && !failures.value && (!command || command.formats?.includes(name));
  for (const option of format.options) option.disabled = Boolean(option.dataset.needs) && !mayHave(option.dataset.needs);
  if (format.selectedOptions[0].disabled) format.selectedIndex = 0;
}

/** Rejects if the connection breaks. A browser keeps a large blob on disk. */
async function fetchFile(query, signal) {
  const response = await request(withQuery("crawl/export", query), { signal });
  let received = 0;
  const counter = new TransformStream({
    transform(chunk, following) {
      update($("#download-progress"), [`${size((received += chunk.length))} so far…`]);
      following.enqueue(chunk);
    },
  });
  const headers = { "Content-Type": "application/octet-stream" };
  const blob = await new Response(response.body.pipeThrough(counter), { headers }).blob();
  const [, name] = response.headers.get("Content-Disposition").match(/filename="(.*)"/);
  return [blob, query.partial ? name.replace(".", "-partial.") : name];
}

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
  notify(`Downloaded ${name} (${size(blob.size)}).`);
}

async function download() {
  const { signal } = (underWay = new AbortController());
  const query = { ...idsOf(offered.crawl), run: offered.crawl.run, ...Object.fromEntries(new FormData(form)), partial: isPartial };
  $("#download .error").textContent = "";
  $("#download-progress").textContent = "Preparing the file…";
  setOff($("#download .primary"), true);
  try {
    save(...(await fetchFile(query, signal)));
    dialog.close();
  } catch (error) {
    const problem = error instanceof Refusal ? error.message : "The download broke off, so nothing was saved.";
    if (error.status in PARTIAL) setPartial(PARTIAL[error.status]);
    else if (!signal.aborted) $("#download .error").textContent = problem;
  }
  $("#download-progress").textContent = "";
  setOff($("#download .primary"), false);
}

export function connectDownload() {
  $("#open-download").addEventListener("click", () => {
    offered = latest;
    form.reset();
    $("#download-name").textContent = offered.crawl.crawlid;
    $("#download-run").textContent = offered.crawl.run ? `, run ${offered.crawl.run}` : "";
    $("#download .error").textContent = "";
    setPartial(isActive(offered.crawl) ? PARTIAL[409] : "");
    offerFormats();
    dialog.showModal();
  });
  form.elements.failures.addEventListener("change", offerFormats);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    download();
  });
  dialog.addEventListener("close", () => dialog.open || underWay?.abort());
}
