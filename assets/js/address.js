// Reads and writes the page's address, so that Back, Forward, reload and a copied link all show the same screen.

import { embedded } from "./report_data.js";

/** A parameter that names what a screen shows is enough to name the screen. */
const SCREEN_OF = { run: "playground", compare: "compare", experiment: "experiments", results: "experiments", training: "training" };

const listeners = [];

const impliedScreen = (query) => Object.entries(SCREEN_OF).find(([name]) => query[name])?.[1];

/**
 * The screen and its parameters. `form` says whether Playground has its form: `/?run=ID` is the run at full width.
 * @returns {{ screen: string, query: Record<string, string>, form: boolean }}
 */
export function readAddress(search = location.search) {
  const { tab, __theme, ...query } = Object.fromEntries(new URLSearchParams(search));
  const screen = tab || impliedScreen(query) || "playground";
  return { screen, query, form: screen === "playground" && Boolean(tab || !(query.run || query.present)) };
}

/**
 * The link to a screen. Empty parameters are left out.
 * @param {string} screen
 * @param {Query} query
 */
export function linkTo(screen, query = {}, form = false) {
  const tab = (form || impliedScreen(query) !== screen) && screen;
  const parts = Object.entries({ tab, ...query, __theme: new URLSearchParams(location.search).get("__theme") });
  return `/?${new URLSearchParams(parts.filter(([, value]) => value).map(([name, value]) => [name, String(value)]))}`.replaceAll("%2C", ",");
}

/**
 * Shows a screen, as a new entry in the browser's history.
 * @param {string} screen
 * @param {Query} query
 */
export function go(screen, query = {}, form = false) {
  const link = linkTo(screen, query, form);
  // The origin is named because a relative link would take on a password that was typed into the address.
  if (link !== `/${location.search}`) history.pushState(null, "", location.origin + link);
  announce();
}

/**
 * Keeps the address a link to what the open screen shows, without a new entry in the history.
 * @param {Query} query
 */
export function setLink(query) {
  if (embedded) return;
  const { screen, form, query: { present } } = readAddress();
  // A presentation lies over the screen, and stays in the address until it is closed.
  const link = linkTo(screen, { present, ...query }, form);
  if (link !== `/${location.search}`) history.replaceState(null, "", location.origin + link);
}

/**
 * Calls back after `go`, Back and Forward.
 * @param {(address: ReturnType<typeof readAddress>) => unknown} listener
 */
export const onNavigate = (listener) => listeners.push(listener);

function announce() {
  const address = readAddress();
  for (const listener of listeners) listener(address);
}

addEventListener("popstate", announce);
