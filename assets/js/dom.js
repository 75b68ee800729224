// Every element is made here, and text only ever becomes a text node: nothing is parsed as HTML.

import { onReconnect } from "./connection.js";
import { once } from "./presses.js";

/** el("button.quiet", { onclick }, "Stop"). Empty children are skipped. */
export function el(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  if (attributes?.constructor !== Object) return fill(node, attributes, ...children);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value && ["onclick", "onsubmit"].includes(name) ? once(value) : value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

/** A control that had the focus keeps it, or hands it to the one of its kind that is drawn in its place. */
export function fill(node, ...children) {
  const focused = document.activeElement;
  const way = node.firstChild && node !== focused && node.contains(focused) && wayTo(focused, node);
  node.replaceChildren(...children.flat(Infinity).filter((child) => child));
  if (way) {
    const heir = focused.isConnected ? focused : way.reduce((parent, index) => parent?.children[index], node);
    if (heir?.tagName === focused.tagName) heir.focus({ preventScroll: true });
  }
  return node;
}

const wayTo = (node, root) => (node === root ? [] : [...wayTo(node.parentNode, root), [...node.parentNode.children].indexOf(node)]);

/** The attributes of a part that can scroll, so that the keyboard reaches it. */
export const scrolling = (label) => ({ tabindex: 0, role: "group", "aria-label": label });

export const button = (text, onclick, attributes = {}) =>
  el("button", { type: "button", onclick, ...attributes }, text);

export const pane = (name, head, ...body) => el(`section.pane.${name}`, el("header", head), ...body);

export const empty = (text) => el("p.empty", text);

export const badge = (run) =>
  el(`span.badge.${run.outcome}`, run.badge, run.mark !== null && " (marked)");

const ORIGINS = { resume: "Resumed", fork: "Forked", import: "Imported", resend: "Sent again" };
export const tags = (run) =>
  [run.origin !== "live" && (ORIGINS[run.origin] ?? run.origin[0].toUpperCase() + run.origin.slice(1)), ...run.caveats].map((tag) => tag && el("span.tag", tag));

const WHEN = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const when = (seconds) => WHEN.format(seconds * 1000);

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** Calls back each time the node's tab is opened, and when the server is back while it is open. */
export function whenShown(node, callback) {
  new IntersectionObserver((changes) => changes.at(-1).isIntersecting && callback()).observe(node);
  onReconnect(() => node.clientWidth && callback());
}

/** A modal form. Resolves to its values, or to null if it is dismissed. If `submit` fails, it stays open and says why. */
export function ask(parent, title, body, action, submit = () => {}) {
  const dialog = el("dialog", { "aria-label": title });
  const problem = el("p.problem", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    event.submitter.disabled = true;
    try {
      await submit(Object.fromEntries(new FormData(form)));
      dialog.close("yes");
    } catch (error) {
      fill(problem, error.message);
    }
    event.submitter.disabled = false;
  };
  const form = el(
    "form",
    { onsubmit },
    el("h2", title),
    body,
    el("footer", problem, button("Cancel", () => dialog.close()), el("button.primary", action)),
  );
  parent.append(fill(dialog, form));
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      resolve(dialog.returnValue === "yes" ? Object.fromEntries(new FormData(form)) : null);
      dialog.remove();
    }),
  );
}
