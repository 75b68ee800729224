// The dialogs that come before a user's own agent is run again. The page shows a command, and never sends one.

import { get, post } from "./api.js";
import { ask, button, el, findOne } from "./dom.js";

/** A command line, with a button that copies it. */
export function lineToCopy(line) {
  const text = el("pre", line);
  const copy = async ({ target }) => {
    getSelection()?.selectAllChildren(text);
    // A page that is served over plain HTTP from another computer has no clipboard.
    await navigator.clipboard?.writeText(line);
    target.textContent = navigator.clipboard ? "Copied" : "Press Ctrl-C";
  };
  return el("div.to-copy", text, button("Copy", copy));
}

export const screen = () => [...document.querySelectorAll(".screen .pg")].find((node) => node.clientWidth) ?? findOne(document, ".pg");

function showMissingCommand({ agent, line }) {
  const body = [
    el("p", "This server was not given the agent ", el("b", agent), ", and a stored command is never run. Start the server again, in the agent's folder, with:"),
    lineToCopy(line),
    el("p.muted", "The command comes from the stored run. If someone sent you that run, read the command first."),
  ];
  return ask(screen(), "No command for this agent", body, []);
}

/** Whether this server can start the run's program, if it has one. If not, it says why. */
export async function canStart(id, { followUp = false } = {}) {
  const { missing, one_turn } = await get("command", { id });
  if (missing) showMissingCommand(missing);
  else if (followUp && one_turn) {
    const why = "This agent gets its task as an argument, so it ends after one. For follow-ups, leave {task} out of its command, and have it read a message from each line of standard input.";
    ask(screen(), "This agent takes one message", el("p", why), []);
  } else return true;
  return false;
}

function confirmCalls({ calls, unlisted }, often) {
  const body = [
    el("p", `Your agent's program is started again, and its tools really run${often ? ", in every one of the reruns" : ""}. Going by their names, these calls may change things:`),
    el("ul.changing", calls.map(({ step, text }) => el("li", el("span.muted", `Step ${step} `), el("bdi", text))), unlisted && el("li", `and ${unlisted} more`)),
  ];
  return ask(screen(), "Repeat these calls?", body, "Run them again");
}

/**
 * Posts to a route that runs a stored run again, asking first if that may repeat calls that change things.
 * Resolves to null if nothing was started.
 * @type {(route: string, query: Query, body: object) => Promise<View | null>}
 */
export async function postRerun(route, query, body) {
  try {
    return await post(route, query, body);
  } catch (error) {
    if (!error.cause?.calls) throw error;
    const confirmed = await confirmCalls(error.cause, ["blame", "reruns"].includes(route));
    return confirmed && post(route, { ...query, confirmed: true }, body);
  }
}
