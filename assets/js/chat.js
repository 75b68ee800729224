// Draws turns as a chat: the user's messages, the agent's, and its calls between them.

import { button, el, empty, fill, scrolling } from "./dom.js";
import { formatted } from "./outcome.js";
import { stepLabel } from "./thread_steps.js";

export class Chat {
  /**
   * @param {((run: string, step: number) => unknown) | null} onPick With none, nothing can be clicked.
   * @param {((turn: View) => unknown) | null} onEdit
   */
  constructor(onPick, onEdit = null) {
    this.onPick = onPick;
    this.onEdit = onEdit;
    this.steps = [];
    this.node = el("div.scroll.chat", scrolling("Conversation"));
    // On press, not on click: a live run redraws its lines between press and release.
    this.node.addEventListener("mousedown", (event) => {
      const line = event.target instanceof Element && !event.target.closest("button") && event.target.closest("[data-line]");
      if (line && event.button === 0) this.pick(line);
    });
    this.node.addEventListener("keydown", (event) => this.press(event));
  }

  /** `run` is the id of the run whose steps are selected. `findings` are its own. */
  show(turns, run, findings = []) {
    const drawn = JSON.stringify([turns, run, findings]);
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    this.run = run;
    const listed = turns.flatMap((turn) => (turn.run === run ? turn.lines : []));
    const lineOf = (step) => listed.find((line) => line.step === step) ?? listed.find((line) => line.step > step);
    this.labels = new Map(findings.toReversed().map(({ step, label }) => [step && lineOf(step)?.step, label]));
    const runs = [...new Set(turns.map((turn) => turn.run))];
    fill(this.node, turns.length ? turns.map((turn, place) => this.turn(turn, place, runs)) : empty("Nothing has been said."));
    this.select(this.steps);
  }

  turn(turn, place, runs) {
    const own = turn.run === this.run;
    const about = [`Turn ${place + 1}`, turn.totals, runs.length > 1 && own && "this run"].filter(Boolean).join(" · ");
    const edit = this.onEdit && turn.editable && button("Edit", () => this.onEdit?.(turn), { class: "quiet", "aria-label": `Edit turn ${place + 1}`, title: "Change this message and go on from it, as a new run" });
    return el(
      `section.turn.${own ? "own" : "other"}`,
      { "data-of": turn.run },
      el("p.muted.about", about, edit),
      turn.user && el("div.bubble.user", { dir: "auto", "data-line": turn.step }, turn.user),
      turn.lines.map((line) => this.line(line, own && this.labels?.get(line.step), own ? "" : `${runs.indexOf(turn.run) + 1}:`)),
    );
  }

  /** `prefix` is the place of its run in the thread, for a run other than the open one. */
  line({ kind, step, speaker, text, pieces, result, status, changes }, finding, prefix) {
    const flag = finding && el("span.found", { title: finding }, "⚑");
    if (kind === "message") return el("div.bubble.agent", { dir: "auto", "data-line": step }, speaker && el("b.speaker", speaker), pieces.length ? formatted(pieces) : text, flag);
    const words = el("span.what", { title: [text, result].filter(Boolean).join(" → ") }, el("bdi", text), result && [" → ", el("bdi.result", result)]);
    const mark = changes && el("span.changes", { role: "img", title: "This tool changes things", "aria-label": "changes things" }, "✎");
    return el(`div.call.${kind}.${status}`, { "data-line": step }, el("span.number", prefix + stepLabel(step)), mark, words, flag);
  }

  pick(line) {
    this.onPick?.(line.closest(".turn").getAttribute("data-of"), Number(line.getAttribute("data-line")));
  }

  /** The lines that stand for a step of their own, as a user's message does not. */
  get lines() {
    return [...this.node.querySelectorAll(".turn.own [data-line]:not(.user)")];
  }

  /** A step with no line of its own, such as the model call that asked for a tool, marks the next line. */
  select(steps) {
    this.steps = steps;
    const { lines } = this;
    const number = (line) => Number(line.getAttribute("data-line"));
    const holds = steps.map((step) => lines.find((line) => number(line) === step)).find(Boolean);
    const current = holds ?? (steps.length ? lines.find((line) => number(line) > steps[0]) : undefined);
    for (const line of lines) line.setAttribute("aria-current", String(line === current));
    // A redraw leaves a reader who has scrolled away where they are.
    const place = `${this.run} ${steps[0]}`;
    if (!steps.length || place === this.revealed || !this.node.clientHeight) return;
    this.revealed = place;
    this.reveal(current ?? [...this.node.querySelectorAll(".turn.own")].at(-1));
  }

  /** Only the chat scrolls. `scrollIntoView` would move the page too. */
  reveal(line) {
    if (!line) return;
    const [box, frame] = [line.getBoundingClientRect(), this.node.getBoundingClientRect()];
    if (box.top < frame.top || box.bottom > frame.bottom) this.node.scrollTop += box.top - frame.top - Math.max(frame.height - box.height, 0) / 2;
  }

  press(event) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by || !this.onPick) return;
    const { lines } = this;
    const current = lines.findIndex((line) => line.getAttribute("aria-current") === "true");
    const next = lines[(current < 0 ? lines.length : current) + by];
    event.preventDefault();
    event.stopPropagation();
    if (next) this.pick(next);
  }
}
