// The plan pane, which shows one graph at a time: a version of the plan, the strategy's picture at some step, or the agents and their tools.

import { get } from "./api.js";
import { button, el, fill, pane } from "./dom.js";
import { Plot } from "./plot.js";

const FEW_BOXES = 8;
/** Three columns of boxes, which must fit beside the form in a window of 1,024 px. */
const MIN_PIXELS = 282;
const TITLES = { plan: "Plan", picture: "Plan", usage: "Agents and tools", handovers: "Hand-overs" };

export class Picture {
  constructor(root, onPick) {
    this.root = root;
    this.plot = new Plot((step) => {
      this.clicked = step;
      onPick(step);
    });
    this.caption = el("span.muted.caption");
    this.turns = el("span.turns");
    this.zoom = button("", () => this.turnTo(this.index, !this.isWhole), { class: "quiet" });
    this.size = button("Enlarge", () => this.enlarge(), { class: "quiet", "aria-label": "Enlarge the picture" });
    this.title = el("h2", TITLES.plan);
    this.other = button("", () => void this.swap(), { class: "quiet" });
    this.key = el("span.grow");
    this.node = pane("graph", [this.title, this.other, this.caption, this.turns], this.plot.node, el("div.foot", this.key, this.zoom, this.size));
  }

  get pixels() {
    return this.plot.node.clientWidth ? Math.max(this.plot.node.clientWidth - 16, MIN_PIXELS) : null;
  }

  enlarge() {
    this.size.setAttribute("aria-pressed", String(this.root.classList.toggle("enlarged")));
  }

  blank(text) {
    this.sheets = this.wanted = null;
    this.zoom.hidden = this.other.hidden = this.size.hidden = true;
    for (const part of [this.caption, this.turns, this.key]) fill(part);
    this.plot.show(null, text);
  }

  follow(run, sheets, pixels) {
    if (run.id !== this.id) Object.assign(this, { whole: null, index: null, selected: null, swapped: null });
    if (!sheets.all.length) return this.blank(run.live ? "Waiting for the first step." : "This run has no steps.");
    this.id = run.id;
    this.sheets = sheets;
    this.asked = pixels;
    this.wanted = null;
  }

  /** Between the agents and tools, which are the first sheet, and the others. The choice holds for this run. */
  swap() {
    const { all, main } = this.sheets;
    this.swapped = this.index ? "usage" : "others";
    return this.turnTo(this.index ? 0 : main || all.length - 1);
  }

  /** A sheet that the person picks stays until another step is selected. Any other gives way to a newer one. */
  turnTo(index, whole = this.whole) {
    this.turned = true;
    return this.show(index, whole);
  }

  /** The sheet on which the selected step happened. A click on a sheet, or turning to one, keeps that one. */
  select(chain, following) {
    this.plot.opening = following;
    this.plot.select(chain);
    if (!this.sheets) return;
    const { all, main } = this.sheets;
    const selected = following ? "following" : chain[0];
    const kept = all[this.index] && (selected === this.selected ? this.turned : selected === this.clicked);
    this.turned = kept;
    this.selected = selected;
    this.clicked = null;
    if (this.swapped === "usage" || (!this.swapped && all.at(-1).kind === "handovers")) return this.show(0);
    const usual = all[this.swapped ? main || all.length - 1 : main];
    if (kept || following) return this.show(kept ? this.index : all.indexOf(usual));
    const within = chain.slice(1).find((span) => all.some((sheet) => sheet.within === span)) ?? usual.within;
    const sheets = all.filter((sheet) => sheet.within === within && sheet.kind !== "usage");
    this.show(all.indexOf(sheets.findLast((sheet) => sheet.step <= chain[0]) ?? sheets[0] ?? usual));
  }

  async show(index, whole = this.whole) {
    const { all, main, drawn } = this.sheets;
    if (all[index].kind === "usage") whole = null;
    const wanted = `${index} ${whole}`;
    this.index = index;
    this.whole = whole;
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
    const usage = all[index].kind === "usage";
    fill(this.title, TITLES[all[index].kind]);
    fill(this.other, usage ? TITLES[all.at(-1).kind] : TITLES.usage).hidden = all[0].kind !== "usage" || all.length < 2;
    const signs = (!this.isWhole && view.key?.join(" · ")) || "";
    fill(this.key, signs).title = signs;
    this.size.hidden = false;
    fill(this.zoom, this.isWhole ? "Zoom in" : "Zoom out").hidden = !((view.boxes > FEW_BOXES && !usage) || this.isWhole);
    const turnable = (other) => !usage && all[other] && all[other].kind !== "usage";
    // The handler returns no promise, or a quick second click would be ignored as half of a double click.
    const to = (text, other, title) =>
      button(text, () => void this.turnTo(other), { class: "quiet", disabled: !turnable(other), title, "aria-label": title });
    fill(this.turns, (turnable(index - 1) || turnable(index + 1)) && [to("‹", index - 1, "Earlier picture"), to("›", index + 1, "Later picture")]);
  }
}
