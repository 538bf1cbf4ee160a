// The status page. It only reads, and all that it shows follows from its address.

import { ISSUER, address, currentView, link } from "./status-address.js";
import {
  distinct,
  forget,
  hasKey,
  readEvents,
  readEventsAround,
  readIncident,
  readIncidents,
  readLeases,
  readNewestIncidents,
  readScopes,
} from "./status-data.js";
import { byId, counted, dateAndTime, element, show } from "./status-dom.js";
import { showLeases } from "./status-grants.js";
import { grantsOf } from "./status-history.js";
import { showCaveats, showIncident, showIncidents } from "./status-incidents.js";
import { showLengths } from "./status-lengths.js";
import { mentions, soughtIn } from "./status-search.js";
import { drawTimeline, onDrag } from "./status-timeline.js";

/** @typedef {import("./status-address.js").View} View */
/** @typedef {import("./status-data.js").Incident} Incident */
/** @typedef {import("./status-history.js").Grant} Grant */
/** @typedef {import("./status-timeline.js").Range} Range */

const REFRESH_MS = 2000;
const SPAN_MS = 3600000;
const SHORTEST_RANGE_MS = 20;
const LAST_TIME_MS = 253402300799999;
const USUALLY_DRAWN = { lanes: 40, rows: 8 };
const MOST_DRAWN = { lanes: 1000, rows: 250 };

/** What the page has learnt so far. */
const seen = { storeId: undefined, updatedAt: undefined, scopes: null, range: { from: 0, to: 1 }, news: "" };

// Going to a view

/** @param {string} to @returns {Promise<void>} */
function go(to) {
  if (to !== (location.search || "?")) history.pushState(null, "", to);
  return followAddress();
}

/** @returns {Promise<void>} */
function followAddress() {
  const view = currentView();
  [byId("scope").value, byId("q").value, byId("refused").checked] = [view.scope, view.q, Boolean(view.refused)];
  byId("span").value = view.to ? "" : view.span || (view.incident || view.q ? "" : SPAN_MS);
  return update();
}

/** @param {Range} range */
function zoomTo({ from, to }) {
  const start = Math.max(Math.round(from), 0);
  go(address({ span: "", from: start, to: Math.max(Math.round(to), start + SHORTEST_RANGE_MS) }));
}

// The timeline

/** The time that the address or its incident fixes, if one does.
 * @param {View} view @param {Incident | undefined} incident @returns {Range | undefined} */
function fixedRange(view, incident) {
  const [from, to] = [Number(view.from), Number(view.to)];
  if (from >= 0 && from < to && to <= LAST_TIME_MS) return { from, to };
  if (!incident || view.span) return undefined;
  const start = Math.min(incident.silence?.from_ms ?? incident.granted_at_ms, incident.refused[0]?.at_ms ?? Infinity);
  const length = Math.max(incident.at_ms - start, 100);
  return {
    from: Math.round(Math.max(incident.granted_at_ms, start - length / 2) - length / 20),
    to: Math.round(start + length * 1.1),
  };
}

/** Up to now, from the first of `grants`. A search looks further back than the usual hour.
 * @param {View} view @param {Grant[]} grants @param {number} now @returns {Range} */
function latestRange(view, grants, now) {
  const since = Number(view.span) > 0 ? now - Number(view.span) : view.q && grants.length ? 0 : now - SPAN_MS;
  const first = grants[0]?.events[0].at_ms ?? since;
  return { from: Math.max(Math.min(now - 1000, Math.max(since, first)), 0), to: now };
}

/** An incident is drawn with all else in its scope. A search finds grants, and those that took over from them.
 * @param {View} view @param {Incident | undefined} incident @param {Grant[]} grants @returns {Grant[]} */
function grantsToDraw(view, incident, grants) {
  if (incident) return grants.filter((grant) => grant.scope === incident.scope || grant.token === incident.token);
  const sought = soughtIn(view);
  const matches = grants.flatMap((grant) => grant.events).filter((event) => mentions(event, sought));
  const found = new Set(matches.map((event) => event.token));
  const winners = grants.flatMap(({ token, events }) => (found.has(token) ? events.map((it) => it.winning_token) : []));
  winners.forEach((token) => found.add(token));
  return grants.filter((grant) => found.has(grant.token));
}

/** @param {View} view @param {Incident | undefined} incident @param {Grant[]} all
 * @param {import("./status-data.js").Events} loaded @param {number} now */
function showTimeline(view, incident, all, { events, isCutShort }, now) {
  const grants = grantsToDraw(view, incident, all);
  const { from, to } = (seen.range = fixedRange(view, incident) ?? latestRange(view, grants, now));
  const first = [incident?.holder, incident?.end?.holder];
  const drawn = drawTimeline(grants, seen.range, first, view.lanes ? MOST_DRAWN : USUALLY_DRAWN);
  const resets = events.filter((event) => event.kind === "recover" && event.at_ms > from && event.at_ms <= to);
  const knownFrom = isCutShort ? (events[0]?.at_ms ?? to) : 0;
  show(
    "coverage",
    `${incident ? `In ${incident.scope}, from` : "From"} ${dateAndTime(from)} to ${dateAndTime(to)}. `,
    drawn.shown ? "Drag across the picture to zoom in. " : "Nothing is known of this time. ",
    knownFrom > from ? `Events before ${dateAndTime(knownFrom)} are not loaded: go earlier, or choose a scope. ` : "",
    ...resets.slice(-3).map((event) => `Every grant ended at ${dateAndTime(event.at_ms)}, because ${event.reason}. `),
    drawn.holdersLeftOut ? `${counted(drawn.holdersLeftOut, "more holder is", "more holders are")} left out. ` : "",
    drawn.grantsLeftOut ? `${counted(drawn.grantsLeftOut, "more grant is", "more grants are")} left out. ` : "",
    (drawn.holdersLeftOut || drawn.grantsLeftOut) && !view.lanes ? link({ lanes: "all" }, "Show them") : "",
  );
}

// Refreshing

/** @param {number} storeId */
function noticeStore(storeId) {
  if (seen.storeId !== undefined && seen.storeId !== storeId) {
    forget();
    seen.scopes = null;
    seen.news =
      `The issuer's store was replaced or recovered, as this page noticed at ${dateAndTime(Date.now())}. ` +
      "Every earlier grant has ended.";
  }
  seen.storeId = storeId;
}

async function refresh() {
  const view = currentView();
  const current = await readLeases(view.scope, Boolean(view.q));
  noticeStore(current.store_id);
  const incident = view.incident ? await readIncident(view.incident) : undefined;
  const page = view.incident
    ? { incidents: incident ? [incident] : [] }
    : await readIncidents({ ...view, q: soughtIn(view) });
  const newestIncidents = await readNewestIncidents(view.scope);
  const newest = await readEvents(view.scope);
  // The events were read last, and may be later than the leases' clock.
  const [now, range] = [Math.max(current.now_ms, newest.events.at(-1)?.at_ms ?? 0), fixedRange(view, incident)];
  const loaded = range
    ? await readEventsAround(incident?.scope ?? view.scope, newest, range, now)
    : { ...newest, until: now };
  seen.scopes ??= new Set(await readScopes());
  const scopes = [...current.leases, ...newest.events, ...newestIncidents].flatMap((entry) => entry.scope ?? []);
  scopes.forEach((scope) => seen.scopes.add(scope));

  const isKnown = scopes.length > 0 || newest.isCutShort;
  const isEmpty = !seen.scopes.size && !isKnown && !view.incident;
  [byId("content").hidden, byId("empty").hidden, byId("overview").hidden] = [false, !isEmpty, Boolean(view.incident)];
  const key = hasKey() ? " FENCE_KEY_FILE=agent.key" : "";
  show("first-steps", `export FENCE_ISSUER=${ISSUER}${key}\ngit fence acquire db/migrations`);
  show("scopes", ...[...seen.scopes].sort().map((value) => element("option", { value })));
  showIncident(view.incident, incident);
  if (!view.incident) showIncidents(view, page);
  showCaveats(view, newest.events, newestIncidents, isKnown);
  const incidents = distinct([...page.incidents, ...newestIncidents]);
  showTimeline(view, incident, grantsOf(loaded, incidents, current.leases, now), loaded, now);
  showLeases(view, current);
  showLengths(newest.events, newestIncidents);
  seen.updatedAt = Date.now();
}

/** @param {(Error & {status?: number, remedy?: string}) | null} failure */
function showHealth(failure) {
  const [needsKey, isOutage] = [failure?.status === 401, Boolean(failure) && !(failure.status < 500)];
  const last = seen.updatedAt
    ? `What is shown is from the last update, at ${dateAndTime(seen.updatedAt)}.`
    : "Nothing has been loaded yet.";
  const outage =
    "If it is the same for agents, they get no grants, and connected hooks refuse pushes with a token. " +
    `This page keeps trying. ${last}`;
  const cause = failure && `${failure.message[0].toUpperCase()}${failure.message.slice(1)}. `;
  const isSignedOut = needsKey && !hasKey();
  byId("health").className = failure && !isSignedOut ? "bad" : "";
  byId("content").className = isOutage ? "stale" : "";
  if (isSignedOut) show("health", "This issuer needs a key.");
  else show("health", failure ? `Not up to date: ${failure.message}` : `Updated ${dateAndTime(seen.updatedAt)}`);
  show(
    "notice",
    ...[isOutage ? cause + outage : failure && !needsKey ? cause + (failure.remedy ?? "") : seen.news].filter(Boolean),
  );
  if (failure && !isOutage) byId("content").hidden = true;
  [byId("login").hidden, byId("filters").hidden, byId("sign-out").hidden] = [!needsKey, needsKey, !hasKey()];
  if (needsKey) byId("key").focus();
}

let timer;
let queue = Promise.resolve();

/** Refreshes run one after another, so that two never add the same events. One that was slow is
 * followed by a longer pause. @returns {Promise<void>} */
function update() {
  queue = queue.then(async () => {
    const started = Date.now();
    const failure = await refresh().then(
      () => null,
      (error) => error,
    );
    showHealth(failure);
    clearTimeout(timer);
    if (failure?.status !== 401) timer = setTimeout(update, Math.max(REFRESH_MS, failure ? 0 : Date.now() - started));
  });
  return queue;
}

// What the reader does

/** @param {string} id @param {string} type @param {() => void} act */
function on(id, type, act) {
  byId(id).addEventListener(type, (event) => {
    event.preventDefault();
    act();
  });
}

/** Moves each end of the time shown by a share of its length. @param {number} start @param {number} end */
function move(start, end) {
  const { from, to } = seen.range;
  zoomTo({ from: from + (to - from) * start, to: to + (to - from) * end });
}

/** A new search is not held to the time that was shown. */
function filter() {
  const [scope, q] = [byId("scope").value.trim(), byId("q").value.trim()];
  const time = q === currentView().q ? {} : { from: "", to: "" };
  go(address({ incident: "", before: "", scope, q, ...time }));
}

on("filters", "submit", filter);
on("scope", "change", filter);
on("refused", "change", () => go(address({ before: "", refused: byId("refused").checked ? "true" : "" })));
on("span", "change", () => go(address({ span: byId("span").value, from: "", to: "" })));
on("earlier", "click", () => move(-0.5, -0.5));
on("later", "click", () => move(0.5, 0.5));
on("zoom-in", "click", () => move(0.25, -0.25));
on("zoom-out", "click", () => move(-0.5, 0.5));
on("sign-out", "click", () => {
  sessionStorage.removeItem("key");
  // Nothing that the key could see stays behind.
  location.reload();
});
on("login", "submit", () => {
  sessionStorage.setItem("key", encodeURIComponent(byId("key").value.trim()));
  [byId("key").value, byId("login").hidden, seen.scopes] = ["", true, null];
  queue = queue.then(forget);
  update();
});
onDrag(zoomTo);
addEventListener("popstate", followAddress);
addEventListener("click", async (event) => {
  const to = event.target.closest("a")?.getAttribute("href");
  if (!to || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const before = currentView().incident;
  await go(to);
  if (currentView().incident !== before) byId(currentView().incident ? "incident" : "q").focus();
});
followAddress();
