// Draws one finding: its step, what happened, and what to do next. Also the line on a run that passed.

import { get, offers } from "./api.js";
import { compare, openRun } from "./bus.js";
import { button, el, fill } from "./dom.js";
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

/** For a wrong run, a line that opens it beside a run of its task that passed. It stays empty if there is none. */
export function partingLine(run) {
  const node = el("div.parting");
  const draw = ({ id, message, steps, repeats }) => {
    if (!id) return;
    const open = button("Compare with the run that passed", () => compare([run.id, id], steps), { class: "link" });
    fill(node, !repeats && el("bdi.muted", { title: message }, message), open);
  };
  // The run itself is shown either way, and a lost server is reported there.
  if (run.outcome === "wrong" && !run.live && offers("parting", { id: run.id })) get("parting", { id: run.id }).then(draw, () => {});
  return node;
}
