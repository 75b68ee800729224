// Runs in a frame of the agent's browser. Gives its visible text, with links and controls numbered from `first`.
([first, maxCharacters]) => {
  const MAX_LABEL = 200;
  const MAX_OPTIONS = 30;
  const SKIPPED = new Set(["script", "style", "noscript", "template", "iframe", "svg", "head"]);
  const BUTTONS = new Set(["submit", "button", "reset", "image"]);
  const ROLES = new Set(["link", "button", "checkbox", "radio", "switch", "tab", "menuitem", "option"]);
  const CONTROLS = "a[href], button, input, select, textarea";
  // Spaces that the page preserves are written as this until all others have been collapsed.
  const KEPT_SPACE = "\uE000";
  const elements = [];
  const controls = [];
  const actions = new Set();
  const pieces = [];
  let length = 0;

  const write = (text) => {
    pieces.push(text);
    length += text.trim().length;
  };
  const line = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  const isPointer = (node) => getComputedStyle(node).cursor === "pointer";
  const short = (text) => (text.length > MAX_LABEL ? `${text.slice(0, MAX_LABEL)}…` : text);

  function kindOf(node) {
    const tag = node.localName;
    if (tag === "input") return BUTTONS.has(node.type) ? "button" : ["checkbox", "radio", "file"].includes(node.type) ? node.type : "field";
    if (tag === "select" || tag === "button") return tag;
    if (tag === "textarea" || node.isContentEditable) return "field";
    if (tag === "a" && node.hasAttribute("href")) return "link";
    if (ROLES.has(node.getAttribute("role"))) return node.getAttribute("role");
    return tag === "summary" || (looksClickable(node) && !node.querySelector(CONTROLS)) ? "button" : "";
  }

  // A listener that a script has added cannot be seen, but the pointer that goes with it can.
  function looksClickable(node) {
    if (!node.parentElement || node === document.body || node.control) return false;
    return node.onclick || (isPointer(node) && !isPointer(node.parentElement) && line(node.innerText).length <= MAX_LABEL);
  }

  // A styled checkbox or radio button is often hidden, and only its label shows.
  const isHiddenBox = (node) => (node?.type === "checkbox" || node?.type === "radio") && !node.checkVisibility({ visibilityProperty: true });

  function labelOf(node, kind) {
    const ownText = (label) => [...label.childNodes].map((child) => (child.contains(node) ? "" : child.textContent)).join("");
    const shown = kind === "field" || kind === "select" ? "" : node.localName === "input" ? kind === "button" && (node.value || node.type) : node.innerText;
    const labels = [...(node.ariaLabelledByElements ?? node.labels ?? [])].map(ownText).join(" ");
    const pictured = node.querySelector("img")?.alt || node.querySelector("svg title")?.textContent;
    const names = [shown || "", node.ariaLabel, labels, node.placeholder, node.title, pictured, node.name];
    return names.map(line).find(Boolean) ?? "";
  }

  function stateOf(node, kind) {
    if (kind === "select") {
      const options = [...node.options].map((option) => line(option.label));
      const more = options.length > MAX_OPTIONS ? ` and ${options.length - MAX_OPTIONS} more` : "";
      return ` = "${[...node.selectedOptions].map((option) => line(option.label)).join(", ")}" of ${options.slice(0, MAX_OPTIONS).join(", ")}${more}`;
    }
    if (kind === "field") return ` = "${node.type === "password" ? "•".repeat(node.value.length) : short(line(node.value ?? node.innerText))}"`;
    return node.checked || node.ariaChecked === "true" ? ", checked" : "";
  }

  function writeControl(node, kind) {
    const label = labelOf(node, kind);
    const name = kind === "link" ? label || "link" : `${kind} ${short(label)}`.trim();
    // The browser's own complaint is a bubble outside the page, without which the form just seems to do nothing.
    const fault = node.validationMessage && node.matches(":user-invalid") ? `, invalid: ${short(line(node.validationMessage))}` : "";
    write(`[${first + elements.length}: ${name}${stateOf(node, kind)}${node.disabled ? ", disabled" : ""}${fault}]`);
    elements.push(node);
    controls.push({ kind, label, href: node.localName === "a" ? node.href : "" });
    if (node.hasAttribute("formaction")) actions.add(node.formAction);
  }

  function walk(node, around) {
    if (length > maxCharacters) return;
    if (node.nodeType === Node.TEXT_NODE && around.visibility === "visible") {
      write(around.whiteSpaceCollapse === "collapse" ? node.data.replace(/\s+/g, " ") : node.data.replace(/[ \t]/g, KEPT_SPACE));
    }
    if (node.nodeType !== Node.ELEMENT_NODE || SKIPPED.has(node.localName)) return;
    const style = getComputedStyle(node);
    const tag = node.localName;
    // Through the prototype, because a field named "action" hides the form's own property.
    if (tag === "form") actions.add(Reflect.get(HTMLFormElement.prototype, "action", node));
    if (style.display === "none") return;
    const edge = style.display === "table-cell" ? "" : tag === "br" || !/^(inline|contents)/.test(style.display) ? "\n" : "";
    const kind = style.visibility === "visible" && tag !== "form" && kindOf(node);
    write(edge);
    if (/^h[1-6]$/.test(tag)) write("# ");
    if (kind) writeControl(node, kind);
    else if (tag === "label" && style.visibility === "visible" && isHiddenBox(node.control)) writeControl(node.control, node.control.type);
    else if (tag === "img") write(line(node.alt) && `(image: ${short(line(node.alt))})`);
    else for (const child of childrenOf(node)) walk(child, style);
    write(style.display === "table-cell" && node.nextElementSibling ? " | " : edge);
  }

  function childrenOf(node) {
    if (node.localName === "details" && !node.open) return node.querySelectorAll(":scope > summary");
    if (node.localName === "slot" && node.assignedNodes().length) return node.assignedNodes();
    // A label's words are given with its control.
    if (node.localName === "label" && node.control?.checkVisibility()) return node.querySelectorAll(CONTROLS);
    return (node.shadowRoot ?? node).childNodes;
  }

  walk(document.body ?? document.documentElement, null);
  const text = pieces.join("").split("\n").map(line).filter(Boolean).join("\n").replaceAll(KEPT_SPACE, " ");
  return { elements, page: { text, controls, actions: [...actions] } };
}
