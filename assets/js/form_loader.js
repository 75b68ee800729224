// Starts Gradio the first time that the form is wanted. It takes longer to start than any run takes to draw.

import { el, fill } from "./dom.js";

const status = el("p.loading", { role: "status" }, "Loading the form…");
export const formPanel = el("aside", { id: "form-panel", "aria-label": "Settings of a new run", "aria-busy": "true", hidden: true }, status);

let started = false;
let refresh = () => {};

export function showForm(visible) {
  const returning = visible && formPanel.hidden;
  formPanel.hidden = !visible;
  if (returning) refresh();
  if (!visible || started) return;
  started = true;
  formPanel.append(el("gradio-app", { src: location.origin, embed: "false", eager: "true", container: "false", info: "false" }));
  import(location.origin + document.body.dataset.gradio).catch(() => fill(status, "The form could not be loaded. Check that the server is running, and reload the page."));
}

/** Reveals the form, which now holds its settings. `onReturn` is called each time that it comes back into view. */
export function formLoaded(onReturn) {
  refresh = onReturn;
  status.remove();
  formPanel.ariaBusy = "false";
}
