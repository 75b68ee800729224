// Why runs failed: patterns with their counts in each group, a model's answers to questions, and the runs of one row.

import { get, offers, post } from "./api.js";
import { openRun } from "./bus.js";
import { ask, badge, button, counted, el, fill, pane, whenShown } from "./dom.js";
import { labelAll } from "./labels.js";
import { modelFields } from "./model_fields.js";
import { embedded } from "./report_data.js";
import { addRunsToSet } from "./task_picker.js";

const FIRST_ROWS = 10;
const POLL_MS = 500;
/** While a job goes on, the table is read again after so many times as long as that took. */
const IDLE_FACTOR = 10;
const MAX_BUTTONS = 3;
const CHANGES = { fewer: "▼ fewer", more: "▲ more" };

const number = (count) => count.toLocaleString("en");
const titleOf = (pieces) => pieces.map((piece, place) => el(place % 2 ? "code" : "bdi", piece));
const opens = (id) => offers("run", { id, unfolded: false });

/** The progress of a job. Its parts change in place, so that a press of Stop is not lost to a redraw. */
function jobLine(stop) {
  const text = el("span.grow", { role: "status" });
  const bar = el("progress", { max: 1, "aria-label": "Progress" });
  const error = el("p.problem", { role: "alert" });
  return { text, bar, error, node: el("div.review", { hidden: true }, el("div.state", text, bar, stop), error) };
}

export class PatternsPanel {
  /** `onChange()` is called when labels have changed, since they may select or group the runs. */
  constructor({ onChange }) {
    this.onChange = onChange;
    this.about = el("span.muted.grow");
    this.problem = el("p.notice", { role: "alert", hidden: true });
    this.stop = button("■ Stop", () => this.attempt(() => post("patterns/stop")));
    this.lines = [jobLine(null), jobLine(offers("edit") && this.stop)];
    /** @type {View} */
    this.asked = null;
    this.all = false;
    this.due = 0;
    this.table = el("div.scroll");
    this.runs = el("section.pane.pattern-runs", { hidden: true });
    const question = offers("edit") && button("Ask a question…", () => this.attempt(() => this.askModel({ text: "" })), { title: "Have a model answer your own question of each of these runs" });
    this.node = el("div.failure-patterns", { hidden: true }, pane("causes", [el("h2", "Why runs failed"), this.about, question], this.problem, this.lines.map((line) => line.node), this.table), this.runs);
    whenShown(this.node, () => this.asked && (this.view?.unread || this.asking) && this.load());
  }

  clear() {
    clearTimeout(this.timer);
    Object.assign(this, { asked: null, turn: null, key: null, all: false, drawn: null });
    this.node.hidden = this.runs.hidden = true;
  }

  /**
   * @param {View} asked The request of the results that this panel is part of. It stays the same until `clear`.
   * @param {boolean} changed Whether the results changed. If not, a table that is slow to read is not read often.
   */
  show({ experiment, selection, by, pair_by }, changed) {
    if (this.asked && !changed && Date.now() < this.due) return;
    if (!this.asked) {
      this.asked = { experiment, selection, by, pair_by };
      Object.assign(this, { key: (!embedded && sessionStorage.getItem(this.storageName)) || null, listed: 1 });
    }
    this.load();
  }

  /** The open row is kept for the browser's tab, so that it is still open after a reload. */
  get storageName() {
    return `open-pattern ${JSON.stringify(this.asked)}`;
  }

  async attempt(action) {
    this.problem.hidden = true;
    try {
      await action();
    } catch (error) {
      this.node.hidden = fill(this.problem, `▲ ${error.message}`).hidden = false;
    }
  }

  /** Only the latest request is drawn. */
  load() {
    const turn = (this.turn = {});
    const started = Date.now();
    clearTimeout(this.timer);
    return this.attempt(async () => {
      const view = await post("patterns", {}, this.asked);
      if (turn !== this.turn) return;
      this.due = Date.now() + Math.max(4 * POLL_MS, IDLE_FACTOR * (Date.now() - started));
      this.view = view;
      if (JSON.stringify(view) !== this.drawn) await this.draw();
      if (!embedded) await this.follow(turn);
    });
  }

  /** Shows the progress of the jobs, and reads the table again as they go and when they end. */
  async follow(turn) {
    const { findings, question } = await get("patterns/jobs");
    if (turn !== this.turn) return;
    const ended = this.asking && !question?.live;
    this.asking = question?.live;
    this.watched ||= this.asking;
    this.drawJobs(this.view.unread && findings, this.watched && question);
    const waiting = this.view.unread && (findings?.live || !findings?.error);
    if (ended) this.onChange();
    if (!(ended || waiting || this.asking)) return;
    const stale = ended || (waiting && !findings?.live) || Date.now() > this.due;
    this.timer = setTimeout(() => this.node.checkVisibility() && (stale ? this.load() : this.attempt(() => this.follow(turn))), POLL_MS);
  }

  drawJobs(findings, question) {
    [findings, question].forEach((job, place) => {
      const { node, text, bar, error } = this.lines[place];
      node.hidden = !(job?.text || job?.error);
      bar.hidden = !job?.live;
      bar.value = job?.share ?? 0;
      fill(text, job?.text);
      fill(error, job?.error && `▲ ${job.error}`);
    });
    this.stop.hidden = !question?.live;
  }

  async draw() {
    const { columns, failed, unread, rows, unlisted, questions } = this.view;
    this.drawn = JSON.stringify(this.view);
    this.node.hidden = Boolean(embedded) && !failed && !questions.length;
    fill(this.about, failed ? `${counted(failed, "run")}, by first cause` : "None of these runs failed", unread && `; ${number(unread)} are not counted yet`);
    const known = rows.filter((row) => !row.unexplained);
    // What a model has just sorted is shown however small it is.
    const shown = known.filter((row, place) => this.all || place < FIRST_ROWS || (this.watched && row.model_labelled));
    const rest = known.length - shown.length;
    const across = (...content) => el("tr.rest", el("td", { colspan: Math.max(columns.length, 1) + 2 }, content));
    const expand = () => Object.assign(this, { all: true }).draw();
    const head = (first, last) => el("tr", el("th", { dir: "auto" }, first), (columns.length ? columns : ["runs"]).map((name) => el("th", { dir: "auto" }, name)), el("th", last));
    const carryOn = (question) => question.unanswered && offers("edit") && button(`Ask the other ${number(question.unanswered)}…`, () => this.attempt(() => this.askModel(question)), { class: "link" });
    const lines = (some, among) => {
      const longest = Math.max(...among.flatMap((row) => row.cells.map((cell) => cell.runs / (cell.out_of || 1))));
      return some.map((row) => this.row(row, longest));
    };
    const causes = [
      head("first cause"),
      lines(shown, rows),
      rest ? across(button(`Show ${number(rest)} smaller ${rest === 1 ? "pattern" : "patterns"}`, expand, { class: "link" })) : unlisted && across(`${number(unlisted)} smaller patterns are not listed.`),
      lines(rows.filter((row) => row.unexplained), rows),
    ];
    fill(this.table, el("table", rows.length && el("tbody", causes), questions.map((question) => el("tbody.question", head(question.text, carryOn(question)), lines(question.rows, question.rows)))));
    const open = [...rows, ...questions.flatMap((question) => question.rows)].some((row) => row.key === this.key);
    if (open) await this.listRuns(this.listed);
    else Object.assign(this, { key: null }).runs.hidden = true;
  }

  row({ key, title, cells, model_labelled, runs, unexplained, example, step }, longest) {
    const cell = ({ runs, out_of, change }, place) => {
      const bar = el("i");
      bar.style.width = `${(runs && (runs / out_of / longest) * 55).toFixed(1)}%`;
      const moved = change && el("b", { title: `Against ${this.view.columns[place - 1]}, by more than noise` }, CHANGES[change]);
      return el("td.count", { title: `${number(runs)} of ${counted(out_of, "run")}` }, el("div", runs && bar, number(runs), moved));
    };
    const labelled = model_labelled && el("span.tag", model_labelled < runs && `${number(model_labelled)} `, "model-labelled");
    const sort = unexplained && offers("edit") && button("Have a model sort them…", () => this.attempt(() => this.askModel(null)), { class: "link" });
    const pick = () => this.attempt(() => this.pick(key));
    return el(
      `tr.pattern.${unexplained ? "unexplained" : ""}`,
      { "data-key": key, "aria-current": key === this.key && "true", onclick: (event) => event.target.closest("button") || pick() },
      el("td", button(titleOf(title), pick, { class: "link name", title: "List these runs" }), labelled, sort),
      cells.map(cell),
      el("td", opens(example) && button("Open an example", () => openRun(example, { step }), { class: "link" })),
    );
  }

  async pick(key) {
    this.key = key === this.key ? null : key;
    if (!embedded) sessionStorage.setItem(this.storageName, this.key ?? "");
    for (const row of this.table.querySelectorAll("tr.pattern")) row.ariaCurrent = row.getAttribute("data-key") === this.key ? "true" : null;
    this.runs.hidden = true;
    if (!this.key) return;
    await this.listRuns(1);
    this.runs.scrollIntoView({ block: "nearest" });
  }

  /** Lists at least so many of the open row's runs. */
  async listRuns(wanted) {
    const { key, asked } = this;
    const view = await post("patterns/runs", { key, offset: 0 }, asked);
    for (let more = view.runs; more.length && view.runs.length < Math.min(wanted, view.count); view.runs.push(...more)) {
      more = (await post("patterns/runs", { key, offset: view.runs.length }, asked)).runs;
    }
    if (key !== this.key || asked !== this.asked) return;
    const { title, question, count, runs } = view;
    this.listed = runs.length;
    const withIds = (action) => () => this.attempt(async () => action((await post("patterns/ids", { key }, asked)).ids));
    const said = el("span.muted.grow", { role: "status" });
    const label = withIds(async (ids) => (await labelAll(this.node, { ids })) && fill(said, "They are labelled.") && this.changed());
    const tests = withIds(async (ids) => {
      const set = await addRunsToSet(this.node, ids.map((id) => ({ id })));
      if (set) fill(said, `Their tasks are in the set “${set.name}”, which Experiments can run.`, set.unchecked && ` Tasks in it that still need a check: ${number(set.unchecked)}.`);
    });
    const more = runs.length < count && (embedded ? el("span.muted", `The report lists the first ${runs.length}.`) : button("Show more", () => this.attempt(() => this.listRuns(runs.length + 1))));
    const scrolled = this.runs.querySelector(".scroll")?.scrollTop ?? 0;
    const list = el("div.scroll", runs.map((run) => this.member(run, view)));
    const heading = el("h2", `${counted(count, "run")}: `, question && el("bdi", `${question} `), titleOf(title));
    fill(this.runs, el("header", heading, said, offers("edit") && [button("Label all", label), button("Make them tests", tests)]), list, more && el("footer", more));
    this.runs.hidden = false;
    list.scrollTop = scrolled;
  }

  member(run, { label, corrections }) {
    const { id, task, step, detail, group, by } = run;
    const correct = (value) => this.attempt(() => post("labels/set", {}, { selection: { ids: [id] }, name: label, value }).then(() => this.changed()));
    const few = corrections.length <= MAX_BUTTONS && label !== "cause";
    const controls = few
      ? corrections.map((value) => button(`→ ${value}`, () => correct(value), { class: "quiet", "aria-label": `Correct it to ${value}` }))
      : el("select", { "aria-label": "Move it to another pattern", onchange: (event) => correct(event.target.value) }, el("option", { value: "" }, "Move to…"), corrections.map((value) => el("option", { value }, value)));
    return el(
      "div.member",
      { "data-run": id },
      el("div", badge(run)),
      opens(id) ? button(task, () => openRun(id, { step }), { class: "link", dir: "auto", title: task }) : el("div", { dir: "auto" }, task),
      el("div.muted", { title: detail }, step && `Step ${step}${detail ? ": " : ""}`, el("bdi", detail)),
      el("div.actions", by === "model" && el("span.muted", "model-labelled"), offers("edit") && corrections.length && controls, group && el("span.tag", { title: group }, group)),
    );
  }

  changed() {
    this.onChange();
    return this.load();
  }

  /** With no question, the model sorts the runs with no known cause. It starts only once its cost has been shown. */
  async askModel(question) {
    const model = modelFields((await get("judges")).models);
    const field = (name, label, value, attributes) => el("label", label, el("input", { name, value, autocomplete: "off", dir: "auto", readonly: Boolean(question.label), ...attributes }));
    const fields = question && [
      field("question", "Question", question.text, { required: true, placeholder: "Did it promise a refund?" }),
      field("choices", "Possible answers, with commas between them", question.choices?.join(", ") ?? "yes, no"),
      field("label", "Label for the answers", question.label, { placeholder: "the question's words", maxlength: 64 }),
    ];
    const about = el("p.muted", `The model is sent each run's steps. It ${question ? "answers" : "names the mistake"} and quotes the step that shows it, or says "unclear". Its answers are marked as model-labelled, and you can correct them.`);
    const cost = el("p.cost", { role: "status" });
    let priced = null;
    const price = (request) => {
      priced = request;
      if (!request) fill(cost);
      fill(/** @type {Element} */ (cost.closest("form")?.querySelector("button.primary")), request ? "Start" : "Show the cost");
    };
    const submit = async ({ question: text, label, choices }) => {
      const request = { asked: this.asked, ...model.read(), ...(question && { question: text, label, choices: question.choices ?? choices.split(",") }) };
      if (priced) return post("patterns/ask", {}, request);
      const ahead = await post("patterns/cost", {}, request);
      fill(cost, ahead.text);
      if (ahead.runs) price(request);
      return null;
    };
    const body = el("div.fields", { oninput: () => price(null) }, about, fields, model.choice, model.more, cost);
    if (!(await ask(this.node, question ? "Ask a question of each run" : "Have a model sort the runs with no known cause", body, "Show the cost", submit))) return;
    this.asking = this.watched = true;
    await this.load();
  }
}
