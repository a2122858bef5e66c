// What the operator can do: start, pause, resume, stop and retry a crawl, and give the token.

import { Refusal, call, explain, setToken } from "./api.js";
import { count } from "./format.js";
import { $ } from "./rows.js";
import { crawlAt } from "./tables.js";

const NOTICE_MS = 6_000;
const DONE = { pause: "Paused", resume: "Resumed", stop: "Stopped", start: "Started" };
let noticeTimer;

function notify(text, milliseconds = NOTICE_MS) {
  Object.assign($("#notice"), { textContent: text, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("#notice").hidden = true), milliseconds);
}

function reportRetry(crawlid, { total_retried: queued, total_forgotten: forgotten }) {
  const urls = (number) => `${count(number)} URL${number === 1 ? "" : "s"}`;
  const done = `Queued ${urls(queued)} of ${crawlid} again.`;
  if (!forgotten) return notify(done);
  notify(`${done} ${urls(forgotten)} can no longer be retried: start a new crawl.`, 5 * NOTICE_MS);
}

function report(action, crawlid, reply) {
  if (reply.action === "retry") return reportRetry(crawlid, reply);
  const late = `Sent, but the cluster has not yet confirmed the ${action} of ${crawlid}.`;
  notify(reply.poll_id ? late : `${DONE[action]} ${crawlid}.`);
}

// crypto.randomUUID is missing on plain HTTP, unless the host is this machine.
function randomHex(bytes) {
  const values = crypto.getRandomValues(new Uint8Array(bytes));
  return Array.from(values, (value) => value.toString(16).padStart(2, "0")).join("");
}

const linesOf = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

function argumentIn(line) {
  const [, name, value] = line.match(/^([^=]*)=(.*)$/) ?? [];
  if (!name) throw new Refusal(400, { message: `Write the argument “${line}” as name=value.` });
  return [name.trim(), value.trim()];
}

function crawlCommand(form) {
  const { urls, args, maxdepth, max_pages: maxPages, ...words } = Object.fromEntries(new FormData(form));
  const [seeds, given] = [linesOf(urls), linesOf(args)];
  return {
    ...words,
    urls: seeds.length ? seeds : null,
    args: given.length ? Object.fromEntries(given.map(argumentIn)) : null,
    maxdepth: maxdepth ? Number(maxdepth) : null,
    max_pages: maxPages ? Number(maxPages) : null,
    uuid: randomHex(16),
  };
}

/** `refresh` is called whenever the cluster may have changed. */
export function connectControls(refresh) {
  async function control(action, crawl) {
    try {
      report(action, crawl.crawlid, await call(`crawl/${action}`, crawl));
    } catch (error) {
      notify(explain(error));
    }
    refresh();
  }

  $("#crawls tbody").addEventListener("click", ({ target }) => {
    const { action } = target.dataset;
    if (!action) return;
    const crawl = crawlAt(target);
    if (action !== "stop") return control(action, crawl);
    $("#stop-name").textContent = crawl.crawlid;
    $("#stop form").onsubmit = () => void control(action, crawl);
    $("#stop").showModal();
  });

  const form = $("#start form");
  $("#open-start").addEventListener("click", () => {
    form.elements.crawlid.value ||= `crawl-${randomHex(3)}`;
    $("#start .error").textContent = "";
    $("#start").showModal();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const button = $("#start .primary");
    button.disabled = true;
    try {
      const command = crawlCommand(form);
      report("start", command.crawlid, await call("feed", command));
      form.elements.urls.value = form.elements.crawlid.value = "";
      $("#start").close();
      refresh();
    } catch (error) {
      $("#start .error").textContent = explain(error);
    }
    button.disabled = false;
  });

  $("#sign-in form").addEventListener("submit", ({ target }) => {
    setToken(target.elements.token.value);
    target.reset();
    refresh();
  });

  for (const button of document.querySelectorAll(".cancel")) {
    button.addEventListener("click", () => button.closest("dialog").close());
  }
}
