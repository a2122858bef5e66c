// What the page says about itself: whether it is live, its warnings, and what has just been done.

import { $, element, update } from "./rows.js";

const NOTICE_MS = 6_000;
const TONES = { Live: "good", Stale: "warn", "Not live": "bad" };
let timer;

export function notify(text, { isBad = false } = {}) {
  $("#notice").textContent = text;
  clearTimeout(timer);
  timer = setTimeout(() => ($("#notice").textContent = ""), isBad ? 5 * NOTICE_MS : NOTICE_MS);
}

export function showConnection(state, warnings) {
  update($("#connection"), [state]);
  $("#connection").dataset.tone = TONES[state];
  document.body.classList.toggle("stale", state !== "Live");
  update($("#warnings"), warnings.map((warning) => element("li", {}, warning)));
}
