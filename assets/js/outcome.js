// Draws a run's outcome for Present and the report: its verdict, formatted answer, sources and cost.

import { badge, el } from "./dom.js";

const TAGS = new Set("p h1 h2 h3 h4 h5 h6 ul ol li blockquote pre code hr em strong s table thead tbody tr th td".split(" "));

/** The pieces are those of playground/ui/views/text.py. Text only ever becomes a text node. */
export function formatted(pieces) {
  const open = [el("div.answer", { dir: "auto" })];
  for (const { open: tag, start, close, text } of pieces) {
    const parent = open[open.length - 1];
    if (close) open.pop();
    else if (tag) open.push(parent.appendChild(el(TAGS.has(tag) ? tag.replace(/^h\d/, "h4") : "span", { start })));
    else parent.append(text);
  }
  return open[0];
}

const source = ({ step, call, passage }) => el("li", el("bdi", passage), el("span.origin", `Step ${step} · `, el("bdi", call)));

export function endingOf(ending) {
  const { sentence, answer, size, expected, why, sources, unsourced, cost } = ending;
  return el(
    `div.ending.${size}`,
    el("p.outcome-line", badge(ending), sentence),
    answer.length && formatted(answer),
    expected && el("p.expected", "Expected: ", el("bdi", expected)),
    why && el("p.why", "⚑ ", el("bdi", why)),
    (sources?.length || unsourced) && el("div.sources", el("h3", "Sources"), sources.length ? el("ul", sources.map(source)) : el("p", unsourced)),
    el("p.cost", cost),
  );
}
