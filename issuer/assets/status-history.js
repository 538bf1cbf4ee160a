// Works out each grant's history from events, incidents and leases. It knows nothing of the time shown,
// so no zoom can change a length.

/** @typedef {import("./status-data.js").FenceEvent} FenceEvent */
/** @typedef {import("./status-data.js").Incident} Incident */
/** @typedef {{kind: "held" | "silent" | "paused", from: number, to: number, hasStart: boolean,
 *   length?: string}} Span It has a `length` only if both of its ends are known. */
/** @typedef {{token: number, holder: string, scope?: string, resources: string[], spans: Span[],
 *   events: FenceEvent[], renewal?: FenceEvent}} Grant `renewal` is the last event that started its lease. */

import { measured } from "./status-dom.js";

const SAME_REFUSAL_MS = 10000;
const NO_HOLDER = "(no such grant)";

/** What a check was refused as, by the issuer or by whoever asked.
 * @param {FenceEvent} event @returns {string | undefined} */
export const refusalOf = (event) => (event.outcome === "ok" ? event.push?.refused : "FENCED");

/** A check that names nothing only asked. @param {FenceEvent} event @returns {boolean} */
export const isWrite = (event) => event.kind === "check" && Boolean(event.resources?.length || event.push);

/** One push may be checked by `git fence`, then by the hook, and then be reported as refused. Only
 * the last word on it counts. `git fence timeline` does the same.
 * @param {FenceEvent[]} events @returns {FenceEvent[]} */
export function lastWords(events) {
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
 * @param {Incident} incident @returns {FenceEvent[]} */
function eventsOfIncident({ token, scope, holder, resources, granted_at_ms, end, refused }) {
  const event = (kind, at_ms, more) => ({ kind, at_ms, token, scope, holder, resources, ...more });
  const endings = { revoked: "revoke", released: "release" };
  return [
    event("grant", granted_at_ms, { ttl_ms: end ? undefined : 0 }),
    end && event(endings[end.how] ?? "supersede", end.at_ms, { reason: end.reason, winning_token: end.winning_token }),
    end?.holder && event("grant", end.at_ms, { token: end.winning_token, holder: end.holder, ttl_ms: 0 }),
    ...refused.map((write) =>
      event("check", write.at_ms, {
        outcome: write.code === "FENCED" ? "fenced" : "ok",
        resources: write.resources,
        push: { ...write.push, refused: write.code === "FENCED" ? undefined : write.code },
      }),
    ),
  ].filter(Boolean);
}

/** Adds what incidents and live leases imply of grants whose first events are gone.
 * @param {FenceEvent[]} events @param {Incident[]} incidents @param {Record<string, any>[]} leases @returns {FenceEvent[]} */
function completed(events, incidents, leases) {
  const granted = new Set(events.filter((event) => event.kind === "grant").map((event) => event.token));
  const live = leases.filter((lease) => lease.state === "live" && !granted.has(lease.token));
  const current = live.map((lease) => ({
    ...lease,
    kind: "grant",
    at_ms: lease.granted_at_ms,
    ttl_ms: lease.expires_at_ms - lease.granted_at_ms,
  }));
  const start = events[0]?.at_ms ?? Infinity;
  const untold = incidents.filter((incident) => !granted.has(incident.token));
  const known = new Set([...granted, ...live.map((lease) => lease.token)]);
  const withAnIncident = new Set(incidents.map((incident) => incident.token));
  const isMissing = (event, incident) =>
    event.kind === "grant"
      ? !known.has(event.token) && (event.token === incident.token || !withAnIncident.has(event.token))
      : event.at_ms < start;
  const implied = untold.flatMap((incident) => eventsOfIncident(incident).filter((it) => isMissing(it, incident)));
  return [...current, ...implied, ...events].sort((a, b) => a.at_ms - b.at_ms);
}

/** Ends the grant's last span, if that is still open.
 * @param {Grant} grant @param {number} at @param {boolean} isItsEnd whether it is known to have ended just then */
function close(grant, at, isItsEnd) {
  const span = grant.spans.at(-1);
  if (span?.to !== Infinity) return;
  span.to = Math.max(at, span.from);
  if (span.hasStart && isItsEnd) span.length = measured(span.to - span.from);
}

/** @param {Grant} grant @param {Span["kind"]} kind @param {number} from @param {boolean} hasStart */
function begin(grant, kind, from, hasStart) {
  close(grant, from, hasStart);
  grant.spans.push({ kind, from, to: Infinity, hasStart });
}

/** @param {Grant} grant @param {FenceEvent} event */
function apply(grant, event) {
  const { kind, outcome, at_ms: at } = event;
  const last = grant.spans.at(-1);
  const isSilent = last?.kind === "silent";
  grant.events.push(event);
  if (kind === "grant" || kind === "resume" || (kind === "renew" && last?.to !== Infinity)) {
    if (kind === "resume" && isSilent) Object.assign(last, { from: at - event.gap_ms, hasStart: true });
    begin(grant, "held", at, kind !== "renew");
  } else if (kind === "lapse") {
    // A silence starts at the last renewal, not at the lapse. An implied grant has no id, and is not that.
    const hasStart = grant.renewal?.id !== undefined;
    begin(grant, "silent", hasStart ? grant.renewal.at_ms : at, hasStart);
  } else if (outcome === "resumable") {
    begin(grant, "paused", at, true);
  } else if (kind === "supersede" || kind === "revoke" || (kind === "release" && outcome !== "partial")) {
    // A silence may outlast its grant, and only the incident says by how much.
    close(grant, at, !isSilent || kind === "release");
  }
  if (["grant", "renew", "resume"].includes(kind)) grant.renewal = event;
}

/** The issuer has measured this silence, and the page says what the issuer says.
 * @param {Grant} grant @param {Incident["silence"]} silence */
function applySilence(grant, { from_ms: from, back_at_ms, length_ms }) {
  const earlier = grant.spans.filter((span) => span.from < from);
  grant.spans = earlier.map((span) => (span.to > from ? { ...span, to: from, length: undefined } : span));
  const length = `${back_at_ms ? "" : "at least "}${measured(length_ms)}`;
  grant.spans.push({ kind: "silent", from, to: from + length_ms, hasStart: true, length });
}

/** `events` run without a break up to `until`, which may be `now`.
 * @param {{events: FenceEvent[], until: number}} loaded @param {Incident[]} incidents
 * @param {Record<string, any>[]} leases @param {number} now @returns {Grant[]} */
export function grantsOf({ events, until }, incidents, leases, now) {
  const grants = new Map();
  const nameOf = ({ token, holder }) => `${token} ${holder ?? ""}`;
  for (const event of lastWords(completed(events, incidents, leases))) {
    if (event.kind === "recover") grants.forEach((grant) => close(grant, event.at_ms, true));
    if (!event.token) continue;
    const { token, holder = NO_HOLDER, scope, resources = [] } = event;
    if (!grants.has(nameOf(event))) grants.set(nameOf(event), { token, holder, scope, resources, spans: [], events: [] });
    apply(grants.get(nameOf(event)), event);
  }
  for (const grant of grants.values()) {
    const last = grant.spans.at(-1);
    if (last?.to !== Infinity) continue;
    // A crash can lose the event that ended a grant, but nothing is held beyond its lease.
    const limit = last.kind === "held" ? grant.renewal.at_ms + (grant.renewal.ttl_ms ?? Infinity) : Infinity;
    close(grant, Math.min(limit, until), until === now && limit > now);
    last.length &&= `${last.length} so far`;
  }
  for (const incident of incidents) {
    if (incident.silence && grants.has(nameOf(incident))) applySilence(grants.get(nameOf(incident)), incident.silence);
  }
  return [...grants.values()];
}
