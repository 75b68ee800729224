// A virtual list with rows of equal height. Only the rows in view are in the DOM.

import { el, fill } from "./dom.js";

const ROW = 28;
const SPARE = 8;

export class List {
  /**
   * `draw(item, index)` makes a row. `onMove(index)` is called for a click or an arrow key.
   * A `panel` of any height lies open under the current row. A list that stands `aside` another takes the
   * arrow keys only while it has the focus.
   * @param {string} label
   * @param {(item: any, index: number) => HTMLElement} draw
   * @param {(index: number) => unknown} onMove
   * @param {{ panel?: HTMLElement | null, aside?: boolean }} options
   */
  constructor(label, draw, onMove, { panel = null, aside = false } = {}) {
    this.draw = draw;
    this.panel = panel;
    this.items = [];
    this.current = -1;
    // A list box may hold only its options, so a panel stands beside it.
    this.rows = el("div.rows", panel ? { role: "listbox", "aria-label": label } : {});
    this.node = el("div.list", { tabindex: 0, role: panel ? "group" : "listbox", "aria-label": label }, this.rows, panel);
    this.node.addEventListener("scroll", () => this.render());
    new ResizeObserver(() => this.resized()).observe(this.node);
    if (panel) new ResizeObserver(() => this.render()).observe(panel);
    // On press, not on click: a live run redraws its rows between press and release.
    this.node.addEventListener("mousedown", (event) => {
      const row = event.target instanceof Element && event.target.closest("[data-index]");
      if (row && event.button === 0 && !event.defaultPrevented) onMove(Number(row.getAttribute("data-index")));
      if (row) event.preventDefault();
      this.node.focus({ preventScroll: true });
    });
    this.move = (to) => this.items.length && onMove(Math.max(0, Math.min(this.items.length - 1, to)));
    document.addEventListener("keydown", (event) => {
      if (!this.node.clientHeight || !(event.target instanceof Element) || event.target.closest("input, textarea, select, dialog")) return;
      if (event.target !== this.node && (aside || event.target.matches(".list"))) return;
      const jumps = event.target === this.node ? { Home: 0, End: Infinity } : {};
      const to = { ArrowDown: this.current + 1, ArrowUp: this.current - 1, ...jumps }[event.key];
      if (to === undefined) return;
      event.preventDefault();
      this.move(to);
    });
  }

  /**
   * @param {any[]} items
   * @param {number} current
   * @param {((index: number) => number) | null} shift If rows have come or gone, it gives an old index's new one, so what is in view stays there.
   */
  show(items, current, shift = null) {
    const moved = current !== this.current;
    const { scrollTop, clientHeight } = this.node;
    const held = this.current >= 0 && this.top(this.current) < scrollTop + clientHeight && this.top(this.current + 1) > scrollTop;
    const anchor = held ? this.current : this.indexAt(scrollTop);
    const offset = this.top(anchor) - scrollTop;
    this.items = items;
    this.current = current;
    this.size();
    if (shift && shift(anchor) >= 0) this.node.scrollTop = this.top(shift(anchor)) - offset;
    if (moved && !shift) this.reveal();
    else this.render();
  }

  top(index) {
    return index * ROW + (index > this.current ? (this.panel?.offsetHeight ?? 0) : 0);
  }

  indexAt(y) {
    const below = Math.floor((y - (this.panel?.offsetHeight ?? 0)) / ROW);
    return Math.max(below, Math.min(Math.floor(y / ROW), this.current), 0);
  }

  size() {
    if (this.panel) Object.assign(this.panel, { hidden: this.current < 0 }).style.top = `${(this.current + 1) * ROW}px`;
    this.rows.style.height = `${this.top(this.items.length)}px`;
  }

  /** The current row stays in view if it was, and a reader who has scrolled away is left there. */
  resized() {
    const y = this.top(this.current) - this.node.scrollTop;
    if (!this.height || (y >= 0 && y < this.height)) this.reveal();
    else this.render();
    this.height = this.node.clientHeight;
  }

  reveal() {
    const { node } = this;
    this.size();
    if (this.current >= 0 && node.clientHeight) {
      const least = this.top(this.current + 1) + ROW - node.clientHeight;
      node.scrollTop = Math.min(this.top(this.current) - ROW, Math.max(node.scrollTop, least));
    }
    this.render();
  }

  render() {
    this.size();
    const first = Math.max(0, this.indexAt(this.node.scrollTop) - SPARE);
    const count = Math.ceil(this.node.clientHeight / ROW) + 2 * SPARE;
    const tops = Array.from({ length: count }, (_, i) => this.top(first + i));
    const rows = this.items.slice(first, first + count).map((item, i) => {
      const row = this.draw(item, first + i);
      row.classList.add("row");
      row.dataset.index = String(first + i);
      row.setAttribute("role", "option");
      row.setAttribute("aria-selected", String(first + i === this.current));
      row.style.top = `${tops[i]}px`;
      return row;
    });
    fill(this.rows, rows);
  }
}
