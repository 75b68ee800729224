// The key to one or several token budget plots.

import { el, fill } from "./dom.js";

export class Legend {
  constructor() {
    this.node = el("div.legend");
  }

  /** Lists the parts that these figures show, and returns the figures. */
  show(figures) {
    const keys = new Map(figures.flatMap((figure) => figure?.data ?? []).map((bar) => [bar.name, bar.marker]));
    fill(this.node, [...keys].map(([name, { color, pattern }]) => el("span", el(`i.${pattern ? "hatched" : ""}`, { style: `color: ${color}` }), name)));
    return figures;
  }
}
