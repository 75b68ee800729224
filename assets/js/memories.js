// The Long-term memory screen: a collection's facts and episodes.

import { get, post } from "./api.js";
import { openRun } from "./bus.js";
import { ask, button, el, empty, fill, when, whenShown } from "./dom.js";

const KINDS = { "": "Facts and episodes", fact: "Facts", episode: "Episodes" };
const NOTHING = "Nothing is stored yet. Add a fact here, give a run the remember tool, or tick a box under “Long-term memory” in the form.";
const options = (choices) => Object.entries(choices).map(([value, text]) => el("option", { value }, text));

class Memories {
  constructor(root) {
    this.root = root;
    this.query = { collection: "", kind: "", search: "", offset: 0 };
    const changes = (key) => (event) => this.change({ [key]: event.target.value });
    this.collections = el("select", { "aria-label": "Collection", onchange: changes("collection") });
    this.notice = el("div", { role: "status" });
    this.table = el("div.scroll");
    this.pages = el("footer");
    const head = el(
      "header",
      this.collections,
      el("select", { "aria-label": "Kind", onchange: changes("kind") }, options(KINDS)),
      el("input", { type: "search", placeholder: "Search", "aria-label": "Search memories", oninput: changes("search") }),
      el("span.grow"),
      this.action("Add a fact", () => this.write(), { class: "primary" }),
    );
    fill(root, el("section.pane", head, this.notice, this.table, this.pages));
  }

  change(changes) {
    Object.assign(this.query, { offset: 0 }, changes);
    this.refresh();
  }

  async refresh() {
    const turn = (this.turn = {});
    const view = await get("memories", this.query).catch((error) => void this.say(`▲ ${error.message}`));
    if (!view || turn !== this.turn) return;
    if (!view.entries.length && this.query.offset) return this.change({});
    this.query.collection = view.collection;
    this.download = view.download;
    const counts = Object.entries({ [view.collection]: 0, ...view.collections });
    fill(this.collections, counts.map(([value, count]) => el("option", { value }, `${value} (${count.toLocaleString("en")})`)));
    this.collections.value = view.collection;
    const head = el("tr", ["Kind", "Key or task", "Text", "Written", "By", "Uses", "Last used by", ""].map((text) => el("th", text)));
    const none = this.query.search || this.query.kind ? "No entry matches." : NOTHING;
    fill(this.table, view.count ? el("table", head, view.entries.map((entry) => this.row(entry))) : empty(none));
    const { offset } = this.query;
    const page = (text, to) => button(text, () => this.change({ offset: to }), { disabled: to < 0 || to >= view.count });
    fill(
      this.pages,
      el("span.muted.grow", `A collection keeps ${view.cap.toLocaleString("en")} of each kind. Past that, the least used expires.`),
      view.count && el("span.muted", `${offset + 1} to ${offset + view.entries.length} of ${view.count.toLocaleString("en")}`),
      view.count > view.page && [page("Previous", offset - view.page), page("Next", offset + view.page)],
    );
  }

  say(text) {
    fill(this.notice, text && el("p.notice", text));
  }

  action(text, work, attributes = { class: "quiet" }) {
    const onclick = async () => {
      this.say("");
      await work().catch((error) => this.say(`▲ ${error.message}`));
      this.refresh();
    };
    return button(text, onclick, attributes);
  }

  row(entry) {
    const link = (id) => button(id.slice(0, 6), () => openRun(id), { class: "link", title: "Open this run" });
    return el(
      "tr",
      { "data-memory": entry.id },
      el("td", el("span.tag", entry.kind)),
      el("td.words", { dir: "auto" }, entry.key),
      el("td.words", { dir: "auto" }, entry.text),
      el("td", when(entry.written)),
      el("td", entry.source_run ? link(entry.source_run) : "you"),
      el("td", String(entry.uses)),
      el("td", entry.used_by.map(link)),
      el("td", this.action("Edit", () => this.write(entry)), this.action("Delete", () => this.remove(entry))),
    );
  }

  write(entry = { collection: this.query.collection || "default" }) {
    const input = (name) => el("input", { name, value: entry[name], required: true, autocomplete: "off" });
    const fields = [
      !entry.id && el("label", "Collection", input("collection")),
      el("label", entry.kind === "episode" ? "Task" : "Key", input("key")),
      el("label", "Text", el("textarea", { name: "text", rows: 4, required: true }, entry.text)),
      this.download && el("p.muted", `Saving downloads the embedding model, once: ${this.download}.`),
    ];
    const save = (values) => (entry.id ? post("memories/edit", { id: entry.id }, values) : this.add(values));
    return ask(this.root, entry.id ? "Edit the entry" : "Add a fact", fields, "Save", save);
  }

  async add(values) {
    const { collection, taken } = await post("memories/add", {}, values);
    if (taken) {
      const body = [el("p", "A fact has this key already:"), el("p.muted", { dir: "auto" }, taken)];
      const replace = () => post("memories/add", { replace: true }, values);
      if (!(await ask(this.root, `Replace “${values.key}”?`, body, "Replace", replace))) throw new Error("Give it another key, to keep both.");
    }
    this.query.collection = collection;
  }

  remove(entry) {
    const body = [el("ul", el("li", entry.key)), el("p", "This cannot be undone.")];
    return ask(this.root, `Delete this ${entry.kind}?`, body, "Delete", () => post("memories/delete", { id: entry.id }));
  }
}

export function mount(root) {
  const memories = new Memories(root);
  whenShown(root, () => {
    memories.say("");
    memories.refresh();
  });
}
