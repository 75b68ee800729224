// The Your files tab: sets of documents for search, and tables for sql.

import { get, post } from "./api.js";
import { ask, button, el, empty, fill, when, whenShown } from "./dom.js";
import { Sender } from "./dropping.js";

const SENT = "Files are kept on this computer. What an agent reads of them goes to the model that you pick.";
const size = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

class Shelf {
  /** `kind` is "set" or "table". */
  constructor(root, kind, title, about, onChange) {
    Object.assign(this, { root, kind, onChange });
    this.set = kind === "set" && el("input", { value: "My documents", list: "pg-sets", "aria-label": "Name of the set" });
    this.sets = this.set && el("datalist", { id: "pg-sets" });
    const sender = new Sender(["uploads/check", "uploads/add"], onChange, () => this.set && { set: this.set.value });
    Object.assign(this, { chooser: sender.chooser, problems: sender.messages });
    this.chooser.dataset.kind = kind;
    this.table = el("div.scroll");
    this.node = el(
      "section.pane",
      el("header", el("h2", title), el("span.grow"), this.set && [el("span.muted", "into the set"), this.set, this.sets], this.chooser,
        button("Add files", () => this.chooser.click(), { class: "primary" })),
      el("p.muted.about", `${about} ${SENT}`),
      this.problems,
      sender.activity,
      this.table,
    );
    sender.takeDropsOn(this.node);
  }

  show({ uploads, suffixes }) {
    const own = uploads.filter((file) => (file.kind === "table") === (this.kind === "table"));
    this.chooser.accept = suffixes[this.kind].join(",");
    if (this.sets) fill(this.sets, [...new Set(own.map((file) => file.set_name))].map((value) => el("option", { value })));
    const remove = async (file) => {
      const warning = el("p", "Saved runs keep what they read of it, but a new run will not find it.");
      if (await ask(this.root, `Delete ${file.name}?`, warning, "Delete", () => post("uploads/delete", { id: file.id }))) this.onChange();
    };
    const about = (file) => ({ table: file.about, image: "an image" })[file.kind] ?? `${file.passages.toLocaleString("en")} passage${file.passages === 1 ? "" : "s"}`;
    const row = (file) =>
      el(
        "tr",
        this.set && el("td", el("span.tag", file.set_name)),
        el("td.words", el("b", el("bdi", file.name)), el("div.muted", about(file)), file.kind === "document" && file.about && el("p.notice", `▲ ${file.about}`)),
        el("td.muted", size(file.size)),
        el("td.muted", when(file.added)),
        el("td", button("Delete", () => remove(file), { class: "quiet" })),
      );
    fill(this.table, own.length ? el("table", own.map(row)) : empty(`Drop files here, or press Add files: ${suffixes[this.kind].join(" ")}`));
  }
}

export function mount(root) {
  const failure = el("p.notice", { role: "status" });
  const refresh = () =>
    get("uploads").then(
      (view) => {
        failure.remove();
        shelves.forEach((shelf) => shelf.show(view));
      },
      (error) => shelves[0].problems.before(fill(failure, `▲ ${error.message}`)),
    );
  const shelves = [
    new Shelf(root, "set", "Documents and images", "Pick a set under Tools, and search and describe_image use it in place of the samples.", refresh),
    new Shelf(root, "table", "Tables", "Pick one under Tools, and sql queries it. The model is given its columns and a few values.", refresh),
  ];
  fill(root, shelves.map((shelf) => shelf.node));
  whenShown(root, refresh);
}
