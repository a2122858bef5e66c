// The start of one page or item, as plain text.

import { plain, size } from "./format.js";
import { $, element, outsideLink, term } from "./rows.js";

const CONTENTS = { markdown: "Markdown", text: "Text", body: "Body" };

const cutFields = ({ longline_cut: names }) => (Array.isArray(names) ? names : []);
export const isCut = (record, field) => cutFields(record).includes(field);
export const urlOf = ({ url }) => (typeof url === "string" ? url : "");
export const ownFields = ({ record_id, appid, crawlid, spiderid, attrs, longline_cut, ...own }) => own;

/** The text in the start of a base64 body, or null if that is not UTF-8. */
function decoded(base64) {
  const bytes = Uint8Array.from(atob(base64.slice(0, base64.length - (base64.length % 4))), (byte) => byte.charCodeAt(0));
  try {
    return bytes.includes(0) ? null : new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: true });
  } catch {
    return null;
  }
}

function block(label, text, isOnlyStart) {
  const summary = element("summary", {}, isOnlyStart ? `${label} (only its start)` : label);
  return element("details", {}, summary, element("pre", { tabindex: 0 }, text));
}

function pageParts(page) {
  const body = page.body && page.body_encoding === "base64" ? decoded(page.body) ?? "This body is not text." : page.body;
  const contents = { ...page, body };
  const facts = {
    Status: `${page.status_code} ${page.status_msg}`,
    Change: page.change,
    "Content hash": page.content_hash,
    Size: size(page.body_size),
    Depth: page.depth,
    "Fetched (UTC)": page.timestamp.slice(0, 19).replace("T", " "),
    Title: page.title,
    Description: page.description,
    Language: page.language,
    "Redirected from": page.redirects.join("\n") || null,
    Raw: page.raw && "The exact bytes are in the WARC download.",
  };
  const headers = Object.entries(page.response_headers).flatMap(([name, values]) => values.map((value) => `${name}: ${value}`));
  const known = Object.entries(facts).filter(([, value]) => value !== null && value !== undefined);
  const carried = Object.keys(CONTENTS).filter((name) => typeof contents[name] === "string");
  return [
    element("dl", { class: "facts" }, ...known.map(([name, value]) => term(name, value))),
    ...carried.map((name) => block(CONTENTS[name], contents[name], isCut(page, name) || page.truncated)),
    block("Response headers", headers.join("\n"), isCut(page, "response_headers")),
  ];
}

function itemParts(item) {
  const { longline_cut, ...fields } = item;
  return [block("Fields", plain(fields, 2), cutFields(item).length > 0)];
}

export function showPreview(record, isPage) {
  const url = urlOf(record);
  $("#preview-title").replaceChildren(isCut(record, "url") ? `${url}…` : outsideLink(url) || "Item");
  $("#preview-parts").replaceChildren(...(isPage ? pageParts(record) : itemParts(record)));
  $("#preview details").open = true;
  $("#preview").showModal();
}
