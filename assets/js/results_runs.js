// Lists the runs that a number or a point in the results was computed from. A single run is opened at once.

import { offers, post } from "./api.js";
import { compare, openRun } from "./bus.js";
import { badge, button, counted, el, empty, fill, findOne } from "./dom.js";
import { embedded } from "./report_data.js";
import { settleButtons } from "./verdicts.js";

const opens = (id) => offers("run", { id, unfolded: false });
const compares = (...ids) => offers("compare", { ids });

export class RunsBehind {
  /** `find(pick)` fetches a page of runs. `onMark()` is called once a verdict is overruled. */
  constructor(find, onMark, onError) {
    this.find = find;
    this.onMark = onMark;
    this.onError = onError;
    this.title = el("h2");
    this.rows = el("div.scroll");
    this.problem = el("p.problem.grow", { role: "alert" });
    this.more = button("Show more", () => this.attempt(async () => this.add(await this.find({ ...this.pick, offset: this.rows.children.length }))));
    const footer = el("footer", this.problem, this.more, button("Close", () => this.node.close(), { autofocus: true }));
    this.node = el("dialog.behind", { onclick: (event) => event.target === this.node && this.node.close() }, el("div", this.title, this.rows, footer));
  }

  async open(pick) {
    this.pick = pick;
    const found = await this.find(pick).catch((error) => void this.onError(error));
    if (!found?.count || pick !== this.pick) return;
    const [{ id, rival }] = found.runs;
    // A figure of the table always gives the list, or a lone run could not be overruled from here.
    if (found.count === 1 && !pick.column && opens(id)) return rival && compares(id, rival.id) ? compare([id, rival.id]) : openRun(id);
    const count = counted(found.count, "run");
    fill(this.title, found.title, el("span.muted", [count, found.about].filter(Boolean).join(", ")));
    fill(this.problem);
    fill(this.rows);
    this.add(found);
    this.node.showModal();
    this.rows.scrollTop = 0;
  }

  add({ runs, count }) {
    this.rows.append(...runs.map((run) => this.row(run)));
    this.more.hidden = this.rows.children.length >= count || Boolean(embedded);
    if (embedded && runs.length < count) this.rows.append(empty(`The report lists the first ${runs.length}.`));
  }

  attempt(action) {
    fill(this.problem);
    return action().catch((error) => fill(this.problem, `▲ ${error.message}`));
  }

  row(run) {
    const leave = (go) => () => {
      this.node.close();
      return go();
    };
    const overrule = async (mark) => {
      await post("edit", { id: run.id }, { mark });
      await this.onMark();
      const marked = this.row((await this.find({ ...this.pick, run: run.id })).runs[0]);
      row.replaceWith(marked);
      findOne(marked, ".marks button").focus();
    };
    const mark = (text, value) => button(text, () => this.attempt(() => overrule(value)), { class: "quiet" });
    const settle = run.outcome === "unclear" && settleButtons((value) => this.attempt(() => overrule(value)));
    const marks = run.mark === null ? [run.outcome !== "right" && mark("Mark right", true), run.outcome !== "wrong" && mark("Mark wrong", false)] : mark("Clear the mark", null);
    const row = el(
      "div.trial",
      { "data-run": run.id },
      el("div", badge(run)),
      el(
        "div.said",
        opens(run.id) ? button(run.task, leave(() => openRun(run.id)), { class: "link", dir: "auto", title: "Open this run" }) : el("div.link", { dir: "auto" }, run.task),
        el("p.muted", el("bdi", { title: run.answer }, run.answer), run.expected && el("span", " · expected ", el("bdi", run.expected))),
        run.reason && el("div.reason", { dir: "auto" }, run.reason),
      ),
      el("span.muted", run.figure),
      el("div", run.rival && compares(run.id, run.rival.id) && button("Compare", leave(() => compare([run.id, run.rival.id])), { class: "quiet", title: `With a run of ${run.rival.label} that disagrees` })),
      el("div.marks", offers("edit") && (settle || marks)),
    );
    return row;
  }
}
