// Adds to Gradio's form one event for all edits, a guard against double clicks, and dropdowns that suit the keyboard.

import { el } from "./dom.js";
import { hold } from "./double_clicks.js";
import { replied } from "./form_replies.js";

const TYPING_MS = 150;
const MAX_FILE_BYTES = 1e6;

/** Lets the person choose a file, and puts its text in a box. The server checks the text when a run starts. */
function loadInto(box) {
  const chooser = el("input", { type: "file" });
  chooser.onchange = () => {
    const [file] = chooser.files ?? [];
    // Unlike `file.text()`, a reader heeds the byte order mark of UTF-16.
    const reader = new FileReader();
    reader.onload = () => {
      box.value = reader.result;
      box.dispatchEvent(new Event("input", { bubbles: true }));
    };
    if (file?.size > MAX_FILE_BYTES) replied({ error: `${file.name} is over the limit of 1 MB.` });
    else if (file) reader.readAsText(file);
  };
  chooser.click();
}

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
  form.addEventListener("click", ({ target }) => target.matches(".from-file button") && loadInto(target.closest(".from-file").querySelector("textarea")));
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
