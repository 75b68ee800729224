// The Diagnose view of a run: all its findings, Rerun ×10, a model's opinion, and blame.

import { get, offers, post } from "./api.js";
import { ask, button, el, empty, fill } from "./dom.js";
import { findingLine } from "./findings.js";
import { reusable } from "./forks.js";
import { keyField, modelFields } from "./model_fields.js";
import { postRerun } from "./own_agents.js";
import { Plot } from "./plot.js";
import { Reruns } from "./reruns.js";
import { Review } from "./verdicts.js";

const POLL_MS = 700;

export class Diagnose {
  /** `onChange()` is called when the run's verdict has changed. */
  constructor(root, onPick, onChange) {
    this.root = root;
    this.onPick = onPick;
    this.problem = el("div", { role: "alert" });
    this.findings = el("div");
    this.opinion = el("div.opinion");
    this.expected = el("input", { "aria-label": "The right answer", required: true, autocomplete: "off" });
    this.repeats = el("input", { type: "number", min: 2, max: 100, value: 6, "aria-label": "Reruns from each step", oninput: () => this.load() });
    this.blameButton = button("", this.action(() => (this.searching ? post("stop-blame", this.query()) : this.blame())));
    this.key = keyField();
    this.keyLabel = el("label.muted", { hidden: true }, "API key ", this.key);
    this.explainButton = button("", this.action(() => (this.asking ? post("stop", { id: this.asking }) : this.explain())));
    this.reruns = new Reruns(this.action(() => post("stop-reruns", { id: this.id })));
    this.verdict = el("div.verdict", { role: "status" });
    this.plot = new Plot((step) => onPick(step));
    const judge = this.action(() => post("right-answer", { id: this.id }, { expected: this.expected.value }).then(onChange));
    const answer = el("form", { onsubmit: judge }, el("span.muted", "Right answer"), this.expected, el("button", "Judge"));
    this.review = new Review(onChange);
    const rescore = button("Score again", () => this.review.rescore({ runs: [this.id] }), { title: "Apply today's rules to this run. No model is called" });
    this.settings = el("div.settings", el("label.muted", "Reruns from each step ", this.repeats), this.keyLabel);
    this.nodes = el(
      "div.diagnose",
      el("div", el("header", el("h2", "Findings"), offers("explain") && [answer, rescore, this.explainButton]), el("div.scroll", this.problem, this.reruns.node, this.review.node, this.findings, this.opinion)),
      offers("blame") && el("div", el("header", el("h2.grow", "Which step is to blame?"), this.blameButton), this.settings, this.verdict, this.plot.node),
    );
  }

  action(work) {
    return async (event) => {
      event.preventDefault();
      fill(this.problem);
      await work().catch((error) => this.warn(error.message));
      this.load();
    };
  }

  warn(text) {
    fill(this.problem, el("p.notice", `▲ ${text}`));
  }

  query() {
    return { id: this.id, repeats: Math.max(Math.round(Number(this.repeats.value)), 0) };
  }

  /** The findings come with the run. */
  show(run) {
    if (run.id !== this.id) fill(this.problem);
    if (run.id !== this.id) this.key.value = ""; // It was meant for the other run's server.
    if (run.id !== this.id) this.review.follow(null);
    if (run.id !== this.id || run.expected !== this.given) this.expected.value = run.expected ?? "";
    const rejudged = run.id === this.id && run.outcome !== this.outcome;
    this.id = run.id;
    this.given = run.expected;
    this.outcome = run.outcome;
    if (rejudged && this.nodes.isConnected) this.load();
    this.nodes.classList.toggle("alone", run.imported || !offers("blame"));
    const nothing = run.outcome === "wrong" ? "No cause found." : "The rules found nothing.";
    const none = run.expected || !offers("right-answer") ? nothing : `${nothing} Give the right answer, and the rules can use it.`;
    fill(this.findings, run.findings.length ? run.findings.map((finding) => findingLine(this.root, run, finding, (text) => this.warn(text))) : empty(none));
  }

  async blame() {
    if (await reusable(this.root, this.id)) await postRerun("blame", this.query(), { key: this.key.value });
  }

  async explain() {
    const model = modelFields((await get("models", { id: this.id })).models);
    const about = el("p.muted", "This model reads the run in parts, against the agent's instructions. A step that it names without a true quotation is dropped.");
    const cost = el("p", { role: "status" });
    const estimate = async () => {
      const turn = (this.estimating = {});
      const asked = async () => post("explain-forecast", { id: this.id }, { ...model.read(), key: null });
      const text = await asked().then(({ forecast }) => forecast, (error) => error.message);
      if (turn === this.estimating) fill(cost, text);
    };
    for (const field of [model.choice, model.more]) field.addEventListener("change", estimate);
    await estimate();
    await ask(this.root, "Ask a model what went wrong", [about, model.choice, model.more, cost], "Ask", () => post("explain", { id: this.id }, model.read()));
  }

  async load() {
    clearTimeout(this.timer);
    const turn = (this.turn = {});
    const view = await get("diagnosis", this.query()).catch((error) => this.warn(error.message));
    if (turn !== this.turn) return;
    if (view && JSON.stringify(view) !== this.drawn) this.draw(view);
    if (view) this.drawn = JSON.stringify(view);
    if ((this.searching || this.asking || this.reruns.live) && this.nodes.isConnected) this.timer = setTimeout(() => this.load(), POLL_MS);
  }

  draw({ opinion, blame, reruns }) {
    this.reruns.show(reruns);
    const wasAsking = this.asking;
    this.searching = blame.activity;
    this.asking = opinion?.activity && opinion.id;
    const piece = ({ text, step, exists }) =>
      step === null ? text : exists ? button(text, () => this.onPick(step), { class: "link" }) : [el("s", text), el("span.tag", "no such step")];
    fill(this.explainButton, this.asking ? "■ Stop" : "Explain");
    fill(
      this.opinion,
      opinion && [
        opinion.error && el("p.problem", { role: "alert" }, `▲ Explain got no opinion. ${opinion.error}`),
        (opinion.activity || opinion.pieces.length) && [
          el("p.muted", el("b", opinion.error ? "The earlier opinion" : "An opinion"), ` from ${opinion.model} · ${opinion.totals}`),
          el("p", { dir: "auto" }, opinion.activity || opinion.pieces.map(piece)),
        ],
      ],
    );
    if (this.asking || wasAsking) this.opinion.scrollIntoView({ block: "nearest" });
    this.keyLabel.hidden = !blame.remote;
    fill(this.blameButton, this.searching ? "■ Stop" : "Blame").disabled = Boolean(blame.refusal);
    fill(
      this.verdict,
      (blame.activity || blame.message) && el(blame.step && !blame.activity ? "b" : "span", blame.activity || blame.message),
      blame.error && el("p.problem", blame.error),
      !blame.activity && !blame.step && el("p.muted", blame.forecast),
    );
    this.plot.show(blame.figure, blame.refusal ?? "Reruns the run from several steps, to find the one that decided it.");
  }

  select() {}
}
