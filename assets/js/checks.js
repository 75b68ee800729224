// A run's checks, with expected and actual arguments side by side, and whether each tool changes things.

import { offers, post } from "./api.js";
import { button, el, fill, scrolling } from "./dom.js";

const SIGNS = { true: ["✓", "passed"], false: ["✕", "failed"], null: ["?", "unclear"] };
const EFFECTS = { reads: "only reads", changes: "changes things", "hands over": "hands over", unknown: "may change things" };

function argumentTable({ arguments: rows, step, problem }) {
  const [expected, actual] = [problem !== "unexpected-call", problem !== "missing-call"];
  const cell = (text) => el("td", text === null ? el("span.muted", "not given") : el("code", text));
  return el(
    "table",
    el("tr", el("td"), expected && el("th", "expected"), actual && el("th", step ? `at step ${step}` : "given")),
    [...rows].sort((one, other) => Number(one.same === true) - Number(other.same === true)).map((row) => el(`tr.${expected && actual && !row.same ? "differs" : ""}`, el("th", row.name), expected && cell(row.expected), actual && cell(row.actual))),
  );
}

export class Checks {
  /** `pick(step)` selects a step, and `onChange(request)` is given the promise of a correction. */
  constructor(pick, onChange) {
    this.pick = pick;
    this.onChange = onChange;
    this.count = el("span.muted.grow");
    this.list = el("div.scroll", scrolling("Checks"));
    this.node = el("section.pane.checks", { hidden: true }, el("header", el("h2", "Checks"), this.count), this.list);
  }

  show(id, { results = [], note = "", tools = [] } = {}) {
    const key = JSON.stringify([id, results, tools]);
    if (key === this.key) return;
    const toolsOpen = id === this.id && this.list.querySelector("details.tools[open]") !== null;
    this.key = key;
    this.id = id;
    this.node.hidden = !results.length;
    fill(this.count, `${results.filter((check) => check.passed).length} of ${results.length} passed. ${note}`);
    const byCalls = tools.length && results.some((check) => check.kind === "changes");
    const toolRow = (tool) => el("div", el("code", tool.name), this.effectOf(tool), el("span.muted", tool.source));
    fill(this.list, results.map((check, place) => this.row(check, place === 0)), byCalls && el("details.tools", { open: toolsOpen }, el("summary.muted", "Which tools change things"), tools.map(toolRow)));
  }

  /** Only the first check that did not pass opens by itself. */
  row(check, first) {
    const [sign, word] = SIGNS[check.passed];
    const step = check.step && button(`step ${check.step}`, () => this.pick(check.step), { class: "link" });
    const title = [el("b", { role: "img", "aria-label": word }, sign), el("bdi.grow", check.title, check.by_model && el("span.muted", " · judged by a model"))];
    const compared = check.problem === "wrong-argument" && check.passed === false;
    const body = [check.reason && !compared && el("p.muted", { dir: "auto" }, check.reason), check.arguments.length && argumentTable(check)].filter(Boolean);
    const told = body.length ? el("details", { open: first && !check.passed }, el("summary", title), body) : el("div.plain", title);
    return el(`div.check.${word}`, told, step);
  }

  effectOf({ name, effect, source, correctable }) {
    if (!(correctable && offers("edit"))) return el("span.muted", { title: source }, EFFECTS[effect]);
    const onchange = ({ target }) => this.onChange(post("tasks/tool-effect", {}, { id: this.id, tool: name, effect: target.value }));
    const options = [...new Set([effect, "reads", "changes"])].map((value) => el("option", { value, selected: value === effect }, EFFECTS[value]));
    return el("select", { onchange, title: source, "aria-label": `What ${name} does` }, options);
  }
}
