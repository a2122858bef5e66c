// Starting a crawl from the form, and calling that off.

import { idsOf, openCrawl } from "./address.js";
import { Refusal, call, callIfFound, explain, sleep, withQuery } from "./api.js";
import { isActive } from "./crawl-state.js";
import { notify } from "./notice.js";
import { ownApp } from "./overview-page.js";
import { refresh } from "./poller.js";
import { $, setOff } from "./rows.js";
import { hasMemory } from "./series.js";
import { crawlCommand, findProblems, form, problemsIn, showProblems, takesFormats } from "./start-fields.js";

const POLL_MS = 1_000;
const MOST_POLLS = 60;
const LIMITS = [{ maxdepth: "1", scope: "domain" }, { maxdepth: "", scope: "all" }];
const dialog = $("#start");

let attempt = null; // The start that is under way: whether it `isSent`, and whether it `isCancelled`.

// crypto.randomUUID is missing on plain HTTP, unless the host is this machine.
function randomHex(bytes) {
  const values = crypto.getRandomValues(new Uint8Array(bytes));
  return Array.from(values, (value) => value.toString(16).padStart(2, "0")).join("");
}

const freshId = () => `crawl-${randomHex(3)}`;

/** In the form, or as a notice if that has been closed. */
function say(text) {
  $("#start-status").textContent = text;
  if (text && !dialog.open) notify(text, { isBad: true });
}

function setAttempt(value) {
  attempt = value;
  if (value) $("#start .primary").focus();
  $("#start-fields").inert = Boolean(value);
  setOff($("#start .primary"), Boolean(value));
}

/** Seeds under a known id would join that crawl, or replace its results. A tracked crawl's begin its next run. */
async function refuseTakenId({ appid, crawlid, track }) {
  const known = await callIfFound(withQuery("crawl", { appid, crawlid, domains: 1 }));
  if (!known) return;
  const [isUnderWay, isScheduled] = [known.crawls.some(isActive), known.crawls.some(({ schedule }) => schedule)];
  if (track && known.crawls.every(hasMemory) && !isUnderWay && !isScheduled) return;
  const whose = isUnderWay ? "a crawl that is under way" : isScheduled ? "a scheduled crawl" : "an earlier crawl";
  throw new Refusal(400, { message: `crawlid: this id is taken by ${whose}. Choose another` });
}

/** Resolves to whether the cluster has confirmed the command. */
async function send(command) {
  const uuid = randomHex(16);
  let reply = await call("feed", { ...command, uuid });
  for (let polls = 0; reply.poll_id && polls < MOST_POLLS; polls++) {
    if (!polls && !attempt.isCancelled) say("Sent. Waiting for the cluster to confirm it…");
    await sleep(POLL_MS);
    reply = (await callIfFound("poll", { poll_id: uuid, appid: command.appid })) ?? reply;
  }
  return !reply.poll_id;
}

async function undo(command) {
  const [{ value, reason }] = await Promise.allSettled([call("crawl/stop", idsOf(command))]);
  form.elements.crawlid.value = freshId();
  if (reason) return say(`${command.crawlid} had started, and could not be stopped. ${explain(reason)}`);
  say(`Cancelled. ${command.crawlid} had started, and ${value.poll_id ? "has been told to stop" : "has been stopped"}.`);
}

async function start(command, own) {
  await refuseTakenId(command);
  if (own.isCancelled) return;
  own.isSent = true;
  if (!(await send(command))) {
    return say(`The cluster has not confirmed ${command.crawlid}. It may still start: look for it in the list.`);
  }
  if (own.isCancelled) return undo(command);
  dialog.close();
  form.reset();
  notify(`Started ${command.crawlid}.`);
}

async function submit() {
  const problems = findProblems();
  say("");
  showProblems(problems);
  if (Object.keys(problems).length) return;
  const [command, own] = [crawlCommand(), {}];
  setAttempt(own);
  say("Starting…");
  const [{ reason }] = await Promise.allSettled([start(command, own)]);
  if (attempt !== own) return;
  setAttempt(null);
  refresh();
  if (!reason) return;
  const byField = dialog.open && problemsIn(reason);
  const isUnsure = own.isSent && !(reason.status < 500);
  say(byField ? "" : `${explain(reason)} ${command.crawlid} ${isUnsure ? "may have started: look for it in the list" : "was not started"}.`);
  if (byField) showProblems(byField);
}

/** A command that has been sent cannot be called back, so the form stays to say what came of it. */
function cancel(event) {
  if (!attempt || attempt.isCancelled) return dialog.close();
  attempt.isCancelled = true;
  if (attempt.isSent) {
    event.preventDefault();
    return say("The command has been sent already. The crawl will be stopped as soon as it has started…");
  }
  setAttempt(null);
  dialog.close();
  notify("Cancelled. Nothing was started.");
}

async function offerSpiders() {
  const names = await call("spiders").catch(() => []);
  $("#spiders").replaceChildren(...names.map((name) => new Option("", name)));
}

/** A spider of the user's decides for itself how far it goes, unless the form is told otherwise. */
function followSpider() {
  const isOwn = !takesFormats();
  if (isOwn === $("#formats").hidden) return;
  $("#formats").hidden = isOwn;
  const { maxdepth, scope } = form.elements;
  const [before, now] = isOwn ? LIMITS : LIMITS.toReversed();
  if (maxdepth.value === before.maxdepth) maxdepth.value = now.maxdepth;
  if (scope.value === before.scope) scope.value = now.scope;
}

export function connectStart() {
  $("#open-start").addEventListener("click", () => {
    if (!attempt) {
      form.elements.appid.defaultValue = openCrawl()?.appid ?? ownApp ?? "dashboard";
      form.elements.crawlid.value ||= freshId();
      say("");
      showProblems({});
      followSpider();
      offerSpiders();
    }
    dialog.showModal();
  });
  form.elements.spiderid.addEventListener("input", followSpider);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!attempt) submit();
  });
  $("#cancel-start").addEventListener("click", cancel);
  dialog.addEventListener("cancel", cancel);
}
