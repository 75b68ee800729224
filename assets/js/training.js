// The Training screen: the form, and beside it one training's progress, loss and result.

import { setLink } from "./address.js";
import { get, post } from "./api.js";
import { listen, openResults, openTraining, useTrained } from "./bus.js";
import { ask, button, download, el, empty, fill, pane, when, whenShown } from "./dom.js";
import { Plot } from "./plot.js";
import { Calls, TryBox } from "./training_calls.js";
import { TrainingForm } from "./training_form.js";

const POLL_MS = 1000;

class Trainings {
  constructor(root) {
    this.root = root;
    this.id = "";
    this.form = new TrainingForm((id) => this.open(id));
    this.list = el("select", { "aria-label": "Training", onchange: () => openTraining({ id: this.list.value }) });
    this.progress = el("span.muted.grow.progress", { role: "status" });
    this.actions = el("span.actions");
    this.about = el("p.about");
    this.notice = el("div", { role: "alert" });
    this.plot = new Plot(() => {});
    this.result = el("div.scroll.measured");
    this.tryBox = new TryBox();
    this.calls = new Calls((threshold) => this.act(() => this.again(threshold)));
    this.panes = el("div.halves", pane("loss", [el("h2", "Loss"), el("span.muted", "lower is better")], this.plot.node), pane("result", el("h2", "On data that it was not trained on"), this.result));
    this.nothing = el("section.pane.nothing", empty("Pick what to train and press Train. Each kind has data of its own to start with."));
    const top = el("section.pane", el("header", this.list, this.progress, this.actions), this.about, this.notice);
    fill(root, this.form.node, el("div.outcomes", top, this.nothing, this.panes, this.tryBox.node, this.calls.node));
    this.draw([], null);
  }

  open(id) {
    this.id = id;
    this.problem = null;
    return this.refresh();
  }

  warn(text) {
    fill(this.notice, text && el("p.notice", `▲ ${text}`));
  }

  async refresh() {
    clearTimeout(this.timer);
    const turn = (this.turn = {});
    try {
      const { all, shown } = await get("trainings", { id: this.id });
      if (turn !== this.turn) return;
      if (this.shown?.live && !shown?.live) this.form.refresh();
      this.draw(all, shown);
      if (!this.root.clientWidth) return;
      setLink({ training: shown?.id });
      if (shown?.live) this.timer = setTimeout(() => this.refresh(), POLL_MS);
    } catch (error) {
      if (turn !== this.turn) return;
      if (error.passing) this.timer = setTimeout(() => this.refresh(), 2 * POLL_MS);
      else if (this.id) await this.open("");
      this.warn(error.message);
    }
  }

  async act(work) {
    this.problem = null;
    await work().catch((error) => (this.problem = error.message));
    this.refresh();
  }

  draw(all, shown) {
    this.shown = shown;
    const status = shown && (shown.progress || shown.status[0].toUpperCase() + shown.status.slice(1));
    fill(this.progress, status, shown?.live && el("progress", { max: 1, value: shown.share }));
    this.warn(this.problem ?? shown?.error);
    this.plot.show(shown?.losses, shown?.live ? "The curve starts with the first step of training." : "No step was taken.");
    const { progress, share, losses, ...steady } = shown ?? {};
    const drawn = JSON.stringify([all, steady]);
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    const option = ({ id, created }) => el("option", { value: id, selected: id === shown?.id }, `${id} · ${when(created)}`);
    fill(this.list, !shown && el("option", "No trainings yet"), all.map(option));
    fill(this.about, shown?.data, shown?.data && ` Seed ${shown.settings.seed}.`).hidden = !shown?.data;
    fill(this.actions, shown && this.buttons(shown));
    fill(this.result, shown && this.measured(shown));
    this.nothing.hidden = Boolean(shown);
    this.panes.hidden = !shown;
    this.tryBox.show(shown);
    this.calls.show(shown).catch((error) => this.warn(error.message));
  }

  buttons({ id, kind, live, usable, model, has_calls }) {
    if (live) return button("■ Stop", () => this.act(() => post("stop-training", { id })));
    const uses = {
      finetune: button("Use in Playground", () => useTrained({ model })),
      reward: button("Use as the judge in Best of N", () => useTrained({ reward: id })),
    };
    const save = () => this.act(() => get("training-calls-export", { id }).then(({ name, text }) => download(name, text)));
    return [usable && uses[kind], has_calls && button("Export the data", save), button("Delete", () => this.act(() => this.remove(id)))];
  }

  measured({ id, live, status, table, sentences, notes, untested, experiment }) {
    if (status !== "finished") return empty(live ? "It is measured once it is trained." : "It did not finish, so no model was saved.");
    const [head, ...rows] = table;
    const row = ([name, ...cells]) => el("tr", el("th", name), cells.map((cell) => el("td", cell)));
    const test = () => this.act(() => post("test-training", { id }));
    return [
      sentences.map((sentence) => el("p.verdict", sentence)),
      untested && el("p.offer", button("Test against its base", test, { class: "primary" }), el("span.muted", `An experiment on ${untested} that it was not trained on.`)),
      head && el("table", el("thead", el("tr", head.map((name) => el("th", name)))), el("tbody", rows.map(row))),
      notes.length > 0 && el("p.muted", notes.join(" ")),
      experiment && el("p", button("Open the experiment", () => openResults({ experiment }), { class: "link" })),
    ];
  }

  async again(threshold) {
    const { id, settings } = this.shown;
    this.id = (await post("train", {}, { values: { ...settings, kind: "toolformer", threshold, calls_of: id } })).id;
  }

  remove(id) {
    const body = [el("p", id), el("p", "Its model goes with it. This cannot be undone.")];
    const remove = async () => {
      await post("delete-training", { id });
      this.id = "";
      await this.form.refresh();
    };
    return ask(this.root, "Delete this training?", body, "Delete", remove);
  }
}

export function mount(root) {
  const trainings = new Trainings(root);
  listen("training", ({ id, kind, source }) => (id ? trainings.open(id) : trainings.form.preset({ kind, source })));
  whenShown(root, () => {
    trainings.refresh();
    trainings.form.refresh();
  });
}
