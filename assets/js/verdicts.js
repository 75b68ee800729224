// The controls that change verdicts: mark an unclear run, ask a judge model, or score runs again.

import { get, offers, post } from "./api.js";
import { openRun } from "./bus.js";
import { ask, button, el, fill } from "./dom.js";
import { modelFields } from "./model_fields.js";

const POLL_MS = 400;

/** The two buttons that settle an unclear run. `mark(value)` stores the person's verdict. */
export const settleButtons = (mark) =>
  offers("edit") && el("span.settle", button("✓ Right", () => mark(true), { title: "Mark this run right" }), button("✕ Wrong", () => mark(false), { title: "Mark this run wrong" }));

/** The progress of a judge or of scoring again, and then what changed. */
export class Review {
  /** `onChange()` is called when verdicts may have changed. */
  constructor(onChange) {
    this.onChange = onChange;
    this.text = el("span.grow", { role: "status" });
    this.bar = el("progress", { max: 1, "aria-label": "Progress" });
    this.stop = button("■ Stop", () => post("stop-review", { id: this.id }).catch((error) => this.draw({ error: error.message })));
    this.more = el("div");
    this.node = el("div.review", { hidden: true }, el("div.state", this.text, this.bar, this.stop), this.more);
  }

  /** `runs` is { experiment: ID } or { selection }. */
  rescore(runs) {
    return post("review", {}, runs).then(({ id }) => this.follow(id, true), (error) => this.draw({ error: error.message }));
  }

  async judge(parent, runs, count) {
    const model = modelFields((await get("judges")).models);
    const calls = count === 1 ? "One call is made" : `Up to ${count.toLocaleString("en")} calls are made, one for each unclear run`;
    const about = el("p.muted", `${calls}. The judge is sent the task, the accepted answers and the run's answer. Its verdicts are labelled as a model's, and your own mark outranks them.`);
    const start = async () => this.follow((await post("review", {}, { ...runs, ...model.read() })).id, true);
    await ask(parent, "Have a model settle the unclear runs", [about, model.choice, model.more], "Judge", start);
  }

  /** With no id, it is cleared. A review that had ended before it was first seen is not shown. */
  async follow(id, seen = false) {
    clearTimeout(this.timer);
    const turn = (this.turn = {});
    this.id = id;
    if (!seen) this.draw({});
    if (!id) return;
    const view = await get("review", { id }).catch((error) => ({ error: error.message }));
    if (turn !== this.turn || !(seen || view.live)) return;
    this.draw(view);
    if (view.live) this.timer = setTimeout(() => this.follow(id, true), POLL_MS);
    else this.onChange();
  }

  /** @param {View} progress */
  draw({ live, text, share, error, changes }) {
    this.node.hidden = !(text || error);
    this.bar.hidden = this.stop.hidden = !live;
    this.bar.value = share ?? 0;
    fill(this.text, text);
    const change = ({ run, task, before, after, reason }) =>
      el("li", `${before} → `, el("b", after), " · ", button(task, () => openRun(run), { class: "link", dir: "auto" }), reason && el("div.muted", { dir: "auto" }, reason));
    fill(this.more, error && el("p.problem", { role: "alert" }, `▲ ${error}`), changes?.length && el("details", el("summary", "What changed"), el("ul", changes.map(change))));
  }
}
