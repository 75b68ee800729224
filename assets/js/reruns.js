// Shows Rerun ×10: how often a run comes out right from one step, with an edit and without.

import { openRun } from "./bus.js";
import { button, el, fill } from "./dom.js";

const SIGNS = { right: "✓", wrong: "✕" };

function side({ label, text, runs, waiting }) {
  const link = ({ id, outcome, badge }, index) =>
    button(SIGNS[outcome] ?? "?", () => openRun(id), { class: `badge ${outcome}`, title: badge, "aria-label": `${label}, rerun ${index + 1}: ${badge}` });
  const places = Array.from({ length: waiting }, () => el("span.badge.waiting", "·"));
  return el("div.side", el("b", label), el("span.trials", runs.map(link), places), el("span", text));
}

export class Reruns {
  constructor(onStop) {
    this.title = el("b.grow");
    this.progress = el("progress", { max: 1, "aria-label": "Reruns made" });
    this.stop = button("■ Stop", onStop);
    this.body = el("div", { role: "status" });
    this.node = el("div.reruns", { hidden: true }, el("div.actions", this.title, this.progress, this.stop), this.body);
  }

  show(view) {
    this.node.hidden = !view;
    this.live = Boolean(view?.live);
    if (!view) return;
    fill(this.title, view.title);
    this.progress.value = view.share;
    this.progress.hidden = this.stop.hidden = !view.live;
    fill(this.body, view.activity && el("p", view.activity), view.sides.map(side), view.verdict && el("p", view.verdict), view.error && el("p.problem", view.error));
  }
}
