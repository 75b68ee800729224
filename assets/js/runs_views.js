// The views of a selection of runs besides their list, which are Summary, Over time and Bill, and their choices.

import { Bill } from "./bill.js";
import { button, el, fill } from "./dom.js";
import { OverTime } from "./over_time.js";
import { Results } from "./results.js";

const VIEWS = { "": "List", summary: "Summary", time: "Over time", bill: "Bill" };
const AXES = { day: "By day", version: "By version" };
const POLL_MS = 4000;
/** A view that took longer than this is read again only when the person comes back to it. */
const MAX_POLLED_MS = 1500;

export class Views {
  constructor(runs) {
    this.runs = runs;
    this.address = { view: "", by: "", pair_by: "", over: "" };
    this.names = [];
    this.grouped = [];
    const choice = (name, text) => button(text, () => this.choose({ view: name }), { class: "quiet", value: name });
    this.tabs = el("nav.run-views", { "aria-label": "Views of these runs" }, Object.entries(VIEWS).map(([name, text]) => choice(name, text)));
    this.by = el("select", { "aria-label": "Group by", onchange: () => this.choose({ by: this.by.value }) });
    this.pairBy = el("select", { "aria-label": "Pair by", onchange: () => this.choose({ pair_by: this.pairBy.value }) });
    const pairing = { title: "Runs that share this label are tries at one task" };
    this.controls = el("span.grouping", el("label.muted", "Group by", this.by), el("label.muted", pairing, "Pair by", this.pairBy));
    this.axes = el("nav", Object.entries(AXES).map(([name, text]) => button(text, () => this.choose({ over: name === "day" ? "" : name }), { class: "quiet", value: name })));
    const onView = ({ by, label_names }) => Object.assign(this, { grouped: by, names: label_names }).drawChoices();
    const list = (labels) => this.choose({ view: "" }, { labels: withConditions(runs.filter.labels, labels) });
    this.summary = new Results({ onView, onList: list });
    this.overTime = new OverTime(this.axes, onView);
    this.bill = new Bill(() => {}, () => runs.refresh());
    this.billPane = el("section.pane", this.bill.nodes);
    this.node = el("div.run-view");
    this.drawChoices();
  }

  get listed() {
    return !this.address.view;
  }

  open({ view = "", by = "", pair_by = "", over = "" }) {
    this.address = { view: Object.hasOwn(VIEWS, view) ? view : "", by, pair_by, over };
  }

  /** A change of view is a new entry in the browser's history, so that Back returns to the last one. */
  choose(changes, filter = {}) {
    if ("view" in changes && changes.view !== this.address.view) history.pushState(null, "", location.origin + location.pathname + location.search);
    Object.assign(this.address, changes);
    this.runs.change(filter);
  }

  async refresh(filter) {
    clearTimeout(this.timer);
    const turn = (this.turn = {});
    this.drawChoices();
    if (this.listed) return;
    const { view, by, pair_by, over } = this.address;
    if (view === "bill") {
      if (!this.billPane.isConnected) fill(this.node, this.billPane);
      return this.bill.loadSelection(filter);
    }
    const query = { selection: { ...filter, by_thread: false }, by: by ? [by] : [], pair_by };
    const shown = view === "time" ? this.overTime : this.summary;
    if (!shown.node.isConnected) fill(this.node, shown.node);
    const began = performance.now();
    await shown.show(view === "time" ? { ...query, over: over || "day" } : query);
    if (turn === this.turn && performance.now() - began < MAX_POLLED_MS) this.poll(filter);
  }

  /** An open dialog refers to the groups as they are, so it holds up the next reading. */
  poll(filter) {
    const next = () => (this.node.querySelector("dialog[open]") ? this.poll(filter) : this.node.clientWidth && this.refresh(filter));
    this.timer = setTimeout(next, POLL_MS);
  }

  drawChoices() {
    const { view, by, pair_by, over } = this.address;
    this.node.hidden = this.listed;
    this.controls.hidden = this.listed || view === "bill";
    for (const node of this.tabs.querySelectorAll("button")) node.setAttribute("aria-pressed", String(node.value === view));
    for (const node of this.axes.querySelectorAll("button")) node.setAttribute("aria-pressed", String(node.value === (over || "day")));
    const automatic = by ? "Automatic" : `Automatic: ${this.grouped.join(", ") || "nothing"}`;
    offer(this.by, [["", automatic], ["none", "Nothing"], ...named(["settings", ...this.names, by], "none")], by);
    offer(this.pairBy, [["", "task"], ...named([...this.names, pair_by], "task")], pair_by === "task" ? "" : pair_by);
  }
}

const named = (names, except) => [...new Set(names)].filter((name) => name && name !== except).map((name) => [name, name]);

/** The options are drawn only if they changed, so that an open menu stays open. */
function offer(select, options, value) {
  const drawn = JSON.stringify(options);
  if (drawn !== select.drawn) fill(select, options.map(([name, text]) => el("option", { value: name }, text)));
  select.drawn = drawn;
  if (select.value !== value) select.value = value;
}

/** Two values of one label would mean either, so the new conditions replace the old ones with their names. */
function withConditions(old, added) {
  const starts = added.map((condition) => condition.slice(0, condition.indexOf("=") + 1));
  return [...old.filter((condition) => !starts.some((start) => condition.startsWith(start))), ...added];
}
