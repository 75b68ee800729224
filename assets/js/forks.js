// The dialogs that fork a run, resume it, ask it a follow-up, or send an imported call again.

import { runAgain } from "./actions.js";
import { get, post } from "./api.js";
import { compare, openRun } from "./bus.js";
import { ask, el, findOne } from "./dom.js";
import { keyField, modelFields } from "./model_fields.js";
import { canStart, postRerun } from "./own_agents.js";

const OPEN_MESSAGES = 3;
const RERUN = "Rerun ×10";
const LIMITS = { model_calls: "Max model calls", tokens: "Max tokens", cost: "Max cost, US$", seconds: "Max seconds" };

/** @type {(id: string, number: number, edit?: object, key?: string | null) => Promise<unknown>} */
export async function fork(id, number, edit = {}, key = null) {
  const started = await postRerun("fork", { id, number }, { edit, key });
  return started && compare([id, started.id]);
}

const opened = (started) => started && openRun(started.id);

/**
 * Whether the run's steps, or those up to step `number`, can still be reused. If not, it says why and offers to run it again.
 * @type {(parent: Element, id: string, number?: number) => Promise<boolean>}
 */
export async function reusable(parent, id, number) {
  if (!(await canStart(id))) return false;
  const { reason, difference } = await get("outdated", { id, ...(number && { number }) });
  if (!reason) return true;
  const body = [
    el("p", reason),
    el("p", "Run it again with the same task and settings, and go on from the new run."),
    el("details", el("summary", "What changed"), el("p.muted", { dir: "auto" }, difference)),
  ];
  ask(parent, "This run cannot be continued", body, "Run again", () => runAgain({ id }));
  return false;
}

export async function followUp(parent, id) {
  if (!((await canStart(id, { followUp: true })) && (await reusable(parent, id)))) return;
  const body = [
    el("p.muted", "The agent goes on in the same conversation, as a new run."),
    el("input", { name: "task", "aria-label": "Follow-up question", required: true, autocomplete: "off", dir: "auto" }),
  ];
  await ask(parent, "Ask a follow-up", body, "Ask", async ({ task }) => opened(await postRerun("follow-up", { id }, { task })));
}

/** A text box that knows whether it was changed. */
function box(text, label, maxRows = 9) {
  const rows = Math.min(text.split("\n").length + Math.floor(text.length / 100) + 1, maxRows);
  const node = el("textarea", { rows, dir: "auto", spellcheck: "false", "aria-label": label }, text);
  const first = node.value;
  return Object.assign(node, { edited: () => (node.value === first ? undefined : node.value) });
}

const name = (message) => message.label + (message.step ? `, step ${message.step}` : "");

/** The prompt's messages to edit, and those left out to tick. */
function promptFields(messages, ticked = []) {
  const sent = messages.filter((m) => m.sent && m.text).map((m) => [m, box(m.text, name(m), 6)]);
  const lost = messages.filter((m) => !m.sent).map((m) => [m, el("input", { type: "checkbox", checked: ticked.includes(m.position) })]);
  const ticks = lost.map(([m, tick]) => el("label.tick", tick, el("b", name(m)), el("span.muted", m.text)));
  return {
    lost: lost.length && el("details", { open: lost.length <= 6 || ticked.length > 0 }, el("summary", "Put back what memory left out"), ticks),
    sent: sent.map(([m, node]) => el("label", el("span.muted", name(m)), node)),
    read: () => ({
      prompt: Object.fromEntries(sent.map(([m, node]) => [m.position, node.edited()])),
      put_back: lost.filter(([, tick]) => tick.checked).map(([m]) => m.position),
    }),
  };
}

/** One model call of an imported run. At a tool's step, the call that read its result. */
export async function sendAgain(parent, id, at, putBack = []) {
  const { number, messages, models, temperature, tools, inferred } = await get("editor", { id, number: at });
  const [prompt, model] = [promptFields(messages, putBack), modelFields(models)];
  const earlier = prompt.sent.slice(0, -OPEN_MESSAGES);
  const going = tools.length ? `with ${tools.length === 1 ? "the tool" : "the tools"} ${tools.join(", ")}` : "with no tools, as the trace shows none";
  const rebuilt = inferred ? " The trace lacks the tools' definitions, so their parameters are taken from the calls in it." : "";
  const body = [
    el("p.muted", "Only this one call is sent, to the model that you pick. Your own code is not rerun, and no tool is called. The two replies open side by side."),
    el("p.muted", `It goes at temperature ${temperature}, ${going}.${rebuilt} Other settings, such as top_p or a response format, are not sent.`),
    el("div.fields", model.choice),
    model.more,
    prompt.lost,
    earlier.length && el("details", el("summary", `Earlier messages (${earlier.length})`), earlier),
    prompt.sent.slice(-OPEN_MESSAGES),
  ];
  await ask(parent, `Edit step ${number} and send it again`, body, "Send", () => {
    const { key, ...picked } = model.read();
    return fork(id, number, { ...prompt.read(), ...picked }, key);
  });
}

export async function editAndFork(parent, id, number) {
  if (!(await reusable(parent, id, number))) return;
  const view = await get("editor", { id, number });
  const titles = { output: { model: "Reply", user: "What the user says" }[view.kind] ?? "Result", arguments: "Arguments", plan: "Plan" };
  const hints = { plan: "A subtask to a line, such as C: Add #A and #B (needs A, B)", arguments: "Change these or the result" };
  /** @type {[string, ReturnType<typeof box>][]} */
  const boxes = Object.entries(view.fields).map(([name, text]) => [name, box(text, titles[name])]);
  const prompt = promptFields(view.messages);
  const model = modelFields(view.models);
  const memory = el("select", { "aria-label": "Memory" }, Object.entries(view.memories).map(([value, text]) => el("option", { value, selected: value === view.memory }, text)));
  const budget = el("input", { type: "number", min: 0, value: view.budget, placeholder: "none" });
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // It would press Fork.
    findOne(event.target.form, "button.other").click();
  };
  const expected = el("input", { autocomplete: "off", onkeydown });
  const answer = el("label", { hidden: true }, "The right answer, to judge the reruns by", expected);
  const how = view.own_agent ? "The program starts again, and its earlier model calls are answered from the record." : "Earlier steps are reused.";
  const body = [
    el("p.muted", `${how} If you change nothing, this step is only made again. ${RERUN} counts how often it comes out right.`),
    boxes.map(([key, node]) => el("label", el("span", el("b", titles[key]), el("span.muted", ` ${hints[key] ?? ""}`)), node)),
    prompt.lost,
    prompt.sent.length && el("details", el("summary", "Edit the prompt, from here on"), prompt.sent),
    el("b", "From here on"),
    el("div.fields", model.choice, el("label", "Memory", memory), el("label", "Budget", budget)),
    model.more,
    answer,
  ];
  await ask(parent, `Edit and fork at step ${number}`, body, ["Fork", RERUN], async (_, pressed) => {
    const { key, ...picked } = model.read();
    const edit = {
      ...Object.fromEntries(boxes.map(([name, node]) => [name, node.edited()])),
      ...prompt.read(),
      ...picked,
      memory: memory.value,
      budget: Number(budget.value),
    };
    if (pressed !== RERUN) return fork(id, number, edit, key);
    if (!view.checked) {
      answer.hidden = false;
      expected.focus();
      if (!expected.value.trim()) return null;
      await post("right-answer", { id }, { expected: expected.value });
    }
    const started = await postRerun("reruns", { id, number }, { edit, key });
    return started && parent.dispatchEvent(new CustomEvent("reruns"));
  });
}

export async function resume(parent, id) {
  const { resumption, limits, resamples, remote } = await get("resuming", { id });
  if (resumption) return openRun(resumption);
  if (!(await reusable(parent, id))) return;
  const key = keyField();
  /** @type {[string, HTMLInputElement][]} */
  const inputs = Object.entries(limits).map(([name, value]) => [name, el("input", { type: "number", min: 0, step: "any", value, required: true })]);
  const how = resamples ? "The same steps would end the same way, so its last reply is drawn again." : "Its finished steps are reused, and count towards the limits.";
  const fields = el("div.fields", inputs.map(([name, input]) => el("label", LIMITS[name], input)), remote && el("label", "API key", key));
  await ask(parent, "Resume this run", [el("p.muted", how), fields], "Resume", async () => {
    const given = Object.fromEntries(inputs.map(([name, input]) => [name, Number(input.value)]));
    return opened(await postRerun("resume", { id }, { limits: given, key: key.value }));
  });
}

/** Take the next action that a finding offers. */
export async function mend(parent, { id, imported }, { remedy, step, put_back }) {
  if (imported) return sendAgain(parent, id, step, put_back);
  if (remedy === "resume") return resume(parent, id);
  if (remedy === "edit") return editAndFork(parent, id, step);
  if (await reusable(parent, id, step)) await fork(id, step, { put_back });
}
