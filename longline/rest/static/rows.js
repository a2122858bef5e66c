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

/** Replace only the children that differ, so that focus, selection and a click under way survive. */
export function update(parent, children) {
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

/** Show a row for each item. A row stays with its item when others come, go or change places. */
export function showRows(body, items, keyOf, cellsOf) {
  const keys = new Set(items.map(keyOf));
  const rows = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  for (const [key, row] of rows) if (!keys.has(key)) row.remove();
  let next = body.firstElementChild;
  for (const item of items) {
    const row = rows.get(keyOf(item)) ?? element("tr", { "data-key": keyOf(item) });
    update(row, cellsOf(item));
    if (row === next) next = row.nextElementSibling;
    else body.insertBefore(row, next);
  }
}
