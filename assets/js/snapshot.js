// The button that saves a plot as an image.

import { button, el } from "./dom.js";

async function save(canvas) {
  const { data, layout } = structuredClone({ data: canvas.data, layout: canvas.layout });
  layout.paper_bgcolor = getComputedStyle(canvas).getPropertyValue("--card");
  // On the page a stack's key is beside the plot, and a selected bar dims the others.
  if (layout.barmode === "stack") Object.assign(layout, { showlegend: true, height: layout.height + 50, margin: { ...layout.margin, t: 50 } });
  for (const trace of data) delete trace.selectedpoints;
  const href = await window.Plotly.toImage({ data, layout }, { format: "png", width: layout.width, height: layout.height, scale: 3 });
  el("a", { href, download: "plot.png" }).click();
}

export const snapshotButton = (canvas) =>
  button("↓ PNG", () => save(canvas), { class: "snapshot", title: "Save this plot as a picture", "aria-label": "Save this plot as a picture" });
