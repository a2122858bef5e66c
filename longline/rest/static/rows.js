// Drawing from data. Text only ever becomes text nodes; the page's policy forbids parsing it as HTML.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const cell = (...children) => element("td", {}, ...children);
export const badge = (text, tone) => element("span", { class: "badge", "data-tone": tone }, text);
export const term = (name, ...value) => element("div", {}, element("dt", {}, name), element("dd", {}, ...value));

/** A crawled URL: a link if it is http or https, and plain text otherwise. */
export function outsideLink(url) {
  const isWeb = /^https?:\/\//i.test(url) && URL.canParse(url);
  return isWeb ? element("a", { href: url, target: "_blank", rel: "noreferrer noopener" }, url) : url;
}

/** A button that is off keeps the focus, which a `disabled` one would lose. */
export const setOff = (button, isOff) => button.setAttribute("aria-disabled", isOff);

/** Change only what differs, in place, so that focus, selection and a click under way survive. */
export function update(parent, children) {
  children.forEach((given, index) => {
    const child = given instanceof Node ? given : new Text(given);
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) patch(old, child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function patch(old, node) {
  if (old.nodeName !== node.nodeName || node instanceof Text) return old.replaceWith(node);
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  update(old, [...node.childNodes]);
}

/** If `draw` moves what has the focus, it gets it back. If that goes, its row or its section does. */
export function keepingFocus(draw) {
  const focused = document.activeElement;
  const heirs = [focused, focused.closest("tr")?.querySelector("a"), focused.closest("section")?.querySelector("h2")];
  draw();
  if (document.activeElement !== focused) heirs.find((node) => node?.isConnected)?.focus({ preventScroll: true });
}

/** Show a row for each item. A row stays with its item when others come, go or change places. */
export function showRows(body, items, keyOf, cellsOf) {
  const keys = new Set(items.map(keyOf));
  const rows = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  for (const [key, row] of rows) if (!keys.has(key)) row.remove();
  let next = body.firstElementChild;
  items.forEach((item, index) => {
    const key = keyOf(item, index);
    const row = rows.get(key) ?? element("tr", { "data-key": key });
    update(row, cellsOf(item));
    if (row === next) next = row.nextElementSibling;
    else body.insertBefore(row, next);
  });
}
