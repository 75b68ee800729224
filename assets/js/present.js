// Present: one run, or two side by side, played back over the whole window.

import { readAddress, setLink } from "./address.js";
import { offers, post } from "./api.js";
import { button, el, fill } from "./dom.js";
import { chosenModel } from "./form_model.js";
import { Stage } from "./playback.js";

const MOMENT_MS = 4000;
const SPEEDS = [0.5, 1, 2, 4, 8];

/** Space plays and pauses even while one of the player's own buttons has the focus. Enter presses those. */
const takesSpace = (target) => target.matches("textarea, input:not([type=range]), select, .stage button, form button");

class Player {
  constructor(ids) {
    this.first = ids;
    this.stages = [];
    this.index = 0;
    this.playing = false;
    const control = (text, label, key, work) => button(text, work, { "aria-label": label, title: `${label} (${key})` });
    this.task = el("h1", { dir: "auto" });
    this.liveTag = el("span.badge.running", { hidden: true }, "● Live");
    this.problem = el("p.notice", { role: "alert", hidden: true });
    this.area = el("div.stages");
    this.back = control("‹", "Back", "←", () => this.step(-1));
    this.next = control("›", "Next", "→", () => this.step(1));
    this.toggle = button("", () => this.play(!this.playing), { class: "primary", title: "Play or pause (space)", autofocus: true });
    this.scrubber = el("input", { type: "range", min: 0, max: 0, value: 0, "aria-label": "Position", oninput: () => this.step(this.scrubber.value - this.index) });
    this.speed = el("select", { "aria-label": "Speed", title: "Speed (+ and -)", onchange: () => this.play(this.playing) }, SPEEDS.map((speed) => el("option", { value: speed, selected: speed === 1 }, `${speed}×`)));
    this.question = el("input", { placeholder: "A question from the room…", "aria-label": "A question from the room", title: "It runs live, with these settings (Q)", required: true, autocomplete: "off" });
    this.asking = el("form", { hidden: true, onsubmit: (event) => this.ask(event) }, this.question, el("button", "Ask"));
    this.returning = button("↩ First task", () => this.open(this.first), { hidden: true });
    this.node = el(
      "dialog.pg.present",
      { "aria-label": "Presentation", onclose: () => this.node.open || this.close() },
      el("div.marquee", this.liveTag, this.task, this.returning, control("⤢", "Full screen", "F", () => this.fullScreen()), control("✕", "Close", "Esc", () => this.node.close())),
      this.problem,
      this.area,
      el("div.controls", this.back, this.toggle, this.next, this.scrubber, this.speed, this.asking),
    );
    // On the window, because the focus falls to the body when its element is hidden or redrawn.
    this.keys = new AbortController();
    window.addEventListener("keydown", (event) => this.press(event), { capture: true, signal: this.keys.signal });
    // Firefox presses the focused button when Space comes up, whatever became of its going down.
    this.node.addEventListener("keyup", (event) => event.key === " " && !takesSpace(event.target) && event.preventDefault());
    document.body.append(this.node);
    this.node.showModal();
    this.open(ids);
  }

  get last() {
    return Math.max(...this.stages.map((stage) => stage.last));
  }

  get live() {
    return this.stages.some((stage) => stage.view?.live);
  }

  /** Whether it has to wait for a live run. */
  get held() {
    return this.index >= this.last || this.stages.some(({ view }) => view?.live && (view.moments[this.index]?.running ?? false));
  }

  open(ids, playing = false) {
    this.stages.forEach((stage) => stage.close());
    this.stages = ids.map((id, side) => new Stage(id, ids.length > 1 && "AB"[side], () => this.draw(), (error) => this.warn(error)));
    this.node.classList.toggle("two", ids.length > 1);
    this.returning.hidden = ids === this.first;
    this.index = 0;
    fill(this.task, "Loading…");
    fill(this.area, this.stages.map((stage) => stage.node));
    this.stages.forEach((stage) => stage.load());
    this.play(playing);
  }

  close() {
    this.keys.abort();
    clearTimeout(this.timer);
    this.stages.forEach((stage) => stage.close());
    if (document.fullscreenElement) document.exitFullscreen();
    this.node.remove();
    const { query } = readAddress();
    if (query.present) setLink({ ...query, present: "" });
  }

  warn(error) {
    fill(this.problem, `▲ ${error.message}`).hidden = false;
  }

  draw() {
    const views = this.stages.map((stage) => stage.view);
    if (!views.every(Boolean)) return;
    const shared = views.every((view) => view.task === views[0].task);
    this.problem.hidden = true;
    this.index = Math.min(this.index, this.last);
    fill(this.task, shared ? views[0].task : "Two tasks, side by side");
    this.liveTag.hidden = !this.live;
    this.asking.hidden = !offers("ask") || !views.every((view) => view.askable);
    Object.assign(this.scrubber, { max: this.last, value: this.index });
    this.back.setAttribute("aria-disabled", String(this.index === 0));
    this.next.setAttribute("aria-disabled", String(this.index === this.last));
    this.stages.forEach((stage) => stage.show(this.index, !shared));
    if (this.playing && this.index === this.last && !this.live) this.play(false);
    else if (this.playing && !this.timer && !this.held) this.wait(0.5);
  }

  step(by) {
    this.play(false);
    this.index = Math.max(0, Math.min(this.index + by, this.last));
    this.draw();
  }

  play(playing) {
    clearTimeout(this.timer);
    this.playing = playing;
    fill(this.toggle, playing ? "❚❚ Pause" : "▶ Play");
    if (playing && this.index === this.last && !this.live) this.index = 0;
    if (playing) this.wait();
    if (playing) this.draw();
  }

  wait(share = 1) {
    this.timer = setTimeout(() => this.advance(), (share * MOMENT_MS) / Number(this.speed.value));
  }

  /** Having caught up with a live run, it goes on a little after the run does. */
  advance() {
    this.timer = undefined;
    if (this.held) return;
    this.index++;
    this.wait();
    this.draw();
  }

  faster(by) {
    this.speed.selectedIndex = Math.max(0, Math.min(this.speed.selectedIndex + by, SPEEDS.length - 1));
    this.play(this.playing);
  }

  /** A dialog cannot fill the screen itself, and has to be raised again over the page that does. */
  async fullScreen() {
    if (document.fullscreenElement) return document.exitFullscreen();
    await document.documentElement.requestFullscreen().catch((error) => this.warn(error));
    this.node.close();
    this.node.showModal();
  }

  async ask(event) {
    event.preventDefault();
    const ids = [];
    try {
      for (const id of this.first) ids.push((await post("ask", { id }, { task: this.question.value, chosen: chosenModel() })).id);
    } catch (error) {
      await Promise.allSettled(ids.map((id) => post("stop", { id })));
      return this.warn(error);
    }
    this.question.value = "";
    this.toggle.focus();
    this.open(ids, true);
  }

  press(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Escape" && target === this.question) {
      event.preventDefault();
      return this.toggle.focus();
    }
    // The page's lists, which lie under the presentation, must not move.
    event.stopPropagation();
    if (target.matches("textarea, input:not([type=range])") || (key === " " && takesSpace(target))) return;
    const moves = { ArrowRight: 1, PageDown: 1, ArrowLeft: -1, PageUp: -1, Home: -Infinity, End: Infinity };
    const others = {
      " ": () => this.play(!this.playing),
      "+": () => this.faster(1),
      "=": () => this.faster(1),
      "-": () => this.faster(-1),
      f: () => this.fullScreen(),
      q: () => this.question.focus(),
    };
    const work = key in moves ? () => this.step(moves[key]) : others[key.toLowerCase()];
    if (!work) return;
    event.preventDefault();
    if (key !== " " || !event.repeat) work();
  }
}

export const present = (ids) => new Player(ids.slice(0, 2));

export const presentButton = (ids) => button("▶ Present", () => present(ids), { title: "Play it back step by step, in large type" });
