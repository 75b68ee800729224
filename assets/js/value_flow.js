// The panel Follow a value: where a value appeared, which calls saw it, where it left the context, and where it was used.

import { get } from "./api.js";
import { button, el, fill } from "./dom.js";
import { List } from "./list.js";
import { marked } from "./marks.js";

const MAX_VALUE_CHARACTERS = 300; // As in playground/ui/routes/runs.py.
const TYPING_MS = 200;
const HINT = "Type a number or some words, or select them in a step's detail or in the answer.";

const line = (row) =>
  el(
    `div.event.${row.kind}`,
    el("span.number", { title: `Step ${row.steps.slice(0, 100).join(", ")}` }, row.numbers),
    el("span.sign", row.sign),
    el("span.what", { title: row.what }, row.what),
    el("bdi.snippet", marked(row.snippet)),
  );

export class Follow {
  /** `onPick(step, position)`. The spellings found go to the root, as the detail of a "follow" event. */
  constructor(root, onPick) {
    this.root = root;
    this.rows = [];
    this.steps = [];
    this.spellings = "[]";
    const oninput = () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(() => this.load(this.id), TYPING_MS);
    };
    this.input = el("input", { type: "search", placeholder: "4,210 or Arden", "aria-label": "Value to follow", maxlength: MAX_VALUE_CHARACTERS, oninput });
    this.story = el("p.story", { role: "status" });
    const pick = (index) => {
      this.picked = index;
      onPick(this.rows[index].steps[0], this.rows[index].position);
      this.select(this.rows[index].steps.slice(0, 1));
    };
    this.list = new List("Where the value is", line, pick, { aside: true });
    this.nodes = el("div.following", el("header", this.input, this.story), this.list.node);
  }

  enter() {
    if (!this.input.value) this.input.focus();
  }

  leave() {
    clearTimeout(this.typing);
    this.turn = null;
    this.announce([]);
  }

  async load(id) {
    const turn = (this.turn = {});
    const value = this.input.value.trim();
    this.id = id;
    const view = value ? await get("follow", { id, value }).catch((error) => ({ story: error.message })) : { story: HINT };
    if (turn !== this.turn) return;
    if (`${id} ${value}` !== this.shown) this.list.node.scrollTop = 0;
    this.shown = `${id} ${value}`;
    this.rows = view.rows ?? [];
    fill(this.story, view.story).classList.toggle("muted", !value);
    this.list.show(this.rows, this.current(), () => -1);
    this.announce(view.spellings ?? []);
  }

  select(steps) {
    this.steps = steps;
    this.list.show(this.rows, this.current());
  }

  /** A step can have several lines. The one that was clicked keeps the selection. */
  current() {
    const holds = (row) => row?.steps.includes(this.steps[0]);
    return holds(this.rows[this.picked]) ? this.picked : this.rows.findIndex(holds);
  }

  announce(spellings) {
    if (JSON.stringify(spellings) === this.spellings) return;
    this.spellings = JSON.stringify(spellings);
    this.root.dispatchEvent(new CustomEvent("follow", { detail: spellings }));
  }
}

/** A button beside whatever is selected in the detail pane or the answer. */
export function offerToFollow(root, onFollow) {
  const selected = () => String(getSelection()).trim().replace(/\s+/g, " ");
  const follow = () => {
    const value = selected();
    getSelection()?.removeAllRanges();
    onFollow(value);
  };
  // A press would end the selection before the click.
  const offer = button("Follow", follow, { class: "primary follow-offer", title: "Follow this value", onmousedown: (event) => event.preventDefault() });
  let dragging = false;
  const place = () => {
    const selection = getSelection();
    const range = !dragging && selection?.rangeCount && selection.getRangeAt(0);
    const source = range && !range.collapsed && range.startContainer.parentElement?.closest(".detail .scroll, [data-answer]");
    if (!source || !root.contains(source) || !selected() || selected().length > MAX_VALUE_CHARACTERS) return offer.remove();
    const [box, bounds] = [range.getClientRects()[0], source.getBoundingClientRect()];
    if (!box || box.bottom < bounds.top || box.top > bounds.bottom) return offer.remove();
    Object.assign(offer.style, { left: `${Math.min(box.left, innerWidth - 80)}px`, top: `${box.top - 26}px` });
    if (!offer.isConnected) root.append(offer);
  };
  const drag = (event) => {
    dragging = event.type === "mousedown" && event.target !== offer;
    if (event.target !== offer) place();
  };
  for (const name of ["mousedown", "mouseup"]) document.addEventListener(name, drag);
  document.addEventListener("selectionchange", place);
  document.addEventListener("scroll", place, true);
}
