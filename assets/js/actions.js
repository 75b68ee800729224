// The actions on a saved run, shared by its header and the Runs table.

import { post } from "./api.js";
import { openRun } from "./bus.js";
import { ask, el } from "./dom.js";
import { chosenModel } from "./form_model.js";
import { canStart, postRerun, screen } from "./own_agents.js";

export const edit = (run, changes) => post("edit", { id: run.id }, changes);

/** The form, which says what a model downloads, may be out of view. */
async function acceptsDownload(id, body) {
  const { text } = await post("download-notice", { id }, body);
  const other = el("p.muted", "To pick another model, cancel and press Use settings.");
  return !text || ask(screen(), "Download the model?", [el("p", text), other], "Download and run");
}

/** The form is left as it is. `changes` may hold another memory and budget. */
export async function runAgain({ id }, changes = {}) {
  const body = { chosen: chosenModel() };
  const started = (await canStart(id)) && (await acceptsDownload(id, body)) && (await postRerun("again", { id, ...changes }, body));
  if (started) openRun(started.id);
}

export function renameAndNote(parent, run) {
  const fields = [
    el("label", "Name", el("input", { name: "name", value: run.name, maxlength: 200, autocomplete: "off" })),
    el("label", "Note", el("textarea", { name: "note", rows: 4, maxlength: 10000 }, run.note)),
  ];
  return ask(parent, "Name and note", fields, "Save", ({ name, note }) => edit(run, { name: name.trim(), note }));
}

export function noteOnStep(parent, run, number) {
  const fields = [
    el("textarea", { name: "note", rows: 4, maxlength: 10000, "aria-label": "Note" }, run.remarks[number]),
    el("label.tick", el("input", { type: "checkbox", name: "cause", checked: run.cause === number }), "This step is the cause"),
  ];
  return ask(parent, `Note on step ${number}`, fields, "Save", ({ note, cause }) => post("remark", { id: run.id, number }, { note, cause: Boolean(cause) }));
}

/** Ticked runs that are `outOfView` are deleted only if the person says so. Resolves to the deleted runs. */
export async function deleteRuns(parent, inView, outOfView = []) {
  const these = (runs) => (runs.length === 1 ? "this run" : `these ${runs.length} runs`);
  const names = (runs) => el("ul", runs.slice(0, 5).map((run) => el("li", run.name || run.task)), runs.length > 5 && el("li", "…"));
  const box = el("input", { type: "checkbox", name: "all", required: !inView.length });
  const others = [el("label.tick", box, `${inView.length ? "Also delete" : "Delete"} ${these(outOfView)}, ticked but out of view:`), names(outOfView)];
  const title = inView.length ? `Delete ${these(inView)}?` : "No ticked run is in view";
  const chosen = () => (box.checked ? [...inView, ...outOfView] : inView);
  const body = [names(inView), outOfView.length && others, el("p", "This cannot be undone.")];
  return (await ask(parent, title, body, "Delete", () => post("delete", {}, chosen().map((run) => run.id)))) ? chosen() : [];
}
