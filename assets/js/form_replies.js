// Handles the server's replies to the form's events: opens a run, shows a message or asks a question.

import { openRun } from "./bus.js";
import { disconnected, GATEWAY_ERRORS, onReconnect } from "./connection.js";
import { ask, el, findOne } from "./dom.js";
import { formLoaded } from "./form_loader.js";

let mounted;
/** Resolves to the function that fires an event of the message's component. */
const triggering = new Promise((resolve) => (mounted = resolve));
let offline = false;
/** Whether the last event that failed got no answer. Gradio does not say, and the server may be back by now. */
let unanswered = false;

export function mount(trigger) {
  mounted(trigger);
  preventReload();
  onReconnect(() => {
    if (offline) replied({});
    trigger("input"); // What was typed meanwhile has yet to be remembered.
  });
}

/** The form has its first settings, so other screens may now send it theirs. */
export const opened = () => triggering.then(formLoaded);

/** When an event gets no answer, Gradio stops and later reloads the page, with the loss of all that is typed
 * on any tab. So it is handed an ordinary failure instead. */
function preventReload() {
  const { fetch } = window;
  window.fetch = (url, options) => {
    const response = fetch(url, options);
    if (!String(url).includes("/gradio_api/run/")) return response;
    return response
      .catch(() => Response.json({ error: disconnected().message }, { status: 503 }))
      .then((answer) => {
        if (!answer.ok) unanswered = GATEWAY_ERRORS.includes(answer.status);
        return answer;
      });
  };
}

/** @param {{ run?: string, error?: string, done?: string, question?: View }} reply */
export async function replied({ run, error, done, question }) {
  const message = findOne(document, "#form-message");
  message.textContent = error ?? done ?? "";
  message.className = error ? "error" : "";
  offline = false;
  if (run) openRun(run);
  if (!question) return;
  const { title, text, action, name } = question;
  if (await ask(findOne(document, ".pg-run"), title, el("p", text), action)) (await triggering)("submit", { action, name });
}

export function failed() {
  replied({ error: unanswered ? disconnected().message : "That failed. The server's terminal shows why." });
  offline = unanswered;
}
