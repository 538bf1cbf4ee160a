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

/** What makes a node the same one as before. @param {Node} node @returns {string} */
const identityOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.data ?? ""}`;

/** Makes `old` hold what `fresh` does, and leaves alone what is the same in both.
 * @param {Element} old @param {Element} fresh */
function patch(old, fresh) {
  const unused = new Map();
  for (const node of old.childNodes) {
    if (!unused.has(identityOf(node))) unused.set(identityOf(node), []);
    unused.get(identityOf(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const kept = unused.get(identityOf(node))?.shift();
    if (kept instanceof Element && !kept.isEqualNode(node)) {
      for (const name of kept.getAttributeNames()) if (!node.hasAttribute(name)) kept.removeAttribute(name);
      for (const { name, value } of node.attributes) kept.setAttribute(name, value);
      patch(kept, node);
    }
    return kept ?? node;
  });
  [...unused.values()].flat().forEach((node) => node.remove());
  wanted.forEach((node, index) => old.childNodes[index] === node || old.insertBefore(node, old.childNodes[index]));
}

/** Sets what an element holds. What has not changed stays selected, and keeps the focus.
 * @param {string} id @param {...(Node | string | number)} children */
export const show = (id, ...children) => patch(byId(id), element("div", {}, ...children.filter((it) => it !== "")));

/** Each cell carries its column's name, which a narrow screen shows beside it. The first names its row.
 * @param {string} id @param {(Node | string | number)[][]} rows @param {string} footnote */
export function showRows(id, rows, footnote) {
  const labels = [...byId(id).parentElement.tHead.rows[0].cells].map((cell) => cell.textContent);
  const lines = rows.map((cells) => cells.map((cell, column) => element("td", { "data-label": labels[column] }, cell)));
  if (footnote) lines.push([element("td", { colspan: labels.length }, footnote)]);
  show(id, ...lines.map((cells) => element("tr", { "data-key": cells[0].textContent }, ...cells)));
}

/** Spelt as the issuer spells the length of a silence. @param {number | undefined} ms @returns {string} */
export function measured(ms) {
  if (ms === undefined) return "–";
  const [seconds, minutes] = [Math.floor(ms / 1000), Math.floor(ms / 60000)];
  if (seconds < 1) return `${ms}ms`;
  if (seconds < 60) return `${seconds}.${Math.floor((ms % 1000) / 100)}s`;
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** @param {number} count @param {string} one @param {string} many @returns {string} */
export const counted = (count, one, many) => `${count} ${count === 1 ? one : many}`;

/** In UTC, as the issuer words its incidents, so that everyone reads a shared address alike.
 * @param {number} ms @returns {string} */
export const dateAndTime = (ms) => `${new Date(ms).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** Keeps both ends, since long names often differ only at the last.
 * @param {string} text @param {number} most @returns {string} */
export function shortened(text, most) {
  const [letters, half] = [[...text], Math.floor((most - 1) / 2)];
  return letters.length <= most ? text : `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
}
