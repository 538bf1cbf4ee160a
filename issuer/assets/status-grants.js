// Shows who waits, and the current grants.

import { ISSUER } from "./status-address.js";
import { GRANTS_SHOWN, hasKey } from "./status-data.js";
import { element, measured, shortened, showRows } from "./status-dom.js";
import { mentions, noneIn, soughtIn } from "./status-search.js";

/** @param {string[]} resources @returns {string} */
const listed = (resources) =>
  resources
    .slice(0, 4)
    .map((name) => shortened(name, 120))
    .join(", ") + (resources.length > 4 ? ` and ${resources.length - 4} more` : "");

/** @param {Record<string, any>} waiter @returns {HTMLElement | string} */
function obstacleOf({ blocked_by: grant, behind }) {
  const line = behind ? `It is in line behind ${behind}. ` : "";
  if (!grant) return line || "Nothing: it is next.";
  const how =
    `${line}${grant.holder} holds ${shortened(grant.resource, 120)} until it releases it or its lease runs out. ` +
    "To free it now: ";
  const key = hasKey() ? " --key-file admin.key" : "";
  return element("span", {}, how, element("code", {}, `fence-issuer revoke ${grant.token} --issuer ${ISSUER}${key}`));
}

/** @param {import("./status-address.js").View} view @param {Record<string, any>} page */
export function showLeases(view, page) {
  const matches = (entry) => mentions(entry, soughtIn(view));
  const [leases, waiting, now] = [page.leases.filter(matches), page.waiting.filter(matches), page.now_ms];
  const lease = (grant) =>
    grant.state === "live" ? `${measured(grant.ttl_ms)} left` : `lapsed ${measured(now - grant.expires_at_ms)} ago`;
  const row = (grant) => [
    grant.token,
    grant.holder,
    grant.scope,
    listed(grant.resources),
    measured(now - grant.granted_at_ms),
    lease(grant),
  ];
  const more =
    page.next || leases.length > GRANTS_SHOWN
      ? "There may be more: search, choose a scope, or run `fence-issuer leases`."
      : "";
  showRows("grants", leases.slice(0, GRANTS_SHOWN).map(row), more || (leases.length ? "" : noneIn("None", view)));
  const rows = waiting.map((waiter) => [
    waiter.holder,
    waiter.scope,
    listed(waiter.resources),
    measured(waiter.waited_ms),
    obstacleOf(waiter),
  ]);
  showRows("waiting", rows, waiting.length ? "" : noneIn("Nobody", view));
}
