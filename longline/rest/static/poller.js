// Reads what the open page shows, again and again, and says when that is no longer fresh.

import { explain } from "./api.js";
import { showConnection } from "./notice.js";
import { keepingFocus } from "./rows.js";
import { askForToken } from "./sign-in.js";

const INTERVAL_MS = 1_000;
const STALE_MS = 3_000;
const LONGEST_WAIT_MS = 5_000;
const IDLE_RATIO = 5; // A slow answer is asked for less often, so that it cannot occupy the service.

let page;
let timer;
let staleTimer;
let latest = 0;
let tookBefore = 0;

/** `read` resolves to some data. `show` draws that, and returns any warnings. */
export function watch({ read, show }) {
  page = { read, show };
  return refresh();
}

function markStale() {
  showConnection("Stale", ["The REST service is slow to answer, so these numbers may be out of date."]);
}

export async function refresh() {
  const turn = ++latest;
  const started = performance.now();
  clearTimeout(timer);
  staleTimer ??= setTimeout(markStale, STALE_MS);
  const [{ value, reason }] = await Promise.allSettled([page.read()]);
  if (turn !== latest) return;
  clearTimeout(staleTimer);
  staleTimer = null;
  // One slow answer is a stall, and no reason to slow down.
  const took = performance.now() - started;
  const wait = Math.min(IDLE_RATIO * Math.min(took, tookBefore), LONGEST_WAIT_MS);
  tookBefore = reason ? 0 : took;
  refreshIn(Math.max(INTERVAL_MS, wait));
  if (!reason) return keepingFocus(() => showConnection("Live", page.show(value)));
  showConnection("Not live", [reason.status === 401 ? "This service needs its token." : explain(reason)]);
  if (reason.status === 401) askForToken();
}

export function refreshIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || refresh(), milliseconds);
}
