// The dialog that turns a person's file or pasted text into a saved set of tasks.

import { sendFile } from "./api.js";
import { ask, button, counted, el, fill, findOne } from "./dom.js";
import { Questions } from "./questions.js";

const DETAILS = {
  number: ["Tolerance", "0.01, or 2%"],
  f1: ["Least F1", "0.5"],
  judge: ["Judge's model", "the run's own"],
};
const NONE = "(none)";

export const taskRows = (tasks) =>
  tasks.map(({ id, task, expected, notes }) =>
    el("tr", el("td.muted", id), el("td", { dir: "auto" }, task), el("td", { dir: "auto" }, expected, notes && el("div.muted", notes))),
  );

export const taskTable = (rows) => el("div.task-table", el("table", el("thead", el("tr", el("th", "Id"), el("th", "Task"), el("th", "Judged by"))), rows));

/** Resolves to the new set's name, or to null. */
export async function addOwnTasks(root, { scorers, suffixes, most_bytes }) {
  let source, timer, saved;
  let asked = 0;
  const preview = el("div.task-preview", { role: "status" });
  const name = el("input", { required: true, maxlength: 200, autocomplete: "off", value: "My tasks" });
  const columns = { task: el("select", { onchange: look }), expected: el("select", { onchange: look }) };
  const columnFields = el("div.fields", { hidden: true }, el("label", "Column of the tasks", columns.task), el("label", "Column of the expected answers", columns.expected));
  const detail = el("input", { autocomplete: "off", oninput: soon });
  const detailName = el("span");
  const detailField = el("label", { hidden: true }, detailName, detail);
  const scorer = el("select", { onchange: pickScorer }, [["", "As the file says, or the usual"], ...scorers].map(([value, label]) => el("option", { value }, label)));
  const fileName = el("span.muted", "CSV, TSV, Excel, JSON or JSON Lines. GSM8K, HotpotQA, SQuAD, MMLU, Game of 24 and HumanEval load as published.");
  const chooser = el("input", { type: "file", hidden: true, accept: suffixes.join(","), onchange: pickFile });
  const placeholder = "Or paste cells from a sheet, JSON, or a task a line:\nWhat is 12 * 7? => 84";
  const pasted = el("textarea", { rows: 3, placeholder, "aria-label": "Pasted tasks", oninput: paste });

  const questions = new Questions((key) => {
    if (key === "header") forgetColumns();
    look();
  });

  function forgetColumns() {
    Object.values(columns).forEach((select) => fill(select));
    columnFields.hidden = true;
  }
  function use(file) {
    source = file;
    questions.clear();
    forgetColumns();
    soon();
  }
  function pickFile() {
    const [file] = chooser.files ?? [];
    if (!file) return;
    name.value = file.name.replace(/\.\w+(\.gz)?$/i, "");
    pasted.value = chooser.value = "";
    fill(fileName, file.name);
    use(file);
  }
  function paste() {
    fill(fileName);
    use(pasted.value.trim() ? new File([pasted.value], "pasted.txt") : undefined);
  }
  function pickScorer() {
    const [label, example] = DETAILS[scorer.value] ?? [];
    Object.assign(detail, { value: "", placeholder: example ?? "" });
    detailField.hidden = !label;
    fill(detailName, label);
    look();
  }
  function send(route, more) {
    if (!source) throw new Error("Pick a file, or paste some tasks.");
    if (source.size > most_bytes) throw new Error(`${source.name} is larger than ${most_bytes / 1e6} MB. Split it into smaller files.`);
    const chosen = Object.entries(columns).filter(([, { value }]) => value).map(([role, { value }]) => [role, value === NONE ? "" : value]);
    const how = { file: source.name, assume: questions.assume, scorer: [scorer.value, detail.value.trim()].filter(Boolean).join(":"), ...Object.fromEntries(chosen) };
    return sendFile(`tasks/${route}`, { ...how, ...more }, source);
  }
  function soon() {
    clearTimeout(timer);
    timer = setTimeout(look, 250);
  }
  async function look() {
    const mine = ++asked;
    findOne(preview.parentNode, "footer .problem").replaceChildren(); // It was about an earlier try at saving.
    if (!source) return void fill(preview);
    let view;
    if (!preview.firstChild || source.size > 1e6) fill(preview, el("p.muted", "Reading…"));
    try {
      view = await send("preview");
    } catch (error) {
      view = { problem: error.message };
    }
    if (mine !== asked) return;
    questions.show(view);
    if (view.columns && columnFields.hidden) {
      const options = (...more) => [["", "Find it by its name"], ...view.columns.map((label) => [label, label]), ...more].map(([value, label]) => el("option", { value }, label));
      fill(columns.task, options());
      fill(columns.expected, options([NONE, "There is none"]));
      columnFields.hidden = false;
    }
    if (view.problem) return void fill(preview, el("p.notice", `▲ ${view.problem}`));
    const unscored = view.unscored > 0 && ` ${counted(view.unscored, "task")} will get no verdict, for want of an expected answer.`;
    fill(preview, el("p", el("b", `${counted(view.size, "task")}.`), ` ${view.about}`, unscored), taskTable(el("tbody", taskRows(view.tasks))));
  }

  const body = [
    el("div.task-source", chooser, button("Pick a file", () => chooser.click()), fileName),
    pasted,
    questions.node,
    columnFields,
    el("div.fields", el("label", "Scorer", scorer), detailField),
    preview,
    el("label", "Save as", name),
  ];
  await ask(root, "Add your own tasks", body, "Save", async () => (saved = await send("save", { name: name.value })));
  clearTimeout(timer);
  return saved?.name ?? null;
}
