// Over time: plots of success, tokens, cost, time and scores, by day or by version.

import { post } from "./api.js";
import { el, empty, fill, pane } from "./dom.js";
import { Plot } from "./plot.js";
import { embedded } from "./report_data.js";
import { RunsBehind } from "./results_runs.js";

export const progressOf = ({ working, share }) => el("p.notice.activity", { role: "status" }, working, el("progress", { max: 1, value: share, "aria-label": "Progress" }));

export class OverTime {
  /** `head` goes above the plots. `onView(view)` is called when new ones are drawn. */
  constructor(head, onView = (_view) => {}) {
    this.onView = onView;
    this.plots = [];
    this.status = el("div");
    this.about = el("p.muted.signs");
    this.grid = el("div.plots");
    this.behind = new RunsBehind((pick) => post("results-runs", {}, { asked: this.query, pick }), () => this.load(true), (error) => this.warn(error));
    this.node = el("div.results", pane("over-time", head, this.status, this.grid, this.about), this.behind.node);
  }

  /** `query` is { selection, by, pair_by, over }. A failure is shown here, and not thrown. */
  show(query) {
    if (JSON.stringify(query) !== JSON.stringify(this.query)) this.draw({ plots: [], about: "" }, "Working out the plots…");
    this.query = query;
    return this.load(true);
  }

  warn(error) {
    fill(this.status, el("p.notice", { role: "alert" }, `▲ ${error.message}`));
  }

  /** Only the latest request is drawn. */
  async load(refresh) {
    const turn = (this.turn = {});
    const view = await post("results-over-time", { refresh }, this.query).catch((error) => ({ error }));
    if (turn !== this.turn) return;
    fill(this.status, view.working && progressOf(view));
    if (view.working) return this.load(false);
    this.draw(view.error ? { plots: [], about: "" } : view, view.error ? "" : "No run matches.");
    if (view.error) this.warn(view.error);
    else this.onView(view);
  }

  draw({ plots, about }, otherwise) {
    const drawn = JSON.stringify([plots, about, otherwise]);
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    for (const plot of this.plots) plot.destroy();
    const open = (point, clicked) => clicked && !embedded && this.behind.open(JSON.parse(point.customdata));
    this.plots = plots.map(({ figure }) => new Plot(null, open).show(figure));
    fill(this.grid, plots.length ? plots.map(({ title }, i) => el("div", el("h3", { dir: "auto" }, title), this.plots[i].node)) : empty(otherwise));
    fill(this.about, about).hidden = !about;
  }
}
