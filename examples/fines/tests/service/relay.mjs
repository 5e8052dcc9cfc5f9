// A link on loopback that a test can cut.
import { once } from "node:events";
import net from "node:net";

/**
 * Passes connections at `address` on to `port` until the test `t` ends. After `set("closes")` it closes them. After `set("swallows")`
 * it accepts them, and passes on neither bytes nor their end. `set(null)` mends it.
 */
export async function relay(t, port, address = "127.0.0.1") {
  const sockets = new Set();
  const keep = (socket) => sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
  let cut = null;
  const server = net.createServer({ allowHalfOpen: true }, (near) => {
    link.accepted += 1;
    keep(near);
    if (cut) return cut === "closes" && near.destroy();
    const far = net.connect(port, "127.0.0.1");
    keep(far);
    for (const [from, to] of [[near, far], [far, near]]) {
      from.on("data", (data) => cut || to.write(data)).on("end", () => cut || to.end());
      from.on("error", () => cut || to.destroy());
    }
  });
  await once(server.listen(0, address), "listening");
  const link = {
    port: server.address().port,
    accepted: 0,
    set(how) {
      cut = how;
      if (cut !== "swallows") sockets.forEach((socket) => socket.destroy());
      return link;
    },
  };
  t.after(() => (server.close(), link.set("closes")));
  return link;
}
