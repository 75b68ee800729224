// The tabs and panels that can replace a run's plan and budget: context map, timeline, What if, Diagnose and others.

import { get, offers } from "./api.js";
import { ContextMap } from "./context_map.js";
import { button, download, el, empty, fill } from "./dom.js";
import { Plot } from "./plot.js";
import { Follow, offerToFollow } from "./value_flow.js";
import { WhatIf } from "./what_if.js";

const OVERVIEW = "Plan and budget";
const FOLLOW = "Follow a value";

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
  /** `onPick(step, position)` */
  constructor(root, onPick, diagnose) {
    this.root = root;
    this.all = {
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
    this.buttons = [OVERVIEW, ...Object.keys(this.all)].map((name) => button(name, () => this.open(name), { class: "quiet" }));
    this.tabs = el("nav", { "aria-label": "Views of the run" }, this.buttons);
    this.steps = [];
    this.open(OVERVIEW);
  }

  open(name) {
    if (name !== this.name) this.all[this.name]?.leave?.();
    this.name = name;
    this.openings = (this.openings ?? 0) + 1;
    for (const tab of this.buttons) tab.setAttribute("aria-pressed", String(tab.textContent === name));
    this.root.classList.toggle("has-panel", name !== OVERVIEW);
    fill(this.node, this.all[name]?.nodes);
    this.all[name]?.enter?.();
    this.load();
  }

  follow(view) {
    this.view = view;
    this.tabs.hidden = !view;
    const offered = { Files: view?.run.files, "Tokens by agent": view?.run.branches, "What if": !view?.run.live && offers("what-if"), Diagnose: view?.run.forkable, [FOLLOW]: offers("follow") };
    for (const tab of this.buttons) tab.hidden = offered[tab.textContent] === false;
    if (!view || offered[this.name] === false) this.open(OVERVIEW);
    else this.load();
  }

  /** Again only when the steps have changed, and one request at a time. */
  async load() {
    const panel = this.all[this.name];
    const wanted = panel && `${this.openings} ${this.view.run.id} ${this.view.plots}`;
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
