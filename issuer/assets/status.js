// The status page. It only reads, and it builds the page from text nodes, never from markup.

const REFRESH_MS = 2000;
const DEADLINE_MS = 10000;
const EVENTS_KEPT = 5000;
const PAGES_PER_REFRESH = 50;
const LANES = 40;
const GRANTS_SHOWN = 200;
const [LABEL_WIDTH, LANE_HEIGHT, BAR_HEIGHT, AXIS_HEIGHT] = [190, 44, 16, 24];

/** @typedef {{commits: {ref: string, old?: string, new?: string}[], discards: string[], refused?: string}} Push */
/** @typedef {{id: number, at_ms: number, kind: string, token?: number, scope?: string, holder?: string,
 *   resources?: string[], outcome?: string, gap_ms?: number, held_ms?: number, push?: Push}} FenceEvent */
/** @typedef {{kind: string, from: number, to: number, grant: FenceEvent}} Span */

/** @param {string} id */
const byId = (id) => document.getElementById(id);

/** @type {{scope: string, events: FenceEvent[]}} */
let known = { scope: "", events: [] };

/** @param {string} route @param {Record<string, string | number>} query */
async function get(route, query) {
  const key = sessionStorage.getItem("key");
  const response = await fetch(`v1/${route}?${new URLSearchParams(query)}`, {
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    signal: AbortSignal.timeout(DEADLINE_MS),
  });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error.cause), { status: response.status });
  return body;
}

/** Reads backwards from the newest event until it meets one that is known.
 * @param {string} scope @returns {Promise<FenceEvent[]>} */
async function readEvents(scope) {
  const old = known.scope === scope ? known.events : [];
  const newestKnown = old.at(-1)?.id ?? 0;
  const fresh = [];
  let before = Number.MAX_SAFE_INTEGER;
  for (let pages = 0; before > newestKnown && fresh.length < EVENTS_KEPT && pages < PAGES_PER_REFRESH; pages++) {
    const page = await get("events", { scope, before, limit: pages === 0 && old.length ? 100 : 1000 });
    fresh.push(...page.events.filter((event) => event.id > newestKnown));
    before = page.next ?? 0;
  }
  known = { scope, events: [...old, ...fresh.reverse()].slice(-EVENTS_KEPT) };
  return known.events;
}

/** @param {number | undefined} ms */
function spoken(ms) {
  if (ms === undefined) return "–";
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3600000) return `${Math.floor(ms / 60000)} min ${Math.floor((ms % 60000) / 1000)} s`;
  return `${Math.floor(ms / 3600000)} h ${Math.floor((ms % 3600000) / 60000)} min`;
}

/** @param {string} id @param {(string | number)[][]} rows @param {string} [footnote] */
function fill(id, rows, footnote) {
  const body = byId(id);
  body.replaceChildren();
  for (const cells of rows) {
    const row = body.insertRow();
    for (const cell of cells) row.insertCell().textContent = cell;
  }
  if (footnote) Object.assign(body.insertRow().insertCell(), { colSpan: 6, textContent: footnote });
}

/** By nearest rank, so that each figure is a time that really occurred.
 * @param {string} name @param {(number | undefined)[]} samples */
function percentiles(name, samples) {
  const sorted = samples.filter((ms) => ms !== undefined).sort((a, b) => a - b);
  const at = (share) => spoken(sorted[Math.ceil(share * sorted.length) - 1]);
  return [name, at(0.5), at(0.95), at(0.99), at(1), sorted.length];
}

/** A silent span starts at the last sign of life, not at the lapse, and lasts until the next.
 * @param {FenceEvent[]} events @param {number} now @returns {Span[]} */
function spansOf(events, now) {
  const [spans, latest, heardAt] = [[], new Map(), new Map()];
  const begin = (kind, grant, from) => {
    const span = { kind, grant, from, to: Infinity };
    spans.push(span);
    latest.set(grant.token, span);
  };
  const end = (span, at) => span && (span.to = Math.min(span.to, at));
  for (const event of events) {
    const { kind, token, at_ms: at, outcome } = event;
    const span = latest.get(token);
    if (kind === "recover") {
      latest.forEach((open) => end(open, at));
    } else if (["grant", "renew", "resume"].includes(kind)) {
      if (kind !== "renew" || !span) {
        end(span, at);
        begin("held", event, at);
      }
      heardAt.set(token, at);
    } else if (kind === "lapse" || outcome === "resumable") {
      const from = kind === "lapse" ? (heardAt.get(token) ?? at) : at;
      end(span, from);
      begin(kind === "lapse" ? "silent" : "paused", span?.grant ?? event, from);
    } else if (kind === "check") {
      // It was superseded while silent, and only now is it back.
      if (event.holder && span?.kind === "silent" && !span.isOver) Object.assign(span, { to: at, isOver: true });
    } else if (outcome !== "partial") {
      end(span, at);
    }
  }
  return spans.map((span) => ({ ...span, to: Math.min(span.to, now) }));
}

/** @param {Element} parent @param {string} tag @param {Record<string, string | number>} attributes @param {string} [text] */
function draw(parent, tag, attributes, text) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return element;
}

/** @param {Element} lane @param {Span} span @param {(ms: number) => number} x */
function drawSpan(lane, { kind, from, to, grant }, x) {
  const width = Math.max(x(to) - x(from), 2);
  const bar = draw(lane, "rect", { class: kind, x: x(from), y: 20, width, height: BAR_HEIGHT });
  const what = `token ${grant.token}: ${grant.resources?.join(", ")}`;
  draw(bar, "title", {}, `${what} in ${grant.scope}, ${kind} for ${spoken(to - from)}`);
  if (kind === "silent" && width > 100) draw(lane, "text", { class: "gap", x: x(from) + 6, y: 32 }, `silent ${spoken(to - from)}`);
}

/** One line for each ref that a push moves, and for each tip that it discards.
 * @param {Push | undefined} push @returns {string[]} */
function pushLines(push) {
  if (!push) return [];
  const short = (id) => id?.slice(0, 12) ?? "nothing";
  return [
    ...push.commits.map((change) => `${change.ref} from ${short(change.old)} to ${short(change.new)}`),
    ...push.discards.map((id) => `discards ${short(id)}`),
  ];
}

/** @param {Element} lane @param {FenceEvent[]} events @param {(ms: number) => number} x */
function drawEvents(lane, events, x) {
  let freeFrom = 0;
  for (const { kind, outcome, token, resources = [], at_ms, push } of events) {
    const at = x(at_ms);
    const label = (text, className) => {
      if (at < freeFrom && !className) return;
      const width = draw(lane, "text", { class: className ?? "", x: at - (className ? 26 : 0), y: 14 }, text).getComputedTextLength();
      freeFrom = at + width + 8;
    };
    if (kind === "renew") draw(lane, "rect", { class: "renewal", x: at, y: 20, width: 1, height: BAR_HEIGHT });
    if (kind === "grant") label(`${token} · ${resources[0]?.slice(0, 30)}`);
    if (kind !== "check") continue;
    // A current grant's push may still have been refused by whoever asked.
    const code = outcome === "ok" ? push?.refused : "FENCED";
    const className = code === "FENCED" ? "fenced" : "refused";
    const mark = code
      ? draw(lane, "path", { class: className, d: `M${at} 17l11 11l-11 11l-11 -11z` })
      : draw(lane, "circle", { class: "ok", cx: at, cy: 28, r: 6 });
    draw(mark, "title", {}, [`token ${token}, ${code ?? "passed"}: ${resources.join(", ")}`, ...pushLines(push)].join("\n"));
    if (code) label(code, className);
  }
}

/** @param {FenceEvent[]} events @param {number} since @param {number} now @returns {number} lanes left out */
function drawTimeline(events, since, now) {
  const svg = byId("timeline");
  svg.replaceChildren();
  const spans = spansOf(events, now).filter((span) => span.to >= since);
  const shown = events.filter((event) => event.at_ms >= since && event.token);
  const holderOf = (event) => event.holder ?? "(no such grant)";
  const recentFirst = [...new Set([...spans.map((span) => span.grant), ...shown].map(holderOf).reverse())];
  const holders = recentFirst.slice(0, LANES).sort();
  const from = Math.min(now - 1000, Math.max(since, Math.min(shown[0]?.at_ms ?? now, spans[0]?.from ?? now)));
  const [width, height] = [svg.clientWidth, holders.length * LANE_HEIGHT];
  const x = (ms) => LABEL_WIDTH + (Math.max(ms - from, 0) / (now - from)) * (width - LABEL_WIDTH - 36);
  svg.setAttribute("height", holders.length ? height + AXIS_HEIGHT : 0);
  for (let tick = 0; tick <= 4 && holders.length; tick++) {
    const at = from + ((now - from) * tick) / 4;
    draw(svg, "line", { x1: x(at), x2: x(at), y1: 0, y2: height });
    const time = new Date(at).toLocaleTimeString([], { hour12: false });
    draw(svg, "text", { class: "time", x: x(at), y: height + 16, "text-anchor": "middle" }, time);
  }
  holders.forEach((holder, index) => {
    const lane = draw(svg, "g", { class: "lane", transform: `translate(0 ${index * LANE_HEIGHT})` });
    draw(lane, "title", {}, holder);
    draw(lane, "line", { x1: 0, x2: width, y1: LANE_HEIGHT, y2: LANE_HEIGHT });
    draw(lane, "text", { x: 0, y: 32 }, holder.length > 26 ? `${holder.slice(0, 25)}…` : holder);
    spans.filter((span) => holderOf(span.grant) === holder).forEach((span) => drawSpan(lane, span, x));
    drawEvents(lane, shown.filter((event) => holderOf(event) === holder), x);
  });
  return recentFirst.length - holders.length;
}

async function refresh() {
  const scope = byId("scope").value.trim();
  const [events, { leases, waiting, next, now_ms: now }] = [await readEvents(scope), await get("leases", { scope, limit: GRANTS_SHOWN })];
  byId("content").hidden = false;
  const since = now - Number(byId("span").value);
  const recent = events.filter((event) => event.at_ms >= since);
  const leftOut = drawTimeline(events, since, now);
  byId("coverage").textContent = [
    recent.length === EVENTS_KEPT ? `Only the newest ${EVENTS_KEPT} events are shown.` : `${recent.length} events.`,
    leftOut ? `${leftOut} more holders are left out; choose a scope.` : "",
  ].join(" ");
  fill("times", [
    percentiles("Hold time", recent.map((event) => event.held_ms)),
    percentiles("Gap between renewals", recent.map((event) => event.gap_ms)),
  ]);
  const lease = (grant) => (grant.state === "live" ? `${spoken(grant.ttl_ms)} left` : `lapsed ${spoken(now - grant.expires_at_ms)} ago`);
  fill(
    "grants",
    leases.map((grant) => [grant.token, grant.holder, grant.scope, grant.resources.join(", "), spoken(now - grant.granted_at_ms), lease(grant)]),
    next ? "There may be more: `fence-issuer leases` lists them all." : leases.length ? "" : "None.",
  );
  fill(
    "waiting",
    waiting.map((waiter) => [waiter.holder, waiter.scope, waiter.resources.join(", "), spoken(waiter.waited_ms)]),
    waiting.length ? "" : "Nobody.",
  );
}

let timer;
let queue = Promise.resolve();

/** Refreshes run one after another, so that two never add the same events. */
function update() {
  queue = queue.then(async () => {
    const failure = await refresh().then(() => null, (error) => error);
    const needsKey = failure?.status === 401;
    byId("login").hidden = !needsKey;
    if (needsKey) [byId("content").hidden, known] = [true, { scope: "", events: [] }];
    byId("health").className = failure ? "bad" : "";
    byId("health").textContent = failure ? `Not up to date: ${failure.message}` : `Updated ${new Date().toLocaleTimeString()}`;
    clearTimeout(timer);
    if (!needsKey) timer = setTimeout(update, REFRESH_MS);
  });
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", encodeURIComponent(byId("key").value.trim()));
  byId("key").value = "";
  update();
});
byId("scope").value = new URLSearchParams(location.search).get("scope") ?? "";
for (const id of ["scope", "span"]) byId(id).addEventListener("change", update);
update();
