// The plots of a comparison: prompt tokens so far, each run's token budget, their plans, and their conversations.

import { get } from "./api.js";
import { Chat } from "./chat.js";
import { button, el, fill, pane } from "./dom.js";
import { Legend } from "./legend.js";
import { Plot } from "./plot.js";

const KINDS = { chats: "Conversations", growth: "Prompt tokens", budgets: "Token budgets", graphs: "Plans" };

export const letter = (run) => el(`b.letter.${run.letter}`, run.letter);

export class ComparedPlots {
  /** `onPick(side, step)` */
  constructor(root, onPick) {
    this.onPick = onPick;
    this.plots = [];
    this.chats = [];
    this.steps = [];
    this.kind = "growth";
    this.whole = null;
    this.tabs = Object.entries(KINDS).map(([kind, text]) => button(text, () => this.turnTo({ kind }), { class: "quiet", value: kind }));
    this.legend = new Legend();
    this.key = el("span.muted.grow");
    this.zoom = button("", () => this.turnTo({ whole: !this.figures.whole }), { class: "quiet", hidden: true });
    this.enlarge = (on) => size.setAttribute("aria-pressed", String(root.classList.toggle("enlarged", on)));
    const size = button("Enlarge", () => this.enlarge(), { class: "quiet", "aria-label": "Enlarge the plots" });
    this.area = el("div.plots");
    this.node = pane("figures", [this.tabs, this.key, this.zoom, size], this.legend.node, this.area);
    new ResizeObserver(() => this.view && this.area.clientWidth && this.load()).observe(this.area);
  }

  show(view) {
    if (view.conversations !== this.view?.conversations) this.kind = view.conversations ? "chats" : this.kind === "chats" ? "growth" : this.kind;
    this.tabs[0].hidden = !view.conversations;
    this.view = view;
    this.load();
  }

  turnTo(choice) {
    // Three or four plots cannot be read beside the table.
    if (choice.kind && this.view.runs.length > 2) this.enlarge(choice.kind !== "growth");
    Object.assign(this, choice).load();
  }

  /** Again only when the steps have changed, and one request at a time. */
  async load() {
    const { kind, whole, view } = this;
    for (const tab of this.tabs) tab.setAttribute("aria-pressed", String(tab.value === kind));
    const ids = view.runs.map((run) => run.id);
    const pixels = Math.max(Math.floor(this.area.clientWidth / ids.length) - 18, 200);
    const query = { ids, kind, ...(kind === "graphs" && { pixels, ...(whole !== null && { whole }) }) };
    const wanted = JSON.stringify([query, view.plots]);
    if (this.loading || wanted === this.loaded) return;
    this.loading = true;
    this.figures = kind === "growth" ? { growth: view.growth } : await this.fetch(query).catch((error) => ({ error }));
    this.loading = false;
    this.loaded = wanted;
    this.runs = view.runs;
    this.layout = JSON.stringify(query);
    this.draw();
    this.load();
  }

  async fetch(query) {
    return query.kind === "chats" ? { chats: await Promise.all(query.ids.map((id) => get("conversation", { id }))) } : get("compare-plots", query);
  }

  draw() {
    const { growth, budgets, graphs, chats, captions, whole, error } = this.figures;
    if (this.layout !== this.laidOut) this.layOut(growth, chats);
    fill(this.legend.node);
    this.chats.forEach((chat, side) => chat.show(chats?.[side].turns ?? [], this.runs[side].id));
    const figures = growth ? [growth] : budgets ? this.legend.show(budgets) : graphs;
    this.plots.forEach((plot, side) => plot.show(figures?.[side], error?.message ?? "No calls."));
    this.captions.forEach((node, side) => fill(node, captions?.[side]));
    fill(this.key, graphs && !whole && "≠ differs · + not in every run");
    fill(this.zoom, whole ? "Zoom in" : "Zoom out").hidden = !graphs;
    this.select(this.steps);
  }

  /** Plots outlive a live run's changes, or they would flicker and lose their zoom. */
  layOut(shared, chats) {
    this.laidOut = this.layout;
    this.plots.forEach((plot) => plot.destroy());
    this.captions = this.runs.map(() => el("span.muted"));
    const each = (make) => this.runs.map(({ id }, side) => make((step) => this.onPick(side, step), id));
    this.chats = chats ? each((pick, id) => new Chat((run, step) => run === id && pick(step))) : [];
    this.plots = shared ? [new Plot((step, side) => this.onPick(side, step))] : chats ? [] : each((pick) => new Plot(pick));
    const titled = (plot, side) => el("div.titled", el("p", letter(this.runs[side]), this.captions[side]), plot.node);
    fill(this.area, shared ? this.plots[0].node : [...this.plots, ...this.chats].map(titled));
  }

  select(steps) {
    this.steps = steps;
    if (!this.figures?.growth) [...this.plots, ...this.chats].forEach((part, side) => part.select(steps[side] ?? []));
  }
}
