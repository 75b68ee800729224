// The results of an experiment, or of a selection of runs: the sentence, the table of groups, and tabs of plots.

import { offers, post } from "./api.js";
import { button, download, el, empty, fill, pane } from "./dom.js";
import { dropdown } from "./dropdown.js";
import { progressOf } from "./over_time.js";
import { PatternsPanel } from "./patterns.js";
import { Plot } from "./plot.js";
import { askForReport } from "./report_dialog.js";
import { changesPanel, pairsPanel, drawBar, groupsTable, winnersList } from "./results_panels.js";
import { RunsBehind } from "./results_runs.js";
import { Review } from "./verdicts.js";

const WEIGHTS = { progress: "Progress ×", step: "less, for each step", unsafe: "and for each unsafe action" };
const EXPORTS = { settings: "CSV by group", trials: "CSV by run", xlsx: "Excel", json: "JSON" };

/** Calls `draw` only if `data` has changed, so that a running experiment undoes no selection or open menu. */
function redraw(node, data, draw) {
  const drawn = JSON.stringify(data);
  if (drawn !== node.drawn) draw(node);
  node.drawn = drawn;
}

export class Results {
  /**
   * `onView(view)` is called when new results are drawn, and `onList(conditions)` to list a group's runs.
   * @param {{ onView?: (view: View) => unknown, onList?: (conditions: string[]) => unknown }} [listeners]
   */
  constructor({ onView, onList } = {}) {
    this.onView = onView;
    this.onList = onList;
    this.choices = { tab: "success", page: 0, earlier: "" };
    const warn = (this.warn = (error) => (fill(this.problem, `▲ ${error.message}`).hidden = false));
    this.behind = new RunsBehind((pick) => post("results-runs", {}, { asked: this.asked, pick }), () => this.load(true), warn);
    this.plot = new Plot(null, (point, clicked) => clicked && point.customdata && this.behind.open(JSON.parse(point.customdata)));
    this.problem = el("p.notice", { role: "alert", hidden: true });
    this.sentence = el("div.sentence");
    this.review = new Review(() => this.load(true));
    this.judge = button("", () => this.review.judge(this.node, this.query, this.unclear).catch(warn), { hidden: true });
    this.rescore = button("Score again", () => this.review.rescore(this.query), { title: "Apply today's rules to these runs. No model is called, and marks stay" });
    const verdicts = offers("edit") && el("div.verdict-actions", this.judge, this.rescore);
    this.table = el("div.scroll");
    this.signs = el("p.muted.signs");
    this.weights = el("form.weights", { hidden: true, oninput: () => this.reweigh(), onsubmit: (event) => event.preventDefault() });
    this.tabs = el("nav");
    this.key = el("div.key");
    this.words = el("div.words");
    this.weigh = button("Reward weights", () => this.weigh.setAttribute("aria-pressed", String(!this.weights.toggleAttribute("hidden"))), { class: "quiet" });
    const save = (kind) => post("results-export", { kind }, this.asked).then(({ name, text, base64 }) => download(name, text ?? Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))), warn);
    const exports = dropdown("Export", Object.entries(EXPORTS).map(([kind, text]) => button(text, () => save(kind))), { class: "quiet opens" });
    const report = button("Report", () => askForReport(this.node, this.query), { class: "quiet" });
    const head = [(this.heading = el("h2")), el("span.grow"), offers("results-export") && [this.weigh, report, exports]];
    this.panes = [pane("standings", head, this.weights, this.table, this.signs), pane("views", this.tabs, this.key, this.plot.node, this.words)];
    this.working = el("div");
    this.patterns = new PatternsPanel({ onChange: () => this.load(true) });
    this.node = el("div.results", el("section.pane.conclusion", this.sentence, this.working, verdicts, this.review.node, this.problem), this.panes[0], this.patterns.node, this.panes[1], this.behind.node);
  }

  get asked() {
    return { ...this.query, ...this.choices };
  }

  /** `query` is { experiment: ID } or { selection, by, pair_by }. A failure is shown here, and not thrown. */
  async show(query) {
    if (JSON.stringify(query) === JSON.stringify(this.query)) return this.loading ?? this.load(true);
    this.query = query;
    this.version = "";
    Object.assign(this.choices, { page: 0, earlier: "" });
    this.behind.node.close();
    this.judge.hidden = this.rescore.hidden = true;
    this.review.follow(offers("edit") && query.experiment);
    redraw(this.sentence, null, (node) => fill(node, el("p.muted", "Working out the results…")));
    for (const node of this.panes) node.hidden = true;
    this.patterns.clear();
    return this.load(true);
  }

  choose(choices) {
    Object.assign(this.choices, choices);
    this.load();
  }

  reweigh() {
    if (this.weights.reportValidity()) this.choose({ weights: Object.fromEntries(new FormData(this.weights)) });
  }

  /** Only the latest request is drawn. With `refresh`, the server reads a selection's runs again. */
  load(refresh = false) {
    const loading = post("results", { known: this.version, refresh }, this.asked)
      .catch((error) => ({ error }))
      .then((view) => {
        if (loading !== this.loading) return this.loading;
        fill(this.working, view.working && progressOf(view));
        if (view.working) return this.load();
        this.loading = null;
        this.problem.hidden = true;
        if (view.error && !this.version) redraw(this.sentence, "failed", fill);
        if (view.error) this.warn(view.error);
        else if (view.version) this.draw(view);
        if (!view.error && !this.panes[0].hidden) this.patterns.show(this.asked, Boolean(view.version));
        else this.patterns.clear();
      });
    return (this.loading = loading);
  }

  draw(view) {
    const { version, sentence, details, facts, winners, unclear, weights, ranked, columns, rows, key, tabs, tab, panel } = view;
    this.onView?.(view);
    this.version = version;
    this.unclear = unclear;
    redraw(this.judge, unclear, (node) => fill(node, `Have a model judge the ${unclear.toLocaleString("en")} unclear`));
    this.judge.hidden = !unclear;
    this.weigh.hidden = this.rescore.hidden = !weights;
    for (const node of this.panes) node.hidden = !rows.length;
    fill(this.heading, ranked ? "Ranking" : "Groups");
    const open = (pick) => this.behind.open(pick);
    redraw(this.sentence, [sentence, details, facts, winners], (node) => fill(node, el("p.setup", facts), el("h1", sentence), details && el("p.muted", details), winnersList(winners)));
    fill(this.signs, ranked && "Best success first, then fewest tokens. ", "Click a figure for its runs.", key && ` ${key}`);
    const shape = [columns, ranked, rows.map((row) => [row.setting, row.label])];
    redraw(this.table, shape, (node) => fill(node, groupsTable(view, open, this.onList)));
    this.table.querySelectorAll(".interval-bar").forEach((node, i) => drawBar(node, rows[i].bar));
    // Figures change in place, so that one under the pointer can still be clicked, and keeps the focus.
    const figures = rows.flatMap((row) => row.cells);
    const buttons = /** @type {NodeListOf<HTMLButtonElement>} */ (this.table.querySelectorAll("td button"));
    buttons.forEach((node, i) => redraw(node, figures[i], () => (fill(node, figures[i]).disabled = figures[i] === "–")));
    const field = ([name, text]) => el("label", text, el("input", { type: "number", name, value: weights[name], min: 0, max: 1e6, step: "any", required: true }));
    if (weights && !this.weights.firstChild) fill(this.weights, Object.entries(WEIGHTS).map(field));
    const turn = ([name, text]) => button(text, () => this.choose({ tab: name }), { class: "quiet", value: name });
    redraw(this.tabs, tabs, (node) => fill(node, Object.entries(tabs).map(turn)));
    for (const node of this.tabs.querySelectorAll("button")) node.setAttribute("aria-pressed", String(node.value === tab));
    this.drawPanel(tab, panel, open);
  }

  drawPanel(tab, panel, open) {
    const { figure, key, pages, pairs, experiments, changes } = panel;
    const note = (figure || pairs?.length) && key;
    const leaf = (text, page) => button(text, () => this.choose({ page }), { class: "quiet", disabled: page < 0 || page > pages.last });
    redraw(this.key, [note, pages], (node) =>
      fill(node, note && el("span.muted.grow", note), pages && [leaf("← Previous", pages.page - 1), el("span.muted", pages.text), leaf("Next →", pages.page + 1)]),
    );
    this.plot.node.hidden = !figure;
    this.plot.node.style.minHeight = `${Math.max(figure?.layout.meta?.height ?? 0, 220)}px`;
    this.plot.zoomKey = JSON.stringify([this.query, tab]);
    redraw(this.plot.node, figure, () => this.plot.show(figure));
    this.words.hidden = Boolean(figure);
    redraw(this.words, [pairs, experiments, changes, panel.empty], (node) => {
      if (experiments) fill(node, changesPanel(experiments, this.choices.earlier, changes, (earlier) => this.choose({ earlier })));
      else fill(node, pairs?.length ? pairsPanel(pairs, open) : empty(panel.empty));
    });
  }
}
