// Clears a loaded task's expected answer and scorer when the task is edited.
// playground/ui/forms/task.py holds the same rule.

const OF_THE_ANSWER = ["also_accepted", "scoring"];
const update = (changes) => ({ __type__: "update", ...changes });
const edited = (loaded, text) => loaded != null && loaded.trim() !== (text ?? "").trim();

/** Returns Gradio's updates for the expected answer, the extras, what was loaded, and the list of examples. */
export function afterEdit(task, expected, extras, loaded) {
  if (edited(loaded?.task, task)) {
    const cleared = expected && expected === loaded.expected ? { value: "", placeholder: `Was: ${expected.slice(0, 80)}` } : {};
    const kept = extras.filter((name) => name === "prompt_edits");
    return [update(cleared), kept, { ...loaded, task: null, expected: null }, update({ value: null, info: "" })];
  }
  if (!edited(loaded?.expected, expected)) return [update(), update(), update(), update()];
  return [update(), extras.filter((name) => !OF_THE_ANSWER.includes(name)), { ...loaded, expected: null }, update()];
}
