// Shows how long a lease should be. Only the scope decides what it counts.

import { counted, dateAndTime, measured, show, showRows } from "./status-dom.js";

/** By nearest rank, so that each figure is a time that really occurred.
 * @param {number[]} samples @param {number} share @returns {number | undefined} */
const percentile = (samples, share) => samples.toSorted((a, b) => a - b)[Math.ceil(share * samples.length) - 1];

/** A gap that lost its lease ends in no renewal, and is just the kind that a lease must outlast.
 * @param {import("./status-data.js").FenceEvent[]} events the newest
 * @param {import("./status-data.js").Incident[]} incidents */
export function showLengths(events, incidents) {
  const samples = (field) => events.flatMap((event) => event[field] ?? []);
  const told = new Map(incidents.map(({ token, silence }) => [token, silence?.length_ms]));
  const endings = events.filter((event) => event.kind === "supersede" || event.kind === "revoke");
  const silences = endings.flatMap((event) => told.get(event.token) ?? event.silent_ms ?? []);
  const gaps = [...samples("gap_ms"), ...silences];
  const row = (name, times) => [
    name,
    ...[0.5, 0.95, 0.99, 1].map((share) => measured(percentile(times, share))),
    times.length,
  ];
  const rows = [
    row("Hold time", samples("held_ms")),
    row("Gap without a renewal", gaps),
    row("Of those, lost the lease", silences),
  ];
  showRows("times", rows, "");
  if (!gaps.length) return show("advice", "The newest events have no renewal and no lost lease to go by.");
  show(
    "advice",
    `A lease longer than ${measured(percentile(gaps, 0.99))} would have outlasted 99% of the gaps since ` +
      `${dateAndTime(events[0].at_ms)}. That counts ${counted(silences.length, "silence", "silences")} that lost a lease.`,
  );
}
