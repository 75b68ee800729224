// The Compare tab: two to four runs, live or saved, with their settings, totals, plots and steps side by side.

import { setLink } from "./address.js";
import { get, post } from "./api.js";
import { listen, openRun, openRuns } from "./bus.js";
import { ComparedPlots, letter } from "./compare_plots.js";
import { AlignedSteps } from "./compare_steps.js";
import { badge, button, el, empty, fill, tags, whenShown } from "./dom.js";
import { Family } from "./fork_tree.js";
import { marked } from "./marks.js";
import { Pause } from "./pause.js";
import { Preference } from "./preference.js";
import { presentButton } from "./present.js";
import { reportButton } from "./report_dialog.js";

const MAX_RUNS = 4;
const POLL_MS = 400;

/** Fills the node only if `data` has changed, so that a live run undoes no click, selection or open menu. */
function redraw(node, data, draw) {
  const drawn = JSON.stringify(data);
  if (drawn !== node.drawn) fill(node, draw());
  node.drawn = drawn;
}

const overflows = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.scrollHeight > target.clientHeight) target.setAttribute("tabindex", "0");
    else target.removeAttribute("tabindex");
  }
});

/** A cell's text. It scrolls when it is long, and only then is it a stop for the Tab key. */
function cellText(content) {
  const node = el("div", { dir: "auto" }, content);
  overflows.observe(node);
  return node;
}

/** What a live run is doing, with Stop and whatever it asks. */
class LiveBar {
  constructor(run, onChange, onError) {
    this.activity = el("span.grow");
    this.pause = new Pause(onChange);
    const stop = button("■ Stop", () => post("stop", { id: run.id }).then(onChange, onError));
    this.node = el("div", el("div.notice.activity", letter(run), this.activity, stop), this.pause.node);
  }

  show(run) {
    this.node.hidden = !run.live;
    const doing = run.question ? "Waiting for you" : (run.activity ?? "Working…");
    fill(this.activity, doing, run.progress !== null && el("progress", { max: 1, value: run.progress }));
    this.pause.show(run);
  }
}

export class Comparison {
  constructor(root) {
    this.root = root;
    this.ids = [];
    this.start = [];
    this.recent = [];
    this.family = new Family();
    this.heading = el("div.top");
    this.actions = el("div.actions");
    this.preference = new Preference((error) => this.warn(error));
    this.live = el("div");
    this.problem = el("p.notice", { role: "alert", hidden: true });
    this.table = el("table");
    this.note = el("p.muted.totals-note");
    this.same = el("details");
    this.plots = new ComparedPlots(root, (side, step) => this.steps.pickStep(side, step));
    this.steps = new AlignedSteps((steps) => this.plots.select(steps));
    this.panes = [
      el("section.pane.summary", el("div.line", this.heading, this.actions), this.live, this.problem),
      el("section.pane.facts", el("div.scroll", this.table, this.note, this.same)),
      this.plots.node,
      this.steps.node,
    ];
  }

  /** `steps` has a step of each run, or 0. The first that is given is selected. */
  open(ids, steps = []) {
    this.ids = ids;
    this.start = steps;
    this.view = null;
    this.refresh();
  }

  /** The runs on offer are looked up anew unless it is only `polling`. */
  async refresh(polling = false) {
    clearTimeout(this.timer);
    const turn = (this.turn = {});
    const poll = (ms) => (this.timer = setTimeout(() => this.refresh(true), ms));
    try {
      if (!polling) this.recent = await this.onOffer();
      const ids = this.ids.length ? this.ids : this.recent.slice(0, 2).map((run) => run.id).reverse();
      if (!this.ids.length && ids.length < 2) throw new Error("There is nothing to compare yet.");
      const asked = performance.now();
      const view = await get("compare", { ids, known: this.view?.version ?? "" });
      if (turn !== this.turn) return;
      this.problem.hidden = true;
      if (view.runs) this.draw(view);
      this.drawActions();
      if (!this.root.clientWidth) return;
      setLink({ compare: this.view.runs.map((run) => run.id).join(), steps: this.start.join() });
      // Long runs take a while to align, and that time is taken from a local model.
      if (this.view.live) poll(Math.max(POLL_MS, 3 * (performance.now() - asked)));
    } catch (error) {
      if (turn !== this.turn) return;
      if (error.passing) return this.view ? this.warn(error) : fill(this.root, el("section.pane.nothing", empty(error.message)));
      this.ids = [];
      this.view = null;
      const advice = empty(`${error.message} Tick two to four runs on the Runs tab.`);
      fill(this.root, el("section.pane.nothing", advice, button("Go to Runs", openRuns)));
    }
  }

  /** The newest runs of the first run's task, however old they are, and then the newest of all. */
  async onOffer() {
    const queries = [...this.ids.slice(0, 1).map((id) => ({ task_of: id })), {}];
    const found = await Promise.all(queries.map((query) => post("runs", {}, { ...query, limit: 40 })));
    return [...new Map(found.flatMap(({ runs }) => runs).map((run) => [run.id, run])).values()];
  }

  warn(error) {
    fill(this.problem, `▲ ${error.message}`).hidden = false;
  }

  draw(view) {
    const { runs } = view;
    const ids = (some) => String(some?.map((run) => run.id));
    if (ids(runs) !== ids(this.view?.runs)) {
      this.steps.reset();
      this.plots.whole = null;
      this.family.show(runs.map((run) => run.id));
      this.bars = runs.map((run) => new LiveBar(run, () => this.refresh(true), (error) => this.warn(error)));
      fill(this.live, this.bars.map((bar) => bar.node));
    }
    const side = this.view ? -1 : this.start.findIndex(Boolean);
    this.view = view;
    this.root.classList.toggle("many", runs.length > 2);
    this.root.style.setProperty("--runs", runs.length);
    if (!this.heading.isConnected) fill(this.root, this.panes);
    const shared = (name) => runs.every((run) => run[name] === runs[0][name]) && runs[0][name];
    const task = shared("task") || (shared("task_id") ? `Task ${runs[0].task_id}` : "Runs of different tasks");
    redraw(this.heading, task, () => el("h1", { dir: "auto" }, task));
    runs.forEach((run, side) => this.bars[side].show(run));
    this.preference.show(runs);
    this.drawTable();
    this.plots.show(view);
    this.steps.show(view);
    if (side >= 0) this.steps.pickStep(side, this.start[side]);
  }

  drawActions() {
    const ids = this.view.runs.map((run) => run.id);
    const others = this.recent.filter((run) => !ids.includes(run.id));
    const describe = (run) => `${run.badge} · ${(run.name || run.task).slice(0, 50)} · ${run.strategy} · ${run.memory}`;
    redraw(this.actions, [ids, others.map(describe)], () => [
      this.preference.node,
      this.family.node,
      ids.length === 2 && presentButton(ids),
      reportButton(this.root, { runs: ids }),
      button("Swap", () => this.open([...ids.slice(1), ids[0]])),
      el(
        "select",
        { "aria-label": "Add a run", disabled: ids.length === MAX_RUNS || !others.length, onchange: (event) => this.open([...ids, event.target.value]) },
        el("option", "Add a run"),
        others.map((run) => el("option", { value: run.id }, describe(run))),
      ),
    ]);
  }

  drawTable() {
    const { runs, differing, same, totals } = this.view;
    const ids = runs.map((run) => run.id);
    const row = (name, cells, kind = "") => el(`tr.${kind}`, el("th", name), cells.map((cell, side) => el(`td.run-${side}`, cellText(cell))));
    const head = (run) => [
      letter(run),
      button(run.heading, () => openRun(run.id), { class: "link", title: `Open this run: ${run.heading}` }),
      tags(run),
      runs.length > 2 && button("Take out", () => this.open(ids.filter((id) => id !== run.id)), { class: "quiet", title: "Take out" }),
    ];
    if (!this.table.firstChild) fill(this.table, el("tbody"), el("tbody"), el("tbody"));
    // The totals come before the settings, of which there may be any number, so that they stay in view.
    const [steady, growing, settings] = this.table.children;
    redraw(steady, runs.map((run) => [run.id, run.heading, run.badge, run.reason, run.caveats, run.answer, run.error]), () => [
      row("", runs.map(head), "names"),
      row("Result", runs.map((run) => [badge(run), " ", run.answer || run.error])),
      runs.some((run) => run.reason) && row("Reason", runs.map((run) => el("span.reason", run.reason))),
    ]);
    redraw(settings, [differing, runs.map((run) => [run.finding, run.live])], () => [
      row("Findings", runs.map((run) => (run.finding ? [el("span.found", "⚑ "), run.finding] : run.live ? "…" : "none"))),
      differing.map(({ name, pieces }) => row(name, pieces.map(marked), "differs")),
    ]);
    redraw(growing, totals, () => totals.map(({ name, values, changes }) => row(name, values.map((value, i) => [value, el("b.change", { title: "Against run A" }, changes[i])]))));
    fill(this.note, this.view.totals_note);
    const model = same.find(({ name }) => name === "Model");
    const summary = `${differing.length ? same.length : "All"} settings are the same${model ? `. Model: ${model.values[0]}` : ""}`;
    redraw(this.same, same, () => [el("summary.same", summary), el("table", same.map(({ name, values }) => row(name, [values[0]])))]);
  }
}

export function mount(root) {
  const comparison = new Comparison(root);
  listen("compare", ({ ids, steps }) => comparison.open(ids, steps));
  whenShown(root, () => comparison.refresh());
}
