// The family tree of a run's forks, which drops down from a button.

import { get } from "./api.js";
import { compare, openRun } from "./bus.js";
import { badge, button, el, fill } from "./dom.js";

export class Family {
  constructor() {
    this.tree = el("div.family", { popover: true, onclick: (event) => event.target.closest("button") && this.tree.hidePopover() });
    this.tree.addEventListener("toggle", ({ newState }) => newState === "closed" && fill(this.tree));
    this.opener = button("", () => this.place());
    this.opener.popoverTargetElement = this.tree;
    this.node = el("span", { hidden: true }, this.opener, this.tree);
  }

  /** The runs in `ids` are marked as the ones in view. */
  async show(ids) {
    const turn = (this.turn = {});
    this.ids = ids;
    const { runs } = await get("family", { id: ids[0] }).catch(() => ({ runs: [] }));
    if (turn !== this.turn) return;
    this.node.hidden = runs.length < 2;
    fill(this.opener, `Forks (${runs.length - 1})`);
    const line = (run) =>
      el(
        "div",
        { "aria-current": ids.includes(run.id) && "true", style: `padding-left: ${8 + Math.min(run.depth, 10) * 16}px` },
        run.depth && el("span.muted", "└"),
        badge(run),
        button(run.about, () => openRun(run.id), { class: "link" }),
        el("bdi.muted.grow", run.answer),
        run.parent && button("Beside its parent", () => compare([run.parent, run.id]), { class: "quiet" }),
      );
    fill(this.tree, this.tree.matches(":popover-open") && runs.map(line));
  }

  place() {
    const { bottom, right } = this.opener.getBoundingClientRect();
    this.tree.style.inset = `${bottom + 4}px ${Math.max(innerWidth - right - 120, 12)}px auto auto`;
    this.show(this.ids);
  }
}
