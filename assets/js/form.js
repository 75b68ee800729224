// Adds to Gradio's form one event for all edits, a guard against double clicks, and dropdowns that suit the keyboard.

import { hold } from "./double_clicks.js";

const TYPING_MS = 150;

export function mount(form, onEdit) {
  form.querySelector("#examples input")?.setAttribute("placeholder", "Pick one…");
  // One event for all typing and ticking. An event on every control costs Gradio the square of their number.
  let timer;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(onEdit, TYPING_MS);
  });
  // Gradio gives its own buttons a size as a class. It sends no second event while the first is pending.
  form.addEventListener("click", ({ target }) => target.matches("button.lg, button.sm") && hold(target));
  // A dropdown tells of a choice by mouse only, so Enter presses the option as a mouse would.
  const choose = (event) => {
    const option = event.key === "Enter" && document.getElementById(event.target.getAttribute("aria-activedescendant"));
    if (!option) return;
    event.stopPropagation();
    option.dispatchEvent(new MouseEvent("mousedown", { bubbles: true }));
  };
  form.addEventListener("keydown", choose, { capture: true });
  // A dropdown opens only as it gains the focus, so after Escape a click would do nothing.
  form.addEventListener("mousedown", ({ target }) => target.matches("[role=combobox][aria-expanded=false]:focus") && target.blur());
}
