// Uploads dropped or chosen files one after another, and shows their progress.

import { get, upload } from "./api.js";
import { button, el, fill } from "./dom.js";

export class Sender {
  /** `routes` are the one that checks a file's size and the one that takes it. `onSent(reply, send, file)` follows each file, and may send it again with more in the query. */
  constructor(routes, onSent, query = () => ({})) {
    this.routes = routes;
    this.onSent = onSent;
    this.query = query;
    this.queue = Promise.resolve();
    /** Gets the files that were dropped or chosen. Replace it to send some of them elsewhere. */
    this.receive = (files) => this.add(files);
    const onchange = () => {
      this.receive([...(this.chooser.files ?? [])]);
      this.chooser.value = "";
    };
    this.chooser = el("input", { type: "file", multiple: true, hidden: true, onchange });
    this.messages = el("div", { role: "alert" });
    this.activity = el("div", { role: "status" });
  }

  takeDropsOn(node) {
    for (const type of ["dragover", "dragleave", "drop"]) {
      node.addEventListener(type, (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        node.classList.toggle("over", type === "dragover");
        if (type === "drop") this.receive([...event.dataTransfer.files]);
      });
    }
  }

  /** A refused file does not keep the rest out. */
  add(files) {
    fill(this.messages);
    const query = this.query();
    for (const file of files) this.queue = this.queue.then(() => this.send(file, query));
  }

  async send(file, query) {
    const send = (more, report, signal) => upload(this.routes[1], { name: file.name, ...query, ...more }, file, report, signal);
    const reply = await this.track(async (report, signal) => {
      await get(this.routes[0], { name: file.name, size: file.size });
      return send({}, report, signal);
    });
    await this.onSent(reply, (more) => send(more, () => {}, new AbortController().signal), file);
  }

  /** Asks a route for work that needs no file, and reports as for one. */
  request(route, query, name) {
    fill(this.messages);
    this.queue = this.queue.then(async () => this.onSent(await this.track((report, signal) => upload(route, query, new File([], name), report, signal))));
  }

  /** Shows the progress of `work(report, signal)`. Returns its reply, or null if it failed. */
  async track(work) {
    const stopping = new AbortController();
    const [text, bar] = [el("span"), el("progress", { max: 1 })];
    fill(this.activity, el("p.notice.activity", text, bar, button("Stop", () => stopping.abort())));
    const report = ({ activity, progress = 0 }) => {
      fill(text, activity);
      bar.value = progress ?? 0;
    };
    const reply = await work(report, stopping.signal).catch((error) => {
      this.messages.append(el("p.notice", `▲ ${error.message}`));
      return null;
    });
    fill(this.activity);
    return reply;
  }
}
