// The routes of playground/ui/routes. A failure is thrown as an Error whose message is fit to show.

import { disconnected, GATEWAY_ERRORS } from "./connection.js";
import { typedKey } from "./form_model.js";
import { embedded } from "./report_data.js";

const CHANGING = ["again", "ask", "blame", "edit", "edit-turn", "experiment", "explain", "follow-up", "fork", "prefer", "price", "reruns", "right-answer"];
/** The routes that may call a model, and so may need the key that is typed in the form. */
const CALLING = ["again", "ask", "blame", "edit-turn", "experiment", "explain", "follow-up", "fork", "reruns", "resume", "resume-experiment", "train"];

/**
 * Whether to offer a control: not if the page is read-only and it changes something, nor if a report lacks its answer.
 * @param {string} route
 * @param {Query} query
 * @returns {boolean}
 */
export function offers(route, query = {}) {
  return embedded ? embedded.has(route, query) : !(CHANGING.includes(route) && document.querySelector(".pg.read-only"));
}

async function request(route, query, options, asFile = false) {
  if (embedded) return embedded.answer(route, query, options && JSON.parse(options.body));
  const key = CALLING.includes(route) && typedKey();
  // A URL that is refused here is no server's, so its key is of no use to this request.
  if (key) await post("key", {}, key).catch(() => {});
  let response;
  try {
    response = await fetch(`${location.origin}/inspector/${route}?${new URLSearchParams(query)}`, options);
  } catch {
    throw disconnected();
  }
  if (response.ok && asFile) return response.blob();
  const body = await response.json().catch(() => null);
  if (!body && (response.ok || GATEWAY_ERRORS.includes(response.status))) throw disconnected();
  if (response.ok) return body;
  throw new Error(body?.error ?? `The server answered with status ${response.status}.`, { cause: body });
}

/** @type {(route: string, query?: Query) => Promise<View>} */
export const get = (route, query = {}) => request(route, query);

const posting = (body) => ({ method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/** @type {(route: string, query?: Query, body?: object) => Promise<View>} */
export const post = (route, query = {}, body = {}) => request(route, query, posting(body));

/** @type {(route: string, query: Query, body: object) => Promise<Blob>} */
export const postForFile = (route, query, body) => request(route, query, posting(body), true);

/** @type {(route: string, query: Query, file: Blob) => Promise<View>} */
export const sendFile = (route, query, file) => request(route, query, { method: "POST", body: file });

/**
 * Sends a file and reports each stage: first the sending, which fetch cannot watch, then the server's own.
 * @param {string} route
 * @param {Query} query
 * @param {File} file
 * @param {(stage: { activity: string, progress?: number }) => unknown} report
 * @param {AbortSignal} signal
 * @returns {Promise<View>}
 */
export function upload(route, query, file, report, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const last = () => JSON.parse(request.responseText.split("\n").at(request.status === 200 ? -2 : 0) || "{}");
    const fail = (message) => reject(new Error(message ?? `${file.name} was not stored: the server did not finish.`));
    request.upload.onprogress = ({ loaded, total }) => report({ activity: `Sending ${file.name}`, progress: loaded / total });
    request.onprogress = () => request.status === 200 && last().activity && report(last());
    request.onload = () => (request.status >= 500 ? fail() : last().done ? resolve(last()) : fail(last().error));
    request.onerror = () => fail();
    request.onabort = () => fail(`The upload of ${file.name} was stopped.`);
    signal.onabort = () => request.abort();
    request.open("POST", `${location.origin}/inspector/${route}?${new URLSearchParams(query)}`);
    request.send(file);
  });
}
