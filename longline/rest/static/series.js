// What is said only of a tracked or scheduled crawl: its changes, its schedule and its runs.

import { count, counted, duration, moment } from "./format.js";
import { element, term } from "./rows.js";

export const CHANGE_TONES = { new: "good", changed: "busy", removed: "warn", same: "idle" };

export const hasMemory = (crawl) => crawl.tracked_pages !== undefined;

/** The kinds of change that a run has had, each with its label. */
export function changesOf({ changes = {} }) {
  return Object.keys(CHANGE_TONES).filter((name) => changes[name]).map((name) => [name, `${count(changes[name])} ${name}`]);
}

/** What a run came to, in a few words. */
export function outcomeOf(run) {
  const changes = changesOf(run).map(([, label]) => label).join(", ");
  const gaps = ["unchecked", "failed"].filter((name) => run[name]).map((name) => `${count(run[name])} ${name}`);
  return [changes || counted(run.pages, "page"), ...gaps].join(", ");
}

/** An interval is given exactly, in the largest unit that divides it. */
function timingOf({ schedule }) {
  if (typeof schedule === "string") return `${schedule} (UTC)`;
  const [size, unit] = [[86_400, "d"], [3_600, "h"], [60, "min"]].find(([own]) => schedule % own === 0) ?? [1, "s"];
  return `every ${schedule / size} ${unit}`;
}

function nextRun({ state, next_run_at: time, is_turn_waiting: isWaiting }, now) {
  if (!time) return state === "paused" ? "held by the pause" : "none before its deadline";
  if (isWaiting) return "once this one has finished";
  return time > now ? `in ${duration(time - now)}` : "due now";
}

/** The lines under a crawl's bar in the list. */
export function seriesLines(crawl, now) {
  const last = crawl.last_run;
  const lines = [
    crawl.schedule && `${timingOf(crawl)} · next run: ${nextRun(crawl, now)}`,
    !crawl.schedule && hasMemory(crawl) && `remembers ${counted(crawl.tracked_pages, "page")}`,
    last && (last.number !== crawl.run || last.unchecked) && `run ${last.number}: ${outcomeOf(last)}`,
  ];
  const notice = crawl.notice ? [element("div", { class: "quiet notable", title: crawl.notice }, "its options differ from the last run’s")] : [];
  return [...lines.filter(Boolean).map((text) => element("div", { class: "quiet", title: text }, text)), ...notice];
}

/** The same for its page. */
export function seriesTerms(crawl, now) {
  const { schedule, next_run_at: next, last_run: last } = crawl;
  const facts = {
    Run: crawl.run && String(crawl.run),
    Schedule: schedule && timingOf(crawl),
    "Next run": schedule && nextRun(crawl, now) + (next > now ? `, at ${moment(next)}` : ""),
    "Last run": last && `${outcomeOf(last)} (run ${last.number}, ${last.reason} at ${moment(last.finished_at)})`,
    Remembers: hasMemory(crawl) && counted(crawl.tracked_pages, "page"),
  };
  return Object.entries(facts).filter(([, value]) => value).map(([name, value]) => term(name, value));
}
