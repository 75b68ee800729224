// A button that drops down a small panel, such as a menu of actions or a key.

import { button, el } from "./dom.js";

const MARGIN_PIXELS = 8;

/**
 * A press of any button in the panel closes it.
 * @type {(text: string, content: Child, attributes?: Attributes) => HTMLElement}
 */
export function dropdown(text, content, attributes = {}) {
  const panel = el("div.dropdown", { popover: true }, content);
  panel.addEventListener("click", ({ target }) => target instanceof Element && target.closest("button") && panel.hidePopover(), true);
  const place = () => {
    const { top, bottom, right } = opener.getBoundingClientRect();
    const upwards = top > innerHeight / 2;
    const fromRight = `${Math.max(document.documentElement.clientWidth - right, MARGIN_PIXELS)}px`;
    panel.style.inset = upwards ? `auto ${fromRight} ${innerHeight - top + 4}px auto` : `${bottom + 4}px ${fromRight} auto auto`;
    panel.style.maxHeight = `${(upwards ? top : innerHeight - bottom) - 2 * MARGIN_PIXELS}px`;
  };
  const opener = button(text, place, attributes);
  opener.popoverTargetElement = panel;
  return el("span.has-dropdown", opener, panel);
}
