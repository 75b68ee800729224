// The filter on the Runs tab: its controls, its chips, and its form in the address.

import { post } from "./api.js";
import { ask, button, counted, el, empty, fill } from "./dom.js";
import { pair } from "./labels.js";

/** The filter that every run matches. */
export const NO_FILTER = { search: "", outcome: "", finding: "", labels: [], since: "", until: "", starred: false, by_thread: false, hidden: false };
const OUTCOMES = { right: "Right", wrong: "Wrong", unclear: "Unclear", unjudged: "No verdict", unfinished: "Did not finish", running: "Running" };
const AGES = { "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days" };
const MAX_VALUES = 12;

/** Conditions on labels are parted by commas, and a comma inside one has a backslash before it. */
export const toAddress = (filter) => ({ ...filter, labels: filter.labels.map((condition) => condition.replace(/[\\,]/g, "\\$&")).join() });

/** The filter in an address, or null if it names none. */
export function fromAddress(address) {
  const labels = (address.labels?.match(/(?:\\.|[^,\\])+/gs) ?? []).map((condition) => condition.replace(/\\(.)/gs, "$1"));
  for (const name of ["strategy", "memory"]) if (address[name]) labels.push(`${name}=${address[name]}`);
  if (!labels.length && !Object.keys(NO_FILTER).some((key) => address[key])) return null;
  const values = Object.entries(NO_FILTER).map(([key, none]) => [key, none === false ? address[key] === "true" : (address[key] ?? "")]);
  return { ...Object.fromEntries(values), labels };
}

/**
 * Whether it leaves any run out.
 * @param {Record<string, any>} filter
 */
export const narrows = ({ by_thread, hidden, labels, ...others }) => labels.length > 0 || Object.values(others).some(Boolean);

function conditionText(condition) {
  const [, name, sign, value] = condition.match(/^([^=<>!]*)([=<>!]*)(.*)$/s);
  if (sign === "=") return value ? pair(name, value) : el("span.pair", "no ", el("bdi", name));
  return el("span.pair", !sign && "has ", el("bdi", name), sign && ` ${{ "!=": "≠", "<=": "≤", ">=": "≥" }[sign] ?? sign} `, el("bdi", value));
}

function datesText({ since, until }) {
  if (!until && AGES[since]) return AGES[since].toLowerCase();
  return since && until ? `${since} to ${until}` : since ? `since ${since}` : `until ${until}`;
}

export class FilterBar {
  /** `change` takes the parts of the filter that a person has changed. */
  constructor(root, change) {
    this.root = root;
    this.change = change;
    this.filter = NO_FILTER;
    this.search = el("input", { type: "search", placeholder: "Search tasks, answers, notes, findings", "aria-label": "Search runs", oninput: () => change({ search: this.search.value }) });
    this.chips = el("header.chips", { hidden: true });
    const select = (name, onchange) => el("select", { name, "aria-label": `Filter by ${name}`, onchange: onchange ?? (({ target }) => change({ [name]: target.value })) });
    this.outcome = fill(select("outcome"), options("Any result", OUTCOMES));
    this.finding = fill(select("finding"), options("Any finding", {}));
    this.date = select("date", () => (this.date.value === "pick" ? this.pickDates() : change({ since: this.date.value, until: "" })));
    const tick = (name, text, title) => el("label", { title }, el("input", { type: "checkbox", name, onchange: ({ target }) => change({ [name]: target.checked }) }), text);
    this.controls = el(
      "span.filters",
      button("+ Filter", () => this.pickLabel(), { title: "Filter by a label, a score, or a setting such as the model or the strategy" }),
      this.outcome,
      this.finding,
      this.date,
      tick("starred", "Starred"),
      tick("by_thread", "By thread", "Keep the runs of each conversation together, in order"),
      tick("hidden", "Experiments' runs", "Also show the runs that experiments, blame and Explain made"),
    );
  }

  offerFindings(findings) {
    if (this.finding.length === 1) fill(this.finding, options("Any finding", findings)).value = this.filter.finding;
  }

  show(filter) {
    this.filter = filter;
    const { search, outcome, finding, labels, since, until } = filter;
    if (this.search.value !== search) this.search.value = search;
    this.outcome.value = outcome;
    this.finding.value = finding;
    const own = Boolean(until || (since && !AGES[since]));
    fill(this.date, options("Any date", { ...AGES, pick: "Pick dates…" }), own && el("option", { value: "own", hidden: true }, "These dates")).value = own ? "own" : since;
    for (const tick of this.controls.querySelectorAll("input")) tick.checked = filter[tick.name];
    const chip = (text, name, changes) => el("span.chip", { title: name }, text, button("✕", () => this.change(changes), { "aria-label": `Remove the filter ${name}` }));
    fill(
      this.chips,
      labels.map((condition) => chip(conditionText(condition), condition, { labels: labels.filter((other) => other !== condition) })),
      (since || until) && chip(datesText(filter), datesText(filter), { since: "", until: "" }),
    );
    this.chips.hidden = !this.chips.firstChild;
  }

  add(condition) {
    this.change({ labels: [...new Set([...this.filter.labels, condition])] });
  }

  async pickDates() {
    const day = (name, text) => el("label", text, el("input", { type: "date", name, value: /^\d{4}-\d\d-\d\d$/.test(this.filter[name]) && this.filter[name] }));
    const dates = await ask(this.root, "Filter by date", [day("since", "From"), day("until", "To")], "Filter", ({ since, until }) => {
      if (since && until && since > until) throw new Error("The first date is after the second.");
    });
    if (dates) this.change(dates);
    else this.show(this.filter);
  }

  /** Offers the labels of the runs that match now. Typing narrows them, and is itself a condition. */
  async pickLabel() {
    let facets = [];
    const list = el("div.facets", empty("Loading…"));
    const choose = (condition) => {
      list.closest("dialog")?.close();
      this.add(condition);
    };
    const begin = (text) => {
      typed.value = text;
      typed.focus();
    };
    const row = ({ name, score, runs, distinct, values }, words) => {
      const shown = values.filter(([value]) => `${name}=${value}`.toLowerCase().includes(words)).slice(0, MAX_VALUES);
      const choices = score
        ? name.toLowerCase().includes(words) && [button("below…", () => begin(`${name}<`), { class: "chip" }), button("at least…", () => begin(`${name}>=`), { class: "chip" })]
        : shown.map(([value, count]) => button([el("bdi", value), el("span.muted", count.toLocaleString("en"))], () => choose(`${name}=${value}`), { class: "chip", title: value, "aria-label": `${name}: ${value}, ${counted(count, "run")}` }));
      const more = !score && !words && distinct > shown.length && el("span.muted", `and ${(distinct - shown.length).toLocaleString("en")} more`);
      return choices?.length > 0 && [el("bdi", { title: `On ${counted(runs, "run")}` }, name), el("div", choices, more)];
    };
    const draw = () => {
      const rows = facets.map((facet) => row(facet, typed.value.trim().toLowerCase())).filter(Boolean);
      fill(list, rows.length ? rows : empty(typed.value ? "Press Filter to use this condition." : "No run matches the present filter."));
    };
    const typed = el("input", { name: "condition", required: true, autocomplete: "off", placeholder: "Search, or type version=2, version!=2 or helpful<0.5", "aria-label": "Condition", oninput: draw });
    post("labels/facets", {}, this.filter).then(
      (found) => {
        facets = found.facets;
        draw();
      },
      (error) => fill(list, empty(error.message)),
    );
    const asked = await ask(this.root, "Filter by a label or setting", [typed, list], "Filter", ({ condition }) => post("runs", { quick: true }, { labels: [condition], limit: 0 }));
    if (asked) this.add(asked.condition.trim());
  }
}

const options = (any, choices) => Object.entries({ "": any, ...choices }).map(([value, text]) => el("option", { value }, text));
