// Notices that the server has gone, and tells the page when it is back.

const PROBE_MS = 1000;
/** What a proxy answers for a server that is down. */
export const GATEWAY_ERRORS = [502, 503, 504];

const listeners = [];
let probing = false;

export const onReconnect = (listener) => listeners.push(listener);

/** Call this when a request got no answer. Returns the error to show. */
export function disconnected() {
  if (!probing) setTimeout(probe, PROBE_MS);
  probing = true;
  return Object.assign(new Error("The server does not answer. Is it still running?"), { passing: true });
}

async function serverAnswers() {
  const response = await fetch(import.meta.url, { method: "HEAD", cache: "no-store" }).catch(() => null);
  return response !== null && !GATEWAY_ERRORS.includes(response.status);
}

async function probe() {
  if (!(await serverAnswers())) return void setTimeout(probe, PROBE_MS);
  probing = false;
  for (const listener of listeners) listener();
}
