// What a search finds, and how to say where nothing was found.

import { hasKey } from "./status-data.js";

/** @typedef {import("./status-address.js").View} View */

const SHORTEST_COMMIT = 7;
const LAST_CODE_POINT = 0x10ffff;

/** A search may be pasted from the page: `token 33`, or a name with its quotes and escapes.
 * @param {View} view @returns {string} */
export const soughtIn = ({ q }) =>
  q
    .replace(/^token\s+(\d+)[.,:]?$/i, "$1")
    .replace(/^["“](.+)["”][.,:]?$/, "$1")
    .replace(/\\u\{([0-9a-f]{1,6})\}/gi, (escape, digits) => {
      const code = parseInt(digits, 16);
      return code <= LAST_CODE_POINT ? String.fromCodePoint(code) : escape;
    });

/** Whether `text` is a token of an event, a lease or a waiter, or part of a name, a commit or a reason
 * in it. The issuer searches incidents alike.
 * @param {Record<string, any>} entry @param {string} text @returns {boolean} */
export function mentions(entry, text) {
  const [sought, commits] = [text.toLowerCase(), entry.push?.commits ?? []];
  const names = [entry.holder, entry.reason, ...(entry.resources ?? []), ...commits.map((change) => change.ref)];
  return (
    [entry.token, entry.winning_token, entry.blocked_by?.token].some((token) => token && String(token) === sought) ||
    names.some((name) => (name ?? "").toLowerCase().includes(sought)) ||
    (sought.length >= SHORTEST_COMMIT && commits.some((change) => change.new?.startsWith(sought)))
  );
}

/** How far the page has looked. An empty list says nothing of what lies beyond.
 * @param {View} view @returns {string} */
export const reachOf = ({ scope }) =>
  scope ? `in ${scope}` : hasKey() ? "in any scope that this key may see" : "in any scope";

/** @param {string} none such as "Nobody" @param {View} view @returns {string} */
export const noneIn = (none, view) => `${none} ${reachOf(view)}${view.q ? " matches the search" : ""}.`;
