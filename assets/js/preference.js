// On Compare: a person says which run is the better. The choices train a reward model.

import { get, offers, post } from "./api.js";
import { openTraining } from "./bus.js";
import { button, el, fill } from "./dom.js";

export class Preference {
  constructor(onError) {
    this.onError = onError;
    this.node = el("span.preference", { role: "group", "aria-label": "Which run is better" });
  }

  async show(runs) {
    const able = offers("prefer") && runs.every((run) => run.task === runs[0].task && !run.live);
    const ids = able ? runs.map((run) => run.id).join() : "";
    this.node.hidden = !able;
    if (ids === this.ids) return;
    this.ids = ids;
    this.runs = runs;
    fill(this.node);
    if (able) await this.ask(get("preference", { ids }));
  }

  async ask(request) {
    const { ids } = this;
    try {
      const answer = await request;
      if (ids === this.ids) this.draw(answer);
    } catch (error) {
      this.onError(error);
    }
  }

  draw({ best, choices }) {
    const choice = ({ id, letter }) => {
      const chosen = id === best;
      const title = chosen ? "Take this choice back" : "Kept as training data for a reward model";
      const onclick = () => this.ask(post("prefer", { ids: this.ids, best: chosen ? "" : id }));
      return button(`${chosen ? "✓ " : ""}${letter}`, onclick, { "aria-pressed": String(chosen), "aria-label": `${letter} is better`, title });
    };
    const saved = button(`${choices} ${choices === 1 ? "choice" : "choices"} saved`, () => openTraining({ kind: "reward", source: "saved" }), { class: "link", title: "Train a reward model on your choices" });
    fill(this.node, el("span.muted", this.runs.length > 2 ? "Which is best?" : "Which is better?"), this.runs.map(choice), choices > 0 && saved);
  }
}
