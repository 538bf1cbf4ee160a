// Shows one incident, or the list of them.

import { link } from "./status-address.js";
import { hasKey } from "./status-data.js";
import { counted, dateAndTime, element, show } from "./status-dom.js";
import { isWrite, lastWords } from "./status-history.js";
import { reachOf } from "./status-search.js";

/** @typedef {import("./status-address.js").View} View */
/** @typedef {import("./status-data.js").FenceEvent} FenceEvent */
/** @typedef {import("./status-data.js").Incident} Incident */

const RECOVERIES_SHOWN = 3;
/** An incident has a time of its own, and so has the list. */
const ANY_TIME = { span: "", from: "", to: "" };

/** @param {Incident} incident @returns {HTMLElement} */
const storyOf = (incident) =>
  element("ol", { class: "story" }, ...incident.story.map((sentence) => element("li", {}, sentence)));

/** @param {string} token @param {Incident | undefined} incident */
export function showIncident(token, incident) {
  if (!token) return show("incident");
  const back = element("p", { "data-key": "back" }, link({ incident: "", ...ANY_TIME }, "All incidents"));
  if (!incident) {
    const why =
      `It may ${hasKey() ? "be in a scope that this key is not for, or " : ""}have made way for newer incidents. ` +
      "Or there may never have been one.";
    const heading = element("h2", {}, `No incident of token ${token} can be shown`);
    return show("incident", heading, element("p", {}, why), back);
  }
  const commits = incident.refused.flatMap((write) => write.push?.commits ?? []).filter((change) => change.new);
  const lines = [...new Set(commits.map((change) => `${change.new} for ${change.ref}`))];
  const refused = lines.map((line) => element("p", { class: "aside" }, "Refused commit: ", element("code", {}, line)));
  show("incident", element("h2", {}, incident.title), storyOf(incident), ...refused, back);
}

/** The newest is told in full. @param {View} view @param {{incidents: Incident[], next: number | null}} page */
export function showIncidents(view, { incidents, next }) {
  const items = incidents.map((incident, index) =>
    element(
      "li",
      { "data-key": incident.token },
      link({ incident: incident.token, ...ANY_TIME }, incident.title),
      element("p", { class: "aside" }, `${dateAndTime(incident.at_ms)} · ${incident.scope} · token ${incident.token}`),
      index === 0 ? storyOf(incident) : "",
    ),
  );
  const isNarrowed = view.q || view.refused || view.before || next;
  const none = `No incident ${reachOf(view)} ${isNarrowed ? "matches here" : "is on record"}.`;
  const pages = [
    view.before && link({ before: "" }, "Newest incidents"),
    " ",
    next ? link({ before: next }, "Older incidents") : "",
  ];
  show("incidents", items.length ? element("ul", {}, ...items) : element("p", {}, none), element("p", {}, ...pages));
}

/** What a reader must know before taking a short list for good news.
 * @param {View} view @param {FenceEvent[]} events @param {Incident[]} incidents @param {boolean} isKnown
 * whether anything is on record in the view's scope */
export function showCaveats(view, events, incidents, isKnown) {
  const told = new Set(incidents.map((incident) => incident.token));
  const strays = lastWords(events).filter((event) => isWrite(event) && !event.holder && !told.has(event.token));
  const recoveries = events.filter((event) => event.kind === "recover").slice(-RECOVERIES_SHOWN);
  const caveats = [
    view.scope && !isKnown && `The issuer has no record of a scope named ${view.scope}. Check its spelling.`,
    ...recoveries.map(
      ({ at_ms, reason }) =>
        `Any grant from before ${dateAndTime(at_ms)} ended then, because ${reason}. That opens no incident.`,
    ),
    strays.length > 0 &&
      `${counted(strays.length, "write was", "writes were")} refused under a token that the issuer did not know, ` +
        `the last at ${dateAndTime(strays.at(-1).at_ms)}. The timeline has such writes.`,
  ];
  show("caveats", ...caveats.filter(Boolean).map((text) => element("p", {}, text)));
}
