// Makes a double click, a double Enter or a held key act only once, even if the first press replaces the button.

const DOUBLE_PRESS_MS = 600;
const SLIP_PIXELS = 8;

/** @type {MouseEvent | null} */
let lastClick = null;
/**
 * The last press that acted, for as long as another would be its second half.
 * @type {{ click: MouseEvent | null, over: Promise<unknown>, end: () => void } | null}
 */
let acted = null;

/** Makes a button ignore presses until the promises settle. Unlike `disabled`, this leaves it the focus. */
async function lock(button, ...promises) {
  button.ariaDisabled = "true";
  await Promise.allSettled(promises);
  button.ariaDisabled = null;
}

/** Call this when a press of the button has started some work. `work` is its promise, if it has one. */
export function hold(button, work) {
  let end = () => {};
  const over = new Promise((resolve) => {
    end = () => resolve(null);
    setTimeout(end, DOUBLE_PRESS_MS);
  });
  acted = { click: lastClick, over, end };
  lock(button, work, over);
}

/** Wraps a click or submit handler. One that returns a promise does not run again until that has settled. */
export const once = (handler) => (event) => {
  const button = event.submitter ?? event.currentTarget;
  const work = handler(event);
  if (work instanceof Promise && button.tagName === "BUTTON") hold(button, work.catch(reportError));
};

/** Locks a new button while the last press may still be repeated. With `toRead`, that time starts now. */
export function arm(button, toRead) {
  lock(button, toRead ? new Promise((resolve) => setTimeout(resolve, DOUBLE_PRESS_MS)) : acted?.over);
  return button;
}

function ignore(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

function forget() {
  acted?.end();
  acted = null;
}

/** Clicks made by the keyboard are all at one place, so this holds for them too. */
function isRepeat(event) {
  const first = acted?.click;
  return first && event.timeStamp - first.timeStamp < DOUBLE_PRESS_MS && Math.hypot(event.x - first.x, event.y - first.y) <= SLIP_PIXELS;
}

function onClick(event) {
  if (event.target.closest("button[aria-disabled=true]")) return ignore(event);
  if (!event.isTrusted) return;
  if (isRepeat(event)) return ignore(event);
  forget();
  lastClick = event;
}

function onKey(event) {
  if (event.key !== "Enter" && event.key !== " ") forget();
  else if (event.repeat && event.target.matches(event.key === "Enter" ? "button, input" : "button")) ignore(event);
}

addEventListener("click", onClick, true);
addEventListener("keydown", onKey, true);
addEventListener("input", forget, true);
