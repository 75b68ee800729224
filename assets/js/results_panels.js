// The parts of the results that are tables and lists.

import { compare } from "./bus.js";
import { button, el, empty, when } from "./dom.js";

const PAIR_COLUMNS = ["Ahead", "Behind", "Gap", "95% interval", "Tasks won : lost", "Chance", "Verdict"];
const MAX_NAMED_GROUPS = 8; // As MAX_NAMES in playground/ui/figures/results.py: with more, plots number the groups.

/** The cells' buttons and bars are left empty, for the figures. `list(conditions)` shows a group's runs in the list. */
export function groupsTable({ columns, rows, ranked, tabs }, open, list) {
  // Without a plot of success, the table draws the intervals.
  const barred = (key) => key === "interval" && !tabs.success && el("span.interval-bar", { "aria-hidden": "true" }, el("i"), el("b"));
  const row = ({ label, setting, labels }, place) =>
    el(
      "tr",
      el("th", (ranked || rows.length > MAX_NAMED_GROUPS) && el("span.muted", `${place + 1}`), button(label, () => (list && labels ? list(labels) : open({ setting })), { class: "link", dir: "auto", title: "List its runs" })),
      columns.map(({ key }) => el("td", { "data-column": key }, barred(key), button("", () => open({ setting, column: key }), { class: "link" }))),
    );
  const head = el("tr", el("th", ranked ? "Setting" : "Group"), columns.map(({ title, hint }) => el("th", { title: hint }, title)));
  return el("table", { class: !ranked && rows.length <= MAX_NAMED_GROUPS && "unnumbered" }, el("thead", head), el("tbody", rows.map(row)));
}

/** Draws an interval, and the share inside it, on a line from 0 to 100%. */
export function drawBar(node, bar) {
  node.style.visibility = bar ? "" : "hidden";
  ["low", "share", "high"].forEach((name, i) => node.style.setProperty(`--${name}`, `${100 * (bar?.[i] ?? 0)}%`));
}

export const winnersList = (winners) =>
  winners.length > 0 &&
  el(
    "dl.winners",
    winners.map(({ factor, verdict, reason, won, evidence }) => [el("dt.muted", factor), el("dd", { title: evidence }, el(`b.${won ? "won" : ""}`, `${verdict}.`), " ", reason)]),
  );

export const pairsPanel = (pairs, open) =>
  el(
    "table.pairs",
    el("tr", PAIR_COLUMNS.map((title) => el("th", title))),
    pairs.map(({ cells, real, unclear, pick }) =>
      el(
        "tr",
        cells.map((cell, i) => el("td", i === 4 ? button(cell, () => open(pick), { class: "link", title: "The runs on which they differ" }) : cell)),
        el("td", el(`span.badge.${real ? "right" : ""}`, real ? "✓ More than noise" : unclear ? "Unclear runs could undo it" : "Could be noise")),
      ),
    ),
  );

export function changesPanel(experiments, chosen, changes, choose) {
  if (!experiments.length) return empty("There is no other experiment yet. Run the same tasks again after a change, and see here what it mended and broke.");
  const option = ({ id, name, created }) => el("option", { value: id, selected: id === chosen }, `${name} · ${when(created)}`);
  const select = el(
    "select",
    { "aria-label": "The earlier experiment", onchange: (event) => choose(event.target.value) },
    el("option", { value: "" }, "Choose an experiment"),
    experiments.map(option),
  );
  const moved = ({ task, outcome, badge, counts, runs }) =>
    el(
      "div.moved",
      el(`span.badge.${outcome}`, badge),
      button(task, () => compare(runs), { class: "link", dir: "auto", title: "Compare the earlier run with the later" }),
      el("span.muted", counts),
    );
  const setting = ({ label, counts, sentence, tasks, more }) =>
    el("section", el("h3", label, el("span.muted", counts)), el("p.muted", sentence), tasks.map(moved), more && el("p.muted", more));
  return [
    el("div.chooser", select, changes && el("b", changes.sentence)),
    changes && [changes.settings.map(setting), changes.unmatched && el("section", el("p.muted", changes.unmatched))],
  ];
}
