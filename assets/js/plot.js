// One plotly figure: drawn in the page's theme, clickable, and following the selected step.

import { el, empty, fill } from "./dom.js";
import { snapshotButton } from "./snapshot.js";

const CONFIG = { displayModeBar: false, showSendToCloud: false, typesetMath: false, showTips: false };

let loading;

/** Fetched only once the steps are there: it takes a second to start, which they should not wait for. */
export const plotly = () =>
  (loading ??= new Promise((resolve) =>
    window.Plotly ? resolve(window.Plotly) : document.head.append(el("script", { src: "/inspector/plotly.js", onload: () => resolve(window.Plotly) })),
  ));

/** Resolves once the pointer is let go and its click has been handled. */
function release() {
  const listening = new AbortController();
  return new Promise((resolve) => {
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(resolve), { capture: true, signal: listening.signal });
  }).then(() => listening.abort());
}

const plots = new Set();
new MutationObserver(() => plots.forEach((plot) => plot.draw())).observe(document.body, {
  attributeFilter: ["class"],
});

/** A trace that circles the dots of the first of these steps that has any. */
function ring(traces, steps, color) {
  const dots = traces.flatMap(({ x, y, customdata }) => customdata.map((step, i) => ({ x: x[i], y: y[i], step })));
  const ringed = steps.map((step) => dots.filter((dot) => dot.step === step)).find((some) => some.length) ?? [];
  const marker = { symbol: "circle-open", size: 18, color, line: { width: 2 } };
  return { x: ringed.map((dot) => dot.x), y: ringed.map((dot) => dot.y), mode: "markers", marker, hoverinfo: "skip", showlegend: false };
}

const findings = new WeakMap();

/** Flag these steps, each with the spans around it, on every plot of an inspector. */
export function flagFindings(root, chains) {
  if (JSON.stringify(chains) === JSON.stringify(findings.get(root))) return;
  findings.set(root, chains);
  plots.forEach((plot) => root.contains(plot.node) && plot.draw());
}

/** A bar that stands for a stretch of steps has the first of them in its trace's `meta`. */
const pointOf = (trace, step) => (trace.meta?.from ? trace.meta.from.findLastIndex((first) => first <= step) : trace.customdata.indexOf(step));

/** A box that stands for several steps is named after the first of them. */
const groupOf = (step, meta) => meta?.groups?.find((steps) => steps.includes(step)) ?? [step];

/** Where a step is drawn: the top of its column, the corner of its box, the end of its bar, or its dot. */
function placeOf(step, data, { shapes = [], meta }) {
  if (meta?.columns) return meta.columns.includes(step) && { x: meta.columns.indexOf(step), y: 1, yref: "paper", yanchor: "top" };
  const box = shapes.find((shape) => shape.name === String(groupOf(step, meta)[0]));
  if (box) return { x: box.x1, y: box.y0, yref: box.yref, xanchor: "right", yanchor: "top" };
  const drawn = data.filter((trace) => trace.type === "bar" || trace.meta === "dots").map((trace) => [trace, pointOf(trace, step)]);
  const [trace, i] = drawn.find(([, i]) => i >= 0) ?? [];
  if (trace?.meta === "dots") return { x: trace.x[i], y: trace.y[i], xanchor: "left", yanchor: "bottom" };
  if (trace?.orientation === "h") {
    const x = trace.base ? trace.base[i] + trace.x[i] : drawn.reduce((sum, [bars]) => sum + bars.x[i], 0);
    return { x, y: trace.y[i], xanchor: "right" };
  }
  return trace && { x: i, y: drawn.reduce((sum, [bars]) => sum + bars.y[i], 0), yanchor: "top", backed: true };
}

export class Plot {
  /** `onPick(step, curve)` is called on a click. A heat map's cells go to `onCell(point, clicked)`. */
  constructor(onPick, onCell) {
    /** The reader's zoom is kept for as long as this stays the same. */
    this.zoomKey = "kept";
    this.onCell = onCell;
    this.node = el("div.plot");
    this.canvas = el("div");
    // Plotly drops a click if it draws just before the release, so drawing waits while the button is down.
    this.canvas.addEventListener("pointerdown", ({ button }) => button === 0 && (this.press = release()));
    this.onPick = onPick;
    this.steps = [];
    /** Whether a picture scrolls to the box that matters most, rather than to the selected step. */
    this.opening = false;
    this.resizing = new ResizeObserver(() => this.draw());
    this.resizing.observe(this.node);
    plots.add(this);
  }

  show(figure, otherwise = "") {
    this.figure = figure;
    if (!figure) fill(this.node, empty(otherwise));
    this.draw();
    return this;
  }

  /** The selected step first, then the steps around it. */
  select(steps) {
    if (String(steps) === String(this.steps)) return;
    this.steps = steps;
    this.moved = true;
    this.draw();
  }

  destroy() {
    plots.delete(this);
    this.resizing.disconnect();
    this.figure = null;
    window.Plotly?.purge(this.canvas);
  }

  /** At most once a frame, and after the rest of the page, so that a plot never holds up a click. */
  draw() {
    if (!this.figure) return;
    this.pending ??= plotly().then((Plotly) =>
      requestAnimationFrame(() =>
        setTimeout(async () => {
          await this.press;
          this.pending = null;
          if (this.figure && this.node.clientWidth) this.render(Plotly);
        }),
      ),
    );
  }

  async render(Plotly) {
    const { data, layout } = structuredClone(this.figure);
    const style = getComputedStyle(this.node);
    const colour = (name) => style.getPropertyValue(name);
    layout.font = { family: style.fontFamily, size: 11, color: colour("--muted") };
    Object.assign(layout.hoverlabel, { bgcolor: colour("--card"), font: { color: colour("--text") } });
    layout.width ??= this.node.clientWidth;
    // A graph that nearly fits is squeezed a little, and a taller one drops lines of text, rather than scroll.
    const room = this.node.clientHeight;
    const fits = ({ height }) => height < room * 1.05;
    const forms = layout.meta?.shorter ?? [];
    // One that is far too tall has to scroll anyway, so it keeps its text.
    const shorter = !fits(layout) && (forms.find(fits) ?? forms.slice(-1).find(({ height }) => height < 2 * room));
    if (shorter) [data[0].text, layout.height] = [shorter.text, shorter.height];
    if (!layout.height || (layout.height > room && fits(layout))) layout.height = room;
    if (data[0]?.type === "treemap") data[0].uirevision = this.zoomKey;
    layout.xaxis.uirevision = layout.yaxis.uirevision = this.zoomKey;
    for (const axis of [layout.xaxis, layout.yaxis]) {
      Object.assign(axis, { gridcolor: colour("--line"), zerolinecolor: colour("--line") });
    }
    for (const trace of data) {
      if (trace.textfont) trace.textfont.color ??= colour("--text");
      const bar = trace.type === "bar" ? pointOf(trace, this.steps[0]) : -1;
      if (bar >= 0) trace.selectedpoints = [bar];
    }
    const named = (step) => layout.shapes?.filter((shape) => shape.name === String(groupOf(step, layout.meta)[0])) ?? [];
    const boxes = this.steps.map(named).find((some) => some.length) ?? [];
    const sought = (!this.opening && boxes.at(-1)) || layout.shapes?.[layout.meta?.focus];
    for (const box of boxes) box.line = { color: colour("--accent"), width: 2.5 };
    for (const chain of findings.get(this.node.closest(".pg") ?? this.node) ?? []) {
      const { backed, ...place } = chain.map((step) => placeOf(step, data, layout)).find(Boolean) ?? {};
      if (backed) place.bgcolor = colour("--card");
      if ("x" in place) (layout.annotations ??= []).push({ ...place, text: "⚑", showarrow: false, borderpad: 0, font: { size: 14, color: colour("--bad") } });
    }
    const dots = data.filter((trace) => trace.meta === "dots");
    if (dots.length) data.push(ring(dots, this.steps, colour("--accent")));

    if (!this.canvas.isConnected) fill(this.node, this.canvas, snapshotButton(this.canvas));
    const graph = await Plotly.react(this.canvas, data, layout, CONFIG);
    for (const event of ["plotly_click", "plotly_hover", "plotly_treemapclick"]) graph.removeAllListeners(event);
    graph.on("plotly_hover", ({ points: [point] }) => this.onCell?.(point, false));
    // A tile that leads somewhere is not zoomed into.
    graph.on("plotly_treemapclick", ({ points: [point] }) => {
      if (point.customdata) this.onPick(point.customdata);
      return !point.customdata;
    });
    graph.on("plotly_click", ({ points: [point] }) => {
      if (this.onCell) return this.onCell(point, true);
      const steps = groupOf(point.customdata, layout.meta);
      if (point.customdata) this.onPick(steps[(steps.indexOf(this.steps[0]) + 1) % steps.length], point.curveNumber);
    });
    if (sought && this.moved && !this.onCell) this.reveal(sought, layout);
    this.moved = false;
  }

  reveal(box, { xaxis, yaxis, width, height }) {
    const x = ((box.x0 + box.x1) / 2 + 0.5) / (xaxis.range[1] + 0.5);
    const y = ((box.y0 + box.y1) / 2 + 0.5) / (yaxis.range[0] + 0.5);
    this.node.scrollTo(x * width - this.node.clientWidth / 2, y * height - this.node.clientHeight / 2);
  }
}
