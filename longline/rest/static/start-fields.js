// The start form's fields: the command that they make, and what is wrong with them, in the form's words.

import { publishesPages } from "./crawl-state.js";
import { $ } from "./rows.js";

const NAMES = { appid: ["an app id", 3, 40], crawlid: ["a crawl id", 1, 40], spiderid: ["a spider’s name", 1, 200] };
const LEAST = { maxdepth: 0, max_pages: 1 };
const MOST = 1e12;

export const form = $("#start form");
const valueOf = (name) => form.elements[name].value.trim();

/** The lines that are not empty, each with its number. */
function linesOf(name) {
  const lines = form.elements[name].value.split("\n").map((text, index) => ({ text: text.trim(), number: index + 1 }));
  return lines.filter(({ text }) => text);
}

function urlsProblem(hasPages) {
  const lines = linesOf("urls");
  const crowded = lines.find(({ text }) => /\s|^[^?]*[,;|]https?:\/\//i.test(text));
  if (crowded) return `Line ${crowded.number} seems to hold more than one URL. Give each a line of its own, and write a space in a URL as %20.`;
  return hasPages && !lines.length && "Enter at least one URL.";
}

function argumentsProblem(hasPages) {
  const lines = linesOf("args");
  const odd = lines.find(({ text }) => !/^[^=]+=/.test(text));
  if (hasPages && lines.length) return `The ${valueOf("spiderid")} spider takes no arguments.`;
  if (odd) return `Write line ${odd.number} as name=value.`;
  const names = lines.map(({ text }) => text.split("=")[0].trim());
  const repeated = lines.find((_, index) => names.indexOf(names[index]) < index);
  return repeated && `Line ${repeated.number} repeats a name.`;
}

function nameProblem([field, [what, least, most]]) {
  const { length } = [...valueOf(field)];
  const problem = length ? `Use ${least} to ${most} characters.` : `Enter ${what}.`;
  return [field, (length < least || length > most) && problem];
}

function numberProblem([field, least]) {
  const value = Number(valueOf(field) || least);
  if (value > MOST) return [field, "That number is too large."];
  const isGood = Number.isInteger(value) && value >= least && !form.elements[field].validity.badInput;
  return [field, !isGood && `Enter a whole number, ${least} or more.`];
}

export const takesFormats = () => publishesPages({ spiderid: valueOf("spiderid") });

/** A message for each field that is wrong. */
export function findProblems() {
  const hasPages = takesFormats();
  const found = [
    ["urls", urlsProblem(hasPages)],
    ...Object.entries(NAMES).map(nameProblem),
    ...Object.entries(LEAST).map(numberProblem),
    ["formats", hasPages && !new FormData(form).has("formats") && "Choose at least one."],
    ["args", argumentsProblem(hasPages)],
  ];
  return Object.fromEntries(found.filter(([, message]) => message));
}

/** The same from the service's refusal, which starts with a field such as `urls[1]`. Null if it does not. */
export function problemsIn({ detail }) {
  const [, field, index, rule] = detail?.match(/^(\w+)(?:\[(\d+)\])?: (.*)/s) ?? [];
  if (!field || !form.elements[field]) return null;
  const line = field === "urls" && linesOf("urls")[index];
  const text = line ? `Line ${line.number}: ${rule}` : rule[0].toUpperCase() + rule.slice(1);
  return { [field]: text.replace(/\.?$/, ".") };
}

/** Put each message by its field, and the focus on the first. */
export function showProblems(problems) {
  for (const place of form.querySelectorAll(".error[id]")) {
    const message = problems[place.id.replace("-error", "")] ?? "";
    place.textContent = message;
    for (const input of form.querySelectorAll(`[aria-describedby="${place.id}"]`)) input.setAttribute("aria-invalid", Boolean(message));
  }
  form.querySelector("[aria-invalid=true]")?.focus();
}

export function crawlCommand() {
  const urls = linesOf("urls").map(({ text }) => text);
  const args = linesOf("args").map(({ text }) => text.match(/^([^=]+?)\s*=\s*(.*)$/s).slice(1));
  const schedule = valueOf("schedule");
  return {
    ...Object.fromEntries([...Object.keys(NAMES), "scope"].map((name) => [name, valueOf(name)])),
    ...Object.fromEntries(Object.keys(LEAST).map((name) => [name, valueOf(name) ? Number(valueOf(name)) : null])),
    urls: urls.length ? urls : null,
    args: args.length ? Object.fromEntries(args) : null,
    formats: takesFormats() ? new FormData(form).getAll("formats") : null,
    track: form.elements.track.checked,
    schedule: schedule && Number.isFinite(Number(schedule)) ? Number(schedule) : schedule || null,
  };
}
