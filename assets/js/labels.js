// Labels and scores: as chips, on an open run, and the dialog that sets them.

import { offers, post } from "./api.js";
import { openRun } from "./bus.js";
import { ask, button, counted, el, fill } from "./dom.js";

const MAX_SHOWN = 6;
const SOURCES = { file: "Came with the run", program: "Sent by a program", model: "Model-labelled", person: "Set by a person" };

/** A name and its value, each in its own direction of writing. */
export const pair = (name, value) => el("span.pair", el("bdi", name), ": ", el("bdi.value", String(value)));

/** @param {Record<string, string | number>} labels */
export const chips = (labels) => Object.entries(labels).map(([name, value]) => el("span.chip", { title: `${name}: ${value}` }, pair(name, value)));

const setLabel = (selection, label) => post("labels/set", {}, { selection, ...label });

function fields({ name = "", value = "", score = false }, names = []) {
  return [
    el("label", "Name", el("input", { name: "name", value: name, required: true, readonly: Boolean(name), maxlength: 64, autocomplete: "off", list: "label-names", placeholder: "version" })),
    el("datalist", { id: "label-names" }, names.map((known) => el("option", { value: known }))),
    el("label", "Value", el("input", { name: "value", value, maxlength: 500, autocomplete: "off", autofocus: Boolean(name) })),
    el("label.tick", el("input", { type: "checkbox", name: "score", checked: score }), "It is a score: a number to average"),
  ];
}

const submitTo = (selection) => (values, pressed) => {
  const removing = pressed.startsWith("Remove");
  if (!removing && !values.value.trim()) throw new Error("Type a value.");
  return setLabel(selection, { name: values.name, value: removing ? "" : values.value, score: Boolean(values.score) });
};

/** Asks for a label, and gives it to every run that matches the filter. Resolves to null if it is dismissed. */
export async function labelAll(parent, filter) {
  const [{ runs }, { facets }] = await Promise.all([post("labels/count", {}, filter), post("labels/facets", {}, filter)]);
  const names = facets.filter((facet) => !facet.setting).map((facet) => facet.name);
  return ask(parent, `Label ${counted(runs, "run")}`, fields({}, names), ["Label them", "Remove it from them"], submitTo(filter));
}

/** The labels and scores of an open run. `changed` takes the request that changes one. */
export class RunLabels {
  constructor(root, changed) {
    this.root = root;
    this.changed = changed;
    this.node = el("div.run-labels");
  }

  show(run, all = run.id === this.id && this.all) {
    this.id = run.id;
    this.all = all;
    const hidden = all ? 0 : Math.max(run.labels.length - MAX_SHOWN, 0);
    this.node.hidden = !run.labels.length;
    fill(
      this.node,
      run.labels.slice(0, run.labels.length - hidden).map((label) => this.chip(label)),
      hidden && button(`${hidden} more`, () => this.show(run, true), { class: "quiet" }),
      offers("edit") && button("+ Label", () => this.edit(), { class: "quiet" }),
    );
  }

  chip(label) {
    const { id } = this;
    const { name, value, by, step, note, others } = label;
    const title = [`${name}: ${value}`, SOURCES[by], note].filter(Boolean).join("\n");
    const correct = (other) => button(`→ ${other}`, () => this.changed(setLabel({ ids: [id] }, { name, value: other })), { class: "link", "aria-label": `Correct ${name} to ${other}` });
    return el(
      "span.chip",
      { title },
      offers("edit") ? button(pair(name, value), () => this.edit(label)) : pair(name, value),
      by === "model" && el("span.muted", "model-labelled"),
      step && button(`step ${step}`, () => openRun(id, { step }), { class: "link" }),
      offers("edit") && others.map(correct),
    );
  }

  async edit(label) {
    const source = label && el("p.muted", { dir: "auto" }, SOURCES[label.by], label.note ? `: ${label.note}` : ".");
    const saved = await ask(this.root, label ? "Change the label" : "Add a label", [fields(label ?? {}), source], label ? ["Save", "Remove"] : "Save", submitTo({ ids: [this.id] }));
    if (saved) this.changed(Promise.resolve());
  }
}
