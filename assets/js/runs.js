// The Runs tab: every saved run, a page at a time.

import { deleteRuns, edit, renameAndNote, runAgain } from "./actions.js";
import { readAddress, setLink } from "./address.js";
import { offers, post } from "./api.js";
import { compare, listen, openResults, openRun } from "./bus.js";
import { badge, button, el, empty, fill, tags, when, whenShown } from "./dom.js";
import { dropdown } from "./dropdown.js";
import { chips, labelAll } from "./labels.js";
import { FilterBar, fromAddress, NO_FILTER, narrows, toAddress } from "./run_filters.js";
import { Views } from "./runs_views.js";
import { addRunsToSet } from "./task_picker.js";
import { exportRuns, ImportBox } from "./traces.js";

const PAGE = 50;
const POLL_MS = 2000;
const TYPING_MS = 400;
const MAX_CHIPS = 3;
const SIGNS = { "★": "starred", "⚑": "a likely problem", "✓ ✕": "mark it right or wrong", "≈": "an estimate", "+": "lacks some calls" };
const COLUMNS = {
  task: "Task",
  result: "Result",
  model: "Model",
  strategy: "Strategy",
  memory: "Memory",
  calls: "Calls",
  tokens: "Tokens",
  cost: "Cost",
  seconds: "Time",
  created: "When",
};

/** It spans only the columns that are never hidden, or the table would gain empty ones. */
const threadRow = (heading) => heading && el("tr.thread", el("td", { colspan: 7 }, el("bdi", heading)));

/** A narrow column hides the provider, which would leave no room for the model. */
function modelName(label) {
  const [provider = ""] = label.match(/^\S+ · /) ?? [];
  return [el("span.provider", provider), label.slice(provider.length)];
}

class Runs {
  constructor(root) {
    this.inView = new Set();
    this.root = root;
    this.query = { ...NO_FILTER, order: "created", descending: true, limit: PAGE, offset: 0 };
    this.ticked = new Map();
    this.bar = new FilterBar(root, (changes) => this.change(changes));
    this.labelButton = this.action("Label all", () => this.label());
    this.bulk = el("span.actions");
    this.notice = el("div", { role: "status" });
    this.failure = el("div", { role: "status" });
    this.table = el("div.scroll");
    this.pages = el("footer");
    this.views = new Views(this);
    // An imported run keeps its own date, and would be lost among the older ones.
    this.box = new ImportBox(root, () => this.change({ order: "added", descending: true }));
    const actions = el("header", this.views.tabs, this.bulk, el("span.grow"), this.views.controls, offers("edit") && [this.labelButton, this.box.opener]);
    const head = [el("header", this.bar.search, this.bar.controls), this.bar.chips, actions];
    fill(root, el("section.pane.listing", head, this.box.node, this.box.messages, this.failure, this.notice, this.table, this.pages), this.views.node);
    this.bar.show(this.filter);
  }

  /** The part of the query that says which runs are selected. */
  get filter() {
    return Object.fromEntries(Object.keys(NO_FILTER).map((key) => [key, this.query[key]]));
  }

  change(changes) {
    Object.assign(this.query, { offset: 0 }, changes);
    this.bar.show(this.filter);
    this.viewChanged();
  }

  /** Shows the list or another view of the selection, and keeps the address a link to it. */
  viewChanged() {
    for (const part of [this.bulk, this.table, this.pages]) part.hidden = !this.views.listed;
    this.link();
    this.views.refresh(this.filter);
    this.refresh(Boolean(this.query.search));
  }

  link() {
    if (readAddress().screen === "runs") setLink({ ...toAddress(this.filter), ...this.views.address });
  }

  /** Takes the filter and the view from an address. One that names none, as the tab's own, keeps those in use. */
  open(address) {
    if (!Object.keys(address).length) return this.link();
    this.views.open(address);
    this.change(fromAddress(address) ?? NO_FILTER);
  }

  /** Labels the ticked runs or, with none, every run that matches. */
  async label() {
    const ids = this.views.listed ? [...this.ticked.keys()] : [];
    if (await labelAll(this.root, ids.length ? { ids } : this.filter)) this.views.refresh(this.filter);
  }

  /** A `quick` search does not wait for findings that are yet to be worked out. A full one follows it. */
  async refresh(quick = false) {
    clearTimeout(this.timer);
    const turn = (this.turn = {});
    const view = await post("runs", { quick }, this.query).catch((error) => ({ error }));
    if (turn !== this.turn) return;
    if (this.root.clientWidth) this.timer = setTimeout(() => this.refresh(), quick ? TYPING_MS : POLL_MS);
    fill(this.failure, view.error && el("p.notice", `▲ ${view.error.message}`));
    if (view.error) return;
    if (!view.runs.length && this.query.offset) return this.change({});
    const drawn = JSON.stringify([view, this.query]);
    if (drawn !== this.drawn) this.draw(view);
    this.drawn = drawn;
  }

  warn(error) {
    fill(this.notice, el("p.notice", `▲ ${error.passing ? "The server did not answer, so that may not have been done." : error.message}`));
  }

  untick(runs) {
    for (const run of runs) this.ticked.delete(run.id);
    this.drawn = null;
  }

  /** A button whose work changes runs: its failure is shown, and the table follows. */
  action(text, work, attributes) {
    const onclick = async () => {
      fill(this.notice);
      await work().catch((error) => this.warn(error));
      this.refresh();
    };
    return button(text, onclick, { "aria-label": attributes?.title, ...attributes });
  }

  draw(view) {
    if (!this.begun) this.box.open(!view.own && offers("edit"));
    this.begun = true;
    this.bar.offerFindings(view.findings);
    this.inView = new Set(view.runs.map((run) => run.id));
    this.drawBulk();
    this.labelButton.disabled = !view.count && !this.ticked.size;
    this.table.classList.toggle("free", !view.runs.some((run) => run.cost));
    const { offset } = this.query;
    const tickAll = ({ target }) => {
      for (const run of view.runs) target.checked ? this.ticked.set(run.id, run) : this.ticked.delete(run.id);
      this.draw(view);
    };
    const all = el("input", { type: "checkbox", "aria-label": "Tick all on this page", checked: view.runs.every((run) => this.ticked.has(run.id)), onchange: tickAll });
    const head = el("tr", el("th", all), el("th"), Object.entries(COLUMNS).map((column) => this.heading(...column)), el("th"));
    fill(
      this.table,
      view.runs.length
        ? el("table", el("thead", head), el("tbody", view.runs.map((run, i) => [threadRow(view.threads[run.id]), this.row(run, view.titles[i], view.grouped.includes(run.id), view.labels[i])])))
        : empty(narrows(this.filter) ? "No run matches. Clear the search or a filter." : "No runs yet. Start one on the Playground tab, or bring your own agent's."),
    );
    const page = (text, to) => button(text, () => this.change({ offset: to }), { disabled: to < 0 || to >= view.count });
    fill(
      this.pages,
      view.runs.length && el("span.muted.grow.signs", Object.entries(SIGNS).map(([sign, meaning]) => el("span", el("b", sign), ` ${meaning}`))),
      view.unread && el("span.muted", `Still looking for findings in ${view.unread.toLocaleString("en")} older runs…`),
      view.count && el("span.muted", `${offset + 1} to ${Math.min(offset + PAGE, view.count)} of ${view.more ? "over " : ""}${(view.count - view.more).toLocaleString("en")}${this.query.by_thread ? " threads" : ""}`),
      view.count > PAGE && [page("Previous", offset - PAGE), page("Next", offset + PAGE)],
    );
  }

  drawBulk() {
    const runs = [...this.ticked.values()];
    fill(this.labelButton, runs.length && this.views.listed ? "Label ticked" : "Label all");
    const comparable = runs.length >= 2 && runs.length <= 4;
    const [shown, hidden] = [true, false].map((wanted) => runs.filter((run) => this.inView.has(run.id) === wanted));
    // A redraw would close the open menu.
    const drawn = JSON.stringify([shown, hidden].map((some) => some.map((run) => run.id)));
    if (drawn === this.bulkDrawn) return;
    this.bulkDrawn = drawn;
    const others = [
      button("Results", () => openResults({ runs: runs.map((run) => run.id) }), { disabled: runs.length < 2, title: "As an experiment, with no new call" }),
      offers("edit") && this.action("Add to a task set", () => addRunsToSet(this.root, runs)),
      this.action("Export", () => exportRuns(this.root, runs)),
      offers("edit") && this.action("Delete", async () => this.untick(await deleteRuns(this.root, shown, hidden))),
    ];
    fill(
      this.bulk,
      button("Compare", () => compare(runs.map((run) => run.id)), { class: "primary", disabled: !comparable, title: "Two to four runs, step by step" }),
      dropdown("Actions", others, { class: "opens", disabled: !runs.length }),
      runs.length && this.action("Untick", async () => this.untick(runs)),
      el("span.muted", runs.length ? `${runs.length} ticked` : "Tick some runs first"),
      hidden.length && el("span.notice", `▲ ${hidden.length} of them out of view `, this.action("Untick those", async () => this.untick(hidden), { class: "link" })),
    );
  }

  heading(order, text) {
    const sorted = this.query.order === order;
    const descending = sorted ? !this.query.descending : !["task", "model", "strategy", "memory"].includes(order);
    const direction = sorted && (this.query.descending ? "descending" : "ascending");
    const label = text + ({ descending: " ↓", ascending: " ↑" }[direction] ?? "");
    return el(`th.${order}`, { "aria-sort": direction }, button(label, () => this.change({ order, descending }), { class: "quiet" }));
  }

  row(run, title, grouped, labels) {
    const onchange = (event) => {
      if (event.target.checked) this.ticked.set(run.id, run);
      else this.ticked.delete(run.id);
      this.drawBulk();
    };
    const open = (event) => {
      if (event.target.closest("button, input, label") || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      openRun(run.id);
    };
    const icon = (text, title, work, pressed) =>
      this.action(text, work, { class: "quiet", title, "aria-pressed": pressed === undefined ? null : String(pressed) });
    const mark = (text, title, value) =>
      icon(text, title, () => edit(run, { mark: run.mark === value ? null : value }), run.mark === value);
    const remove = async () => this.untick(await deleteRuns(this.root, [run]));
    const labelled = chips(labels).slice(0, MAX_CHIPS);
    const aside = [run.name && title, run.origin === "follow-up" ? "" : run.lineage, run.note].filter(Boolean).join(" · ");
    return el(
      "tr",
      { "data-run": run.id, class: grouped && "in-thread", onclick: open },
      el("td", el("label", el("input", { type: "checkbox", "aria-label": "Tick this run", checked: this.ticked.has(run.id), onchange }))),
      el("td", icon(run.starred ? "★" : "☆", "Star", () => edit(run, { starred: !run.starred }), run.starred)),
      el(
        "td.task",
        el("div", tags(run), el("a", { href: `/?run=${run.id}`, title: run.task }, el("bdi", run.name || title))),
        (run.finding || aside || labelled.length) && el("div.muted", { title: [run.finding, aside].filter(Boolean).join("\n") }, run.finding && el("span.found", `⚑ ${run.finding} `), labelled, aside),
      ),
      el("td.result", { title: run.answer || run.error }, el("div", badge(run), " ", el("bdi", run.answer || run.error)), run.reason && el("div.reason", { title: run.reason, dir: "auto" }, run.reason)),
      el("td.model", { title: run.model }, el("div", modelName(run.model))),
      ["strategy", "memory", "calls", "tokens", "cost", "seconds"].map((key) =>
        el(`td.${key}`, { title: run[key] }, el("div", String(run[key]))),
      ),
      el("td.created", when(run.created)),
      el(
        "td.tools",
        mark("✓", "Mark right", true),
        mark("✕", "Mark wrong", false),
        icon("Edit", "Rename or note", () => renameAndNote(this.root, run)),
        run.repeatable && icon("Again", "Run again with the same settings", () => runAgain(run)),
        icon("Delete", "Delete this run", remove),
      ),
    );
  }
}

export function mount(root) {
  const runs = new Runs(root);
  listen("runs", (address) => runs.open(address));
  whenShown(root, () => {
    runs.views.refresh(runs.filter);
    runs.refresh();
  });
}
