// The Runs tab's import box, and the dialog that exports runs to a file.

import { get, post, postForFile } from "./api.js";
import { openRun } from "./bus.js";
import { ask, button, download, el, fill } from "./dom.js";
import { Sender } from "./file_drop.js";
import { lineToCopy } from "./own_agents.js";
import { reportFields, saveReport } from "./report_dialog.js";

export async function exportRuns(parent, runs) {
  const { exports } = await get("exchange");
  const subject = { runs: runs.map((run) => run.id) };
  const note = el("p.notice", { role: "status", hidden: true });
  const onchange = async ({ target }) => {
    note.hidden = true;
    if (target.value === "html") return;
    const text = await post("exchange/left-out", { format: target.value }, subject.runs).then((view) => view.note, (error) => error.message);
    if (target.checked) fill(note, text).hidden = !text;
  };
  const choice = (value, label, checked) => el("label.tick", el("input", { type: "radio", name: "format", value, checked, onchange }), label);
  const choices = exports.map(({ name, label }, i) => choice(name, label, !i));
  const report = el("div.report-choice", choice("html", "Report: one HTML file to send", false), reportFields(subject));
  await ask(parent, runs.length === 1 ? "Export this run" : `Export ${runs.length} runs`, [report, choices, note], "Save", async ({ format, ...options }) => {
    if (format === "html") return saveReport(subject, options);
    const file = await postForFile("exchange/export", { format }, subject.runs);
    download((runs.length === 1 ? `run-${runs[0].id.slice(0, 12)}` : "runs") + exports.find(({ name }) => name === format).suffix, file);
  });
}

export class ImportBox {
  /** Files may be dropped anywhere on `root`. */
  constructor(root, onChange) {
    this.sender = new Sender(["exchange/check", "exchange/import"], (reply) => {
      const first = reply?.runs[0];
      const opener = first && button(reply.runs.length > 1 ? "Open the first" : "Open it", () => openRun(first), { class: "link" });
      if (reply) this.sender.messages.append(el("p.notice.activity", `✓ ${reply.activity}`, opener));
      for (const cause of reply?.refused ?? []) this.sender.messages.append(el("p.notice", `▲ ${cause}`));
      onChange();
    });
    this.sender.takeDropsOn(root);
    this.opener = button("Import or connect", () => this.open(this.node.hidden));
    this.node = el("div.bring", { hidden: true });
    this.messages = el("div.sent", this.sender.chooser, this.sender.messages, this.sender.activity);
    this.messages.append(button("✕", () => fill(this.sender.messages), { class: "quiet", "aria-label": "Dismiss these messages" }));
  }

  async open(wanted) {
    this.node.hidden = !wanted;
    this.opener.setAttribute("aria-expanded", String(wanted));
    if (wanted && !this.node.firstChild) await get("exchange").then((view) => this.draw(view), (error) => fill(this.sender.messages, el("p.notice", `▲ ${error.message}`)));
  }

  draw({ folders, sources, password }) {
    const settings = [
      `export OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=${location.origin}/v1/traces`,
      password && "export OTEL_EXPORTER_OTLP_TRACES_HEADERS=Authorization=Bearer%20PASSWORD",
      "export OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=100000",
    ];
    fill(
      this.node,
      el(
        "div",
        el("h2", "Run your own agent here"),
        el("p", "Any program that calls OpenAI's or Anthropic's API will do, unchanged. Start the page with its command, then pick it under Strategy."),
        lineToCopy('agent-playground serve --agent mine="python agent.py {task}"'),
        el("h2", "Or send its traces"),
        el("p", "Point its OpenTelemetry exporter (OTLP over HTTP) here. Its runs appear in this table as they go."),
        el("pre", settings.filter(Boolean).join("\n")),
        el("p.muted", "The last line keeps long prompts whole."),
      ),
      el(
        "div",
        el("h2", "Or read a coding agent's logs"),
        folders.length > 0 && el("dl.folders", folders.map((folder) => this.folder(folder))),
        el("p.muted", "To follow a folder as its logs grow, start the page with ", el("code", "--watch FOLDER"), "."),
        el("h2", "Or drop files on this tab", button("Choose files", () => this.sender.chooser.click(), { class: "primary" })),
        el(
          "details",
          el("summary", sources.map(({ label }) => label).join(", ")),
          el("dl", sources.map(({ label, how }) => [el("dt", label), el("dd.muted", how)])),
        ),
      ),
    );
  }

  folder({ label, path, found }) {
    const read = button("Import", () => this.sender.request("exchange/import-folder", { label }, `${label}'s logs`), { class: "link", "aria-label": `Import the logs of ${label}` });
    return [el("dt", label), el("dd", el("code", path), found ? read : el("span.muted", "not found"))];
  }
}
