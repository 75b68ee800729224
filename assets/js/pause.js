// The buttons of a paused run: Next or Continue in step mode, or approval for an irreversible tool.

import { post } from "./api.js";
import { button, el, fill } from "./dom.js";
import { arm } from "./double_clicks.js";

export class Pause {
  constructor(onDecided) {
    this.node = el("div.pause", { role: "group", "aria-label": "The run is waiting" });
    this.onDecided = onDecided;
  }

  /** Drawn once a question, so that what is being typed survives the run's other changes. */
  /** @param {View} run */
  show({ id, question }) {
    const key = JSON.stringify([id, question]);
    if (key === this.key) return;
    this.key = key;
    // Emptied first, so that the focus never passes from one Approve to the next: a second press would approve unread.
    fill(this.node);
    if (!question) return;
    const problem = el("p.problem", { role: "alert" });
    const answer = (text, decision, attributes) => {
      const decide = () => post("decide", { id }, { question, decision: decision() });
      const pressed = () => decide().then(this.onDecided, (error) => fill(problem, error.message));
      // A press that was on its way before this call came on screen must not decide it.
      return arm(button(text, pressed, attributes), Boolean(question.tool));
    };
    if (!question.tool) {
      const next = answer("Next", () => ({ action: "next" }), { class: "primary" });
      const rest = answer("Continue", () => ({ action: "continue" }), { title: "To the end, with no more pauses" });
      fill(this.node, el("span.grow", `Paused before step ${question.step}.`), next, rest, problem);
      if (document.activeElement === document.body) next.focus({ preventScroll: true });
      return;
    }
    const action = question.action && el("span.action", { dir: "auto" }, question.action);
    if (question.doubt) {
      const result = el("input", { placeholder: "Its result, for the model", "aria-label": "Its result" });
      return fill(
        this.node,
        el("span", el("b", question.tool), ` ${question.arguments} cannot be undone, and may have run already.`),
        action,
        result,
        answer("It ran", () => ({ action: "skip", reason: result.value })),
        answer("Run it now", () => ({ action: "approve" })),
        answer("Refuse", () => ({ action: "refuse" })),
        problem,
      );
    }
    const given = el("textarea", { rows: 1, "aria-label": "Arguments", spellcheck: "false" }, question.arguments);
    const reason = el("input", { placeholder: "Reason, for the model", "aria-label": "Reason to refuse" });
    const refuse = answer("Refuse", () => ({ action: "refuse", reason: reason.value }));
    reason.onkeydown = ({ key }) => void (key === "Enter" && refuse.click());
    const edited = () => (given.value === given.defaultValue ? null : given.value.trim() || "{}");
    fill(
      this.node,
      el("span", "The agent wants ", el("b", question.tool), ", which cannot be undone:"),
      given,
      action,
      answer("Approve", () => ({ action: "approve", arguments: edited() })),
      reason,
      refuse,
      problem,
    );
  }
}
