// The form of the Training screen: what to train, on which data, and how.

import { get, post, sendFile } from "./api.js";
import { ask, button, download, el, fill } from "./dom.js";

const KINDS = {
  toolformer: ["Toolformer", "A small model finds for itself where a calculator or a calendar helps in a text, and learns to call them there."],
  finetune: ["Fine-tuning", "A small model learns from the runs that went well. You can then pick it like any other model."],
  reward: ["Reward model", "Learns which of two runs is the better, from verdicts and from your choices on Compare. It can be the judge in Best of N."],
};
const TEXTS = { generated: "Generated texts", own: "My own text" };
const RUNS = { bundled: "Bundled runs", saved: "All my saved runs", experiment: "An experiment's runs", tasks: "Sample new runs" };
const PAIRS = { both: "My choices and verdicts", choices: "My choices only", verdicts: "Verdicts only" };
const NUMBERS = {
  epochs: "Passes (epochs)",
  learning_rate: "Learning rate",
  rank: "LoRA rank",
  batch: "Batch size",
  steps: "Max steps",
  held_out: "Max kept for testing",
  texts: "Max texts",
  threshold: "Threshold for a call",
  keep: "Runs kept per task",
  seed: "Seed",
};

const field = (text, input) => el("label", el("span.muted", text), input);

/** Keeps what was picked, if it is still there. */
function offer(select, choices) {
  const { value } = select;
  fill(select, choices.map(([value, label]) => el("option", { value }, label)));
  if (choices.some(([other]) => other === value)) select.value = value;
}

export class TrainingForm {
  constructor(onStarted) {
    this.onStarted = onStarted;
    this.kind = "toolformer";
    const select = () => el("select", { onchange: () => this.arrange() });
    this.text = select();
    this.source = select();
    this.experiment = select();
    this.tasks = select();
    this.model = select();
    this.pick = select();
    this.pairs = select();
    offer(this.text, Object.entries(TEXTS));
    offer(this.source, Object.entries(RUNS));
    offer(this.pairs, Object.entries(PAIRS));
    this.own = el("textarea", { rows: 8, placeholder: "One text to a line, such as:\nWe sold 12 boxes of 30 eggs, or 360 eggs." });
    this.file = el("input", { type: "file", accept: ".txt,.md,text/plain", onchange: () => this.readFile() });
    this.base = el("input", { spellcheck: "false" });
    this.numbers = Object.fromEntries([...Object.keys(NUMBERS), "samples"].map((name) => [name, el("input", { type: "number", step: "any" })]));
    this.kinds = el("nav");
    this.fields = el("div.axes");
    this.more = el("div.axes");
    this.install = el("div.install", { hidden: true });
    this.message = el("p", { role: "status" });
    this.submit = el("button.primary", { disabled: true }, "Train");
    this.exporter = button("Export the data", () => this.exportData(), { hidden: true, title: "To train elsewhere. It needs no PyTorch" });
    const more = el("details", el("summary", "More: steps, seed and so on"), this.more);
    this.node = el(
      "form.pane.design",
      { onsubmit: (event) => this.start(event), oninput: () => fill(this.message) },
      el("div.scroll", this.install, this.kinds, this.fields, more),
      el("footer", this.message, this.submit, this.exporter),
    );
  }

  async refresh() {
    try {
      this.choices = await get("training-choices");
    } catch (error) {
      this.failed = true;
      return this.complain(error);
    }
    if (this.failed) fill(this.message);
    this.failed = false;
    const { install, experiments, tasks, models, rewards } = this.choices;
    const advice = ["Training needs PyTorch, which is not installed. Run", el("code", install), "and start the page again."];
    fill(this.install, advice).hidden = !install;
    this.submit.disabled = Boolean(install);
    offer(this.experiment, Object.entries(experiments));
    offer(this.tasks, tasks.map((name) => [name, name === tasks[0] ? `${name} (generated)` : name]));
    offer(this.model, models.map(({ label }) => [label, label]));
    offer(this.pick, [["", "Those with a right verdict"], ...rewards.map((id) => [id, `The best by ${id}`])]);
    this.arrange();
  }

  preset({ kind, source }) {
    this.source.value = source;
    this.turnTo(kind);
  }

  /** What was typed for one kind would not suit another. */
  turnTo(kind) {
    if (kind !== this.kind) for (const input of [this.base, ...Object.values(this.numbers)]) input.value = "";
    this.kind = kind;
    fill(this.message);
    this.arrange();
  }

  arrange() {
    if (!this.choices) return;
    const { kind, choices } = this;
    const defaults = choices.defaults[kind];
    this.exporter.hidden = kind === "toolformer";
    const focused = document.activeElement;
    fill(this.kinds, Object.entries(KINDS).map(([name, [title]]) => button(title, () => this.turnTo(name), { "aria-pressed": String(name === kind) })));
    for (const [name, input] of Object.entries({ ...this.numbers, base: this.base })) input.placeholder = defaults[name] ?? "no limit";
    const samples = (text) => field(text, this.numbers.samples);
    const sources = {
      bundled: el("p.muted", "Real runs of two small models on generated word problems."),
      saved: kind === "reward" && el("p.muted", `You have made ${choices.choices} ${choices.choices === 1 ? "choice" : "choices"} on Compare.`),
      experiment: this.experiment.length ? field("Experiment", this.experiment) : el("p.muted", "There is no experiment yet."),
      tasks: [field("Tasks", this.tasks), field("Model that makes the runs", this.model), samples("Runs for each task")],
    };
    const own = this.text.value === "own" ? [field("Text", this.own), field("Or a text file", this.file)] : el("p.muted", "Sentences with sums and dates, from model-written patterns.");
    const data = kind === "toolformer" ? [field("Learn from", this.text), own] : [field("Learn from", this.source), sources[this.source.value]];
    const picking = { finetune: field("Runs to keep", this.pick), reward: this.source.value !== "bundled" && field("Pairs from", this.pairs) };
    fill(this.fields, el("p", KINDS[kind][1]), data, picking[kind]);
    const numbers = Object.entries(NUMBERS).filter(([name]) => name in defaults);
    const grid = el("div.numbers", numbers.map(([name, text]) => field(text, this.numbers[name])), kind === "toolformer" && samples("Calls tried per place"));
    fill(this.more, "base" in defaults && field("Base model: a hub id or a folder", this.base), grid);
    if (focused instanceof HTMLElement && this.node.contains(focused)) focused.focus();
  }

  read() {
    const shown = (input) => this.node.contains(input) && input.value.trim();
    const numbers = Object.entries(this.numbers).filter(([, input]) => shown(input));
    /** @type {Record<string, number | string>} */
    const values = { kind: this.kind, ...Object.fromEntries(numbers.map(([name, { value }]) => [name, Number(value)])) };
    for (const [name, input] of Object.entries({ base: this.base, reward_model: this.pick, pairs: this.pairs })) if (shown(input)) values[name] = input.value;
    if (this.kind === "toolformer") return { values, text: this.text.value === "own" ? this.own.value : null };
    if (this.source.value === "experiment" && !this.experiment.value) throw new Error("Run an experiment first, on the Experiments tab.");
    const { model, base_url } = this.choices.models[this.model.selectedIndex];
    const sources = { saved: { saved: true }, experiment: { experiment: this.experiment.value }, tasks: { tasks: this.tasks.value, sampler: { model, base_url } } };
    return { values: { ...values, ...sources[this.source.value] } };
  }

  /** The dialog stands beside this form, since one form cannot hold another. */
  exportData() {
    const usual = this.kind === "reward" ? "pairs" : "sft";
    const choice = ([value, label]) => el("label.tick", el("input", { type: "radio", name: "format", value, checked: value === usual }), label);
    const about = el("p.muted", `${this.source.selectedOptions[0].text}, as JSON Lines. None is held out.`);
    return ask(this.node.parentElement ?? this.node, "Export the data", [about, Object.entries(this.choices.exports).map(choice)], "Save", async ({ format }) => {
      const { name, text, note } = await post("training-export", { format }, this.read());
      download(name, text);
      fill(this.message, note).className = "muted";
    });
  }

  async readFile() {
    const [file] = this.file.files ?? [];
    if (!file) return;
    try {
      await get("uploads/check", { name: file.name, size: file.size });
      this.own.value = (await sendFile("uploads/text", { name: file.name }, file)).text;
    } catch (error) {
      this.complain(error);
    }
  }

  complain(error) {
    fill(this.message, error.message).className = "problem";
  }

  async start(event) {
    event.preventDefault();
    this.submit.disabled = true;
    fill(this.message, "Reading the data…").className = "muted";
    try {
      this.onStarted((await post("train", {}, this.read())).id);
      fill(this.message);
    } catch (error) {
      this.complain(error);
    }
    this.submit.disabled = false;
  }
}
