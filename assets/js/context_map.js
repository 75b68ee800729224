// The context map: a heat map of which messages each model call saw. A click on a cell opens its message.

import { el, fill } from "./dom.js";
import { Plot } from "./plot.js";
import { stepLabel } from "./thread_steps.js";

export class ContextMap {
  /** `onPick(step, position)` */
  constructor(onPick) {
    this.key = el("div.legend");
    this.readout = el("p.muted.readout");
    this.plot = new Plot(null, ({ x, y, z }, clicked) => {
      const [step, row] = [this.view.steps[x], this.view.rows[y]];
      fill(this.readout, `At step ${stepLabel(step)}: `, el("b", this.view.key[z].name), " · ", el("bdi", row.label));
      if (clicked) onPick(step, row.position);
    });
    this.nodes = [this.key, this.plot.node, this.readout];
  }

  show(view, zoomKey) {
    this.view = view;
    this.plot.zoomKey = zoomKey;
    const swatch = ({ name, sign, colour }) => el("span", el("i.cell", { style: `background: ${colour}` }, sign), name);
    fill(this.key, view.key.slice(1).map(swatch));
    const zoom = view.figure && !view.figure.layout.xaxis.fixedrange && " Drag to zoom, and double-click to go back.";
    const inferred = view.figure && view.inferred && "Inferred from how each prompt differs from the one before. ";
    fill(this.readout, inferred, view.figure && "Click a cell to open its message.", zoom);
    this.select(this.plot.steps);
  }

  select(steps) {
    const figure = this.view?.figure;
    const x = this.view?.steps.indexOf(steps[0]) ?? -1;
    const column = { type: "rect", name: String(steps[0]), x0: x - 0.5, x1: x + 0.5, yref: "paper", y0: 0, y1: 1 };
    if (figure) Object.assign(figure.layout, { shapes: x < 0 ? [] : [column], meta: { columns: this.view.steps } });
    this.plot.steps = steps;
    this.plot.show(figure, "No model call has been made.");
  }
}
