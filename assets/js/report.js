// The entry point of an HTML report: a summary, and under it the inspector, the comparison or the results.

import { get, offers } from "./api.js";
import { compare, listen } from "./bus.js";
import { Comparison } from "./compare.js";
import { letter } from "./compare_plots.js";
import { button, el, fill, pane } from "./dom.js";
import { Legend } from "./legend.js";
import { endingOf } from "./outcome.js";
import { OverTime } from "./over_time.js";
import { Plot } from "./plot.js";
import { presentButton } from "./present.js";
import { Results } from "./results.js";
import { Inspector } from "./run.js";

function leadOf({ kind, title, headline, lines, runs = [], results_only }) {
  const outcome = (run) => el("div", el("p.setting", runs.length > 1 && letter(run), run.label), run.task && el("h2", { dir: "auto" }, run.task), endingOf(run.ending));
  const playable = !results_only && runs.length && runs.length <= 2;
  return el(
    "section.pane.lead",
    el("div.kind", el("span.grow", `${kind} · Agent Playground`, results_only && " · Results only: the text of every step is left out"), playable && presentButton(runs.map((run) => run.id))),
    el("h1", { dir: "auto" }, title),
    headline && el("p.headline", headline),
    lines.map((line) => line && el("p", line)),
    runs.length && el("div.outcomes-row", runs.map(outcome)),
  );
}

function budgetsOf({ runs, budgets }) {
  const plots = runs.map(() => new Plot(() => {}));
  const legend = new Legend();
  legend.show(budgets).forEach((figure, side) => plots[side].show(figure, "No model call was made."));
  const titled = (plot, side) => el("div", runs.length > 1 && letter(runs[side]), plot.node);
  return pane("budgets", el("h2", "Tokens in each prompt"), legend.node, el("div.plots", plots.map(titled)));
}

function pairsOf({ pairs, pairs_about }) {
  const row = ({ ids, task, labels }) =>
    el("tr", el("td", button(task, () => compare(ids), { class: "link", dir: "auto" })), el("td", `✕ ${labels[0]}`), el("td", `✓ ${labels[1]}`), el("td", presentButton(ids)));
  return pane("disagreeing", [el("h2", "Runs that disagree"), el("span.muted", pairs_about)], el("table", pairs.map(row)));
}

function overTimeOf(over) {
  const plots = new OverTime(el("h2", `By ${over}`));
  plots.show({ over });
  return plots.node;
}

/** The comparison and its runs, one at a time, with a tab for each. */
class Viewer {
  constructor(ids) {
    this.ids = ids;
    this.tabs = el("nav", { "aria-label": "Parts of the report" });
    this.inspector = new Inspector(el("div.pg.pg-run", { hidden: true }));
    this.comparison = new Comparison(el("div.pg.pg-compare", { hidden: true }));
    this.bar = el("div.pg", this.tabs);
    this.node = el("div.viewer", { hidden: true }, this.bar, this.comparison.root, this.inspector.root);
    listen("playground", ({ id, step }) => this.show(id, step).scrollIntoView());
    listen("compare", ({ ids }) => Object.assign(this, { ids }).show(null).scrollIntoView());
    if (ids.length) this.show(ids.length > 1 ? null : ids[0]);
  }

  /** With no id, the comparison. */
  show(id, step = null) {
    if (id && !this.ids.includes(id)) this.ids = [id];
    const tab = (text, target) => button(text, () => this.show(target), { "aria-pressed": String(target === id) });
    const tabs = [tab("Side by side", null), this.ids.map((one, side) => tab(`Run ${"ABCD"[side]}`, one))];
    const focused = [...this.tabs.children].findIndex((node) => node.contains(document.activeElement));
    fill(this.tabs, tabs).querySelectorAll("button")[focused]?.focus();
    this.bar.hidden = this.ids.length < 2;
    this.node.hidden = false;
    this.inspector.root.hidden = !id;
    this.comparison.root.hidden = Boolean(id);
    if (id) this.inspector.open(id, step);
    else this.comparison.open(this.ids);
    return this.node;
  }
}

export async function mount(root) {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  (dark.onchange = () => document.body.classList.toggle("dark", dark.matches))();
  const lead = await get("lead");
  const results = lead.runs ? null : new Results();
  const overTime = ["day", "version"].filter((over) => offers("results-over-time", { over })).map(overTimeOf);
  fill(root, el("div.pg", leadOf(lead), lead.budgets && budgetsOf(lead), results?.node, overTime, lead.pairs_about && pairsOf(lead)));
  if (!lead.results_only) root.append(new Viewer(lead.runs?.map((run) => run.id) ?? []).node);
  if (results) results.show({});
}
