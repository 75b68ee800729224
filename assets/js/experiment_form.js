// The form of the Experiments tab: tasks, the values to compare, and how to run them.

import { post } from "./api.js";
import { ask, button, el, fill } from "./dom.js";
import { chosenModel, onModelChange } from "./form_model.js";
import { modelFields } from "./model_fields.js";
import { TaskPicker } from "./task_picker.js";

const SETTLE_MS = 250;

/** Tick boxes. A choice is [label, value]; ticks survive a change of the choices. */
class Ticks {
  constructor(title, ticked = []) {
    this.ticked = new Set(ticked);
    this.list = el("div.ticks");
    this.node = el("fieldset", el("legend", title), this.list);
  }

  show(choices) {
    this.choices = choices;
    const toggle = (label) => ({ target }) => this.ticked[target.checked ? "add" : "delete"](label);
    fill(this.list, choices.map(([label]) => el("label", el("input", { type: "checkbox", checked: this.ticked.has(label), oninput: toggle(label) }), label)));
    this.node.hidden = !choices.length;
  }

  get values() {
    return this.choices.filter(([label]) => this.ticked.has(label)).map(([, value]) => value);
  }
}

const field = (text, input, title) => el("label", { title }, el("span.muted", text), input);
const number = (attributes = {}) => el("input", { type: "number", min: 0, step: "any", ...attributes });
const lines = (text, separator) => text.split(separator).map((line) => line.trim()).filter(Boolean);

export class ExperimentForm {
  constructor(root, onStarted) {
    this.root = root;
    this.onStarted = onStarted;
    this.ownModels = [];
    this.keys = [];
    this.tasks = new TaskPicker(root, () => this.changed());
    this.agents = new Ticks("Your agents");
    this.strategies = new Ticks("Strategies", ["ReAct"]);
    this.memories = new Ticks("Memories", ["Full history"]);
    this.models = new Ticks("Models");
    this.saved = new Ticks("Or saved settings, in place of the above");
    this.models.list.addEventListener("input", () => (this.modelsPicked = true));
    for (const { list } of [this.agents, this.strategies]) list.addEventListener("input", () => this.showModels());
    onModelChange(() => root.clientWidth && this.refresh().catch(() => {}));
    this.models.node.append(button("Another model…", () => this.addModel(), { class: "link" }));
    this.budgets = el("input", { placeholder: "none, or 1500 3000" });
    this.tools = el("textarea", { rows: 2, spellcheck: "false" }, "search, calculator");
    this.prompts = el("textarea", { rows: 3, placeholder: "The strategy's own. Part several by a line with ---" });
    this.numbers = { repeats: number({ value: 1, step: 1 }), first: number({ placeholder: "all", step: 1 }), cap: number({ placeholder: "none" }) };
    Object.assign(this.numbers, { at_once: number({ placeholder: "auto", step: 1 }), per_minute: number({ placeholder: "any" }) });
    this.temperature = number({ value: 0, max: 2 });
    this.calls = number({ step: 1 });
    const modelName = () => el("input", { placeholder: "the run's model, or PROVIDER:NAME", autocomplete: "off", spellcheck: "false" });
    this.judge = modelName();
    this.userModel = modelName();
    this.judgeField = field("Judge", this.judge, "The model that judges these tasks. Your own agent needs one.");
    this.userField = field("User's model", this.userModel, "The model that plays the simulated user. Your own agent needs one.");
    this.inputs = { ...this.numbers, judge: this.judge, user_model: this.userModel, budgets: this.budgets, tools: this.tools, prompts: this.prompts, temperature: this.temperature, max_calls: this.calls };
    this.ticks = { agents: this.agents, strategies: this.strategies, memories: this.memories, models: this.models, saved: this.saved };
    this.forecast = el("p", { role: "status" });
    const { repeats, first, cap, at_once, per_minute } = this.numbers;
    this.axes = el("div.axes", this.agents.node, this.strategies.node, this.memories.node, field("Budgets", this.budgets, "Prompt tokens; 0 for none"), this.models.node, this.userField);
    /** The fields that an own agent has no use for. */
    this.onlyOurs = [field("Tool sets, one to a line", this.tools), field("System prompts", this.prompts), field("Temperature", this.temperature)];
    const [tools, prompts, temperature] = this.onlyOurs;
    this.more = el("div.axes", tools, prompts, el("div.fields", temperature, field("Max calls a run", this.calls, "0 for no limit")));
    this.node = el(
      "form.pane.design",
      { oninput: () => this.edited(), onsubmit: (event) => this.start(event) },
      el(
        "div.scroll",
        el("fieldset", el("legend", "Tasks"), this.tasks.node),
        this.axes,
        this.saved.node,
        this.judgeField,
        el("div.fields", field("Repeats", repeats), field("First tasks", first), field("Cap, $", cap, "The most to spend in all")),
        el(
          "details",
          el("summary", "More: tools, prompts, limits"),
          this.more,
          el("div.fields", field("Runs at once", at_once), field("Calls a minute", per_minute)),
        ),
      ),
      el("footer", this.forecast, el("button.primary", "Run the experiment")),
    );
  }

  async refresh() {
    const turn = (this.refreshing = {});
    const choices = await post("experiment-choices", {}, { chosen: chosenModel() });
    const draft = !this.choices && choices.draft;
    await this.tasks.refresh(draft ? draft.tasks : undefined);
    if (turn !== this.refreshing) return;
    if (draft) this.restore(draft);
    const labelled = (names) => Object.entries(names).map(([value, label]) => [label, value]);
    const [agent] = Object.values(choices.agents);
    // A server that was given agents starts with the first of them ticked, in place of a strategy of ours.
    if (agent && !this.choices && !draft?.ticks?.agents?.length) [this.agents.ticked, this.strategies.ticked] = [new Set([agent]), new Set()];
    if (this.modelsPicked) this.ownModels = [...new Set([...this.ownModels, ...this.tickedModels])];
    this.choices = choices;
    this.tools.title = `Names parted by commas, or “none”. There are: ${choices.tools.join(", ")}`;
    this.agents.show(labelled(choices.agents));
    this.strategies.show(labelled(choices.strategies));
    this.memories.show(labelled(choices.memories));
    this.showModels();
    this.saved.show(choices.saved.map((name) => [name, name]));
    this.changed();
  }

  /** Shows the models and the fields that the ticked agents and strategies can use. */
  showModels() {
    const { models, own_model, usual } = this.choices;
    const anyAgent = this.agents.values.length > 0;
    const onlyAgents = anyAgent && !this.strategies.values.length;
    // Until the person picks models here, agents have their own, and strategies the one on the Playground tab.
    if (!this.modelsPicked) this.models.ticked = new Set([anyAgent && own_model.label, usual && !onlyAgents && models[0].label].filter(Boolean));
    const offered = [...(anyAgent ? [own_model] : []), ...models, ...this.ownModels];
    this.models.show([...new Map(offered.map(({ label, model, base_url }) => [label, [model, base_url || null]]))]);
    for (const part of this.onlyOurs) part.hidden = onlyAgents;
    this.calls.placeholder = onlyAgents ? "no limit" : anyAgent ? "30; agents none" : "30";
  }

  /** They stay on the list, whatever is chosen on the Playground tab later. */
  get tickedModels() {
    const known = new Map([...(this.choices?.models ?? []), ...this.ownModels].map((one) => [one.label, one]));
    return [...known.values()].filter(({ label }) => this.models.ticked.has(label));
  }

  /** All that was typed and ticked, but for keys. */
  draft() {
    const each = (parts, read) => Object.fromEntries(Object.entries(parts).map(([name, part]) => [name, read(part)]));
    return {
      tasks: this.tasks.value,
      inputs: each(this.inputs, ({ value }) => value),
      ticks: each(this.ticks, ({ ticked }) => [...ticked]),
      models: this.modelsPicked ? this.tickedModels.filter(({ model }) => !model.startsWith("script:")) : null,
    };
  }

  restore({ inputs, ticks, models }) {
    for (const [name, input] of Object.entries(this.inputs)) input.value = inputs[name] ?? input.value;
    for (const [name, part] of Object.entries(this.ticks)) part.ticked = new Set(ticks[name] ?? part.ticked);
    this.ownModels = models ?? [];
    this.modelsPicked = Boolean(models);
  }

  async addModel() {
    const fields = modelFields([]);
    await ask(this.root, "Another model", fields.more, "Add", async () => {
      const { model, base_url, key } = fields.read();
      await post("key", {}, { model, base_url, key });
      this.modelsPicked = true;
      const label = base_url ? `${model} at ${base_url}` : model;
      this.ownModels.push({ label, model, base_url });
      this.keys.push([model, base_url || null, key]);
      this.models.ticked.add(label);
      await this.refresh();
      this.edited();
    });
  }

  read() {
    const numbers = Object.fromEntries(Object.entries(this.numbers).flatMap(([name, { value }]) => (value ? [[name, Number(value)]] : [])));
    const { judged, simulated } = this.tasks.chosen ?? {};
    const values = { ...numbers, judge: (judged && this.judge.value.trim()) || null };
    const saved = this.saved.values;
    for (const part of [this.axes, this.more]) part.inert = saved.length > 0;
    if (saved.length) return { ...values, saved };
    const axes = { strategy: [...this.agents.values, ...this.strategies.values], memory: this.memories.values, model: this.models.values };
    const [empty] = Object.entries(axes).find(([, ticked]) => !ticked.length) ?? [];
    if (empty) throw new Error(`Tick at least one ${empty}.`);
    const ours = this.strategies.values.length > 0;
    const prompt = ours ? lines(this.prompts.value, /^\s*---+\s*$/m) : [];
    return {
      ...values,
      ...axes,
      base: {
        temperature: ours ? Number(this.temperature.value) : 0,
        limits: this.calls.value ? { model_calls: Number(this.calls.value) || null } : {},
        user_model: (simulated && this.userModel.value.trim()) || null,
      },
      budget: lines(this.budgets.value.replace(/(?<=\b\d{1,2}),(?=\d{3}\b)/g, ""), /[\s,;]+/).map((text) => (/^(0|none)$/i.test(text) ? null : text)),
      tools: (lines(this.tools.value, "\n").length ? lines(this.tools.value, "\n") : ["none"]).map((line) => (/^none$/i.test(line) ? [] : lines(line, /[\s,;]+/))),
      options: prompt.length ? { prompt } : {},
    };
  }

  /** The last thing asked for is the one that is shown. */
  async tell(work) {
    const turn = (this.turn = {});
    const [text, failed] = await work().then((text) => [text, false], (error) => [error.message, true]);
    if (turn === this.turn) fill(this.forecast, text).className = failed ? "problem" : "muted";
  }

  /** Drafts are sent one at a time, so that an older one cannot arrive last. */
  edited() {
    this.changed();
    if (!this.choices || this.unsent) return;
    this.unsent = true;
    this.sending = Promise.resolve(this.sending).then(() => {
      this.unsent = false;
      return post("experiment-draft", {}, this.draft()).catch(() => {});
    });
  }

  changed() {
    clearTimeout(this.timer);
    this.judgeField.hidden = !this.tasks.chosen?.judged;
    this.userField.hidden = !this.tasks.chosen?.simulated;
    const look = async () => {
      const { text, problems } = await post("forecast", { task_set: this.tasks.value }, this.read());
      return [text, problems.map((problem) => el("span.caution", `▲ ${problem}`))];
    };
    if (this.choices) this.timer = setTimeout(() => this.tell(look), SETTLE_MS);
  }

  async start(event) {
    event.preventDefault();
    clearTimeout(this.timer);
    event.submitter.disabled = true;
    await this.tell(async () => {
      const [query, values] = [{ task_set: this.tasks.value }, this.read()];
      const { problems } = await post("forecast", query, values);
      if (problems.length && !(await ask(this.root, "Run it anyway?", problems.map((problem) => el("p", problem)), "Run"))) {
        this.changed();
        return "Not started.";
      }
      this.onStarted((await post("experiment", query, { values, keys: this.keys })).id);
      this.changed();
      return "Started.";
    });
    event.submitter.disabled = false;
  }
}
