// The bill of a run, a thread or a selection of runs: a treemap of what was paid for, beside what could have been saved.

import { get, offers, post } from "./api.js";
import { openRun } from "./bus.js";
import { ask, button, el, fill, scrolling } from "./dom.js";
import { Plot } from "./plot.js";

const UNITS = { cost: "Money", tokens: "Tokens" };
const RATES = { input: "Input", output: "Output", cached: "Read from the cache", cache_write: "Written to the cache" };

function givePrice(parent, prices) {
  const field = (name, required) => el("input", { name, type: "number", min: 0, step: "any", required, placeholder: !required && "as input" });
  const inputs = Object.keys(RATES).map((name, place) => field(name, place < 2));
  const show = () => inputs.forEach((input) => (input.value = prices[model.value][input.name] ?? ""));
  const model = el("select", { name: "model", onchange: show }, Object.keys(prices).map((name) => el("option", { value: name }, name)));
  show();
  const body = [
    el("p.muted", "In US dollars for a million tokens. It applies to saved runs and later ones. A cost that a file or a server reported stays."),
    el("label", "Model", model),
    el("div.rates", inputs.map((input) => el("label", RATES[input.name], input))),
  ];
  const rates = () => Object.fromEntries(inputs.map(({ name, value }) => [name, value === "" ? null : Number(value)]));
  return ask(parent, "Give a price", body, "Save", () => post("price", {}, { model: model.value, price: { ...prices[model.value], ...rates() } }));
}

export class Bill {
  /** `onPick(step)` is for a step of the open run. `onPriced()` is called once a new price has changed the runs. */
  constructor(onPick, onPriced) {
    this.onPick = onPick;
    this.plot = new Plot((number) => this.open(this.treemap.places[number - 1]));
    this.headline = el("b.grow", { role: "status" });
    this.scope = el("select", { "aria-label": "Bill of", hidden: true, onchange: () => this.reload() });
    this.unit = el("select", { "aria-label": "Size by", hidden: true, onchange: () => this.drawPlot() });
    const price = async () => (await givePrice(this.side.closest(".pg") ?? document.body, this.view.prices)) && Promise.all([this.reload(), onPriced()]);
    this.price = button("Give a price", price, { hidden: true });
    this.legend = el("div.legend");
    this.side = el("div.scroll.savings", scrolling("What could have been saved"));
    this.nodes = [el("header", this.headline, this.scope, this.unit, this.price), el("div.bill", el("div.treemap", this.legend, this.plot.node), this.side)];
  }

  /** Shows the bill of one run, or of its thread if that is chosen. */
  load(id) {
    if (id !== this.id) this.scope.value = "run";
    this.id = id;
    return this.show(id, () => get("bill", { id, thread: this.scope.value === "thread" }));
  }

  /** Shows the bill of all the runs that a filter of the Runs tab selects. */
  loadSelection(filter) {
    return this.show(JSON.stringify(filter), () => post("bills", {}, filter));
  }

  reload() {
    return this.show(this.key, this.request);
  }

  async show(key, request) {
    const turn = (this.turn = {});
    const same = key === this.key;
    if (!same) this.clear("Adding up…");
    this.key = key;
    this.request = request;
    try {
      const view = await request();
      if (turn === this.turn) this.draw(view, same && this.view?.unit === view.unit && this.unit.value);
    } catch (error) {
      if (turn === this.turn) this.clear(`▲ ${error.message}`);
    }
  }

  clear(text) {
    fill(this.headline, text);
    fill(this.side);
    fill(this.legend);
    this.plot.show(null);
    this.scope.hidden = this.unit.hidden = this.price.hidden = true;
  }

  draw(view, unit) {
    this.view = view;
    const choices = (select, names, chosen) => {
      fill(select, Object.entries(names).map(([value, text]) => el("option", { value, selected: value === chosen }, text)));
      select.hidden = select.length < 2;
    };
    choices(this.scope, { run: "This run", ...(view.thread > 1 && { thread: `Its thread, ${view.thread} runs` }) }, this.scope.value);
    choices(this.unit, Object.fromEntries(Object.keys(view.treemaps).map((name) => [name, UNITS[name]])), unit || view.unit);
    this.price.hidden = !(Object.keys(view.prices).length && offers("price"));
    fill(this.price, Object.values(view.prices).every((rates) => "input" in rates) ? "Change the price" : "Give a price");
    fill(this.headline, view.headline);
    const saving = ({ text, amount, place }) =>
      el("li", button(`${place[0] === this.id ? "Step" : `Run ${place[0].slice(0, 6)}, step`} ${place[1]}`, () => this.open(place), { class: "link" }), ": ", el("bdi", text), " ", el("span.muted", amount));
    fill(
      this.side,
      el("dl", view.kinds.map(([name, amount]) => [el("dt", name), el("dd", amount)])),
      view.waste.length > 0 && [el("h3", "Could have been saved"), el("ul", view.waste.map(saving))],
      view.caveats.map((text) => el("p.muted", text)),
    );
    this.drawPlot();
  }

  drawPlot() {
    this.treemap = this.view.treemaps[this.unit.value];
    fill(this.legend, this.treemap?.legend.map(([name, colour]) => el("span", el("i", { style: `color: ${colour}` }), name)));
    this.plot.zoomKey = `${this.key} ${this.unit.value} ${this.scope.value}`;
    this.plot.show(this.treemap?.figure, "No model call has a count of tokens.");
  }

  open([run, step]) {
    if (run === this.id) this.onPick(step);
    else openRun(run, { step });
  }

  select() {}
}
