// One step in full: its reply or result, exactly what the model saw, and the raw request.

import { get } from "./api.js";
import { button, el, empty, fill, findOne, scrolling } from "./dom.js";

const MAX_OPEN_MESSAGES = 6;

function scores(hits) {
  const names = Object.keys(hits[0].scores);
  const row = (hit) =>
    el(
      `tr.${hit.taken ? "" : "muted"}`,
      el("td", { title: hit.taken ? "Taken" : "Left out" }, hit.taken ? "✓" : "✕"),
      el("td", { dir: "auto" }, hit.text),
      names.map((name) => el("td", hit.scores[name].toFixed(2))),
    );
  return el("table.scores", el("tr", el("th"), el("th", "Best first"), names.map((name) => el("th", name))), hits.map(row));
}

/** The text in pieces, with the terms marked. A number is not marked inside a longer one. */
function marked(text, terms) {
  if (!terms.length) return text;
  const plain = terms.toSorted((a, b) => b.length - a.length).map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = plain.map((term) => `${/^\d/.test(term) ? "(?<!\\d[.,]?)" : ""}${term}${/\d$/.test(term) ? "(?![.,]?\\d)" : ""}`);
  return text.split(new RegExp(`(${pattern.join("|")})`)).map((piece, i) => (i % 2 ? el("mark", piece) : piece));
}

export class Detail {
  /** `actions` are buttons for the header. */
  constructor(onPick, actions = []) {
    this.onPick = onPick;
    this.actions = actions;
    /** @type {{ findings: View[], terms: string[], remark?: string }} */
    this.about = { findings: [], terms: [] };
    this.head = el("header");
    this.prompt = el("div");
    this.body = el("div.scroll", scrolling("The step in full"));
    this.node = el("section.pane.detail", this.head, this.body);
  }

  clear(text) {
    this.wanted = this.shown = null;
    delete this.node.dataset.detail;
    fill(this.head, el("h2", "Detail"));
    fill(this.body, empty(text));
  }

  /** `about` holds the step's findings, a person's remark, and the terms to mark. */
  async show(id, number, about = this.about) {
    const whole = this.wantedMessage != null || this.listed === `${id} ${number}`;
    this.listed = whole && `${id} ${number}`;
    const wanted = (this.wanted = { id, number, whole });
    try {
      const view = await get("step", wanted);
      if (wanted !== this.wanted) return;
      this.about = about;
      if (this.wantedMessage != null) this.raw = false;
      this.draw(wanted, view);
      this.reveal(view);
    } catch (error) {
      if (wanted === this.wanted) this.clear(error.message);
    }
  }

  /** Open, mark and scroll to the message that was clicked on the context map. */
  reveal(view) {
    const source = String(this.wantedMessage);
    this.wantedMessage = null;
    const index = view.seen?.findIndex((item) => (item.items ?? [item]).some((one) => one.source === source)) ?? -1;
    if (index < 0) return;
    const block = this.prompt.children[index + 1];
    if (block instanceof HTMLDetailsElement && view.seen[index].items) {
      block.open = true;
      block.dispatchEvent(new Event("toggle"));
    }
    this.prompt.querySelector(".wanted")?.classList.remove("wanted");
    const message = findOne(this.prompt, `[data-message="${source}"]`);
    message.classList.add("wanted");
    message.scrollIntoView({ block: "nearest" });
  }

  draw(step, view) {
    // A live run asks again and again. Redrawing what has not changed would refold it under the reader.
    const shown = { key: `${step.id} ${step.number}`, view: JSON.stringify(view), seen: JSON.stringify([view.seen, view.size, this.raw, this.about]) };
    const sameStep = shown.key === this.shown?.key;
    if (sameStep && shown.view === this.shown?.view && shown.seen === this.shown?.seen) return;
    if (!sameStep || shown.seen !== this.shown?.seen) this.prompt = el("div", this.promptOf(step, view));
    this.shown = shown;

    const toggle = () => {
      this.raw = !this.raw;
      this.draw(step, view);
    };
    fill(
      this.head,
      el("h2", view.title),
      el("span.grow"),
      (view.raw || view.original) &&
        button("Raw", toggle, { class: "quiet", "aria-pressed": String(Boolean(this.raw)), title: view.original ? "Every attribute, as it was recorded" : "The request as it was sent" }),
      this.actions,
    );
    const top = sameStep ? this.body.scrollTop : 0;
    fill(
      this.body,
      view.facts && el("p.muted.facts", view.facts),
      this.about.remark && el("p.remark", { dir: "auto" }, this.about.remark),
      this.about.findings.length && el("div.flag", [...new Set(this.about.findings.map(({ label }) => label))].map((label) => this.evidence(label, view.number))),
      view.flags.map((flag) => el("p.flag", `▲ ${flag}`)),
      view.screenshot && el("img.screenshot", { src: view.screenshot, alt: "A screenshot of the page after this step" }),
      view.blocks.map((block) => [
        el("h3", block.title),
        el(`div.block.${block.title === "Error" ? "error" : "own"}`, this.text(step, block)),
      ]),
      view.hits?.length && scores(view.hits),
      view.waiting && el("p.muted", view.waiting),
      this.prompt,
    );
    this.body.scrollTop = top;
    this.node.dataset.detail = view.number;
  }

  /** What the findings of one kind rest on in other steps. */
  evidence(label, number) {
    const evidence = this.about.findings.flatMap((finding) => (finding.label === label ? finding.evidence : []));
    const quote = ({ step, text }) => button([`step ${step}: `, el("mark", text)], () => this.onPick(step), { class: "link" });
    return el("p", `⚑ ${label}`, evidence.filter(({ step }) => step !== number).map(quote));
  }

  promptOf(step, view) {
    if (view.original ? this.raw || view.kind === "other" : this.raw && view.raw) {
      const [title, source] = view.original ? ["As it was recorded", "original"] : ["Raw request", "raw"];
      return [el("h3", title), el("div.block.raw", this.text(step, { text: "", source, next: 0 }))];
    }
    if (!view.seen) return [];
    const dropped = view.seen.filter((item) => item.part === "dropped").length;
    const reveal = () => findOne(this.prompt, ".dropped").scrollIntoView({ block: "nearest" });
    const link = dropped > 0 && button("↓ What was left out", reveal, { class: "link" });
    return [el("h3", "What the model saw", link, el("span.muted", view.size)), view.seen.map((item) => this.message(step, view, item))];
  }

  message(step, view, item) {
    const label = item.step
      ? button(item.label, () => this.onPick(item.step), { class: "label link", title: `Go to step ${item.step}` })
      : el("span.label", item.label);
    const tokens = el("span.tokens", `${view.estimated ? "≈" : ""}${Math.round(item.tokens * view.scale).toLocaleString("en")}`);
    if (!item.items) return el(`div.block.message.${item.part}`, { "data-message": item.source }, label, this.text(step, item), tokens);
    if (item.unlisted) {
      const list = () => {
        this.listed = `${step.id} ${step.number}`;
        this.show(step.id, step.number);
      };
      return el("div.block.message.dropped", label, el("span.text", item.text, " ", button("List them", list, { class: "link" })), tokens);
    }
    const inner = el("div");
    const ontoggle = () => inner.firstChild || fill(inner, item.items.map((one) => this.message(step, view, one)));
    const open = item.part === "dropped" && item.items.length <= MAX_OPEN_MESSAGES;
    if (open) ontoggle();
    return el(`details.block.${item.part}`, { open, ontoggle }, el("summary.message", label, el("span.text", item.text), tokens), inner);
  }

  /** A text, with a button that fetches more of it while there is more. */
  text(step, { text, source, next }) {
    const { terms } = this.about;
    const node = el("div.text", { dir: "auto" }, marked(text, terms));
    const more = button("… show more", load, { class: "link more" });
    async function load() {
      more.disabled = true;
      try {
        const piece = await get("text", { id: step.id, number: step.number, source, offset: next });
        more.before(el("span", marked(piece.text, terms)));
        next = piece.next;
        if (next === null) more.remove();
        else more.textContent = `… show more (${(piece.length - next).toLocaleString("en")} characters left)`;
      } catch (error) {
        more.textContent = `${error.message} Try again`;
      }
      more.disabled = false;
    }
    if (next !== null) node.append(more);
    if (next === 0) load();
    return node;
  }
}
