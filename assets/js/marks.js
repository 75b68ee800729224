// Text with marked and folded stretches, from playground/ui/views/text.py.

import { button, el } from "./dom.js";

export const marked = (pieces) => pieces.map((piece) => (piece.folded ? fold(piece) : piece.marked ? el("mark", piece.text) : piece.text));

function fold({ folded, inside }) {
  const text = `… ${folded.toLocaleString("en")} characters …`;
  if (!inside) return el("span.skipped", { title: "Open the step to read them." }, text);
  const node = button(text, () => node.replaceWith(...marked(inside)), { class: "link skipped" });
  return node;
}
