// The page's address, from which all that it shows follows.

import { element } from "./status-dom.js";

/** @typedef {Record<string, string>} View The parameters of the address. One that is not given is "". */

const PARAMETERS = ["incident", "scope", "q", "refused", "before", "span", "from", "to", "lanes"];

/** Where the issuer is, as a command takes it. */
export const ISSUER = new URL(".", location.href).href.slice(0, -1);

/** @returns {View} */
export function currentView() {
  const query = new URLSearchParams(location.search);
  return Object.fromEntries(PARAMETERS.map((name) => [name, query.get(name)?.trim() ?? ""]));
}

/** The present address with `changes`. @param {Record<string, string | number>} changes @returns {string} */
export const address = (changes) =>
  `?${new URLSearchParams(Object.entries({ ...currentView(), ...changes }).filter(([, value]) => value !== ""))}`;

/** @param {Record<string, string | number>} changes @param {string | number} text @returns {HTMLElement} */
export const link = (changes, text) => element("a", { href: address(changes) }, text);
