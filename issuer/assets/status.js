// The status page. It only reads, and all that it shows follows from its address.

import {
  GRANTS_SHOWN,
  forgetEvents,
  mentions,
  readEvents,
  readIncident,
  readIncidents,
  readLeases,
  readScopes,
} from "./status-data.js";
import { byId, dateAndTime, element, shortened, show, showRows, spoken } from "./status-dom.js";
import { drawTimeline, eventsOfIncident, onDrag } from "./status-timeline.js";

/** @typedef {import("./status-data.js").FenceEvent} FenceEvent */
/** @typedef {import("./status-data.js").Incident} Incident */
/** @typedef {import("./status-timeline.js").Range} Range */
/** @typedef {Record<string, string>} View The parameters of the address. One that is not given is "". */

const PARAMETERS = ["incident", "scope", "q", "refused", "before", "span", "from", "to", "lanes"];
const ISSUER = new URL(".", location.href).href.slice(0, -1);
const REFRESH_MS = 2000;
const SPAN_MS = 3600000;
const SHORTEST_RANGE_MS = 20;
const LAST_TIME_MS = 253402300799999;
const [LANES, MOST_LANES] = [40, 1000];

/** What the page has learnt so far. */
const seen = { storeId: undefined, updatedAt: undefined, scopes: null, range: { from: 0, to: 1 }, news: "" };

// The address

/** @returns {View} */
function currentView() {
  const query = new URLSearchParams(location.search);
  return Object.fromEntries(PARAMETERS.map((name) => [name, query.get(name)?.trim() ?? ""]));
}

/** The present address with `changes`. @param {Record<string, string | number>} changes @returns {string} */
const address = (changes) =>
  `?${new URLSearchParams(Object.entries({ ...currentView(), ...changes }).filter(([, value]) => value !== ""))}`;

/** @param {Record<string, string | number>} changes @param {string | number} text @returns {HTMLElement} */
const link = (changes, text) => element("a", { href: address(changes) }, text);

/** @param {string} to @returns {Promise<void>} */
function go(to) {
  if (to !== (location.search || "?")) history.pushState(null, "", to);
  getSelection().removeAllRanges();
  return followAddress();
}

/** @returns {Promise<void>} */
function followAddress() {
  const view = currentView();
  [byId("scope").value, byId("q").value, byId("refused").checked] = [view.scope, view.q, Boolean(view.refused)];
  byId("span").value = view.to || view.incident ? "" : view.span || SPAN_MS;
  return update();
}

/** @param {Range} range */
function zoomTo({ from, to }) {
  const start = Math.max(Math.round(from), 0);
  go(address({ span: "", from: start, to: Math.max(Math.round(to), start + SHORTEST_RANGE_MS) }));
}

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

// The parts of the page

/** @param {Incident} incident @returns {HTMLElement} */
const storyOf = (incident) =>
  element("ol", { class: "story" }, ...incident.story.map((sentence) => element("li", {}, sentence)));

/** @param {string} token @param {Incident | undefined} incident */
function showIncident(token, incident) {
  if (!token) return show("incident");
  const back = element("p", {}, link({ incident: "", from: "", to: "" }, "All incidents"));
  if (!incident) {
    const why =
      `Token ${token} has no incident that you may see. ` +
      "Nothing went wrong with it, or newer incidents have taken its place.";
    return show("incident", element("h2", {}, "No such incident"), element("p", {}, why), back);
  }
  const commits = incident.refused.flatMap((write) => write.push?.commits ?? []).filter((change) => change.new);
  const lines = [...new Set(commits.map((change) => `${change.new} for ${change.ref}`))];
  const refused = lines.map((line) => element("p", { class: "aside" }, "Refused commit: ", element("code", {}, line)));
  show("incident", element("h2", {}, incident.title), storyOf(incident), ...refused, back);
}

/** The newest is told in full. @param {View} view @param {{incidents: Incident[], next: number | null}} page */
function showIncidents(view, { incidents, next }) {
  const items = incidents.map((incident, index) =>
    element(
      "li",
      {},
      element("a", { href: `?incident=${incident.token}` }, incident.title),
      element("p", { class: "aside" }, `${dateAndTime(incident.at_ms)} · ${incident.scope} · token ${incident.token}`),
      index === 0 ? storyOf(incident) : "",
    ),
  );
  const none =
    view.q || view.refused || view.before ? "None matches." : "None: no grant has been lost, and no write refused.";
  const pages = [
    view.before && link({ before: "" }, "Newest incidents"),
    " ",
    next ? link({ before: next }, "Older incidents") : "",
  ];
  show("incidents", items.length ? element("ul", {}, ...items) : element("p", {}, none), element("p", {}, ...pages));
}

/** Adds what incidents and current grants imply of grants whose first events are gone.
 * @param {FenceEvent[]} events @param {Incident[]} incidents @param {Record<string, any>[]} leases @returns {FenceEvent[]} */
function completed(events, incidents, leases) {
  const granted = new Set(events.filter((event) => event.kind === "grant").map((event) => event.token));
  const lost = incidents.filter((incident) => !granted.has(incident.token));
  const retold = new Set(lost.map((incident) => incident.token));
  const live = leases.filter(
    (lease) => lease.state === "live" && !granted.has(lease.token) && !retold.has(lease.token),
  );
  const current = live.map((lease) => ({
    ...lease,
    kind: "grant",
    at_ms: lease.granted_at_ms,
    ttl_ms: lease.expires_at_ms - lease.granted_at_ms,
  }));
  const known = new Set([...granted, ...retold, ...live.map((lease) => lease.token)]);
  const implied = lost.flatMap((incident) =>
    eventsOfIncident(incident).filter((event) => event.token === incident.token || !known.has(event.token)),
  );
  return [...current, ...implied, ...events.filter((event) => !retold.has(event.token))].sort(
    (a, b) => a.at_ms - b.at_ms,
  );
}

/** @param {View} view @param {FenceEvent[]} events @param {Incident | undefined} incident
 * @param {number} now @param {number | undefined} knownFrom */
function showTimeline(view, events, incident, now, knownFrom) {
  const matching = new Set(
    events.filter((event) => mentions(event, view.q)).flatMap((event) => [event.token, event.winning_token]),
  );
  const wanted = events.filter((event) => !event.token || matching.has(event.token));
  const since = now - (Number(view.span) > 0 ? Number(view.span) : SPAN_MS);
  const first = wanted.find((event) => event.token)?.at_ms ?? since;
  seen.range = fixedRange(view, incident) ?? {
    from: Math.max(Math.min(now - 1000, Math.max(since, first)), 0),
    to: now,
  };
  const lanes = drawTimeline(
    wanted,
    seen.range,
    now,
    [incident?.holder, incident?.end?.holder],
    view.lanes ? MOST_LANES : LANES,
  );
  const resets = wanted.filter(
    (event) => event.kind === "recover" && event.at_ms > first && event.at_ms >= seen.range.from,
  );
  show(
    "coverage",
    `From ${dateAndTime(seen.range.from)} to ${dateAndTime(seen.range.to)}. `,
    lanes.shown ? "Drag across the picture to zoom in. " : "Nothing is known of this time. ",
    knownFrom > seen.range.from
      ? `Events before ${dateAndTime(knownFrom)} are not loaded: go earlier, or choose a scope. `
      : "",
    ...resets.slice(-3).map((event) => `Every grant ended at ${dateAndTime(event.at_ms)}, because ${event.reason}. `),
    lanes.leftOut ? `${lanes.leftOut} more holders are left out. ` : "",
    lanes.leftOut && !view.lanes ? link({ lanes: "all" }, "Show them") : "",
  );
}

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
  const key = sessionStorage.getItem("key") ? " --key-file admin.key" : "";
  return element("span", {}, how, element("code", {}, `fence-issuer revoke ${grant.token} --issuer ${ISSUER}${key}`));
}

/** @param {Record<string, any>} page */
function showLeases({ leases, waiting, next, now_ms: now }) {
  const lease = (grant) =>
    grant.state === "live" ? `${spoken(grant.ttl_ms)} left` : `lapsed ${spoken(now - grant.expires_at_ms)} ago`;
  const row = (grant) => [
    grant.token,
    grant.holder,
    grant.scope,
    listed(grant.resources),
    spoken(now - grant.granted_at_ms),
    lease(grant),
  ];
  const more =
    next || leases.length > GRANTS_SHOWN
      ? "There may be more: search, choose a scope, or run `fence-issuer leases`."
      : "";
  showRows("grants", leases.slice(0, GRANTS_SHOWN).map(row), more || (leases.length ? "" : "None."));
  const rows = waiting.map((waiter) => [
    waiter.holder,
    waiter.scope,
    listed(waiter.resources),
    spoken(waiter.waited_ms),
    obstacleOf(waiter),
  ]);
  showRows("waiting", rows, waiting.length ? "" : "Nobody.");
}

/** By nearest rank, so that each figure is a time that really occurred.
 * @param {number[]} samples @param {number} share @returns {number | undefined} */
const percentile = (samples, share) => samples.toSorted((a, b) => a - b)[Math.ceil(share * samples.length) - 1];

/** A gap that lost its lease ends in no renewal, and is just the kind that a lease must outlast.
 * @param {FenceEvent[]} events @param {Incident[]} incidents */
function showTimes(events, incidents) {
  const isInRange = (entry) => entry.at_ms >= seen.range.from && entry.at_ms <= seen.range.to;
  const samples = (field) => events.filter(isInRange).flatMap((event) => event[field] ?? []);
  const lost = new Map(
    events.filter((event) => isInRange(event) && event.silent_ms).map((event) => [event.token, event.silent_ms]),
  );
  for (const { token, silence } of incidents.filter((incident) => incident.silence && isInRange(incident)))
    lost.set(token, silence.length_ms);
  const [silences, gaps] = [[...lost.values()], [...samples("gap_ms"), ...lost.values()]];
  const row = (name, times) => [
    name,
    ...[0.5, 0.95, 0.99, 1].map((share) => spoken(percentile(times, share))),
    times.length,
  ];
  showRows(
    "times",
    [
      row("Hold time", samples("held_ms")),
      row("Gap without a renewal", gaps),
      row("Of those, lost the lease", silences),
    ],
    "",
  );
  const losses = `That counts ${silences.length === 1 ? "1 silence" : `${silences.length} silences`} that lost a lease.`;
  const advice =
    `A lease longer than ${spoken(percentile(gaps, 0.99))} would have outlasted ` +
    `99% of the gaps in the time shown. ${losses}`;
  show("advice", gaps.length ? advice : "No lease was renewed or lost in the time shown.");
}

// Refreshing

/** @param {number} storeId */
function noticeStore(storeId) {
  if (seen.storeId !== undefined && seen.storeId !== storeId) {
    forgetEvents();
    seen.scopes = null;
    seen.news =
      `The issuer's store was replaced or recovered, as this page noticed at ${dateAndTime(Date.now())}. ` +
      "Every earlier grant has ended.";
  }
  seen.storeId = storeId;
}

async function refresh() {
  const view = currentView();
  const incident = view.incident ? await readIncident(view.incident) : undefined;
  const scope = view.scope || (incident?.scope ?? "");
  const current = await readLeases(scope, view.q);
  noticeStore(current.store_id);
  const page = view.incident ? { incidents: incident ? [incident] : [] } : await readIncidents(view);
  const { events, isCutShort } = await readEvents(scope, fixedRange(view, incident)?.to);
  seen.scopes ??= new Set(await readScopes());
  [...current.leases, ...events].forEach((entry) => entry.scope && seen.scopes.add(entry.scope));

  const isEmpty = !seen.scopes.size && !page.incidents.length && !view.incident;
  [byId("content").hidden, byId("empty").hidden, byId("overview").hidden] = [false, !isEmpty, Boolean(view.incident)];
  const key = sessionStorage.getItem("key") ? " FENCE_KEY_FILE=agent.key" : "";
  show("first-steps", `export FENCE_ISSUER=${ISSUER}${key}\ngit fence acquire db/migrations`);
  show("scopes", ...[...seen.scopes].sort().map((value) => element("option", { value })));
  showIncident(view.incident, incident);
  if (!view.incident) showIncidents(view, page);
  showTimeline(
    view,
    completed(events, page.incidents, current.leases),
    incident,
    current.now_ms,
    isCutShort ? events[0]?.at_ms : undefined,
  );
  showLeases(current);
  showTimes(
    events.filter((event) => mentions(event, view.q)),
    page.incidents,
  );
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
  const selected = getSelection().isCollapsed ? "" : ", except where you have selected text";
  byId("health").className = failure ? "bad" : "";
  byId("content").className = isOutage ? "stale" : "";
  show("health", failure ? `Not up to date: ${failure.message}` : `Updated ${dateAndTime(seen.updatedAt)}${selected}`);
  show(
    "notice",
    ...[isOutage ? cause + outage : failure && !needsKey ? cause + (failure.remedy ?? "") : seen.news].filter(Boolean),
  );
  if (failure && !isOutage) byId("content").hidden = true;
  if (needsKey) askForKey();
  [byId("filters").hidden, byId("change-key").hidden] = [needsKey, needsKey || !sessionStorage.getItem("key")];
}

function askForKey() {
  byId("login").hidden = false;
  byId("key").focus();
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

const filter = () =>
  go(address({ incident: "", before: "", scope: byId("scope").value.trim(), q: byId("q").value.trim() }));
on("filters", "submit", filter);
on("scope", "change", filter);
on("refused", "change", () => go(address({ before: "", refused: byId("refused").checked ? "true" : "" })));
on("span", "change", () => go(address({ span: byId("span").value, from: "", to: "" })));
on("earlier", "click", () => move(-0.5, -0.5));
on("later", "click", () => move(0.5, 0.5));
on("zoom-in", "click", () => move(0.25, -0.25));
on("zoom-out", "click", () => move(-0.5, 0.5));
on("change-key", "click", askForKey);
on("login", "submit", () => {
  sessionStorage.setItem("key", encodeURIComponent(byId("key").value.trim()));
  [byId("key").value, byId("login").hidden, seen.scopes] = ["", true, null];
  queue = queue.then(forgetEvents);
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
