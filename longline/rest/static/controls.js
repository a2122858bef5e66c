// Pausing, resuming, stopping, forgetting and retrying a crawl, from its row or its page.

import { call, explain, sleep } from "./api.js";
import { busyCrawls } from "./crawl-state.js";
import { counted } from "./format.js";
import { notify } from "./notice.js";
import { refresh } from "./poller.js";
import { $, setOff } from "./rows.js";

const SETTLE_MS = 500; // So that a second press cannot undo the first.
const DONE = { pause: "Paused", resume: "Resumed", stop: "Stopped", reset: "Forgot the pages of" };

function report(action, crawlid, { poll_id: isLate, total_retried: queued, total_forgotten: forgotten, total_schedules: ended }) {
  if (isLate) return notify(`Sent, but the cluster has not yet confirmed the ${action} of ${crawlid}.`, { isBad: true });
  if (action !== "retry") return notify(`${DONE[action]} ${crawlid}${ended ? ", and ended its schedule" : ""}.`);
  const done = `Queued ${counted(queued, "URL")} of ${crawlid} again.`;
  if (!forgotten) return notify(done);
  notify(`${done} ${counted(forgotten, "URL")} can no longer be retried: start a new crawl.`, { isBad: true });
}

function setBusy(key, isBusy) {
  busyCrawls[isBusy ? "add" : "delete"](key);
  for (const button of document.querySelectorAll("[data-crawl]")) {
    if (button.dataset.crawl === key) setOff(button, isBusy);
  }
}

async function control(action, key) {
  const crawl = JSON.parse(key);
  const settled = sleep(SETTLE_MS);
  setBusy(key, true);
  try {
    report(action, crawl.crawlid, await call(`crawl/${action}`, crawl));
  } catch (error) {
    notify(explain(error), { isBad: true });
  }
  await Promise.allSettled([refresh(), settled]);
  setBusy(key, false);
}

export function connectControls() {
  $("main").addEventListener("click", ({ target }) => {
    const { action, crawl: key, scheduled } = target.dataset;
    if (!action) return;
    if (action !== "stop" && action !== "reset") return control(action, key);
    $(`#${action}-name`).textContent = JSON.parse(key).crawlid;
    $(`#${action} .scheduled`).hidden = scheduled !== "true";
    $(`#${action} form`).onsubmit = () => void control(action, key);
    $(`#${action}`).showModal();
  });
}
