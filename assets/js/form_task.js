// Clears a loaded task's expected answer, scorer and further turns when the task is edited.
// playground/ui/forms/task.py holds the same rule.

const OF_THE_ANSWER = ["also_accepted", "scoring"];
const update = (changes) => ({ __type__: "update", ...changes });
const edited = (loaded, text) => loaded != null && loaded.trim() !== (text ?? "").trim();

/** Returns Gradio's updates for the expected answer, the extras, what was loaded, the list of examples, the further turns and the simulated user. */
export function afterEdit(task, expected, extras, loaded, turns, user) {
  if (edited(loaded?.task, task)) {
    const cleared = (text, was) => update(text && text === was ? { value: "", placeholder: `Was: ${text.slice(0, 80)}` } : {});
    const kept = extras.filter((name) => name === "prompt_edits");
    const conversation = [cleared(turns, loaded.turns), cleared(user, loaded.user)];
    return [cleared(expected, loaded.expected), kept, { ...loaded, task: null, expected: null }, update({ value: null, info: "" }), ...conversation];
  }
  if (!edited(loaded?.expected, expected)) return Array.from({ length: 6 }, () => update());
  return [update(), extras.filter((name) => !OF_THE_ANSWER.includes(name)), { ...loaded, expected: null }, update(), update(), update()];
}

/** Returns Gradio's update for the task's box, which tells of what is folded away under More. */
export function sayWhatFollows(turns, user) {
  const count = (turns ?? "").split("\n").filter((line) => line.trim()).length;
  const parts = [count && `${count} more ${count === 1 ? "turn" : "turns"}`, user?.trim() && "a simulated user"].filter(Boolean);
  return update({ info: parts.length ? `With ${parts.join(" and ")}, under More.` : "" });
}
