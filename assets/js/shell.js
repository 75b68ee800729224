// The page's entry point: draws the tabs and the More menu, and shows the screen that the address names.

import { go, linkTo, onNavigate, readAddress } from "./address.js";
import { el, fill } from "./dom.js";
import { formPanel, showForm } from "./form_loader.js";
import * as playground from "./playground.js";
import { present } from "./present.js";

const PRELOAD_MS = 3000;
const readOnly = "readOnly" in document.body.dataset;

/** A screen's module is `name.js`, unless another is given. Its `mount` draws in an element of the class `pg-module`. */
const TABS = [
  { name: "playground", label: "Playground", module: "run" },
  { name: "runs", label: "Runs" },
  { name: "compare", label: "Compare" },
  { name: "experiments", label: "Experiments" },
];
const MORE = [
  { name: "files", label: "Your files", module: "uploads", about: "Documents and tables for the agent's tools" },
  { name: "teams", label: "Teams", about: "Roles for strategies with several agents" },
  { name: "memory", label: "Long-term memory", module: "memories", about: "What agents remember between runs" },
  { name: "training", label: "Training", about: "Teach a model from your runs" },
];

class Screen {
  /** @param {{ name: string, label: string, module?: string, about?: string }} screen */
  constructor({ name, label, module = name, about }) {
    this.name = name;
    this.label = label;
    this.module = module;
    this.root = el(`div.pg.pg-${module}.${readOnly ? "read-only" : ""}`);
    this.node = el("section.screen", { id: `screen-${name}`, role: about ? "region" : "tabpanel", "aria-label": label, hidden: true }, el("div.content", this.root));
    const href = linkTo(name);
    this.link = about ? el("a", { href }, el("b", label), el("span", about)) : el("a", { href, role: "tab", "aria-controls": this.node.id }, label);
    this.mounted = false;
  }

  async mount() {
    if (this.mounted) return;
    this.mounted = true;
    if (this.name === "playground") return playground.mount(this.root);
    const failed = () => void fill(this.root, el("p.empty", "This screen could not be loaded. Check that the server is running, and reload the page."));
    (await this.load().catch(failed))?.mount(this.root);
  }

  load() {
    return import(`./${this.module}.js`);
  }
}

const tabs = TABS.map((screen) => new Screen(screen));
const others = readOnly ? [] : MORE.map((screen) => new Screen(screen));
const screens = [...tabs, ...others];
const menu = el("div", { id: "more-menu", popover: "auto" }, others.map(({ link }) => link));
const more = el("button", { id: "more-button", type: "button", popovertarget: menu.id, "aria-label": "More screens" });

/** @param {ReturnType<typeof readAddress>} address */
function show(address) {
  const shown = screens.find(({ name }) => name === address.screen);
  if (!shown) return location.replace(linkTo("playground"));
  const leaving = screens.find((screen) => screen !== shown && !screen.node.hidden);
  const inMenu = others.includes(shown);
  // A control that is about to be hidden would take the focus with it.
  if (leaving?.node.contains(document.activeElement)) (inMenu ? more : shown.link).focus();
  for (const screen of screens) screen.node.hidden = screen !== shown;
  for (const { link } of tabs) link.ariaSelected = String(link === shown.link);
  fill(more, inMenu ? `More: ${shown.label}` : "More").classList.toggle("selected", inMenu);
  document.title = shown === tabs[0] ? "Agent Playground" : `${shown.label} · Agent Playground`;
  if (!readOnly) showForm(address.form);
  shown.mount();
}

/** A link to a screen opens it without loading the page again, so that nothing typed is lost. */
function followLink(event) {
  const link = event.target.closest("a[href^='/?']");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (menu.contains(link)) menu.hidePopover();
  const { screen, query, form } = readAddress(link.search);
  const now = readAddress();
  if (Object.keys(query).length || screen !== now.screen || form !== now.form) go(screen, query, form);
}

function moveAlongTabs(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const step = { ArrowLeft: -1, ArrowRight: 1, " ": 0 }[event.key];
  if (step === undefined) return;
  event.preventDefault();
  const next = tabs.at((tabs.findIndex(({ link }) => link === event.target) + step) % tabs.length)?.link;
  next?.focus();
  next?.click();
}

function followTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const chosen = new URLSearchParams(location.search).get("__theme");
  (system.onchange = () => document.body.classList.toggle("dark", chosen === "dark" || (chosen !== "light" && system.matches)))();
}

followTheme();
if (!readOnly) tabs[0].node.prepend(formPanel);
document.body.append(
  el(
    "header",
    { id: "top" },
    el("b", "Agent Playground"),
    el("div", { role: "tablist", "aria-label": "Screens", onkeydown: moveAlongTabs }, tabs.map(({ link }) => link)),
    !readOnly && el("div.more", more, menu),
  ),
  el("main", screens.map(({ node }) => node)),
);
menu.addEventListener("beforetoggle", () => menu.style.setProperty("--left", `${more.getBoundingClientRect().left}px`));
addEventListener("click", followLink);
// A dialog that stayed open on a hidden screen would block the whole page.
addEventListener("popstate", () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close()));
onNavigate(show);
const opening = readAddress();
show(opening);
if (opening.query.present) present(opening.query.present.split(","));
// A browser never asks again for a module that it failed to load, so no screen may wait until it is opened.
setTimeout(() => screens.forEach((screen) => screen.load().catch(() => {})), PRELOAD_MS);
