// The views of a selection of runs, besides their list.

import { el } from "./dom.js";

export class Views {
  constructor(runs) {
    this.runs = runs;
    this.controls = el("span");
    this.tabs = el("div");
    this.node = el("div");
    this.listed = true;
    this.address = {};
  }

  open(_address) {}

  refresh(_filter) {}
}
