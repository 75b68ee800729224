// The Your files screen: sets of documents for search, and tables for sql.

import { linkTo } from "./address.js";
import { get, post } from "./api.js";
import { useUpload } from "./bus.js";
import { ask, button, el, empty, fill, findOne, scrolling, when, whenShown } from "./dom.js";
import { Sender } from "./file_drop.js";
import { Questions } from "./questions.js";

const SENT = "Files are kept on this computer. What an agent reads of them goes to the model that you pick.";
const size = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

const tablePreview = ({ name, size, columns, rows }) => [
  el("p", el("b", name), ` has ${size.toLocaleString("en")} row${size === 1 ? "" : "s"}.`),
  el(
    "div.task-table",
    scrolling(`The first rows of ${name}`),
    el("table", el("thead", el("tr", columns.map(([label, type]) => el("th", label, el("div.muted", type))))), el("tbody", rows.map((row) => el("tr", row.map((cell) => el("td", { dir: "auto" }, cell)))))),
  ),
];

/** Shows a file's questions and what their answers make of it. Resolves to what was then stored, if anything. */
async function confirmReading(root, name, first, send) {
  let asked = 0;
  let stored = null;
  const preview = el("div.table-preview", { role: "status" });
  const show = (review) => {
    if (review.questions) questions.show(review);
    fill(preview, review.problem ? el("p.muted", review.problem) : review.tables.map(tablePreview));
  };
  const questions = new Questions(async () => {
    const mine = ++asked;
    findOne(preview.parentNode, "footer .problem").replaceChildren(); // It was about an earlier try at adding.
    const { review } = await send({ assume: questions.assume }).catch((error) => ({ review: { problem: error.message } }));
    if (mine === asked && review) show(review);
  });
  const store = async () => {
    asked++;
    const reply = await send({ assume: questions.assume, preview: false });
    const { review } = reply;
    stored = reply.stored;
    if (!review) return;
    show(review);
    throw new Error(review.problem);
  };
  show(first);
  await ask(root, `Add ${name}`, [questions.node, preview], "Add", store);
  return stored;
}

class UploadList {
  /** `kind` is "set" or "table". */
  constructor(root, kind, title, about, onChange) {
    this.root = root;
    this.kind = kind;
    this.title = title;
    this.onChange = onChange;
    this.set = kind === "set" && el("input", { value: "My documents", list: "pg-sets", "aria-label": "Name of the set" });
    this.sets = this.set && el("datalist", { id: "pg-sets" });
    const onSent = async (reply, send, file) => {
      const stored = reply?.review ? await confirmReading(root, file.name, reply.review, send) : reply?.stored;
      if (stored) this.pickInForm(stored);
      else if (reply) this.problems.append(el("p.notice", `▲ ${file.name} was not added.`));
      onChange();
    };
    const sender = new Sender(["uploads/check", "uploads/add"], onSent, () => ({ preview: true, ...(this.set && { set: this.set.value }) }));
    this.sender = sender;
    this.suffixes = [];
    this.picked = el("div", { role: "status" });
    this.chooser = sender.chooser;
    this.problems = sender.messages;
    this.chooser.dataset.kind = kind;
    this.table = el("div.scroll");
    this.node = el(
      "section.pane",
      el("header", el("h2", title), el("span.grow"), this.set && [el("span.muted", "into the set"), this.set, this.sets], this.chooser,
        button("Add files", () => this.chooser.click(), { class: "primary" })),
      el("p.muted.about", `${about} ${SENT}`),
      this.problems,
      sender.activity,
      this.picked,
      this.table,
    );
    sender.takeDropsOn(this.node);
  }

  reads(file) {
    return this.suffixes.some((suffix) => file.name.toLowerCase().endsWith(suffix));
  }

  /** Adds files, but hands to the other list those that only it can read. */
  receive(files, other) {
    const theirs = files.filter((file) => other.reads(file) && !this.reads(file));
    fill(this.picked);
    this.sender.add(files.filter((file) => !theirs.includes(file)));
    if (!theirs.length) return;
    other.sender.add(theirs);
    const names = new Intl.ListFormat("en").format(theirs.map((file) => file.name));
    this.problems.append(el("p.notice.activity", `${names} ${theirs.length > 1 ? "belong" : "belongs"} under ${other.title}, and went there.`));
  }

  pickInForm(stored) {
    useUpload(stored);
    fill(this.picked, el("p.notice.activity", el("span.grow", el("bdi", stored.name), " is now selected in the form."), el("a", { href: linkTo("playground") }, "Ask about it")));
  }

  show({ uploads, suffixes }) {
    const own = uploads.filter((file) => (file.kind === "table") === (this.kind === "table"));
    this.suffixes = suffixes[this.kind];
    this.chooser.accept = Object.values(suffixes).flat().join(",");
    if (this.sets) fill(this.sets, [...new Set(own.map((file) => file.set_name))].map((value) => el("option", { value })));
    const remove = async (file) => {
      const warning = el("p", "Saved runs keep what they read of it, but a new run will not find it.");
      if (await ask(this.root, `Delete ${file.name}?`, warning, "Delete", () => post("uploads/delete", { id: file.id }))) this.onChange();
    };
    // A table's notes follow its schema after an empty line.
    const notes = (file) => ({ table: file.about.split("\n\n")[1], document: file.about })[file.kind]?.split("\n").filter(Boolean) ?? [];
    const about = (file) => ({ table: file.about.split("\n\n")[0], image: "an image" })[file.kind] ?? `${file.passages.toLocaleString("en")} passage${file.passages === 1 ? "" : "s"}`;
    const row = (file) =>
      el(
        "tr",
        this.set && el("td", el("span.tag", file.set_name)),
        el("td.words", el("b", el("bdi", file.name)), el("div.muted", about(file)), notes(file).map((note) => el("p.notice", `▲ ${note}`))),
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
        lists.forEach((list) => list.show(view));
      },
      (error) => lists[0].problems.before(fill(failure, `▲ ${error.message}`)),
    );
  const lists = [
    new UploadList(root, "set", "Documents and images", "The tools search and describe_image read the set that is selected in the form.", refresh),
    new UploadList(root, "table", "Tables", "The tool sql queries the table that is selected in the form. The model is given its columns and a few values.", refresh),
  ];
  for (const [side, list] of lists.entries()) list.sender.receive = (files) => list.receive(files, lists[1 - side]);
  fill(root, lists.map((list) => list.node));
  whenShown(root, refresh);
}
