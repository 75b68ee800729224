// The plan pane, which shows one graph at a time: a revision of the plan, or the strategy's picture at some step.

import { get } from "./api.js";
import { button, el, fill, pane } from "./dom.js";
import { Plot } from "./plot.js";

const FEW_BOXES = 8;

export class Picture {
  constructor(root, onPick) {
    this.root = root;
    this.plot = new Plot((step) => {
      this.clicked = step;
      onPick(step);
    });
    this.caption = el("span.muted.caption");
    this.turns = el("span.turns");
    this.zoom = button("", () => this.show(this.index, !this.isWhole), { class: "quiet" });
    this.size = button("⤢", () => this.enlarge(), { class: "quiet", title: "Enlarge", "aria-label": "Enlarge the picture" });
    this.node = pane("graph", [el("h2", "Plan"), this.caption, this.turns, this.zoom, this.size], this.plot.node);
  }

  get pixels() {
    return this.plot.node.clientWidth ? Math.max(this.plot.node.clientWidth - 16, 300) : null;
  }

  enlarge() {
    this.size.setAttribute("aria-pressed", String(this.root.classList.toggle("enlarged")));
  }

  blank(text) {
    this.sheets = this.wanted = null;
    this.zoom.hidden = true;
    for (const part of [this.caption, this.turns]) fill(part);
    this.plot.show(null, text);
  }

  follow(run, sheets, pixels) {
    if (run.id !== this.id) Object.assign(this, { whole: null, index: null, selected: null });
    if (!sheets.all.length) return this.blank(run.live ? "Waiting for the first step." : "This run has no steps.");
    this.id = run.id;
    this.sheets = sheets;
    this.asked = pixels;
    this.wanted = null;
  }

  /** The sheet on which the selected step happened. A click on a sheet, or turning to one, keeps that one. */
  select(chain, following) {
    this.plot.select(chain);
    if (!this.sheets) return;
    const { all, main } = this.sheets;
    const selected = following ? "following" : chain[0];
    const kept = all[this.index] && (selected === this.selected ? this.turned : selected === this.clicked);
    this.turned &&= kept;
    this.selected = selected;
    this.clicked = null;
    if (kept || following) return this.show(kept ? this.index : main);
    const within = chain.slice(1).find((span) => all.some((sheet) => sheet.within === span)) ?? all[main].within;
    const last = all.findLastIndex((sheet) => sheet.within === within && sheet.step <= chain[0]);
    this.show(last < 0 ? all.findIndex((sheet) => sheet.within === within) : last);
  }

  async show(index, whole = this.whole) {
    const { all, main, drawn } = this.sheets;
    const wanted = `${index} ${whole}`;
    this.index = index;
    this.whole = whole;
    this.turned = true;
    if (wanted === this.wanted) return;
    const turn = (this.turn = {});
    this.wanted = wanted;
    const query = { id: this.id, index, pixels: this.asked, ...(whole !== null && { whole }) };
    const view = index === main && whole === null ? drawn : await get("sheet", query).catch((error) => ({ error }));
    if (turn !== this.turn || !this.sheets) return;
    this.isWhole = whole ?? view.large;
    const key = `${this.id} ${wanted} ${this.asked}`;
    this.plot.moved ||= key !== this.plot.zoomKey;
    this.plot.zoomKey = key;
    this.plot.show(view.figure, view.error?.message);
    fill(this.caption, all[index].caption).title = all[index].caption;
    fill(this.zoom, this.isWhole ? "Read it" : "See it whole").hidden = !(view.boxes > FEW_BOXES || this.isWhole);
    // The handler returns no promise, or a quick second click would be ignored as half of a double click.
    const to = (text, other, title) =>
      button(text, () => void this.show(other), { class: "quiet", disabled: !all[other], title, "aria-label": title });
    fill(this.turns, all.length > 1 && [to("‹", index - 1, "Earlier picture"), to("›", index + 1, "Later picture")]);
  }
}
