// Passes requests between screens, such as to open a run. A request is an address, so Back and reload repeat it.

import { go, onNavigate, readAddress } from "./address.js";
import { tellForm } from "./form_loader.js";
import { embedded } from "./report_data.js";

/** Turns an address's parameters into a screen's request, or into nothing if they name nothing. Other screens get them as they are. */
const REQUESTS = {
  playground: ({ run, step }) => ({ id: run, step: Number(step) || null }),
  compare: ({ compare, steps }) => compare && { ids: compare.split(","), steps: steps?.split(",").map(Number) },
  experiments: ({ experiment, results }) => (results ? { runs: results.split(",") } : experiment && { experiment }),
  training: ({ training, ...preset }) => (training ? { id: training } : preset.kind && preset),
};

const listeners = {};

function deliver({ screen, query }) {
  const request = REQUESTS[screen] ? REQUESTS[screen](query) : query;
  if (request) listeners[screen]?.(request);
}

// The request waits until the shell has shown its screen, which may measure itself.
onNavigate((address) => queueMicrotask(() => deliver(address)));

const send = (screen, query = {}, form = false) => (embedded ? deliver({ screen, query }) : go(screen, query, form));

/** Hands a screen its requests, starting with the one in the address. */
export function listen(screen, listener) {
  listeners[screen] = listener;
  if (!embedded && readAddress().screen === screen) deliver(readAddress());
}

function openForm(request) {
  send("playground", {}, true);
  tellForm(request);
}

/**
 * Opens a run: beside the form if that is in view, or else at full width. With `settings`, the form opens and takes on the run's.
 * @type {(id: string, options?: { step?: number | string | null, settings?: boolean }) => void}
 */
export function openRun(id, { step = null, settings = false } = {}) {
  const now = readAddress();
  send("playground", { run: id, step: step ?? (settings && now.query.run === id && now.query.step) }, settings || now.form);
  if (settings) tellForm({ run: id, strategy: null });
}

export const useTeam = (strategy, team) => openForm({ strategy, team });

/** The form follows the team to its new name, and the open screen stays open. */
export const teamRenamed = (from, to) => tellForm({ renamed: [from, to] });

/** @param {{ kind: string, name: string }} uploaded The form picks it, and the open screen stays open. */
export const useUpload = (uploaded) => tellForm({ uploaded });

/** @param {{ model: string } | { reward: string }} trained */
export const useTrained = (trained) => openForm({ trained });

/**
 * @param {string[]} ids
 * @param {(number | null)[]} [steps] A step of each run. The first that is given is selected.
 */
export const compare = (ids, steps) => send("compare", { compare: ids.join(), steps: steps?.some(Boolean) ? steps.map(Number).join() : undefined });

/** @param {{ experiment?: string, runs?: string[] }} query */
export const openResults = ({ experiment, runs }) => send("experiments", { experiment, results: runs?.join() });

/** @param {{ id?: string, kind?: string, source?: string }} request A training, or the form's values. */
export const openTraining = ({ id, ...preset }) => send("training", { training: id, ...preset });

export const openRuns = () => send("runs");
