// The Playground tab's inspector: one run, live or saved, with one selection across all panes.

import { noteOnStep } from "./actions.js";
import { setLink } from "./address.js";
import { get, offers } from "./api.js";
import { openRun } from "./bus.js";
import { Checks } from "./checks.js";
import { Detail } from "./detail.js";
import { Diagnose } from "./diagnosis.js";
import { button, el, fill, pane } from "./dom.js";
import { editAndFork, sendAgain } from "./forks.js";
import { Header } from "./header.js";
import { Legend } from "./legend.js";
import { Panels } from "./panels.js";
import { Picture } from "./picture.js";
import { flagFindings, Plot, plotly } from "./plot.js";
import { Steps } from "./steps.js";
import { splitStep } from "./thread_steps.js";

const POLL_MS = 250;
const IMPORT_POLL_MS = 1000;
const NEAR_LIMIT = 0.8;

export class Inspector {
  constructor(root) {
    const pick = (number) => this.pick(number);
    this.root = root;
    this.followed = [];
    this.diagnose = new Diagnose(root, pick, () => this.refresh());
    this.panels = new Panels(root, (number, position) => this.pick(number, position), () => this.refresh(), this.diagnose);
    this.header = new Header(root, this.panels.chooser, () => this.refresh(), () => this.panels.open("Diagnose"));
    this.steps = new Steps(pick, () => this.unfold(!this.unfolded));
    const action = (text, work, attributes = {}) => button(text, () => work().then(() => this.refresh(), (error) => this.header.warn(error.message)), attributes);
    this.forkButton = action("Edit and fork", () => (this.view.run.imported ? sendAgain : editAndFork)(root, this.id, this.number), { title: "Change this step and go on from it, as a new run" });
    this.detail = new Detail(pick, offers("fork") ? [action("Note", () => noteOnStep(root, this.view.run, this.number), { class: "quiet" }), this.forkButton] : []);
    root.addEventListener("follow", ({ detail }) => {
      this.followed = detail;
      if (this.view) this.select();
    });
    root.addEventListener("reruns", () => {
      this.panels.open("Diagnose");
      this.refresh();
    });
    this.checks = new Checks(pick, (request) => request.then(() => this.reload(), (error) => this.header.warn(error.message)));
    this.picture = new Picture(root, pick);
    this.budget = new Plot(pick);
    this.legend = new Legend();
    this.trimming = el("span.muted.trimming");
    this.billButton = button("Bill", () => this.panels.choose("Bill"), { class: "link", title: "Where the tokens and the money went" });
    this.meters = el("div.meters");
    fill(
      root,
      this.header.node,
      this.picture.node,
      pane("budget", [el("h2", "Token budget"), el("span.grow"), this.trimming, this.billButton], this.legend.node, this.budget.node, this.meters),
      this.panels.node,
      this.steps.node,
      el("div.beside", this.checks.node, this.detail.node),
    );
    this.blank("Loading…");
  }

  /** With a position, the detail pane opens on that message. A step of another run in the thread opens that run. */
  pick(number, position = null) {
    const [place, step] = splitStep(number);
    if (place) return openRun(this.view.thread[place - 1], { step });
    this.picked = number;
    this.detail.wantedMessage = position;
    if (this.view) this.select();
  }

  blank(text) {
    this.panels.follow(null);
    this.billButton.hidden = true;
    this.header.welcome(text);
    this.picture.blank("The plan, or the agent and its tools, appear here.");
    this.budget.show(null, "Each prompt's tokens appear here.");
    this.steps.show([]);
    this.checks.show(null);
    this.detail.clear("A step's reply, and what the model saw, appear here.");
    for (const part of [this.trimming, this.meters, this.legend.node]) fill(part);
  }

  /** With no step picked, the selection follows the run and ends on the step that explains it. */
  /** @type {(id: string, step?: number | null) => void} */
  open(id, step = null) {
    this.id = id;
    this.picked = step;
    this.view = null;
    this.unfolded = false;
    this.linked = !step;
    this.steps.reset();
    this.refresh();
  }

  /** Whether the steps include an imported run's other spans. */
  unfold(unfolded) {
    this.unfolded = unfolded;
    this.pixels = null;
    this.refresh();
  }

  /** Ask again for everything, since any pane's request may have failed. */
  reload() {
    this.pixels = this.panels.loaded = null;
    this.refresh();
  }

  async refresh() {
    clearTimeout(this.timer);
    if (!this.id) return;
    const turn = (this.turn = {});
    const pixels = this.picture.pixels ?? this.pixels ?? 300;
    const known = this.view ? { revision: pixels === this.pixels ? this.view.revision : -1, plots: this.view.plots } : { opening: this.picked ?? 0 };
    this.asking = pixels;
    try {
      const view = await get("run", { id: this.id, pixels, unfolded: this.unfolded, ...known });
      if (turn !== this.turn) return;
      this.pixels = pixels;
      this.asking = null;
      if (view.run) await this.draw(view);
      if (turn !== this.turn) return;
      if (view.loading) return Promise.all([this.refresh(), plotly()]);
      // Spans can still come to an imported run that looks whole.
      const { live, imported } = this.view.run;
      if (live || imported) this.timer = setTimeout(() => this.refresh(), imported ? IMPORT_POLL_MS : POLL_MS);
    } catch (error) {
      if (turn !== this.turn) return;
      this.pixels = this.asking = null;
      if (!error.passing) this.blank("Pick an example or write a task, then press Run.");
      this.header.warn(error.message);
    }
  }

  /** Resolves once the step's detail is there too. */
  draw(view) {
    this.view = view;
    this.id = view.run.id;
    this.header.show(view.run);
    this.steps.show(view.rows, view.others, this.unfolded, view.loading);
    this.checks.show(this.id, view.checks);
    this.diagnose.show(view.run);
    this.panels.follow(view.loading ? null : view);
    this.billButton.hidden = Boolean(view.loading);
    flagFindings(this.root, [...new Set(view.run.findings.map(({ step }) => step))].map((step) => this.steps.chain(step)));
    fill(this.trimming, view.trimming).title = view.trimming;
    fill(
      this.meters,
      // The header has the totals, so a finished run shows only those that came near their limits.
      view.meters.filter(({ share }) => view.run.live || share >= NEAR_LIMIT).map(({ name, text, share }) =>
        el("span", `${name} `, el("b", text), share !== null && el("progress", { max: 1, value: share })),
      ),
    );
    if (view.sheets) {
      this.picture.follow(view.run, view.sheets, this.pixels);
      this.budget.show(this.legend.show(view.budget)[0], view.run.live ? "Waiting for the first model call." : "No model call was made.");
    } else if (view.loading) {
      this.picture.blank(view.loading);
      this.budget.show(null, view.loading);
      fill(this.legend.node);
    }
    return this.select();
  }

  async select() {
    const { rows, focus, run } = this.view;
    const listed = rows.some((row) => row.number === this.picked);
    if (!listed && this.picked && this.view.others && !this.unfolded && !this.linked) {
      this.linked = true;
      return this.unfold(true);
    }
    if (!run.live && !listed && !this.view.loading) this.picked = null;
    const number = (this.number = this.picked ?? focus);
    const sendable = ["model", "tool"].includes(rows.find((row) => row.number === number)?.kind);
    this.forkButton.hidden = !run.forkable || (run.imported && !sendable) || number === run.program?.step;
    fill(this.forkButton, run.imported ? "Edit and send again" : "Edit and fork");
    const findings = run.findings.filter(({ step }) => step === number);
    const evidence = run.findings.flatMap((finding) => finding.evidence.filter(({ step }) => number === step || number === finding.step));
    const terms = [...this.followed, ...evidence.map(({ text }) => text)].filter(Boolean);
    // The detail is asked for first and the plots come last, so that it waits for nothing.
    const shown = number && this.detail.show(this.id, number, { findings, terms, remark: run.remarks[number] });
    if (!number) this.detail.clear(run.live ? "Waiting for the first step." : "This run has no steps.");
    const chain = (this.chain = this.steps.select(number));
    if (this.root.clientWidth) setLink({ run: this.id, step: this.picked });
    await shown;
    if (chain !== this.chain) return;
    this.picture.select(chain, this.picked === null && !findings.length);
    this.budget.select(chain);
    this.panels.select(chain);
  }
}
