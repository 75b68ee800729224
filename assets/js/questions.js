// Shows a file loader's questions about an ambiguous file and its notes on what it left out, and collects the answers.

import { el, fill } from "./dom.js";

export class Questions {
  constructor(onChange) {
    this.onChange = onChange;
    this.answers = new Map();
    this.node = el("div.questions");
  }

  /** The answers that the user gave, as the routes take them. */
  get assume() {
    return [...this.answers].map((pair) => pair.join("=")).join(" ");
  }

  clear() {
    this.answers.clear();
    fill(this.node);
  }

  show({ questions = [], notes = [] }) {
    const choose = (key, value) => {
      this.answers.set(key, value);
      this.onChange(key);
    };
    const option = ({ key, answer }, [value, meaning]) =>
      el("label", el("input", { type: "radio", name: key, checked: value === answer, onchange: () => choose(key, value) }), el("span", meaning[0].toUpperCase() + meaning.slice(1)));
    fill(
      this.node,
      questions.map((question) => el("fieldset", el("legend", question.text), Object.entries(question.options).map((entry) => option(question, entry)))),
      notes.length > 0 && el("p.notice", notes.map((note) => `▲ ${note}`).join("\n")),
    );
  }
}
