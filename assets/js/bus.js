// Passes requests between tabs, such as to open a run. A tab mounts when first opened, so its request waits here until then.

import { embedded } from "./report_data.js";

const waiting = {};
const listeners = {};

function send(tab, request) {
  const opener = document.getElementById(`tab-${tab}-button`);
  // The control that asked is about to be hidden, and would take the focus with it.
  if (opener?.ariaSelected === "false" && document.activeElement !== document.body) opener.focus();
  opener?.click();
  if (listeners[tab]) listeners[tab](request);
  else waiting[tab] = request;
}

export function listen(tab, listener) {
  listeners[tab] = listener;
  if (waiting[tab]) listener(waiting[tab]);
}

/**
 * Opens a run on the Playground tab. With `settings`, the form takes on the run's settings too.
 * @type {(id: string, options?: { step?: number | null, settings?: boolean }) => void}
 */
export const openRun = (id, { step = null, settings = false } = {}) => send("playground", { id, step, settings });

export const useTeam = (strategy, team) => send("playground", { strategy, team });

/** The form follows the team to its new name, and the open tab stays open. */
export const teamRenamed = (from, to) => listeners.playground?.({ renamed: [from, to] });

/** @param {string[]} ids */
export const compare = (ids) => send("compare", { ids });

/** @param {{ experiment: string } | { runs: string[] }} query */
export const openResults = (query) => send("experiments", query);

/** @param {{ id: string } | { kind: string, source: string }} request A training, or the form's values. */
export const openTraining = (request) => send("training", request);

/** @param {{ model: string } | { reward: string }} trained */
export const useTrained = (trained) => send("playground", { trained });

export const openRuns = () => send("runs", {});

/** Keep the address a link to what is shown. */
export function setLink(query) {
  if (embedded) return;
  const parts = Object.entries(query).filter(([, value]) => value);
  const theme = new URLSearchParams(location.search).get("__theme");
  const search = new URLSearchParams(theme ? [...parts, ["__theme", theme]] : parts);
  history.replaceState(null, "", `${location.origin}/${search.size ? "?" : ""}${search}`.replaceAll("%2C", ","));
}
