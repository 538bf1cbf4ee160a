// Draws grants, in one lane for each holder.

import { byId, shortened, visible } from "./status-dom.js";
import { isWrite, refusalOf } from "./status-history.js";

/** @typedef {import("./status-data.js").FenceEvent} FenceEvent */
/** @typedef {import("./status-history.js").Grant & Range} Grant The part of one that is in the time shown. */
/** @typedef {{from: number, to: number}} Range */
/** @typedef {(ms: number) => number} Scale */

const [NAME_WIDTH, ROW_HEIGHT, BAR_HEIGHT, AXIS_HEIGHT, MARGIN] = [210, 44, 16, 22, 14];
const NARROW = 700;
const LETTER_WIDTH = 7.2;
const SHORTEST_DRAG = 8;

/** @param {Grant} grant @returns {boolean} */
const isInTrouble = ({ events }) =>
  events.some((event) => event.kind === "revoke" || event.silent_ms || (event.kind === "check" && refusalOf(event)));

/** @param {import("./status-history.js").Grant} grant @param {Range} range @returns {Grant[]} one, or none */
function partIn(grant, { from, to }) {
  const spans = grant.spans.filter((span) => span.to >= from && span.from <= to);
  const events = grant.events.filter((event) => event.at_ms >= from && event.at_ms <= to);
  const times = [...spans.flatMap((span) => [span.from, span.to]), ...events.map((event) => event.at_ms)];
  return times.length ? [{ ...grant, spans, events, from: Math.min(...times), to: Math.max(...times) }] : [];
}

/** Grants that a holder has at once go in different rows. Those in trouble get the first.
 * @param {Grant[]} grants @returns {Grant[][]} */
function rowsOf(grants) {
  const rows = [];
  for (const grant of [...grants.filter(isInTrouble), ...grants.filter((grant) => !isInTrouble(grant))]) {
    const row = rows.find((row) => row.every((other) => other.to <= grant.from || grant.to <= other.from));
    if (row) row.push(grant);
    else rows.push([grant]);
  }
  return rows.map((row) => row.sort((a, b) => a.from - b.from));
}

/** @param {Element} parent @param {string} tag @param {Record<string, string | number>} attributes
 * @param {string} [text] @returns {SVGElement} */
function draw(parent, tag, attributes, text) {
  const made = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== undefined) made.textContent = visible(text);
  return made;
}

/** @param {Element} row @param {Grant} grant @param {import("./status-history.js").Span} span @param {Scale} x */
function drawSpan(row, { token, resources, scope }, { kind, from, to, length }, x) {
  const width = Math.max(x(to) - x(from), 2);
  const bar = draw(row, "rect", { class: kind, x: x(from), y: 20, width, height: BAR_HEIGHT });
  draw(bar, "title", {}, `token ${token}: ${resources.join(", ")} in ${scope}, ${kind}${length ? ` for ${length}` : ""}`);
  const label = length ? `silent ${length}` : "silent";
  if (kind === "silent" && width > label.length * LETTER_WIDTH + 12)
    draw(row, "text", { class: "gap", x: x(from) + 6, y: 32 }, label);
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
 * @param {Element} row @param {FenceEvent} event @param {number} at @returns {{text: string, kind: string} | undefined} */
function drawMark(row, event, at) {
  const { kind, token, resources = [], push, reason } = event;
  if (kind === "renew") draw(row, "rect", { class: "renewal", x: at, y: 20, width: 1, height: BAR_HEIGHT });
  if (kind === "revoke") {
    const mark = draw(row, "rect", { class: "revoked", x: at - 2, y: 17, width: 4, height: BAR_HEIGHT + 6 });
    draw(mark, "title", {}, `token ${token}, revoked: ${reason}`);
    return { text: `revoked: ${shortened(reason, 40)}`, kind: "revoked" };
  }
  if (kind !== "check") return undefined;
  const code = refusalOf(event);
  if (!code && !isWrite(event)) return undefined;
  const className = code === "FENCED" ? "fenced" : "refused";
  const mark = code
    ? draw(row, "path", { class: className, d: `M${at} 18l10 10l-10 10l-10 -10z` })
    : draw(row, "circle", { class: "ok", cx: at, cy: 28, r: 6 });
  draw(
    mark,
    "title",
    {},
    [`token ${token}, ${code ?? "passed"}: ${resources.join(", ")}`, ...pushLines(push)].join("\n"),
  );
  return code && { text: code, kind: className };
}

/** Labels never overlap, and those of trouble are placed first. A grant's label stops short of the next grant.
 * @param {Element} row @param {Grant[]} grants @param {Scale} x @param {number} width */
function drawRow(row, grants, x, width) {
  const taken = [];
  const write = (text, kind, left, right) => {
    if (taken.some(([start, stop]) => left < stop && start < right)) return false;
    taken.push([left, right]);
    return draw(row, "text", { class: kind, x: left, y: 14 }, text);
  };
  grants.forEach((grant) => grant.spans.forEach((span) => drawSpan(row, grant, span, x)));
  for (const event of grants.flatMap((grant) => grant.events)) {
    const label = drawMark(row, event, x(event.at_ms));
    if (!label) continue;
    const length = label.text.length * (LETTER_WIDTH + 1.5);
    const left = Math.max(Math.min(x(event.at_ms) - length / 2, width - length), 0);
    write(label.text, label.kind, left, left + length);
  }
  grants.forEach(({ token, resources, spans, from }, index) => {
    if (!spans.length) return;
    const limit = index + 1 < grants.length ? x(grants[index + 1].from) : width;
    for (const text of [`${token} · ${shortened(resources[0] ?? "", 30)}`, String(token)]) {
      const right = x(from) + text.length * LETTER_WIDTH;
      if (right <= limit && write(text, "", x(from), right)) return;
    }
  });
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
 * @param {Grant[]} grants @param {string[]} first @param {number} most @returns {string[]} */
function holdersOf(grants, first, most) {
  const latestFirst = grants.toSorted((a, b) => b.to - a.to);
  const present = new Set(latestFirst.map((grant) => grant.holder));
  const urgent = new Set([
    ...first.filter((holder) => present.has(holder)),
    ...latestFirst.filter(isInTrouble).map((grant) => grant.holder),
  ]);
  const others = [...present].filter((holder) => !urgent.has(holder)).slice(0, Math.max(most - urgent.size, 0));
  return [...urgent, ...others.sort((a, b) => a.localeCompare(b, "en", { numeric: true }))].slice(0, most);
}

/** @param {import("./status-history.js").Grant[]} all @param {Range} range @param {string[]} first
 * @param {{lanes: number, rows: number}} most `rows` is for each lane
 * @returns {{shown: number, holdersLeftOut: number, grantsLeftOut: number}} */
export function drawTimeline(all, range, first, most) {
  const svg = byId("timeline");
  const grants = all.flatMap((grant) => partIn(grant, range));
  const holders = holdersOf(grants, first, most.lanes);
  const lanes = holders.map((holder) => rowsOf(grants.filter((grant) => grant.holder === holder)));
  const grantsLeftOut = lanes.flatMap((rows) => rows.splice(most.rows)).flat().length;

  // On a narrow screen a holder's name is above its lane, and not beside it.
  const width = svg.clientWidth;
  const [left, above] = width < NARROW ? [MARGIN, 16] : [NAME_WIDTH, 0];
  const room = width - left - MARGIN;
  const height = AXIS_HEIGHT + lanes.length * above + lanes.flat().length * ROW_HEIGHT;
  const x = (ms) => left + Math.min(Math.max((ms - range.from) / (range.to - range.from), 0), 1) * room;
  timeAt = (place) => range.from + Math.min(Math.max((place - left) / room, 0), 1) * (range.to - range.from);
  svg.replaceChildren();
  svg.setAttribute("height", lanes.length ? height : 0);
  drawAxis(svg, range, x, above ? 2 : 4, height);
  let top = AXIS_HEIGHT;
  lanes.forEach((rows, index) => {
    const [holder, bottom] = [holders[index], rows.length * ROW_HEIGHT];
    const lane = draw(svg, "g", { class: "lane", transform: `translate(0 ${top + above})` });
    const name = shortened(visible(holder), Math.floor((above ? width : left - MARGIN) / (LETTER_WIDTH + 0.8)));
    draw(lane, "title", {}, holder);
    draw(lane, "line", { x1: 0, x2: width, y1: bottom, y2: bottom });
    draw(lane, "text", { class: "name", x: 0, y: above ? -1 : 32 }, name);
    rows.forEach((row, place) =>
      drawRow(draw(lane, "g", { transform: `translate(0 ${place * ROW_HEIGHT})` }), row, x, width),
    );
    top += above + bottom;
  });
  const present = new Set(grants.map((grant) => grant.holder));
  return { shown: lanes.length, holdersLeftOut: present.size - lanes.length, grantsLeftOut };
}

/** Calls `zoom` when the reader drags across the picture, by mouse, pen or finger.
 * @param {(range: Range) => void} zoom */
export function onDrag(zoom) {
  const svg = byId("timeline");
  const placeOf = (event) => event.clientX - svg.getBoundingClientRect().left;
  let start = null;
  const ends = (event) => [start, placeOf(event)].sort((a, b) => a - b);
  const stop = () => {
    start = null;
    svg.querySelector(".chosen")?.remove();
  };
  svg.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary) return stop();
    start = placeOf(event);
    // A refresh replaces the shape that was touched.
    svg.setPointerCapture(event.pointerId);
  });
  svg.addEventListener("pointermove", (event) => {
    if (start === null) return;
    const [left, right] = ends(event);
    svg.querySelector(".chosen")?.remove();
    draw(svg, "rect", { class: "chosen", x: left, y: 0, width: right - left, height: "100%" });
  });
  svg.addEventListener("pointercancel", stop);
  svg.addEventListener("pointerup", (event) => {
    if (start === null) return;
    const [left, right] = ends(event);
    stop();
    if (right - left > SHORTEST_DRAG) zoom({ from: timeAt(left), to: timeAt(right) });
  });
}
