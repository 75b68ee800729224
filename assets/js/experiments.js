// The Experiments tab: the form, and beside it one experiment's progress and results.

import { setLink } from "./address.js";
import { get, offers, post } from "./api.js";
import { listen, openResults } from "./bus.js";
import { ask, button, el, empty, fill, when, whenShown } from "./dom.js";
import { ExperimentForm } from "./experiment_form.js";
import { keyField } from "./model_fields.js";
import { Results } from "./results.js";

const POLL_MS = 1000;

class Experiments {
  constructor(root) {
    this.root = root;
    this.query = {};
    this.form = new ExperimentForm(root, (experiment) => openResults({ experiment }));
    this.results = new Results();
    this.list = el("select", { "aria-label": "Experiment", onchange: () => openResults({ experiment: this.list.value }) });
    this.progress = el("span.muted.grow.progress", { role: "status" });
    this.actions = el("span.actions");
    this.notice = el("div", { role: "alert" });
    this.body = el("div.outcome");
    fill(root, offers("experiment") && this.form.node, el("div.outcomes", el("section.pane", el("header", this.list, this.progress, offers("experiment") && this.actions), this.notice), this.body));
  }

  open(query) {
    this.query = query;
    this.refresh();
  }

  warn(text) {
    fill(this.notice, text && el("p.notice", `▲ ${text}`));
  }

  async refresh() {
    clearTimeout(this.timer);
    const turn = (this.turn = {});
    const { runs, experiment = "" } = this.query;
    try {
      const view = await get("experiments", { id: experiment });
      if (turn !== this.turn) return;
      const shown = runs ? null : view.shown;
      this.draw(view.all, shown);
      const node = runs || shown ? this.results.node : empty("Pick tasks, tick what you want to compare, and press Run the experiment.");
      if (!node.isConnected) fill(this.body, node);
      const asked = performance.now();
      if (runs || shown) await this.results.show(runs ? { selection: { ids: runs } } : { experiment: shown.id });
      if (turn !== this.turn || !this.root.clientWidth) return;
      setLink({ experiment: shown?.id, results: runs?.join() });
      // Large results take a while to work out, and that time is taken from the runs.
      if (shown?.status === "running") this.timer = setTimeout(() => this.refresh(), Math.max(POLL_MS, 5 * (performance.now() - asked)));
    } catch (error) {
      if (turn !== this.turn) return;
      this.warn(error.message);
      if (error.passing) this.timer = setTimeout(() => this.refresh(), 2 * POLL_MS);
      else this.query = {};
    }
  }

  draw(all, shown) {
    const live = shown?.status === "running";
    const status = shown && (shown.recording ? "A recording" : shown.status[0].toUpperCase() + shown.status.slice(1));
    fill(this.progress, shown && `${status} · ${shown.progress}`, live && el("progress", { max: 1, value: shown.share }));
    this.warn(shown?.error);
    const drawn = JSON.stringify([all, shown?.id, shown?.again, this.query.runs]);
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    const option = ({ id, name, created }) => el("option", { value: id, selected: id === shown?.id }, `${name} · ${when(created)}`);
    const ticked = this.query.runs && `${this.query.runs.length} runs ticked in Runs`;
    fill(this.list, !shown && el("option", { value: "" }, ticked || "No experiments yet"), all.map(option));
    const action = (text, work, attributes) => button(text, () => work().then(() => this.refresh(), (error) => this.warn(error.message)), attributes);
    fill(
      this.actions,
      live && action("■ Stop", () => post("stop-experiment", { id: shown.id })),
      shown?.again && !live && action(shown.again, () => this.resume(shown), { class: "primary" }),
      shown && action("Rename", () => this.rename(shown)),
      shown && !live && action("Delete", () => this.remove(shown)),
    );
  }

  resume({ id, again, cap, servers }) {
    const limit = el("input", { type: "number", min: 0, step: "any", value: cap });
    const fields = servers.map(keyField);
    const keys = () => servers.map(([model, base_url], i) => [model, base_url, fields[i].value]);
    const send = () => post("resume-experiment", { id }, { values: { cap: Number(limit.value) || null }, keys: keys() });
    if (!servers.length) return send();
    const about = el("p.muted", "Runs that have a result are kept. Those that met a fault or were cut short are made again.");
    const labelled = servers.map(([, , host], i) => el("label", `API key for ${host}`, fields[i]));
    return ask(this.root, again, [about, labelled, el("label", "Spending cap, $", limit)], "Go on", send);
  }

  rename({ id, name }) {
    const field = el("label", "Name", el("input", { name: "name", value: name, required: true, maxlength: 200, autocomplete: "off" }));
    return ask(this.root, "Rename this experiment", field, "Save", (values) => post("rename-experiment", { id }, values));
  }

  remove({ id, name }) {
    const body = [el("p", name), el("p", "Its runs go with it. This cannot be undone.")];
    return ask(this.root, "Delete this experiment?", body, "Delete", () => post("delete-experiment", { id }).then(() => (this.query = {})));
  }
}

export function mount(root) {
  const experiments = new Experiments(root);
  listen("experiments", (query) => experiments.open(query));
  whenShown(root, () => {
    experiments.refresh();
    if (offers("experiment")) experiments.form.refresh().catch((error) => experiments.warn(error.message));
  });
}
