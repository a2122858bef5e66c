// Asking for the token, and trying it before it is kept.

import { Refusal, explain, getToken, request, setToken } from "./api.js";
import { $ } from "./rows.js";

const WRONG = "The service does not accept that token.";
const dialog = $("#sign-in");
const form = $("#sign-in form");

function open(problem, { isNeeded = false } = {}) {
  form.reset();
  $("#sign-in .close").hidden = isNeeded;
  $("#sign-in .error").textContent = problem;
  dialog.showModal();
}

export function askForToken() {
  if (!dialog.open) open(getToken() ? WRONG : "", { isNeeded: true });
}

async function problemWith(token) {
  if (!token) return "Enter the token.";
  if (!/^[!-~]+$/.test(token)) return `${WRONG} A token has only ASCII characters, and no space.`;
  try {
    await request("spiders", { token });
  } catch (error) {
    if (error.status === 401) return WRONG;
    if (!(error instanceof Refusal)) return explain(error); // Any other refusal came after the token's check.
  }
  return "";
}

export function connectSignIn(onChange) {
  $("#open-sign-in").addEventListener("click", () => open(""));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const token = form.elements.token.value.trim();
    $("#sign-in .error").textContent = "";
    const problem = await problemWith(token);
    $("#sign-in .error").textContent = problem;
    if (problem) return form.elements.token.select();
    setToken(token);
    form.reset();
    onChange();
  });
}
