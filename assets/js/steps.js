// The trace: nested steps that fold, with a filter.

import { button, el, empty, fill, pane } from "./dom.js";
import { List } from "./list.js";

const SIGNS = { model: "◆", tool: "●", plan: "▤", note: "▤", span: "▾", lookup: "≈", approval: "✎", other: "·" };
const STATES = { failed: "✕", stopped: "■" };

/** What a step's row says, here and in a comparison. */
export function stepLine(row, sign = el("span.sign", { title: row.kind }, SIGNS[row.kind])) {
  sign.style.marginLeft = `${Math.min(row.depth, 8) * 14}px`;
  return el(
    `div.step.${row.kind}.${row.status}`,
    { "data-step": row.number },
    el("span.number", String(row.number)),
    sign,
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
    row.untrusted && el("span.tag", { title: "From outside: the model was told to treat it as data." }, "data"),
    STATES[row.status] && el("span.state", { title: row.status }, STATES[row.status]),
    row.warning && el("span.warning", { title: row.warning }, "▲"),
    el("span.tokens", { title: "Tokens in and out" }, row.tokens),
    el("span.time", row.status === "running" ? "…" : row.time),
  );
}

const folded = (text) => text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "").normalize("NFC");
const withoutSeparators = (text) => text.replace(/(?<=\d)[,.'’_ ](?=\d{3}(?!\d))/g, "");

export class Steps {
  /** `onOthers()` is called to show or hide an imported run's other spans. */
  constructor(onPick, onOthers) {
    this.start = 0;
    this.length = 1;
    this.rows = [];
    this.folded = new Set();
    this.list = new List("Steps", (row) => this.line(row), (i) => onPick(this.list.items[i].number));
    this.filter = el("input", {
      type: "search",
      placeholder: "Filter…",
      title: "Words in a step, or: model, tool, failed, flagged",
      "aria-label": "Filter steps",
      oninput: () => this.render(),
    });
    this.note = el("div");
    const arrow = (text, by, title) =>
      button(text, () => this.list.move(this.list.current + by), { class: "quiet", title, "aria-label": title });
    this.others = button("", onOthers, { class: "link", title: "Requests, wrappers and the like, which are no part of the agent's own work" });
    this.loading = el("span.muted.loading", { role: "status" });
    const head = [el("h2", "Steps"), this.others, this.loading, el("span.grow"), this.filter, arrow("↑", -1, "Previous step"), arrow("↓", 1, "Next step")];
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
    this.rows = rows;
    const times = rows.flatMap((row) => [row.started, row.ended]).filter(Boolean);
    this.start = times.reduce((a, b) => Math.min(a, b), Infinity);
    this.length = times.reduce((a, b) => Math.max(a, b), 0) - this.start || 1;
    this.render();
  }

  /** A step's number, followed by those of the spans around it. */
  chain(number) {
    const chain = [];
    let depth = Infinity;
    for (let i = this.rows.findIndex((row) => row.number === number); i >= 0 && depth > 0; i--) {
      if (this.rows[i].depth >= depth) continue;
      depth = this.rows[i].depth;
      chain.push(this.rows[i].number);
    }
    return chain;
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
    let hiddenBelow = Infinity;
    const shown = this.rows.filter((row) => {
      if (words.length) {
        const text = [row.did, row.result, row.kind, row.status, row.warning, (row.warning || row.finding) && "flagged", row.finding, row.remark];
        const spelt = folded(text.join("\n"));
        const joined = withoutSeparators(spelt);
        return words.every((word) => spelt.includes(word) || joined.includes(withoutSeparators(word)));
      }
      if (row.depth > hiddenBelow) return false;
      hiddenBelow = this.folded.has(row.number) ? row.depth : Infinity;
      return true;
    });
    fill(this.note, !shown.length && empty(words.length ? "No step matches the filter." : "No steps."));
    this.list.show(shown, shown.findIndex((row) => row.number === this.selected));
  }

  line(row) {
    const line = stepLine(row, row.kind === "span" ? this.folder(row) : undefined);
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
