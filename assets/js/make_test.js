// Make it a test: a run or its thread as a task, to edit and then save or download.

import { get, post } from "./api.js";
import { ask, download, el } from "./dom.js";

const DOWNLOAD = "Download";

/** Resolves to the name of the set that the task was added to, if it was. */
export async function makeTest(parent, id) {
  const [draft, { sets }] = await Promise.all([get("tasks/draft", { id }), get("tasks")]);
  const area = (name, value, attributes = {}) => el("textarea", { name, rows: Math.min(value.split("\n").length + Math.floor(value.length / 90), 8), dir: "auto", ...attributes }, value);
  const json = (name, label) => area(name, draft[name], { class: "code", spellcheck: "false", "aria-label": label, dir: "ltr" });
  const turns = draft.turns.map((text, place) => area("turn", text, { "aria-label": `Turn ${place + 1}` }));
  const body = el(
    "div.make-test",
    el("div.turns", draft.simulated ? "The simulated user's instructions" : "What the user says. Empty a turn to drop it.", turns),
    el("label", "Expected calls. Only the arguments listed are compared, and any other change fails.", json("expected_calls")),
    draft.warning && el("p.notice", `▲ ${draft.warning}`),
    el("label", "Expected answer", el("input", { name: "expected", value: draft.expected, autocomplete: "off" })),
    el("label", "Rubric for a judge", area("judge_rubric", draft.judge_rubric, { placeholder: "It asks before it changes anything." })),
    el("details", el("summary", "Tool results, as mocks"), json("mocks", "Mocks")),
    el("label", "A saved set, or a new name", el("input", { name: "name", list: "pg-task-sets", value: "My tasks", required: true, autocomplete: "off" })),
    el("datalist", { id: "pg-task-sets" }, sets.filter((set) => set.saved).map((set) => el("option", { value: set.name }))),
  );
  let saved = null;
  await ask(parent, "Make it a test", body, ["Add to the set", DOWNLOAD], async (values, pressed) => {
    const edited = { ...values, id, turns: turns.map((turn) => turn.value) };
    if (pressed === DOWNLOAD) return download(`${values.name}.json`, (await post("tasks/test-file", {}, edited)).text);
    saved = (await post("tasks/add-test", {}, edited)).name;
  });
  return saved;
}
