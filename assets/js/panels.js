// The chooser and the views that can replace a run's plan and budget: context map, timeline, What if, Diagnose and others.

import { get, offers } from "./api.js";
import { Bill } from "./bill.js";
import { ContextMap } from "./context_map.js";
import { Conversation } from "./conversation.js";
import { button, download, el, empty, fill } from "./dom.js";
import { Plot } from "./plot.js";
import { Follow, offerToFollow } from "./value_flow.js";
import { WhatIf } from "./what_if.js";

const OVERVIEW = "Plan and budget";
const CONVERSATION = "Conversation";
const FOLLOW = "Follow a value";
const ABOUT = {
  [CONVERSATION]: "What the user and the agent said, turn by turn",
  Bill: "Where the tokens and the money went",
  "Context map": "Which messages each model call saw",
  Timeline: "When each step ran",
  "What if": "The same run under another memory or budget",
  Diagnose: "What went wrong, and at which step",
  [FOLLOW]: "Where a number or a name came from and went",
};

function contextMap(onPick) {
  const map = new ContextMap(onPick);
  return { nodes: map.nodes, load: async (id) => map.show(await get("context", { id }), id), select: (steps) => map.select(steps) };
}

function figure(route, otherwise, onPick) {
  const plot = new Plot((step) => onPick(step));
  const load = async (id) => {
    plot.zoomKey = id;
    plot.show((await get(route, { id })).figure, otherwise);
  };
  return { nodes: plot.node, load, select: (steps) => plot.select(steps) };
}

function files(onPick) {
  const node = el("div.scroll");
  const line = (file) =>
    el(
      "div.file",
      el(
        "div.actions",
        el("b", el("bdi", file.name)),
        file.step
          ? button(`${file.text === null ? "deleted" : "written"} at step ${file.step}`, () => onPick(file.step), { class: "link" })
          : el("span.muted", "there from the start"),
        file.text !== null && button("Download", () => download(file.name.split("/").pop(), file.text)),
      ),
      file.text && el("pre", { dir: "auto" }, file.text),
    );
  return { nodes: node, load: async (id) => fill(node, (await get("files", { id })).files.map(line)), select() {} };
}

export class Panels {
  /** `onPick(step, position)`, and `onPriced()` when a model has been given a price. */
  constructor(root, onPick, onPriced, diagnose) {
    this.root = root;
    this.all = {
      [CONVERSATION]: new Conversation(root, onPick, () => this.choose(OVERVIEW)),
      Bill: new Bill(onPick, onPriced),
      "Context map": contextMap(onPick),
      Timeline: figure("timeline", "No step of this run has a recorded time.", onPick),
      "Tokens by agent": figure("shares", "No call of this run has a count of tokens.", onPick),
      "What if": new WhatIf(onPick),
      Diagnose: diagnose,
      [FOLLOW]: new Follow(root, onPick),
      Files: files(onPick),
    };
    const follow = (value) => {
      this.all[FOLLOW].input.value = value;
      this.open(FOLLOW);
    };
    if (offers("follow")) offerToFollow(root, follow);
    this.node = el("section.pane.panel");
    this.options = [OVERVIEW, ...Object.keys(this.all)].map((name) => el("option", { value: name, title: ABOUT[name] }, name));
    this.menu = el("select", { "aria-label": "View", onchange: () => this.choose(this.menu.value) });
    this.chooser = el("label.chooser", el("span.muted", "View"), this.menu);
    this.steps = [];
    this.open(OVERVIEW);
  }

  /** A view that the person picks stays for this run, whichever the run would open on. */
  choose(name) {
    this.settled = this.view?.run.id;
    this.open(name);
  }

  open(name) {
    if (name !== this.name) this.all[this.name]?.leave?.();
    this.name = name;
    this.openings = (this.openings ?? 0) + 1;
    this.menu.value = name;
    this.root.classList.toggle("has-panel", ![OVERVIEW, CONVERSATION].includes(name));
    this.root.classList.toggle("has-chat", name === CONVERSATION);
    fill(this.node, this.all[name]?.nodes);
    this.all[name]?.enter?.();
    this.load();
  }

  follow(view) {
    this.view = view;
    this.chooser.hidden = !view;
    const offered = { Files: view?.run.files, "Tokens by agent": view?.run.branches, "What if": !view?.run.live && offers("what-if"), Diagnose: view?.run.forkable, [FOLLOW]: offers("follow") };
    const options = this.options.filter((option) => offered[option.value] !== false);
    // Refilled only when the choices change, or a live run would close the open list.
    if (options.length !== this.menu.length || options.some((option) => !option.parentNode)) fill(this.menu, options).value = this.name;
    if (view) this.all[CONVERSATION].follow(view.run, view.thread);
    const free = view && view.run.id !== this.settled && [OVERVIEW, CONVERSATION].includes(this.name);
    const usual = view?.conversation ? CONVERSATION : OVERVIEW;
    if (!view || offered[this.name] === false || (free && this.name !== usual)) this.open(usual);
    else this.load();
  }

  /** Again only when the steps have changed, and one request at a time. */
  async load() {
    const panel = this.all[this.name];
    const wanted = panel && `${this.openings} ${this.view.run.id} ${panel === this.all[CONVERSATION] ? this.view.revision : this.view.plots}`;
    if (!panel || this.loading || wanted === this.loaded) return;
    this.loading = true;
    try {
      await panel.load(this.view.run.id);
      if (this.failed) fill(this.node, this.all[this.name]?.nodes);
      this.failed = false;
      panel.select(this.steps);
    } catch (error) {
      this.failed = true;
      fill(this.node, empty(error.message));
    }
    this.loading = false;
    this.loaded = wanted;
    this.load();
  }

  select(steps) {
    if (String(steps) !== String(this.steps)) this.all[this.name]?.select(steps);
    this.steps = steps;
  }
}
