// Every element is made here, and text only ever becomes a text node: nothing is parsed as HTML.

import { onReconnect } from "./connection.js";
import { once } from "./double_clicks.js";

/**
 * Makes an element, as in el("button.quiet", { onclick }, "Stop"). Empty children are skipped.
 * @template {string} Selector
 * @param {Selector} selector A tag and its classes.
 * @param {Attributes | Child} [attributes] Or the first child.
 * @param {...Child} children
 * @returns {ElementOf<Selector>}
 */
export function el(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = /** @type {ElementOf<Selector>} */ (document.createElement(tag || "div"));
  node.classList.add(...classes.filter(Boolean));
  if (!isAttributes(attributes)) return fill(node, attributes, ...children);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), ["onclick", "onsubmit"].includes(name) ? once(value) : value);
    else if (value !== false && value != null && !name.startsWith("on")) node.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(node, ...children);
}

/**
 * @param {unknown} value
 * @returns {value is Attributes}
 */
const isAttributes = (value) => value?.constructor === Object;

/**
 * Replaces a node's children. A control that had the focus keeps it, or hands it to the one of its kind that is drawn in its place.
 * @template {Element} Parent
 * @param {Parent} node
 * @param {...Child} children
 */
export function fill(node, ...children) {
  const focused = document.activeElement;
  const way = focused && node.firstChild && node !== focused && node.contains(focused) && wayTo(focused, node);
  node.replaceChildren(.../** @type {any[]} */ (children).flat(Infinity).filter(Boolean));
  if (way) {
    const heir = focused.isConnected ? focused : way.reduce((parent, index) => parent?.children[index], node);
    if (heir?.tagName === focused.tagName) heir.focus({ preventScroll: true });
  }
  return node;
}

const wayTo = (node, root) => (node === root ? [] : [...wayTo(node.parentNode, root), [...node.parentNode.children].indexOf(node)]);

/**
 * The first element under `root` that matches. Throws if there is none.
 * @param {ParentNode | null} root
 * @param {string} selector
 */
export function findOne(root, selector) {
  const found = root?.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`No element matches ${selector}.`);
  return found;
}

/** The attributes of a part that can scroll, so that the keyboard reaches it. */
export const scrolling = (label) => ({ tabindex: 0, role: "group", "aria-label": label });

/** @type {(text: Child, onclick?: ((event: any) => unknown) | null, attributes?: Attributes) => HTMLButtonElement} */
export const button = (text, onclick, attributes = {}) =>
  el("button", { type: "button", onclick, ...attributes }, text);

/** @type {(name: string, head: Child, ...body: Child[]) => HTMLElement} */
export const pane = (name, head, ...body) => el(`section.pane.${name}`, el("header", head), ...body);

/** @param {Child} text */
export const empty = (text) => el("p.empty", text);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const badge = (run) =>
  el(`span.badge.${run.outcome}`, run.badge, run.mark !== null && " (marked)");

const ORIGINS = { resume: "Resumed", fork: "Forked", import: "Imported", resend: "Sent again" };
export const tags = (run) =>
  [run.origin !== "live" && (ORIGINS[run.origin] ?? run.origin[0].toUpperCase() + run.origin.slice(1)), ...run.caveats].map((tag) => tag && el("span.tag", tag));

const WHEN = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
/** @param {number} seconds Since 1970. */
export const when = (seconds) => WHEN.format(seconds * 1000);

/**
 * Saves a file through the browser.
 * @param {string} name
 * @param {BlobPart} text
 */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/**
 * Calls back each time the node's tab is opened, and when the server is back while it is open.
 * @param {Element} node
 * @param {() => unknown} callback
 */
export function whenShown(node, callback) {
  new IntersectionObserver((changes) => changes.at(-1)?.isIntersecting && callback()).observe(node);
  onReconnect(() => node.clientWidth && callback());
}

/**
 * Shows a modal form. If `submit` fails, the form stays open and says why. If it resolves to null, the form only stays open.
 * @param {Element} parent
 * @param {string} title
 * @param {Child} body
 * @param {string | string[]} action The text of the button that submits it. Of several, the first is the main one.
 * @param {(values: any, pressed: string) => unknown} submit
 * @returns {Promise<Record<string, any> | null>} Its values, or null if it is dismissed.
 */
export function ask(parent, title, body, action, submit = () => {}) {
  const dialog = el("dialog", { "aria-label": title });
  const problem = el("p.problem", { role: "alert" });
  const actions = [action].flat().map((text, index) => el(index ? "button.other" : "button.primary", text));
  const onsubmit = async (event) => {
    event.preventDefault();
    for (const one of actions) one.disabled = true;
    fill(problem);
    try {
      if ((await submit(Object.fromEntries(new FormData(form)), event.submitter.textContent)) !== null) dialog.close("yes");
    } catch (error) {
      fill(problem, error.message);
    }
    for (const one of actions) one.disabled = false;
  };
  const form = el(
    "form",
    { onsubmit },
    el("h2", title),
    body,
    el("footer", problem, button(actions.length ? "Cancel" : "Close", () => dialog.close()), actions),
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
