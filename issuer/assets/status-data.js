// Reads from the issuer. The types are those of openapi.json.

const DEADLINE_MS = 10000;
const EVENTS_KEPT = 5000;
const EVENT_PAGES = 50;
const INCIDENTS_KEPT = 1000;
const INCIDENT_PAGES = 80;
const INCIDENTS_SHOWN = 10;
const LEASE_PAGES = 10;
export const GRANTS_SHOWN = 250;

/** @typedef {{commits: {ref: string, old?: string, new?: string}[], discards: string[], refused?: string}} Push */
/** @typedef {{id?: number, at_ms: number, kind: string, token?: number, scope?: string, holder?: string,
 *   resources?: string[], outcome?: string, ttl_ms?: number, gap_ms?: number, held_ms?: number,
 *   silent_ms?: number, winning_token?: number, reason?: string, push?: Push}} FenceEvent */
/** @typedef {Record<string, any>} Incident */

/** @typedef {{events: FenceEvent[], isCutShort: boolean}} Events Oldest first. There are older ones if `isCutShort`. */

/** What has been read, so that a refresh asks only for news. Each entry has the `query` that it answers.
 * @type {{newest?: Events, earlier?: Events, incidents?: {list: Incident[]}}} */
let known = {};

export function forget() {
  known = {};
}

/** @returns {boolean} */
export const hasKey = () => Boolean(sessionStorage.getItem("key"));

/** A failure's message is one clause, and its `status` is set if the issuer itself refused.
 * @param {string} route @param {Record<string, string | number | undefined>} query @returns {Promise<any>} */
async function get(route, query) {
  const key = sessionStorage.getItem("key");
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const response = await fetch(`v1/${route}?${new URLSearchParams(given)}`, {
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    signal: AbortSignal.timeout(DEADLINE_MS),
  }).catch((error) => {
    throw new Error(error.name === "TimeoutError" ? "the issuer does not answer" : "the issuer cannot be reached");
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  if (!body?.error)
    throw new Error(`the issuer cannot be reached, and something in front of it answered HTTP ${response.status}`);
  throw Object.assign(new Error(body.error.cause), { status: response.status, remedy: body.error.remedy });
}

/** The first page, or for a search the first few.
 * @param {string} scope @param {boolean} isSearch @returns {Promise<Record<string, any>>} */
export async function readLeases(scope, isSearch) {
  const all = await get("leases", { scope, limit: isSearch ? 1000 : GRANTS_SHOWN });
  for (let pages = 1; all.next && pages < LEASE_PAGES && (isSearch || all.leases.length < GRANTS_SHOWN); pages++) {
    const page = await get("leases", { scope, after: all.next, limit: 1000 });
    Object.assign(all, { leases: [...all.leases, ...page.leases], next: page.next });
  }
  return all;
}

/** One page of the list.
 * @param {{scope: string, q: string, refused: string, before: string}} view
 * @returns {Promise<{incidents: Incident[], next: number | null}>} */
export async function readIncidents({ scope, q, refused, before }) {
  const found = { incidents: [], next: before };
  for (
    let pages = 0;
    found.next !== null && found.incidents.length < INCIDENTS_SHOWN && pages < INCIDENT_PAGES;
    pages++
  ) {
    const page = await get("incidents", {
      scope,
      q,
      refused,
      before: found.next,
      limit: INCIDENTS_SHOWN - found.incidents.length,
    });
    Object.assign(found, { incidents: [...found.incidents, ...page.incidents], next: page.next });
  }
  return found;
}

/** @param {string} token @returns {Promise<Incident | undefined>} */
export const readIncident = async (token) => (await get("incidents", { token })).incidents[0];

/** The first of each token. @param {Incident[]} incidents @returns {Incident[]} */
export function distinct(incidents) {
  const tokens = new Set();
  return incidents.filter(({ token }) => !tokens.has(token) && tokens.add(token));
}

/** The newest incidents, whichever are listed. It reads backwards until it meets older news than it knows.
 * @param {string} scope @returns {Promise<Incident[]>} */
export async function readNewestIncidents(scope) {
  const old = known.incidents?.query === scope ? known.incidents.list : [];
  const fresh = [];
  let before;
  for (let pages = 0; before !== null && fresh.length < INCIDENTS_KEPT && pages < INCIDENT_PAGES; pages++) {
    const page = await get("incidents", { scope, before, limit: pages === 0 ? INCIDENTS_SHOWN : 200 });
    fresh.push(...page.incidents);
    before = fresh.at(-1)?.at_ms < old[0]?.at_ms ? null : page.next;
  }
  known.incidents = { query: scope, list: distinct([...fresh, ...old]).slice(0, INCIDENTS_KEPT) };
  return known.incidents.list;
}

/** The newest events up to the time `until`, or up to now. It reads backwards until it meets one that is known.
 * @param {string} scope @param {number} [until] @returns {Promise<Events>} */
export async function readEvents(scope, until) {
  const [which, query] = [until ? "earlier" : "newest", JSON.stringify([scope, until])];
  const old = known[which]?.query === query ? known[which] : { events: [], isCutShort: false };
  const newestKnown = old.events.at(-1)?.id ?? 0;
  const fresh = [];
  let [before, hasCaughtUp] = [until ? undefined : Number.MAX_SAFE_INTEGER, false];
  for (let pages = 0; !hasCaughtUp && fresh.length < EVENTS_KEPT && pages < EVENT_PAGES; pages++) {
    const page = await get("events", {
      scope,
      before,
      until_ms: until,
      limit: pages === 0 && newestKnown ? 100 : 1000,
    });
    if (page.events[0]?.id < newestKnown && pages === 0) {
      // Events have been taken back, as when the store is restored from a copy.
      forget();
      return readEvents(scope, until);
    }
    fresh.push(...page.events.filter((event) => event.id > newestKnown));
    [before, hasCaughtUp] = [page.next, (page.next ?? 0) <= newestKnown];
  }
  const events = [...(hasCaughtUp ? old.events : []), ...fresh.reverse()];
  known[which] = {
    query,
    events: events.slice(-EVENTS_KEPT),
    isCutShort: old.isCutShort || !hasCaughtUp || events.length > EVENTS_KEPT,
  };
  return known[which];
}

/** The events that cover a time, without a break up to `until`. Later ones are included where they can
 * be, since they say how things ended.
 * @param {string} scope @param {Events} newest @param {{from: number, to: number}} range @param {number} now
 * @returns {Promise<Events & {until: number}>} */
export async function readEventsAround(scope, newest, { from, to }, now) {
  const first = newest.events[0];
  if (!newest.isCutShort || to >= now || first?.at_ms < from) return { ...newest, until: now };
  const earlier = await readEvents(scope, to);
  if (!(first?.at_ms <= to)) return { ...earlier, until: to };
  const events = [...earlier.events.filter((event) => event.id < first.id), ...newest.events];
  return { events, isCutShort: earlier.isCutShort, until: now };
}

/** The scopes of recent grants, events and incidents. @returns {Promise<string[]>} */
export async function readScopes() {
  const { leases } = await get("leases", { limit: 1000 });
  const { incidents } = await get("incidents", { limit: 200 });
  const { events } = await get("events", { before: Number.MAX_SAFE_INTEGER, limit: 1000 });
  return [...leases, ...incidents, ...events].flatMap((entry) => entry.scope ?? []);
}
