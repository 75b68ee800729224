// The Playground tab's right side: opens the run that the address names.

import { readAddress, setLink } from "./address.js";
import { get, offers } from "./api.js";
import { listen } from "./bus.js";
import { onReconnect } from "./connection.js";
import { Inspector } from "./run.js";
import { showTips } from "./tips.js";

const RESIZE_MS = 100;

function nextThingToTry() {
  if (!offers("again")) return "open Runs, tick two and press Compare.";
  return readAddress().form ? "press Run. Then change the strategy or the memory, and run again." : "press the Playground tab, pick an example and press Run.";
}

export function mount(root) {
  const inspector = new Inspector(root);
  showTips(root, nextThingToTry());

  /** The newest run, or at first launch a recording. */
  async function openDefault() {
    const { id } = await get("opening").catch(() => ({}));
    if (inspector.id) return;
    if (id) inspector.open(id);
    else inspector.blank("Pick an example or write a task, then press Run.");
  }

  let hadForm = readAddress().form;
  listen("playground", ({ id, step }) => {
    const formToggled = hadForm !== readAddress().form;
    hadForm = readAddress().form;
    if (!id) return inspector.id ? setLink({ run: inspector.id, step: inspector.picked }) : openDefault();
    if (id === inspector.id && inspector.view && (step || formToggled)) return inspector.pick(step);
    // The run that was open must not pass for the one that is loading.
    if (inspector.id && id !== inspector.id) inspector.blank("Loading…");
    inspector.open(id, step);
  });
  onReconnect(() => (inspector.id ? inspector.reload() : openDefault()));

  let resized;
  const resizing = new ResizeObserver(() => {
    clearTimeout(resized);
    if (root.clientWidth) resized = setTimeout(() => inspector.asking === inspector.picture.pixels || inspector.refresh(), RESIZE_MS);
  });
  for (const node of [root, inspector.picture.node]) resizing.observe(node);
}
