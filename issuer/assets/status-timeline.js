// Draws events as one lane for each holder.

import { byId, shortened, spoken, visible } from "./status-dom.js";

/** @typedef {import("./status-data.js").FenceEvent} FenceEvent */
/** @typedef {{kind: string, from: number, to: number, grant: FenceEvent}} Span */
/** @typedef {{from: number, to: number}} Range */
/** @typedef {(ms: number) => number} Scale */

const [NAME_WIDTH, BAR_HEIGHT, AXIS_HEIGHT, MARGIN] = [210, 16, 22, 14];
const NARROW = 700;
const LETTER_WIDTH = 7.2;
const SAME_REFUSAL_MS = 10000;

/** What a check was refused as, by the issuer or by whoever asked.
 * @param {FenceEvent} event @returns {string | undefined} */
const refusalOf = (event) => (event.outcome === "ok" ? event.push?.refused : "FENCED");

/** One push may be checked by `git fence`, then by the hook, and then be reported as refused. Only
 * the last word on it counts. `git fence timeline` does the same.
 * @param {FenceEvent[]} events @returns {FenceEvent[]} */
function lastWords(events) {
  const later = new Map();
  const isLastWord = (event) => {
    const commits = event.push?.commits ?? [];
    const subjects = commits.length ? commits.map((change) => [change.ref, change.old, change.new]) : [event.resources];
    const names = subjects.map((subject) => JSON.stringify([event.token, subject]));
    const next = later.get(names[0]);
    names.forEach((name) => later.set(name, event));
    if (refusalOf(event)) return !(next?.push?.refused && next.at_ms - event.at_ms < SAME_REFUSAL_MS);
    return commits.length ? !next : !next?.push?.refused;
  };
  return events
    .toReversed()
    .filter((event) => event.kind !== "check" || isLastWord(event))
    .reverse();
}

/** The events that an incident implies, for when the real ones are gone.
 * @param {import("./status-data.js").Incident} incident @returns {FenceEvent[]} */
export function eventsOfIncident({ token, scope, holder, resources, granted_at_ms, silence, end, refused }) {
  const event = (kind, at_ms, more) => ({ kind, at_ms, token, scope, holder, resources, ...more });
  const endings = { revoked: "revoke", released: "release" };
  return [
    event("grant", granted_at_ms),
    silence?.from_ms > granted_at_ms && event("renew", silence.from_ms),
    silence && event("lapse", silence.lapsed_at_ms),
    end && event(endings[end.how] ?? "supersede", end.at_ms, { reason: end.reason, winning_token: end.winning_token }),
    end?.holder && event("grant", end.at_ms, { token: end.winning_token, holder: end.holder, ttl_ms: 0 }),
    silence?.back_at_ms && event("check", silence.back_at_ms, { outcome: "ok", resources: [] }),
    ...refused.map((write) =>
      event("check", write.at_ms, {
        outcome: "ok",
        resources: write.resources,
        push: { commits: [], discards: [], ...write.push, refused: write.code },
      }),
    ),
  ].filter(Boolean);
}

/** A silent span starts at the last sign of life, not at the lapse, and lasts until the next.
 * @param {FenceEvent[]} events @param {number} now @returns {Span[]} */
function spansOf(events, now) {
  const [spans, latest, heard] = [[], new Map(), new Map()];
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
      heard.set(token, event);
    } else if (kind === "lapse" || outcome === "resumable") {
      const from = kind === "lapse" ? (heard.get(token)?.at_ms ?? at) : at;
      end(span, from);
      begin(kind === "lapse" ? "silent" : "paused", span?.grant ?? event, from);
    } else if (kind === "check") {
      // It was superseded while silent, and only now is it back.
      if (event.holder && span?.kind === "silent" && span.to < Infinity && !span.isOver)
        Object.assign(span, { to: at, isOver: true });
    } else if (outcome !== "partial") {
      end(span, at);
    }
  }
  // A crash can lose the event that ended a grant, but nothing is held beyond its lease.
  for (const [token, span] of latest) {
    if (span.kind === "held") end(span, heard.get(token).at_ms + (heard.get(token).ttl_ms ?? Infinity));
  }
  return spans.map((span) => ({ ...span, to: Math.min(span.to, now) }));
}

/** @param {Element} parent @param {string} tag @param {Record<string, string | number>} attributes
 * @param {string} [text] @returns {SVGElement} */
function draw(parent, tag, attributes, text) {
  const made = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== undefined) made.textContent = visible(text);
  return made;
}

/** @param {Element} lane @param {Span} span @param {Scale} x */
function drawSpan(lane, { kind, from, to, grant }, x) {
  const width = Math.max(x(to) - x(from), 2);
  const bar = draw(lane, "rect", { class: kind, x: x(from), y: 20, width, height: BAR_HEIGHT });
  draw(
    bar,
    "title",
    {},
    `token ${grant.token}: ${grant.resources?.join(", ") ?? ""} in ${grant.scope}, ${kind} for ${spoken(to - from)}`,
  );
  if (kind === "silent" && width > 130)
    draw(lane, "text", { class: "gap", x: x(from) + 6, y: 32 }, `silent ${spoken(to - from)}`);
}

/** One line for each ref that a push moves, and for each tip that it discards.
 * @param {import("./status-data.js").Push | undefined} push @returns {string[]} */
function pushLines(push) {
  const short = (id) => id?.slice(0, 12) ?? "nothing";
  return [
    ...(push?.commits ?? []).map((change) => `${change.ref} from ${short(change.old)} to ${short(change.new)}`),
    ...(push?.discards ?? []).map((id) => `discards ${short(id)}`),
  ];
}

/** Draws an event's mark, and returns the label that it would like.
 * @param {Element} lane @param {FenceEvent} event @param {number} at @returns {{text: string, kind: string} | undefined} */
function drawMark(lane, event, at) {
  const { kind, token, resources = [], push, reason } = event;
  if (kind === "grant") return { text: `${token} · ${shortened(resources[0] ?? "", 30)}`, kind: "" };
  if (kind === "renew") draw(lane, "rect", { class: "renewal", x: at, y: 20, width: 1, height: BAR_HEIGHT });
  if (kind === "revoke") {
    const mark = draw(lane, "rect", { class: "revoked", x: at - 2, y: 17, width: 4, height: BAR_HEIGHT + 6 });
    draw(mark, "title", {}, `token ${token}, revoked: ${reason}`);
    return { text: `revoked: ${shortened(reason, 40)}`, kind: "revoked" };
  }
  if (kind !== "check") return undefined;
  const code = refusalOf(event);
  // A check that names nothing only asked, and is no write.
  if (!code && !resources.length && !push) return undefined;
  const className = code === "FENCED" ? "fenced" : "refused";
  const mark = code
    ? draw(lane, "path", { class: className, d: `M${at} 18l10 10l-10 10l-10 -10z` })
    : draw(lane, "circle", { class: "ok", cx: at, cy: 28, r: 6 });
  draw(
    mark,
    "title",
    {},
    [`token ${token}, ${code ?? "passed"}: ${resources.join(", ")}`, ...pushLines(push)].join("\n"),
  );
  return code && { text: code, kind: className };
}

/** Labels never overlap. Those of trouble are placed first.
 * @param {Element} lane @param {FenceEvent[]} events @param {Scale} x @param {number} width */
function drawEvents(lane, events, x, width) {
  const labels = events.flatMap((event) => {
    const label = drawMark(lane, event, x(event.at_ms));
    return label ? [{ ...label, at: x(event.at_ms) }] : [];
  });
  const taken = [];
  for (const { text, kind, at } of labels.sort((a, b) => Boolean(b.kind) - Boolean(a.kind))) {
    const length = text.length * (kind ? LETTER_WIDTH + 1.5 : LETTER_WIDTH);
    const left = Math.max(Math.min(kind ? at - length / 2 : at, width - length), 0);
    if (taken.some(([start, stop]) => left < stop && start < left + length)) continue;
    taken.push([left, left + length]);
    draw(lane, "text", { class: kind, x: left, y: 14 }, text);
  }
}

/** @param {Element} svg @param {Range} range @param {Scale} x @param {number} ticks @param {number} height */
function drawAxis(svg, { from, to }, x, ticks, height) {
  const [start, stop] = to - from < 10000 ? [11, 23] : to - from < 86400000 ? [11, 19] : [5, 16];
  for (let tick = 0; tick <= ticks; tick++) {
    const at = from + ((to - from) * tick) / ticks;
    const anchor = tick === 0 ? "start" : tick === ticks ? "end" : "middle";
    draw(svg, "line", { x1: x(at), x2: x(at), y1: AXIS_HEIGHT - 4, y2: height });
    draw(
      svg,
      "text",
      { class: "time", x: x(at), y: 13, "text-anchor": anchor },
      new Date(at).toISOString().slice(start, stop).replace("T", " "),
    );
  }
}

/** From a place in the picture to its time. @type {(x: number) => number} */
let timeAt = () => 0;

/** The holders in `first` come first, then those in trouble, then the most recent.
 * @param {FenceEvent[]} all @param {Range} range @param {number} now @param {string[]} first @param {number} mostLanes
 * @returns {{shown: number, leftOut: number}} lanes */
export function drawTimeline(all, range, now, first, mostLanes) {
  const svg = byId("timeline");
  const spans = spansOf(all, now).filter((span) => span.to >= range.from && span.from <= range.to);
  const events = lastWords(all).filter((event) => event.token && event.at_ms >= range.from && event.at_ms <= range.to);
  const holderOf = (event) => event.holder ?? "(no such grant)";
  const isTrouble = (event) =>
    event.kind === "revoke" || event.silent_ms || (event.kind === "check" && refusalOf(event));
  const present = new Set([...spans.map((span) => span.grant), ...events].map(holderOf).reverse());
  const urgent = new Set([
    ...first.filter((holder) => present.has(holder)),
    ...events.filter(isTrouble).map(holderOf).reverse(),
  ]);
  const others = [...present].filter((holder) => !urgent.has(holder)).slice(0, Math.max(mostLanes - urgent.size, 0));
  const holders = [...urgent, ...others.sort((a, b) => a.localeCompare(b, "en", { numeric: true }))].slice(
    0,
    mostLanes,
  );

  // On a narrow screen a holder's name is above its lane, and not beside it.
  const width = svg.clientWidth;
  const [left, above] = width < NARROW ? [MARGIN, 16] : [NAME_WIDTH, 0];
  const [laneHeight, room] = [44 + above, width - left - MARGIN];
  const height = AXIS_HEIGHT + holders.length * laneHeight;
  const x = (ms) => left + Math.min(Math.max((ms - range.from) / (range.to - range.from), 0), 1) * room;
  timeAt = (place) => range.from + Math.min(Math.max((place - left) / room, 0), 1) * (range.to - range.from);
  svg.replaceChildren();
  svg.setAttribute("height", holders.length ? height : 0);
  drawAxis(svg, range, x, above ? 2 : 4, height);
  holders.forEach((holder, index) => {
    const lane = draw(svg, "g", {
      class: "lane",
      transform: `translate(0 ${AXIS_HEIGHT + above + index * laneHeight})`,
    });
    const name = shortened(visible(holder), Math.floor((above ? width : left - MARGIN) / (LETTER_WIDTH + 0.8)));
    draw(lane, "title", {}, holder);
    draw(lane, "line", { x1: 0, x2: width, y1: 44, y2: 44 });
    draw(lane, "text", { class: "name", x: 0, y: above ? -1 : 32 }, name);
    spans.filter((span) => holderOf(span.grant) === holder).forEach((span) => drawSpan(lane, span, x));
    drawEvents(
      lane,
      events.filter((event) => holderOf(event) === holder),
      x,
      width,
    );
  });
  return { shown: holders.length, leftOut: present.size - holders.length };
}

/** Calls `zoom` when the reader drags across the picture with a mouse. @param {(range: Range) => void} zoom */
export function onDrag(zoom) {
  const svg = byId("timeline");
  const placeOf = (event) => event.clientX - svg.getBoundingClientRect().left;
  let start = null;
  const ends = (event) => [start, placeOf(event)].sort((a, b) => a - b);
  svg.addEventListener("mousedown", (event) => (start = event.button === 0 ? placeOf(event) : null));
  addEventListener("mousemove", (event) => {
    if (start === null) return;
    const [left, right] = ends(event);
    svg.querySelector(".chosen")?.remove();
    draw(svg, "rect", { class: "chosen", x: left, y: 0, width: right - left, height: "100%" });
  });
  addEventListener("mouseup", (event) => {
    if (start === null) return;
    const [left, right] = ends(event);
    start = null;
    svg.querySelector(".chosen")?.remove();
    if (right - left > 8) zoom({ from: timeAt(left), to: timeAt(right) });
  });
}
