// The header of a run: its verdict, answer, totals and actions.

import { runAgain } from "./actions.js";
import { get, offers, post } from "./api.js";
import { compare, openRun } from "./bus.js";
import { badge, button, el, fill, tags } from "./dom.js";
import { dropdown } from "./dropdown.js";
import { findingLine, partingLine } from "./findings.js";
import { Family } from "./fork_tree.js";
import { followUp, resume } from "./forks.js";
import { RunLabels } from "./labels.js";
import { makeTest } from "./make_test.js";
import { canStart } from "./own_agents.js";
import { Pause } from "./pause.js";
import { presentButton } from "./present.js";
import { embedded } from "./report_data.js";
import { exportRuns } from "./traces.js";
import { settleButtons } from "./verdicts.js";

const OPEN_HINT = "Put its task and system prompt in the form, with its tools as mocks that repeat the recorded results";

const MAX_OUTPUT_LINES = 3;

/** The command of an own agent's run, as text, and how it ended. */
function programLine({ id, program: { command, ending, step } }) {
  const output = step && button("Output", () => openRun(id, { step }), { class: "link" });
  return el("div.muted.program", el("code", { title: command }, command), ending && el("span", ending), output);
}

/** A program's error ends with its output, which a finding would only repeat on one line. */
function shownFindings({ findings, program, error }) {
  const cause = program && error.includes("\n") && error.split("\n")[0];
  return findings.filter(({ message }) => !(cause && message.includes(cause)));
}

/** The cause and the last lines of a program's output, where a traceback names its error. Output has the rest. */
function withLastLines(error) {
  const [cause, ...lines] = error.split("\n").filter((line) => /[^\s^~]/.test(line));
  return [cause, ...lines.slice(-MAX_OUTPUT_LINES)].join("\n");
}

export class Header {
  constructor(root, chooser, onDecided, showFindings) {
    this.root = root;
    this.onDecided = onDecided;
    this.showFindings = showFindings;
    this.family = new Family();
    this.pause = new Pause(onDecided);
    this.labels = new RunLabels(root, (request) => request.then(onDecided, (error) => this.warn(error.message)));
    this.top = el("div.top");
    this.actions = el("div.actions");
    this.facts = el("div.facts");
    this.notice = el("div", { role: "status" });
    this.node = el("section.pane.summary", el("div.line", this.top, this.actions), el("div.about", this.facts, chooser), this.notice, this.pause.node);
  }

  welcome(text) {
    this.buttonsFor = null;
    clearInterval(this.ticking);
    fill(this.top, el("h1", text));
    this.pause.show({});
    for (const part of [this.actions, this.facts, this.notice]) fill(part);
  }

  warn(text) {
    fill(this.notice, el("p.notice", `▲ ${text}`));
  }

  show(run) {
    const heading = run.headed_by_task ? run.name || run.task : run.answer || "No answer";
    const title = el("h1", { dir: "auto", "data-answer": true, class: run.imported && "flowing" }, heading);
    fill(this.top, badge(run), tags(run), title);
    clearInterval(this.ticking);
    this.pause.show(run);
    if (run.question) fill(title, "Waiting for you");
    else if (run.live && run.imported) fill(title, "Receiving spans…");
    else if (run.live) {
      // A clock shows life once a second. An animation would take CPU from a local model on every frame.
      const tick = () => fill(title, `Working… ${Math.max(Math.floor(Date.now() / 1000 - run.created), 0)} s`);
      tick();
      this.ticking = setInterval(tick, 1000);
    }
    const judged = JSON.stringify([run.id, run.outcome, run.live, run.findings[0]?.message]);
    if (judged !== this.judged) this.parting = partingLine(run);
    this.judged = judged;
    const [first, ...others] = shownFindings(run);
    const more = others.length && button(`${others.length} more`, this.showFindings, { class: "quiet" });
    const expected = run.accepted && `expected ${run.accepted.slice(0, 80)}${run.accepted.length > 80 ? "…" : ""}`;
    const mark = (value) => post("edit", { id: run.id }, { mark: value }).then(this.onDecided, (error) => this.warn(error.message));
    const name = run.headed_by_task ? "" : run.name;
    const undo = run.mark !== null && offers("edit") && button("Clear the mark", () => mark(null), { class: "link" });
    fill(
      this.facts,
      (!run.headed_by_task || run.name) &&
        el(
          "div.task",
          { dir: "auto" },
          run.earlier.length && el("span.muted", { title: run.earlier.join("\n") }, `Turn ${run.earlier.length + 1}: `),
          run.task,
        ),
      el(
        "div.particulars",
        el("div.muted", [run.origin !== "follow-up" && run.lineage, expected, run.model, run.strategy, run.memory, ...run.totals].filter(Boolean).join(" · ")),
        run.program && programLine(run),
        !run.reason && run.score_note && el("div.muted.note", { dir: "auto" }, run.score_note, " ", undo),
        (name || run.note) && el("div.muted.note", el("b", name), name && run.note && ": ", run.note),
        this.labels.node,
      ),
    );
    this.labels.show(run);
    fill(
      this.notice,
      run.activity && el("p.notice.activity", run.activity, run.progress !== null && el("progress", { max: 1, value: run.progress })),
      run.reason && first?.message !== run.score_note && el("p.notice.verdict-reason", el("span", { dir: "auto" }, run.score_note), run.outcome === "unclear" && settleButtons(mark)),
      run.gap && el("p.notice", `▲ Incomplete. ${run.gap}`),
      run.error && !first?.message.includes(run.error) && el("p.notice", `▲ ${run.program?.step ? withLastLines(run.error) : run.error}`),
      first && findingLine(this.root, run, first, (text) => this.warn(text), more),
      this.parting,
      run.traceback && el("details.notice", el("summary", "Traceback"), el("pre", run.traceback)),
    );
    // Buttons outlive redraws, or a click on Stop could fall between two of them.
    const key = `${run.id} ${run.live}`;
    if (key === this.buttonsFor) return;
    fill(this.actions, this.family.node, this.buttons(run));
    this.family.show([run.id]);
    this.buttonsFor = key;
  }

  buttons(run) {
    const action = (text, work, attributes) =>
      button(text, () => work().catch((error) => this.warn(error.message)), attributes);
    if (embedded) return presentButton([run.id]);
    if (run.live && !run.imported) return [offers("again") && action("■ Stop", () => post("stop", { id: run.id })), presentButton([run.id])];
    if (run.origin === "resend") return [button("Beside the recorded reply", () => compare([run.parent, run.id])), presentButton([run.id])];
    if (!run.forkable) return presentButton([run.id]);
    const compareWithLast = async () => {
      const partner = await get("partner", { id: run.id });
      if (!partner.id) throw new Error("There is no other run of this task. Change a setting and run again, or tick runs on the Runs tab.");
      compare([partner.id, run.id]);
    };
    const addTest = async () => {
      const name = await makeTest(this.root, run.id);
      if (name) this.notice.append(el("p.notice.activity", `It is in the task set “${name}”, which Experiments offers.`));
    };
    const recording = run.origin === "recording";
    const repeatable = offers("again") && run.repeatable;
    const others = [
      run.continuable && offers("follow-up") && action("Ask a follow-up", () => followUp(this.root, run.id)),
      action("Compare", compareWithLast, { title: "With the run that it was made from, or else the latest other run of this task" }),
      presentButton([run.id]),
      offers("edit") && action("Make it a test", addTest, { title: "A task with its turns, its changing calls and its tool results" }),
      offers("edit") && action("Add a label", () => this.labels.edit()),
      action("Export", () => exportRuns(this.root, [run])),
    ];
    return [
      offers("again") && run.resumable && shownFindings(run)[0]?.remedy !== "resume" && action("Resume", () => resume(this.root, run.id)),
      repeatable && action(recording ? "▶ Run it here" : "Run again", () => runAgain(run), { class: recording && "primary" }),
      repeatable && action("Use settings", async () => (!run.program || (await canStart(run.id))) && openRun(run.id, { settings: true }), { title: "Put this run's settings in the form" }),
      run.imported && offers("again") && button("Open in Playground", () => openRun(run.id, { settings: true }), { title: OPEN_HINT }),
      dropdown("Actions", others, { class: "opens" }),
    ];
  }
}
