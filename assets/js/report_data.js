// In a report there is no server. Requests are answered from what playground/ui/report/contents.py packed.

const PIECE_CHARACTERS = 50_000; // As in playground/ui/views/step.py.

class Embedded {
  constructor({ routes, pool }) {
    this.routes = routes;
    this.pool = pool;
  }

  find(route, query) {
    const { by, views } = this.routes[route] ?? {};
    return views?.[by.map((name) => String(query[name] ?? "")).join(" ")];
  }

  has(route, query) {
    return this.find(route, query) !== undefined;
  }

  answer(route, query, body = {}) {
    const index = this.find(route, { ...query, ...body, ...body.pick });
    if (index === undefined) throw new Error("This is not part of the report.");
    const view = this.unpack(index);
    if (route === "text") return piece(view.own[query.source] ?? view.messages[query.source], query.offset);
    return "revision" in view && view.revision === query.revision ? {} : view;
  }

  /** A fresh copy each time, since equal parts are stored once and those who draw may change theirs. */
  unpack(index) {
    const item = this.pool[index];
    if (Array.isArray(item)) return item[0] === "+" ? item.slice(1).flatMap((part) => this.unpack(part)) : item.map((one) => this.unpack(one));
    if (item?.constructor !== Object) return item;
    return Object.fromEntries(Object.entries(item).map(([name, one]) => [name, this.unpack(one)]));
  }
}

/** Offsets count code points, as Python does. */
function piece(text, offset) {
  const points = Array.from(text);
  const end = offset + PIECE_CHARACTERS;
  return { text: points.slice(offset, end).join(""), next: end < points.length ? end : null, length: points.length };
}

const data = document.getElementById("report-data");

/** Null on the page. */
export const embedded = data && new Embedded(JSON.parse(data.textContent));
