// The model that is chosen in the form, and the keys that were typed there, each for its own address.

const SERVER = "server";
/** Where a key waits that was typed before its server's URL. */
const NO_URL = `${SERVER} `;

const keys = new Map();
const listeners = [];
/** @type {{ choice: string, name: string, url: string } | null} */
let reported = null;
let shownKey = "";

/** @param {typeof reported} model */
function address(model) {
  const { choice = "", url = "" } = model ?? {};
  const origin = /^\s*https?:/i.test(url) && URL.canParse(url) ? new URL(url).origin : "";
  return `${choice} ${origin}`;
}

/** { choice, name, url }, or null until the form has loaded. Gradio reports typing late, so the fields are read. */
export function chosenModel() {
  const text = (id, otherwise) => document.getElementById(id)?.querySelector("input")?.value ?? otherwise ?? "";
  return reported && { choice: reported.choice, name: text("model-name", reported.name), url: text("base-url", reported.url) };
}

export const onModelChange = (listener) => listeners.push(listener);

/** The body of a request that hands the server the key now in the form, or null if there is none. */
export function typedKey() {
  const chosen = chosenModel();
  const key = chosen && address(chosen) !== NO_URL && keys.get(address(chosen));
  return key ? { model: `${chosen.choice === SERVER ? "openai" : chosen.choice}:?`, base_url: chosen.url, key } : null;
}

function keep(key) {
  keys.delete(NO_URL);
  keys.set(address(chosenModel()), (shownKey = key));
}

document.addEventListener("input", ({ target }) => reported && target instanceof HTMLInputElement && target.closest("#api-key") && keep(target.value));
document.addEventListener("focusout", ({ target }) => target instanceof Element && target.closest("#base-url") && reported?.choice === SERVER && keys.get(NO_URL) && keep(keys.get(NO_URL)));

/** Returns Gradio's update for the key's field, which only ever shows the key of the address on screen. */
export function modelChanged(choice, name, url) {
  const before = JSON.stringify(reported);
  reported = { choice, name, url };
  if (before !== JSON.stringify(reported)) for (const listener of listeners) listener();
  const typingUrl = choice === SERVER && document.activeElement?.closest("#base-url");
  const key = (typingUrl && keys.get(NO_URL)) || keys.get(address(chosenModel())) || "";
  // Setting the same value again could overwrite what is being typed.
  const change = key === shownKey ? {} : { value: (shownKey = key) };
  return { __type__: "update", ...change };
}
