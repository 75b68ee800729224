// The Teams screen: the presets and your own teams, and an editor for their roles.

import { get, post, sendFile } from "./api.js";
import { teamRenamed, useTeam } from "./bus.js";
import { ask, button, download, el, fill, pane, whenShown } from "./dom.js";

const FLOWS = { pipeline: "A pipeline, in the order of what roles need", turns: "A group chat, by turns", chosen: "A group chat, with a chosen speaker" };
const DUTIES = { plan: "Plans or prepares", write: "Writes the answer", code: "Writes the code", review: "Reviews", test: "Runs tests" };
const NEW_ROLE = { name: "", description: "", instructions: "", duty: "write", needs: [], tools: null, model: "", memory: "", document: "" };
const names = (text) => text.split(/[,;]/).map((name) => name.trim()).filter(Boolean);

/**
 * A labelled control that writes to `owner[key]`.
 * @param {string} label
 * @param {Record<string, any>} owner
 * @param {string} key
 * @param {{ choices?: object, rows?: number, show?: (value: any) => string, read?: (text: string) => unknown, [attribute: string]: any }} options
 */
function field(label, owner, key, { choices, rows, show = String, read = String, ...attributes } = {}) {
  const oninput = () => (owner[key] = read(control.value));
  const options = Object.entries(choices ?? {}).map(([value, text]) => el("option", { value }, text));
  const control = el(choices ? "select" : rows ? "textarea" : "input", { oninput, rows, autocomplete: "off", ...attributes }, options);
  control.value = show(owner[key]);
  return el(`label.${key}`, el("span.muted", label), control);
}

class Teams {
  constructor(root) {
    this.root = root;
    this.list = el("div.scroll");
    this.head = el("header");
    this.notice = el("div", { role: "status" });
    this.body = el("div.scroll.roles");
    const onchange = () => this.attempt(() => this.import());
    this.chooser = el("input", { type: "file", accept: ".json", hidden: true, onchange });
    const fresh = () => this.turnTo({ name: "My team", flow: "pipeline", roles: [{ ...NEW_ROLE, name: "Writer" }] }, null);
    const head = [el("h2", "Teams"), el("span.grow"), this.chooser, button("Import", () => this.chooser.click()), button("New", fresh)];
    fill(root, pane("team-list", head, this.list), el("section.pane", this.head, this.notice, this.body));
  }

  async refresh() {
    this.view = await get("teams");
    if (!this.draft) this.edit(this.view.teams[0], this.view.teams[0].name);
    this.drawList();
  }

  async attempt(work) {
    this.say("");
    await work().catch((error) => this.say(`▲ ${error.message}`));
  }

  say(text) {
    fill(this.notice, text && el(`p.notice.${text.startsWith("▲") ? "" : "activity"}`, text));
  }

  get changed() {
    return JSON.stringify(this.draft) !== this.opened;
  }

  /** `stored` is the name that the team is kept under, if it is kept. */
  edit(team, stored) {
    this.draft = structuredClone(team);
    this.opened = JSON.stringify(team);
    this.stored = stored;
    this.drawList();
    this.draw();
  }

  async turnTo(team, stored) {
    if (this.changed && !(await ask(this.root, `Drop the changes to ${this.draft.name}?`, null, "Drop them"))) return false;
    this.say("");
    this.edit(team, stored);
    return true;
  }

  drawList() {
    const entry = (team) =>
      button(
        [el("b", el("bdi", team.name)), this.view.presets.includes(team.name) && el("span.tag", "preset"), el("div.muted", team.roles.map((role) => role.name).join(", "))],
        () => this.turnTo(team, team.name),
        { "aria-pressed": String(team.name === this.stored) },
      );
    fill(this.list, this.view.teams.map(entry));
  }

  draw() {
    const team = this.draft;
    const action = (text, work, attributes) => button(text, () => this.attempt(work), attributes);
    const own = this.stored && !this.view.presets.includes(this.stored);
    const use = async (strategy) => {
      if (this.changed || !this.stored) await this.save();
      useTeam(strategy, this.stored);
    };
    fill(
      this.head,
      field("Name", team, "name"),
      field("Flow", team, "flow", { choices: FLOWS }),
      el("span.grow"),
      own && action("Delete", () => this.remove(), { class: "quiet" }),
      action("Export", async () => download(`${team.name}.json`, `${JSON.stringify(team, null, 2)}\n`)),
      action("Use as specialists", () => use("coordinator"), { title: "For the coordinator, which picks roles by their descriptions" }),
      action("Use as a team", () => use("team")),
      own && action("Save a copy", () => this.save(true)),
      action(own || !this.stored ? "Save" : "Save a copy", () => this.save(), { class: "primary" }),
    );
    const add = () => {
      team.roles.push({ ...NEW_ROLE, needs: team.roles.slice(-1).map((role) => role.name).filter(Boolean) });
      this.draw();
      this.inputs("name").at(-1)?.focus();
    };
    fill(this.body, team.roles.map((role) => this.role(role)), button("Add a role", add));
  }

  /** Every role's input for one field. */
  inputs(key) {
    return [...this.body.querySelectorAll("input")].filter((input) => input.closest(`.${key}`));
  }

  role(role) {
    const remove = () => {
      this.draft.roles = this.draft.roles.filter((other) => other !== role);
      for (const other of this.draft.roles) other.needs = [...new Set(other.needs.flatMap((need) => (need === role.name ? role.needs : need)))];
      this.draw();
    };
    let named = role.name;
    const rename = () => {
      const boxes = this.inputs("needs");
      this.draft.roles.forEach((other, i) => {
        other.needs = other.needs.map((need) => (need === named && role.name.trim()) || need);
        boxes[i].value = other.needs.join(", ");
      });
      named = role.name.trim() || named;
    };
    const tools = {
      show: (list) => (list ? list.join(", ") || "none" : ""),
      read: (text) => (text.trim() ? names(text).filter((name) => name.toLowerCase() !== "none") : null),
      placeholder: "The run's",
      title: `none, or some of: ${this.view.tools.join(", ")}`,
    };
    return el(
      "div.role",
      field("Role", role, "name", { onchange: rename }),
      field("Duty", role, "duty", { choices: DUTIES }),
      field("Needs the work of", role, "needs", { show: (list) => list.join(", "), read: names, placeholder: "Nobody" }),
      field("Tools", role, "tools", tools),
      field("Model", role, "model", { placeholder: "The run's", title: "Such as ollama:llama3.2" }),
      field("Memory", role, "memory", { choices: { "": "The run's", ...this.view.memories } }),
      field("Keeps its work as", role, "document", { placeholder: "No file" }),
      button("✕", remove, { class: "quiet", title: "Remove this role", "aria-label": "Remove this role" }),
      field("Instructions", role, "instructions", { rows: 2 }),
      field("Description, to be picked by", role, "description", { rows: 2 }),
      field("Under a coordinator", role, "strategy", { choices: { "": "Acts by ReAct", ...this.view.strategies }, show: (name) => name ?? "" }),
    );
  }

  /** A new name renames the team that was opened, unless it is a preset or `asCopy` is set. */
  async save(asCopy = false) {
    const replacing = !asCopy && !this.view.presets.includes(this.stored) && this.stored;
    const unnamed = this.view.presets.includes(this.draft.name.trim()) || (asCopy && this.draft.name.trim() === this.stored);
    const draft = unnamed ? { ...this.draft, name: `${this.draft.name.trim()} (copy)` } : this.draft;
    const { team } = await post("teams/save", replacing ? { replacing } : {}, draft);
    if (replacing && replacing !== team.name) teamRenamed(replacing, team.name);
    this.edit(team, team.name);
    await this.refresh();
    this.say(`Saved as “${team.name}”.`);
  }

  async import() {
    const [file] = this.chooser.files ?? [];
    this.chooser.value = "";
    const { team } = await sendFile("teams/read", { name: file.name }, file);
    if (await this.turnTo(team, null)) this.say(`Read ${file.name}. Check its tools and models, then press Save.`);
  }

  async remove() {
    const warning = el("p", "Runs that used it keep their own copy.");
    if (!(await ask(this.root, `Delete ${this.stored}?`, warning, "Delete", () => post("teams/delete", { name: this.stored })))) return;
    this.draft = null;
    await this.refresh();
  }
}

export function mount(root) {
  const teams = new Teams(root);
  whenShown(root, () => teams.attempt(() => teams.refresh()));
}
