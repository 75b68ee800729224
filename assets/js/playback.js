// Plays one run in Present: the caption and the plots at each moment, and then the outcome.

import { get, post } from "./api.js";
import { Chat } from "./chat.js";
import { letter } from "./compare_plots.js";
import { button, el, fill, pane } from "./dom.js";
import { Legend } from "./legend.js";
import { endingOf } from "./outcome.js";
import { Pause } from "./pause.js";
import { Plot } from "./plot.js";
import { stepLabel } from "./thread_steps.js";

const POLL_MS = 400;
const RECALLED = 3;
const PLOT_TYPE_PIXELS = 11;

/** A plot magnified until its type is about that of the stage, or a picture until it fills its pane. */
class Magnified {
  constructor() {
    this.plot = new Plot(() => {});
    this.node = el("div.magnified", this.plot.node);
    new ResizeObserver(() => this.fit()).observe(this.node);
  }

  show(figure, otherwise, steps = []) {
    Object.assign(this.plot, { steps, moved: true, zoomKey: String(performance.now()) }).show(figure, otherwise);
    this.fit();
  }

  fit() {
    const { width, height } = this.plot.figure?.layout ?? {};
    const usual = (0.8 * parseFloat(getComputedStyle(this.node).fontSize)) / PLOT_TYPE_PIXELS;
    const whole = width ? Math.min((this.node.clientWidth - 24) / width, (this.node.clientHeight - 16) / height) : usual;
    this.plot.node.style.zoom = String(Math.max(Math.min(whole, 1.4 * usual), 0.6 * usual));
  }
}

const placeOf = ({ steps, turn }) => (steps ? `Step ${stepLabel(steps[0])}` : turn === undefined ? "Start" : `Turn ${turn + 1}`);

const recalled = (moment) => el("li", el("span", placeOf(moment)), moment.caption);

/** The turns as far as these moments have shown them. Their totals would give away what is to come. */
function saidIn(moments, turns) {
  const steps = new Set(moments.map((moment) => moment.steps?.[0]));
  const begun = moments.findLast((moment) => "turn" in moment)?.turn ?? -1;
  return turns.slice(0, begun + 1).map((turn, index) => ({ ...turn, totals: index < begun ? turn.totals : "", lines: turn.lines.filter(({ step }) => steps.has(step)) }));
}

export class Stage {
  /** `onChange()` is called when the run has changed, and `onError(error)` when it cannot be read. */
  constructor(id, side, onChange, onError) {
    this.id = id;
    this.side = side;
    this.onChange = onChange;
    this.onError = onError;
    this.head = el("div.stage-head");
    this.words = el("section.pane.telling", { "aria-live": "polite", tabindex: 0, "aria-label": "What happens" });
    this.pause = new Pause(() => this.load());
    this.picture = new Magnified();
    this.screenshot = el("img.screenshot", { alt: "The page that the agent is on", hidden: true });
    this.chat = new Chat(null);
    this.drawnTitle = el("h2");
    this.budget = new Magnified();
    this.legend = new Legend();
    this.totals = el("span.so-far");
    this.stop = button("■ Stop", () => post("stop", { id }).catch(onError), { hidden: true });
    this.node = el(
      "div.stage",
      el("div.narration", this.head, this.words, this.pause.node),
      pane("drawn", this.drawnTitle, this.picture.node, this.screenshot, this.chat.node),
      pane("spent", [el("h2", "What the model read"), this.totals, this.stop], this.legend.node, this.budget.node),
    );
  }

  /** The index of its last moment so far. */
  get last() {
    return this.view ? this.view.moments.length - (this.view.ending ? 0 : 1) : 0;
  }

  async load() {
    clearTimeout(this.timer);
    const turn = (this.turn = {});
    let again = false;
    try {
      const view = await get("playback", { id: this.id, revision: this.view?.revision ?? -1 });
      if (turn !== this.turn) return;
      if (view.moments) this.view = view;
      again = this.view.live;
      if (view.moments) this.onChange();
    } catch (error) {
      if (turn !== this.turn) return;
      again = error.passing;
      this.onError(error);
    }
    if (again) this.timer = setTimeout(() => this.load(), POLL_MS);
  }

  close() {
    clearTimeout(this.timer);
    this.turn = this.wanted = null;
    for (const { plot } of [this.picture, this.budget]) plot.destroy();
  }

  /** A run that is shorter than its neighbour waits on its last moment. With `task`, it names its own. */
  show(at, task) {
    const { view } = this;
    const index = Math.min(at, this.last);
    const moment = view.moments[index];
    const newest = view.live && (index === this.last || moment.running);
    const before = this.side ? [] : view.moments.slice(Math.max(index - RECALLED, 1), index).reverse();
    fill(this.head, this.side && [letter({ letter: this.side }), el("span", view.label), task && el("b", { dir: "auto" }, view.task)]);
    const drawn = JSON.stringify([index, moment, newest && view.activity]);
    if (drawn !== this.drawn) fill(this.words, moment ? [this.tell(moment, newest && view.activity), el("ol.before", before.map(recalled))] : endingOf(view.ending)).scrollTop = 0;
    this.drawn = drawn;
    this.node.classList.toggle("ended", !moment);
    this.node.dataset.moment = String(index);
    this.stop.hidden = !view.busy;
    this.pause.show(newest ? view : {});
    fill(this.totals, moment?.totals);
    this.showChat(index);
    this.loadScene(moment?.scene ?? view.moments.at(-1).scene + 1, moment?.steps ?? []);
  }

  /** A run of several turns shows its conversation in place of its picture. */
  showChat(index) {
    const { id, moments, turns } = this.view;
    fill(this.drawnTitle, turns.length ? "The conversation so far" : "The work so far");
    this.picture.node.hidden = turns.length > 0 || !this.screenshot.hidden;
    this.chat.node.hidden = !turns.length;
    this.chat.show(index < moments.length ? saidIn(moments.slice(0, index + 1), turns) : turns, id);
    this.chat.node.scrollTop = this.chat.node.scrollHeight;
  }

  tell(moment, activity) {
    const { kind, where, caption, quote, aside } = moment;
    return el(
      `div.moment.${kind}`,
      el("p.place", placeOf(moment), where && [" · ", el("bdi", where)]),
      el("p.sentence", caption),
      quote && el("blockquote", { dir: "auto" }, quote),
      aside && el("p.aside", `▲ ${aside}`),
      activity && el("p.place", activity),
    );
  }

  /** One request at a time, so that dragging the scrubber leaves no queue behind it. */
  async loadScene(index, steps) {
    this.wanted = { index, steps, key: `${index} ${steps[0]} ${this.view.scenes}` };
    if (index < this.scene?.index) this.drawPlots(null);
    if (this.loading) return;
    this.loading = true;
    while (this.wanted && this.wanted.key !== this.scene?.key) {
      const wanted = this.wanted;
      const scene = await get("scene", { id: this.id, index: wanted.index }).catch((error) => ({ problem: error.message }));
      if (wanted.index <= this.wanted?.index) this.drawPlots({ ...wanted, ...scene });
    }
    this.loading = false;
  }

  drawPlots(scene) {
    this.scene = scene;
    const otherwise = scene ? (scene.problem ?? "Nothing yet.") : "";
    this.screenshot.hidden = !scene?.screenshot;
    if (scene?.screenshot) this.screenshot.src = scene.screenshot;
    this.picture.node.hidden = !(this.chat.node.hidden && this.screenshot.hidden);
    this.picture.show(scene?.picture, otherwise, scene?.steps);
    this.budget.show(this.legend.show(scene?.budget ?? [])[0], otherwise, scene?.steps);
  }
}
