// The parts of the results that are tables and lists.

import { compare } from "./bus.js";
import { button, el, empty, when } from "./dom.js";

const PAIR_COLUMNS = ["Ahead", "Behind", "Gap", "95% interval", "Tasks won : lost", "Chance", "Verdict"];

/** The cells' buttons are left empty, for the figures. */
export const settingsTable = (columns, rows, open) =>
  el(
    "table",
    el("thead", el("tr", el("th", "Setting"), columns.map(({ title, hint }) => el("th", { title: hint }, title)))),
    el(
      "tbody",
      rows.map(({ label, setting }, place) =>
        el(
          "tr",
          el("th", el("span.muted", `${place + 1}`), button(label, () => open({ setting }), { class: "link" })),
          columns.map(({ key }) => el("td", { "data-column": key }, button("", () => open({ setting, column: key }), { class: "link" }))),
        ),
      ),
    ),
  );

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
