// The Conversation view of a run: its thread as a chat, in which a person chats on or edits an earlier turn.

import { get, offers } from "./api.js";
import { openRun } from "./bus.js";
import { Chat } from "./chat.js";
import { ask, button, el, fill } from "./dom.js";
import { reusable } from "./forks.js";
import { canStart, postRerun } from "./own_agents.js";

export class Conversation {
  /** `onSteps()` is called to show the list of steps in its place. */
  constructor(root, onPick, onSteps) {
    this.root = root;
    const pick = (run, step) => (run === this.run.id ? onPick(step) : openRun(run, { step }));
    this.chat = new Chat(pick, offers("edit-turn") ? (turn) => this.edit(turn).catch((error) => this.warn(error)) : null);
    this.about = el("span.muted.grow");
    this.problem = el("p.notice", { role: "alert", hidden: true });
    this.input = el("textarea", { rows: 1, dir: "auto", required: true, placeholder: "Say more…", "aria-label": "Your next message", onkeydown: (event) => this.press(event) });
    this.sendButton = el("button.primary", "Send");
    this.form = el("form.composer", { onsubmit: (event) => this.send(event) }, this.input, this.sendButton);
    const head = el("header", el("h2", "Conversation"), this.about, button("All steps", onSteps, { class: "quiet" }));
    this.nodes = [head, this.chat.node, this.problem, this.form];
  }

  /** Called whenever the run has changed, whether or not this view is open. */
  follow(run, thread) {
    if (run.id !== this.run?.id) this.problem.hidden = true;
    this.run = run;
    // It stays while the agent answers, so that the next message can be typed meanwhile.
    this.form.hidden = !offers("follow-up") || !(run.continuable || (run.live && run.repeatable));
    this.sendButton.disabled = run.live;
    fill(this.about, thread.length > 1 && `Run ${thread.indexOf(run.id) + 1} of ${thread.length} in this thread`);
  }

  async load(id) {
    const { turns } = await get("conversation", { id });
    if (id === this.run.id) this.chat.show(turns, id, this.run.findings);
  }

  enter() {
    this.chat.revealed = null;
  }

  select(steps) {
    this.chat.select(steps);
  }

  warn(error) {
    fill(this.problem, `▲ ${error.message}`).hidden = false;
  }

  press(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    this.form.requestSubmit();
  }

  async send(event) {
    event.preventDefault();
    const { id, live } = this.run;
    if (live || this.sending || !this.input.value.trim()) return;
    this.sending = this.input.readOnly = this.problem.hidden = true;
    try {
      const able = (await canStart(id, { followUp: true })) && (await reusable(this.root, id));
      const started = able && (await postRerun("follow-up", { id }, { task: this.input.value }));
      if (started) {
        this.input.value = "";
        this.run = { ...this.run, live: true };
        openRun(started.id);
      }
    } catch (error) {
      this.warn(error);
    }
    this.sending = this.input.readOnly = false;
  }

  async edit({ run: id, index, user, step }) {
    if (!(await reusable(this.root, id, step))) return;
    const body = [
      el("p.muted", "The turns before it are reused, and those after it are left out. This run stays as it is."),
      el("textarea", { name: "task", rows: 5, dir: "auto", required: true, "aria-label": "Message" }, user),
    ];
    await ask(this.root, `Edit turn ${index + 1} and fork`, body, "Fork", async ({ task }) => {
      const started = await postRerun("edit-turn", { id, index }, { task });
      return started && openRun(started.id);
    });
  }
}
