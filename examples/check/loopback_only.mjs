// For node --import. It ends the program at once if it connects to any host but this one.

import net from "node:net";

const LOCAL = [undefined, "127.0.0.1", "::1", "localhost"];
const connect = net.Socket.prototype.connect;

net.Socket.prototype.connect = function (...given) {
  const [first, second] = given.flat();
  const host = typeof second === "string" ? second : first.host;
  if (!LOCAL.includes(host)) {
    console.error(`It tried to reach ${host}.`);
    process.exit(3);
  }
  return connect.apply(this, given);
};
