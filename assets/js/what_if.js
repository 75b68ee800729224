// The What if panel: estimates a run's prompts under another memory or budget, with no model call.

import { runAgain } from "./actions.js";
import { get, offers } from "./api.js";
import { ContextMap } from "./context_map.js";
import { button, el, fill } from "./dom.js";
import { Legend } from "./legend.js";
import { Plot } from "./plot.js";

export class WhatIf {
  constructor(onPick) {
    const change = (budget) => {
      this.slider.value = this.budget.value = budget;
      this.estimate();
    };
    this.memory = el("select", { "aria-label": "Memory to try", onchange: () => this.estimate() });
    this.slider = el("input", { type: "range", step: 10, "aria-label": "Budget slider", oninput: () => change(this.slider.value) });
    this.budget = el("input", { type: "number", min: 0, step: 10, "aria-label": "Budget to try", oninput: () => change(this.budget.value) });
    this.totals = el("p.totals", { role: "status" });
    this.bars = new Plot((step) => onPick(step));
    this.legend = new Legend();
    this.map = new ContextMap((step) => onPick(step));
    this.halves = el("div.halves", el("div", this.legend.node, this.bars.node), el("div", this.map.nodes));
    const real = () => runAgain(this, this.query());
    this.real = button("Run it for real", () => real().catch((error) => fill(this.totals, error.message)), { class: "primary" });
    this.nodes = [
      el(
        "header",
        this.memory,
        this.slider,
        this.budget,
        el("span.muted.grow", "An estimate over the recorded history. A real run may take another path."),
        this.real,
      ),
      this.totals,
      this.halves,
    ];
  }

  query() {
    return { id: this.id, memory: this.memory.value, budget: Math.max(Math.round(this.budget.value), 0) };
  }

  async load(id) {
    if (id === this.id) return this.estimate();
    fill(this.totals, "Estimating…");
    const view = await get("what-if", { id });
    this.id = id;
    this.real.hidden = !(view.repeatable && offers("again"));
    fill(this.memory, Object.entries(view.memories).map(([value, text]) => el("option", { value }, text)));
    this.memory.value = view.memory;
    this.slider.max = view.most;
    this.slider.value = this.budget.value = view.budget;
    this.draw(view);
  }

  /** One request at a time, and then the latest setting, however fast the slider moves. */
  async estimate() {
    if (this.asking) return;
    this.asking = true;
    for (let asked; asked !== JSON.stringify(this.query()); ) {
      asked = JSON.stringify(this.query());
      this.draw(await get("what-if", this.query()).catch((error) => ({ problem: error.message })));
    }
    this.asking = false;
  }

  draw(view) {
    fill(this.totals, view.problem ? `▲ ${view.problem}` : view.totals);
    this.halves.hidden = Boolean(view.problem);
    if (view.problem) return;
    this.bars.show(this.legend.show(view.budgets)[0], "No model call was made.");
    this.map.show(view.map, this.id);
  }

  select(steps) {
    this.bars.select(steps);
    this.map.select(steps);
  }
}
