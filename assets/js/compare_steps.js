// The aligned steps of a comparison. The selected row lies open, with its words and prompts compared.

import { get } from "./api.js";
import { openRun } from "./bus.js";
import { button, el, fill, findOne, pane } from "./dom.js";
import { List } from "./list.js";
import { marked } from "./marks.js";
import { stepKey, stepLine } from "./steps.js";

const SIGNS = { "≠": "the steps differ", "+": "A has no such step", "−": "A has this step and another run lacks it", "…": "not known yet" };

/** A row is known by each of its steps, since a live run can change which of them belong together. */
const keysOf = (row) => row.cells.flatMap((cell, side) => (cell ? [`${side} ${cell.number}`] : []));

const sides = (cells, between = (_side) => el("span.gutter")) => cells.map((cell, side) => [side > 0 && between(side), cell]);

function textLine(line) {
  if (line.cells) {
    const block = (cell) => el(`div.block.${cell.part}`, el("b.label", cell.label), el("div.text", { dir: "auto" }, marked(cell.pieces)));
    return el("div.sides", sides(line.cells.map((cell, side) => el(`div.side.run-${side}`, cell && block(cell)))));
  }
  return line.lines ? el("details", el("summary.same", line.fold), line.lines.map(textLine)) : el("p.same", line.fold);
}

export class AlignedSteps {
  /** `onSelect(steps)` gets, for each run, the selected step's number and then its span's. */
  constructor(onSelect) {
    this.indices = new Map();
    this.kept = new Set();
    this.onSelect = onSelect;
    this.panel = el("div.opened");
    this.list = new List("Steps, aligned", (item) => this.line(item), (index) => this.move(index), { panel: this.panel });
    this.list.node.addEventListener("wheel", () => (this.reading = true), { passive: true });
    this.list.node.addEventListener("mousedown", () => (this.reading = true));
    this.position = el("span.muted.grow", { role: "status" });
    this.key = el("p.muted.signs");
    this.jumps = [button("↑ Previous", () => this.jump(-1)), button("↓ Next", () => this.jump(1))];
    this.node = pane("steps", [el("h2", "Steps, aligned"), this.position, this.jumps, stepKey()], this.list.node, this.key);
    this.reset();
  }

  reset() {
    this.picked = null;
    this.selected = null;
    this.reading = false;
    this.kept = new Set();
    this.opened = null;
    this.view = null;
    this.list.show([], -1);
  }

  /** Until a row is picked, the selection is on the first difference or, with none yet, on what comes next. */
  show(view) {
    this.view = view;
    this.indices = new Map(view.rows.flatMap((row, index) => keysOf(row).map((key) => [key, index])));
    const signs = new Map(view.rows.filter((row) => row.sign).map((row) => [row.sign, SIGNS[row.sign]]));
    fill(this.key, [...signs].map(([sign, meaning]) => el("span", el("b", sign), ` ${meaning}`)));
    const first = view.differences[0] ?? view.rows.findIndex((row) => row.state === "pending");
    const index = this.indices.get(this.picked) ?? first;
    const stays = this.indices.get(this.selected) === index || (this.reading && !view.differences.length);
    this.select(index, !stays && !this.picked);
  }

  pick(index) {
    if (!this.view.rows[index]) return;
    this.picked = keysOf(this.view.rows[index])[0];
    this.reading = true;
    this.select(index, true);
  }

  pickStep(side, number) {
    this.pick(this.indices.get(`${side} ${number}`));
  }

  /** The arrow keys go into a fold a row at a time. */
  move(at) {
    const { index, count = 1 } = this.list.items[at];
    this.pick(at < this.list.current ? index + count - 1 : index);
  }

  beyond(by) {
    return this.view.differences.filter((index) => (index - this.index) * by > 0).at(by > 0 ? 0 : -1);
  }

  jump(by) {
    this.pick(this.beyond(by));
  }

  select(index, reveal) {
    const { rows, runs, differences, live } = this.view;
    const row = rows[index];
    this.index = index;
    this.selected = row && keysOf(row)[0];
    this.arrange();
    if (reveal) this.list.reveal();
    this.open(row, reveal);
    this.jumps.forEach((node, i) => (node.disabled = this.beyond(i ? 1 : -1) === undefined));
    const nth = row?.state === "differs" ? differences.findLastIndex((start) => start <= index) + 1 : 0;
    const first = rows[differences[0]]?.cells.find(Boolean).number;
    const count = nth ? `${nth} of ${differences.length}` : `${differences.length} in all`;
    fill(this.position, first ? `first difference at step ${first} · ${count}` : live ? "no difference" : "the steps are the same", live && " so far");
    const chain = (side, cell = row?.cells[side]) => {
      const around = cell && rows.slice(0, index).findLast((other) => other.cells[side]?.depth < cell.depth);
      return [cell?.number, around?.cells[side].number];
    };
    this.onSelect(runs.map((_, side) => chain(side)));
  }

  arrange() {
    const items = [];
    const places = this.view.rows.map((row, index) => {
      const key = keysOf(row)[0];
      if (!row.folds || index === this.index || this.kept.has(key)) items.push({ index, key, row });
      else if (items.at(-1)?.count) items.at(-1).count++;
      else items.push({ index, key, count: 1 });
      return items.length - 1;
    });
    const before = this.list.items;
    this.list.show(items, places[this.index] ?? -1, (at) => places[this.indices.get(before[at]?.key)]);
  }

  line({ row, key, index, count }) {
    if (!row) {
      const onmousedown = (event) => {
        event.preventDefault();
        for (const hidden of this.view.rows.slice(index, index + count)) this.kept.add(keysOf(hidden)[0]);
        const { scrollTop } = this.list.node;
        this.arrange();
        this.list.node.scrollTop = scrollTop;
      };
      return el("div.same.fold", { onmousedown }, `▸ ${count.toLocaleString("en")} identical step${count > 1 ? "s" : ""}`);
    }
    // What has been in view is never folded again, except while a fork is still catching up with its parent.
    if (this.reading || this.view.differences.length) this.kept.add(key);
    const step = (cell, side) => {
      const node = cell ? stepLine(cell) : el("div.step", row.awaited[side] && el("span.muted.awaited", "not yet"));
      if (cell?.did_pieces) fill(findOne(node, ".did"), marked(cell.did_pieces));
      if (cell?.result_pieces && cell.result) fill(findOne(node, ".result bdi"), marked(cell.result_pieces));
      if (row.tag && side === 1) findOne(node, ".what").after(el("span.tag", { title: row.meaning }, row.tag));
      node.classList.add("side", `run-${side}`);
      return node;
    };
    const sign = (side) => el("span.gutter", { title: row.meaning }, side === 1 && row.sign);
    return el(`div.sides.pair.${row.state}.${{ "+": "added", "−": "removed" }[row.sign] ?? ""}`, sides(row.cells.map(step), sign));
  }

  /** Asked for again only if the row has changed, and drawn again only if its texts have, so folds stay open. */
  async open(row, reveal) {
    if (!row) return (this.opened = null);
    const { runs, version } = this.view;
    const query = { ids: runs.map((run) => run.id), numbers: row.cells.map((cell) => cell?.number ?? 0) };
    const key = JSON.stringify([query, row.cells.map((cell) => (cell?.status === "running" ? version : cell?.status))]);
    if (key === this.opened) return;
    this.opened = key;
    this.toReveal ||= reveal;
    if (reveal) this.panel.setAttribute("aria-busy", "true");
    const { lines } = await get("compare-step", query).catch((error) => ({ lines: [{ fold: error.message }] }));
    if (key !== this.opened) return;
    const link = (cell, side) => {
      const open = () => openRun(runs[side].id, { step: cell.number });
      return el("div.side", cell && button(`Open step ${cell.number} of ${runs[side].letter}`, open, { class: "link" }));
    };
    const wanted = [...lines.map((line) => [line, () => textLine(line)]), [query, () => el("div.sides.links", sides(row.cells.map(link)))]];
    const old = /** @type {(Element & { drawn?: string })[]} */ ([...this.panel.children]);
    const nodes = wanted.map(([data, draw]) => {
      const drawn = JSON.stringify([this.selected, data]);
      const at = old.findIndex((node) => node.drawn === drawn);
      return at < 0 ? Object.assign(draw(), { drawn }) : old.splice(at, 1)[0];
    });
    for (const node of old) node.remove();
    nodes.forEach((node, i) => node === this.panel.children[i] || this.panel.insertBefore(node, this.panel.children[i]));
    this.panel.removeAttribute("aria-busy");
    if (this.toReveal) this.list.reveal();
    this.toReveal = false;
  }
}
