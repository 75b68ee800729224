// The tips of a first visit. They sit above the run and number its panes, so they cover nothing and take no focus.

import { button, el } from "./dom.js";

const SEEN = "tips-seen";

/** A browser that refuses storage could not remember a dismissal, so it gets no tips. */
function isFirstVisit() {
  try {
    if (localStorage.getItem(SEEN)) return false;
    localStorage.setItem(SEEN, "yes");
    return true;
  } catch {
    return false;
  }
}

/**
 * Shows the tips above a run's view, once for each browser.
 * @param {HTMLElement} view
 * @param {string} next The thing to try next.
 */
export function showTips(view, next) {
  if (!isFirstVisit()) return;
  const listening = new AbortController();
  const dismiss = () => {
    if (node.contains(document.activeElement)) document.getElementById("top")?.querySelector("a")?.focus();
    listening.abort();
    node.remove();
  };
  const tip = (pane, name, text) => el("li", { "data-pane": pane }, el("b", name), ` ${text}`);
  const node = el(
    "aside",
    { id: "tips", "aria-label": "Tips for a first visit" },
    el(
      "ol",
      tip("graph", "Plan:", "how the work was split."),
      tip("chat", "Conversation:", "click a reply or a call to read it."),
      tip("budget", "Token budget:", "what filled each prompt."),
      tip("steps", "Steps:", "click one to read it."),
    ),
    el("p", el("b", "Try next: "), next),
    button("Got it", dismiss, { title: "Hide these tips (Esc)", "aria-keyshortcuts": "Escape" }),
  );
  view.before(node);
  const { signal } = listening;
  // Escape belongs first to a dialog, a menu or a list that is open.
  const somethingOpen = () => document.querySelector("dialog[open], :popover-open, [role=combobox][aria-expanded=true]");
  addEventListener("keydown", ({ key }) => key === "Escape" && !somethingOpen() && dismiss(), { signal, capture: true });
  addEventListener("click", ({ target }) => target instanceof Element && target.closest("#run") && dismiss(), { signal });
}
