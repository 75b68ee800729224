// The trace: nested steps that fold, with a filter.

import { button, el, empty, fill, pane } from "./dom.js";
import { dropdown } from "./dropdown.js";
import { List } from "./list.js";

const SIGNS = { model: "◆", tool: "●", plan: "▤", note: "▤", span: "▾", lookup: "≈", approval: "✎", other: "·", user: "›" };
const STATES = { failed: "✕", stopped: "■" };
const KEY = [
  [SIGNS.user, "what the user said"],
  [SIGNS.model, "a model call"],
  [SIGNS.tool, "a tool call"],
  [SIGNS.plan, "a plan, or a decision of the strategy"],
  [SIGNS.span, "a branch, such as a subtask; click to fold it"],
  [SIGNS.approval, "a person's approval"],
  [SIGNS.lookup, "a search of memory; before a number, an estimate"],
  [SIGNS.other, "another span of an imported run"],
  ["⚑", "a finding: something went wrong here"],
  ["▲", "a warning: a retry, an unusable reply or a trimmed prompt"],
  [STATES.failed, "failed"],
  [STATES.stopped, "stopped"],
  ["↺", "reused from an earlier run, and not paid for again"],
  ["+", "after a total: some calls were not counted"],
  ["in, out", "tokens in the prompt, and in the reply"],
  [el("span.when", el("i", { style: "left: 30%; width: 35%" })), "when in the run the step ran"],
];

/** The button that explains the signs in a list of steps. */
export function stepKey() {
  const entry = (/** @type {any[]} */ [sign, meaning]) => [el("dt", typeof sign === "string" ? sign : sign.cloneNode(true)), el("dd", meaning)];
  return dropdown("Key", el("dl.key", KEY.map(entry)), { class: "quiet" });
}

/** What a step's row says, here and in a comparison. */
export function stepLine(row, sign = el("span.sign", { title: row.kind }, SIGNS[row.kind])) {
  sign.style.marginLeft = `${Math.min(row.depth, 8) * 14}px`;
  return el(
    `div.step.${row.kind}.${row.status}`,
    { "data-step": row.number },
    el("span.number", String(row.number)),
    sign,
    row.branch && el("bdi.tag.branch", { title: `Part of ${row.branch}` }, row.branch),
    row.parallel && el("span.tag.branch", { title: "Under way together with the calls next to it" }, row.parallel),
    el(
      "span.what",
      { title: [row.did, row.result].filter(Boolean).join(" → ") },
      el("bdi.did", row.did),
      row.result && el("span.result", " → ", el("bdi", row.result)),
    ),
    row.finding && el("span.found", { title: row.finding }, "⚑"),
    row.remark && el("span.remark", { title: row.remark }, "note"),
    row.edited && el("span.tag", "edited"),
    row.reused && el("span.reused", { title: "Reused: not paid for or run again" }, "↺"),
    row.untrusted && el("span.tag", { title: "From outside: the model was told to treat it as data." }, "untrusted"),
    STATES[row.status] && el("span.state", { title: row.status }, STATES[row.status]),
    row.warning && el("span.warning", { title: row.warning }, "▲"),
    el("span.tokens", { title: "Tokens in and out" }, row.tokens),
    el("span.time", row.status === "running" ? "…" : row.time),
  );
}

const folded = (text) => text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "").normalize("NFC");
const withoutSeparators = (text) => text.replace(/(?<=\d)[,.'’_ ](?=\d{3}(?!\d))/g, "");

/** Takes rows in tree order. Each gets its `parent` row, and `apart` is set on a span whose steps took turns with others. */
function linked(rows) {
  const path = [];
  return rows.map((source, index) => {
    path.length = Math.min(path.length, source.depth);
    const row = { ...source, index, parent: path.at(-1), last: source.number, apart: false };
    for (const span of path) {
      span.last = Math.max(span.last, row.number);
      span.apart = span.last - span.number > index - span.index;
    }
    path.push(row);
    return row;
  });
}

/** The row, and then the spans around it. */
const lineage = (row) => (row ? [row, ...lineage(row.parent)] : []);

/** A span's title is its name, and then perhaps " · " and its task. Only a round's name comes last. */
const shortName = ({ did }) => did.split(" · ")[/^Round \d+ · /.test(did) ? 1 : 0];

export class Steps {
  /** `onOthers()` is called to show or hide an imported run's other spans. */
  constructor(onPick, onOthers) {
    this.start = 0;
    this.length = 1;
    this.rows = [];
    this.folded = new Set();
    this.list = new List("Steps", (row) => this.line(row), (i) => onPick(this.list.items[i].number));
    // A user's message opens the step after it, so the arrow keys pass over it.
    const { move } = this.list;
    this.list.move = (to) => move(this.list.items[to]?.kind === "said" ? to + (to < this.list.current ? -1 : 1) : to);
    this.filter = el("input", {
      type: "search",
      placeholder: "Filter…",
      title: "Words in a step, or: model, tool, failed, flagged",
      "aria-label": "Filter steps",
      oninput: () => this.render(),
    });
    this.note = el("div");
    this.grouped = false;
    const regroup = () => {
      this.grouped = !this.grouped;
      this.render();
    };
    this.grouping = button("By branch", regroup, { class: "quiet", title: "Branches ran side by side. Keep each one's steps together" });
    this.others = button("", onOthers, { class: "link", title: "Requests, wrappers and the like, which are no part of the agent's own work" });
    this.loading = el("span.muted.loading", { role: "status" });
    const head = [el("h2", "Steps"), this.others, this.loading, el("span.grow"), this.grouping, this.filter, stepKey()];
    this.node = pane("steps", head, this.note, this.list.node);
  }

  reset() {
    this.folded.clear();
    this.filter.value = "";
    this.selected = null;
  }

  /** `loading` says that these are not yet all the rows. */
  show(rows, others = 0, unfolded = false, loading = "") {
    fill(this.loading, loading);
    fill(this.others, `${unfolded ? "Hide" : "Show"} ${others.toLocaleString("en")} other span${others === 1 ? "" : "s"}`).hidden = !others;
    this.rows = linked(rows);
    // Other spans are numbered after all the rest, so only the tree shows where they belong.
    this.inOrder = unfolded || rows.every((row, i) => !i || rows[i - 1].number < row.number) ? null : this.rows.toSorted((a, b) => a.number - b.number);
    this.grouping.hidden = !this.inOrder;
    const times = rows.flatMap((row) => [row.started, row.ended]).filter(Boolean);
    this.start = times.reduce((a, b) => Math.min(a, b), Infinity);
    this.length = times.reduce((a, b) => Math.max(a, b), 0) - this.start || 1;
    this.render();
  }

  /** A step's number, followed by those of the spans around it. */
  chain(number) {
    return lineage(this.rows.find((row) => row.number === number)).map((row) => row.number);
  }

  select(number) {
    const chain = this.chain(number);
    if (number !== this.selected) chain.slice(1).forEach((span) => this.folded.delete(span));
    this.selected = number;
    this.render();
    return chain;
  }

  render() {
    const words = folded(this.filter.value).split(/\s+/).filter(Boolean);
    this.grouping.setAttribute("aria-pressed", String(this.grouped));
    const withSaid = (row) => (row.said ? [{ kind: "said", number: row.number, did: row.said, parent: row.parent }, row] : row);
    const shown = ((!this.grouped && this.inOrder) || this.rows).flatMap(withSaid).filter((row) => {
      if (words.length) {
        const text = [row.did, row.result, row.kind, row.status, row.warning, (row.warning || row.finding) && "flagged", row.finding, row.remark];
        const spelt = folded(text.join("\n"));
        const joined = withoutSeparators(spelt);
        return words.every((word) => spelt.includes(word) || joined.includes(withoutSeparators(word)));
      }
      return !(this.folded.size && lineage(row.parent).some((span) => this.folded.has(span.number)));
    });
    fill(this.note, !shown.length && empty(words.length ? "No step matches the filter." : "No steps."));
    this.list.show(shown, shown.findLastIndex((row) => row.number === this.selected));
  }

  line(row) {
    if (row.kind === "said") return el("div.step.user", el("span.number"), el("span.sign", { title: "user" }, SIGNS.user), el("span.what", { title: row.did }, el("bdi.did", row.did)));
    const branch = this.inOrder && !this.grouped && lineage(row.parent).find((span) => span.apart);
    const line = stepLine({ ...row, branch: branch && shortName(branch) }, row.kind === "span" ? this.folder(row) : undefined);
    if (!row.started) return line;
    const bar = el("i");
    const from = (row.started - this.start) / this.length;
    bar.style.left = `${Math.min(from, 0.92) * 100}%`;
    const open = row.status === "running" ? 1 - from : 0;
    bar.style.width = `${(row.ended ? (row.ended - row.started) / this.length : open) * 100}%`;
    line.append(el("span.when", { title: "When it ran" }, bar));
    return line;
  }

  folder({ number }) {
    const folded = this.folded.has(number);
    const onmousedown = (event) => {
      event.preventDefault();
      this.folded[folded ? "delete" : "add"](number);
      this.render();
    };
    return el("span.sign.fold", { onmousedown, title: folded ? "Unfold" : "Fold" }, folded ? "▸" : "▾");
  }
}
