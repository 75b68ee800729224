// The fields of a dialog that choose a model: one that was used before, or any other by name.

import { el } from "./dom.js";

export const keyField = () => el("input", { type: "password", autocomplete: "off", placeholder: "unless it is set already" });

export function modelFields(models) {
  const name = el("input", { placeholder: "openai:gpt-5-mini", autocomplete: "off" });
  const url = el("input", { placeholder: "for your own server", autocomplete: "off" });
  const key = keyField();
  const labels = [el("label", "Model name", name), el("label", "Base URL", url), el("label", "API key", key)];
  const choice = el("select", { "aria-label": "Model", onchange }, [...models, { label: "Another model…" }].map(({ label }) => el("option", label)));
  function onchange() {
    const known = models[choice.selectedIndex];
    labels[0].hidden = labels[1].hidden = Boolean(known);
    labels[2].hidden = /^(local|script|agent):/.test(known?.model);
    key.value = ""; // It was meant for the address picked before.
  }
  onchange();
  function read() {
    const { model, base_url } = models[choice.selectedIndex] ?? { model: name.value.trim(), base_url: url.value };
    if (!model) throw new Error("Name the model, such as openai:gpt-5-mini.");
    return { model, base_url: base_url ?? "", key: key.value };
  }
  return { choice: el("label", "Model", choice), more: el("div.fields", labels), read };
}
