// The dialog that saves an HTML report. Its subject is { runs: [ids] }, { experiment: ID } or { selection, by, pair_by }.

import { postForFile } from "./api.js";
import { ask, button, download, el } from "./dom.js";

const MAX_COMPARED_RUNS = 4;

/** @param {{ runs?: string[], experiment?: string, selection?: object }} subject */
export function reportFields({ runs = [], experiment, selection }) {
  const choice = (value, text) => el("label.tick", el("input", { type: "radio", name: "contents", value, checked: !value }), text);
  const results = experiment || selection || runs.length > MAX_COMPARED_RUNS;
  return el(
    "div.contents",
    { role: "radiogroup", "aria-label": "What the report holds" },
    choice("", results ? "Tables and plots, with each run's answer or error" : "Every step of the conversation, with plots and playback"),
    results && choice("disagreeing", "Those, and the runs that disagree, step by step"),
    choice("results_only", "Results only: no text of any step"),
  );
}

export async function saveReport(subject, { contents }) {
  const file = await postForFile("report", {}, { ...subject, ...(contents && { [contents]: true }) });
  if (subject.selection) return download("summary.html", file);
  const [kind, id] = subject.experiment ? ["experiment", subject.experiment] : [subject.runs.length > 1 ? "runs" : "run", subject.runs[0]];
  download(`${kind}-${id.slice(0, 12)}.html`, file);
}

export function askForReport(parent, subject) {
  const about = el("p.muted", "One HTML file, which opens with no network and nothing installed.");
  return ask(parent, "Save a report", [about, reportFields(subject)], "Save", (values) => saveReport(subject, values));
}

export const reportButton = (parent, subject) => button("Report", () => askForReport(parent, subject));
