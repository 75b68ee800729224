// Starts Gradio the first time that the form is wanted. It takes longer to start than any run takes to draw.

import { el, fill } from "./dom.js";

const status = el("p.loading", { role: "status" }, "Loading the form…");
export const formPanel = el("aside", { id: "form-panel", "aria-label": "Settings of a new run", "aria-busy": "true", hidden: true }, status);

let started = false;
/** Resolves to the function that fires one of the form's events, once it holds its settings. */
let loaded;
const loading = new Promise((resolve) => (loaded = resolve));
let requests = Promise.resolve();
let handled;

async function start() {
  if (started) return;
  started = true;
  const { origin } = location;
  try {
    const [config] = await Promise.all([fetch(`${origin}/config`).then((response) => response.json()), import(origin + document.body.dataset.gradio)]);
    // Behind a proxy that adds HTTPS, the server does not know its own address.
    window.gradio_config = { ...config, root: origin };
    formPanel.append(el("gradio-app", { src: origin, embed: "false", eager: "true", container: "false", info: "false" }));
  } catch {
    fill(status, "The form could not be loaded. Check that the server is running, and reload the page.");
  }
}

/** A form that comes back into view refreshes its lists, since other screens may have changed them. */
export function showForm(visible) {
  if (visible && started && formPanel.hidden) loading.then((trigger) => requests.then(() => trigger("focus")));
  formPanel.hidden = !visible;
  if (visible) start();
}

/**
 * Sends the form a request, such as to use a run's settings. `Events.use_settings` handles it.
 * Gradio drops an event while another of its kind is under way, so each request waits for the one before it.
 */
export function tellForm(request) {
  start();
  requests = requests.then(async () => {
    const trigger = await loading;
    await new Promise((resolve) => {
      handled = resolve;
      trigger("select", request);
    });
  });
}

export const requestHandled = () => void setTimeout(handled);

export function formLoaded(trigger) {
  status.remove();
  formPanel.ariaBusy = "false";
  loaded(trigger);
}
