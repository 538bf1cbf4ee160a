// Builds the status page from elements and text nodes, never from markup.

/** @param {string} id @returns {HTMLElement} */
export const byId = (id) => document.getElementById(id);

/** Spells out what would show as nothing, so that two names cannot look alike by it.
 * @param {string | number} text @returns {string} */
export const visible = (text) =>
  String(text).replace(/\p{Default_Ignorable_Code_Point}/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

/** @param {(Node | string | number)[]} children @returns {(Node | string)[]} */
const nodesOf = (children) => children.map((child) => (child instanceof Node ? child : visible(child)));

/** @param {string} tag @param {Record<string, string | number>} attributes
 * @param {...(Node | string | number)} children @returns {HTMLElement} */
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...nodesOf(children));
  return made;
}

/** Replaces what an element holds, unless the reader has selected text in it. A link keeps the focus.
 * @param {string} id @param {...(Node | string | number)} children */
export function show(id, ...children) {
  const [old, selection] = [byId(id), getSelection()];
  if (!selection.isCollapsed && selection.containsNode(old, true)) return;
  const fresh = old.cloneNode();
  fresh.append(...nodesOf(children));
  if (fresh.isEqualNode(old)) return;
  const focused = old.contains(document.activeElement) && document.activeElement.href;
  old.replaceChildren(...fresh.childNodes);
  [...old.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

/** Each cell carries its column's name, which a narrow screen shows beside it.
 * @param {string} id @param {(Node | string | number)[][]} rows @param {string} footnote */
export function showRows(id, rows, footnote) {
  const labels = [...byId(id).parentElement.tHead.rows[0].cells].map((cell) => cell.textContent);
  const lines = rows.map((cells) => cells.map((cell, column) => element("td", { "data-label": labels[column] }, cell)));
  if (footnote) lines.push([element("td", { colspan: labels.length }, footnote)]);
  show(id, ...lines.map((cells) => element("tr", {}, ...cells)));
}

/** @param {number | undefined} ms @returns {string} */
export function spoken(ms) {
  if (ms === undefined) return "–";
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3600000) return `${Math.floor(ms / 60000)} min ${Math.floor((ms % 60000) / 1000)} s`;
  return `${Math.floor(ms / 3600000)} h ${Math.floor((ms % 3600000) / 60000)} min`;
}

/** In UTC, as the issuer words its incidents, so that everyone reads a shared address alike.
 * @param {number} ms @returns {string} */
export const dateAndTime = (ms) => `${new Date(ms).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** Keeps both ends, since long names often differ only at the last.
 * @param {string} text @param {number} most @returns {string} */
export function shortened(text, most) {
  const [letters, half] = [[...text], Math.floor((most - 1) / 2)];
  return letters.length <= most ? text : `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
}
