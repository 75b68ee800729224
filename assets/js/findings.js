// Draws one finding: its step, what happened, and what to do next.

import { offers } from "./api.js";
import { openRun } from "./bus.js";
import { button, el } from "./dom.js";
import { mend } from "./forks.js";

export function findingLine(root, run, finding, warn, extra = null) {
  const act = () => mend(root, run, finding).catch((error) => warn(error.message));
  return el(
    `div.finding.${finding.recovered ? "recovered" : ""}`,
    { "data-finding": finding.kind },
    el(
      "span.grow",
      finding.step ? button(`⚑ Step ${finding.step}:`, () => openRun(run.id, { step: finding.step }), { class: "link", title: finding.label }) : "⚑",
      " ",
      el("bdi", finding.message),
      finding.recovered && el("span.tag", "recovered"),
    ),
    extra,
    offers("fork") && (finding.step || finding.remedy === "resume") && button(finding.action, act, { class: "action" }),
  );
}
