// Toolformer on the Training screen: its texts with kept and rejected calls, and a box to try it.

import { get, post } from "./api.js";
import { button, el, fill, pane } from "./dom.js";

const PAGE = 40;
const SLIDER = { min: -0.5, max: 3, step: 0.05 };

const signed = (saved) => `${saved <= -0.005 ? "−" : ""}${Math.abs(saved).toFixed(2)}`;
const written = ({ call, result }) => (result === null ? call : `${call} → ${result}`);

export class Calls {
  constructor(onAgain) {
    this.limit = PAGE;
    this.texts = [];
    this.slider = el("input", { type: "range", ...SLIDER, "aria-label": "Threshold", oninput: () => this.draw() });
    this.value = el("b.value");
    this.count = el("span.muted.grow", { role: "status" });
    this.again = button("Train again at this threshold", () => onAgain(Number(this.slider.value)));
    this.list = el("div.scroll");
    const threshold = el("label", { title: "The least loss that a call's result must save" }, "Threshold", this.slider, this.value);
    this.node = pane("calls", [el("h2", "Calls, and the loss that each saved"), threshold, this.count, this.again], this.list);
  }

  async show(training) {
    this.training = training;
    const id = training?.has_calls && training.id;
    this.node.hidden = !id;
    if (id !== this.id) {
      this.id = id;
      this.texts = [];
      this.limit = PAGE;
      if (!id) return;
      const { threshold } = training.settings;
      const step = Math.abs(threshold * 20 - Math.round(threshold * 20)) < 1e-9 ? SLIDER.step : 0.01;
      Object.assign(this.slider, { min: Math.min(SLIDER.min, Math.floor(threshold)), max: Math.max(SLIDER.max, threshold), step, value: threshold });
      fill(this.list);
      const { texts } = await get("training-calls", { id });
      if (id === this.id) this.texts = texts;
    }
    if (this.id) this.draw();
  }

  /** At each place the calls come best first, and only that one can be kept. */
  draw() {
    const threshold = Number(this.slider.value);
    const passes = ({ saved }) => saved !== null && saved >= threshold;
    const keeping = this.texts.filter(({ places }) => places.some(([best]) => passes(best))).length;
    fill(this.value, threshold.toFixed(2));
    fill(this.count, `${keeping} of ${this.texts.length} texts keep a call`);
    this.again.hidden = this.training.live || (this.training.usable && threshold === this.training.settings.threshold);
    const chip = (call, kept) => el(`span.call.${kept ? "kept" : "rejected"}`, kept ? "✓ " : "✕ ", written(call), el("b", `saves ${signed(call.saved)}`));
    const row = ({ pieces, places }) => {
      const inline = ([best] = []) => best && best.saved !== null && [" ", chip(best, passes(best))];
      const others = places.flatMap(([best, ...rest]) => (best.saved === null ? [best, ...rest] : rest));
      const other = (call) => el("li", el("code", written(call)), call.saved === null ? call.problem : `saves ${signed(call.saved)}${passes(call) ? ", but another saves more" : ""}`);
      const text = pieces.map((piece, i) => [piece, inline(places[i])]);
      return el("div.text", el("p", { dir: "auto" }, text), others.length > 0 && el("details", el("summary", `${others.length} more rejected`), el("ul", others.map(other))));
    };
    const more = () => {
      this.limit += PAGE;
      this.draw();
    };
    fill(this.list, this.texts.slice(0, this.limit).map(row), this.texts.length > this.limit && button("Show more texts", more, { class: "link" }));
  }
}

export class TryBox {
  constructor() {
    this.next = 0;
    this.input = el("input.grow", { "aria-label": "Start of a text", placeholder: "The start of a text, up to where a number should come" });
    this.submit = el("button.primary", "Write on");
    this.output = el("p", { role: "status", dir: "auto" });
    this.another = button("Another example", () => this.suggest(), { title: "The start of a held-out text" });
    const form = el("form", { onsubmit: (event) => this.write(event) }, el("h2", "Try it"), this.input, this.another, this.submit);
    this.node = el("section.pane.try", form, this.output);
  }

  show(training) {
    const id = training?.kind === "toolformer" && training.usable && training.id;
    this.node.hidden = !id;
    if (!id || id === this.id) return;
    this.id = id;
    this.prompts = training.prompts;
    this.next = 0;
    this.another.hidden = this.prompts.length < 2;
    this.suggest();
  }

  suggest() {
    this.input.value = this.prompts[this.next++ % this.prompts.length] ?? "";
    fill(this.output);
  }

  async write(event) {
    event.preventDefault();
    this.submit.disabled = true;
    const { id } = this;
    fill(this.output, "Writing… The first try loads the model.").className = "muted";
    try {
      const { prompt, text } = await post("try-training", { id }, { text: this.input.value });
      const parts = text.split(/\[([^\]]*)\]/).map((part, i) => (i % 2 ? el("span.call.kept", part.replace("->", "→")) : el("b", part)));
      if (id === this.id) fill(this.output, prompt, text ? parts : el("span.muted", " (It wrote nothing more.)")).className = "";
    } catch (error) {
      fill(this.output, error.message).className = "problem";
    }
    this.submit.disabled = false;
  }
}
