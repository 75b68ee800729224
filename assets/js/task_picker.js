// The control that chooses a task set and shows its tasks.

import { get, post } from "./api.js";
import { ask, button, counted, el, fill } from "./dom.js";
import { addOwnTasks, taskRows, taskTable } from "./task_import.js";

export class TaskPicker {
  /** `onChange()` is called whenever the chosen set, or its size, is no longer what it was. */
  constructor(root, onChange = () => {}) {
    this.root = root;
    this.onChange = onChange;
    /** @type {View} */
    this.view = { sets: [] };
    this.select = el("select", { "aria-label": "Tasks", onchange: () => this.show() });
    this.about = el("p.muted");
    this.problem = el("p.problem", { role: "alert" });
    const add = async () => {
      await this.refresh();
      const name = await addOwnTasks(root, this.view);
      if (name) await this.refresh(name);
    };
    const links = [button("See its tasks", () => this.browse(), { class: "link" }), button("Add your own…", add, { class: "link" })];
    this.node = el("div.task-picker", this.select, this.about, el("div.links", links), this.problem);
  }

  get value() {
    return this.select.value;
  }

  /** { name, about, size, unscored, saved } */
  get chosen() {
    return this.view.sets.find((set) => set.name === this.value);
  }

  async refresh(name) {
    try {
      this.view = await get("tasks");
    } catch (error) {
      return void fill(this.problem, error.message);
    }
    const wanted = name ?? this.value;
    const option = (set) => el("option", { value: set.name, selected: set.name === wanted }, `${set.name} (${set.size.toLocaleString("en")})`);
    fill(this.select, this.view.sets.map(option));
    fill(this.problem);
    this.show();
  }

  show() {
    const { name, about, size, unscored } = this.chosen;
    fill(this.about, about, unscored > 0 && ` ${counted(unscored, "task")} will get no verdict.`);
    if (this.shown === (this.shown = `${size} ${name}`)) return;
    this.onChange();
  }

  async browse() {
    if (!this.chosen) return;
    const { name, size, saved } = this.chosen;
    const [rows, problem, dialog] = [el("tbody"), el("p.problem", { role: "alert" }), el("dialog.tasks")];
    const load = async () => {
      more.hidden = true;
      try {
        rows.append(...taskRows((await get("tasks/list", { name, offset: rows.children.length })).tasks));
      } catch (error) {
        fill(problem, error.message);
      }
      more.hidden = rows.children.length >= size;
    };
    const more = button("Show more", load);
    const remove = async () => {
      const warning = el("p", "Experiments that used it keep their own copy of the tasks.");
      if (!(await ask(this.root, `Delete ${name}?`, warning, "Delete", () => post("tasks/delete", { name })))) return;
      dialog.close();
      await this.refresh();
    };
    const footer = el("footer", problem, more, saved && button("Delete this set", remove), el("button.primary", "Close"));
    fill(dialog, el("form", { method: "dialog" }, el("h2", el("bdi", name), `: ${counted(size, "task")}`), taskTable(rows), footer));
    dialog.addEventListener("close", () => dialog.remove());
    this.root.append(dialog);
    dialog.showModal();
    await load();
  }
}

/** Resolves to the set's `name` and its number of `unchecked` tasks, or to null if the dialog is dismissed. */
export async function addRunsToSet(parent, runs) {
  const saved = (await get("tasks")).sets.filter((set) => set.saved);
  const body = [
    el("p.muted", "Each brings its turns, checks, documents and files. Another program's run also brings its changing calls and tool results, which for a wrong run with no check come from a run of its task that passed. A task that the set has already is left out."),
    el("label", "A saved set, or a new name", el("input", { name: "name", list: "pg-task-sets", value: "My tasks", required: true, autocomplete: "off" })),
    el("datalist", { id: "pg-task-sets" }, saved.map((set) => el("option", { value: set.name }))),
  ];
  let set;
  const submit = async ({ name }) => (set = await post("tasks/add-runs", {}, { name, ids: runs.map((run) => run.id) }));
  await ask(parent, `Add ${counted(runs.length, "run")} to a task set`, body, "Add", submit);
  return set ?? null;
}
