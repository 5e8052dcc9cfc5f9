import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { describe, test } from "node:test";
import { database, eventually, fines, freePort, postgres, serve } from "./rig.mjs";

const sql = (text) => execFileSync("psql", [postgres, "--quiet", "--no-align", "--tuples-only", "--command", text], { encoding: "utf8" }).trim();

/** A proxy on loopback to `port`. While `cut` is "closes" it closes connections, and while it is "swallows" it drops bytes. */
async function link(t, port) {
  const [sockets, state] = [new Set(), { cut: null }];
  const server = net.createServer((near) => {
    if (state.cut === "closes") return near.destroy();
    const far = net.connect(port, "127.0.0.1");
    for (const [from, to] of [[near, far], [far, near]]) {
      sockets.add(from);
      from.on("data", (data) => state.cut || to.write(data)).on("error", () => {});
      from.on("close", () => sockets.delete(from) && to.destroy());
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const set = (cut) => {
    state.cut = cut;
    if (cut !== "swallows") sockets.forEach((socket) => socket.destroy());
  };
  t.after(() => (server.close(), set("closes")));
  return { port: server.address().port, set };
}

describe("two nodes that both reach PostgreSQL", { concurrency: true }, () => {
  for (const cut of ["closes", "swallows"]) {
    test(`live_views_follow_the_store_while_their_link_${cut}`, async (t) => {
      const [store, port] = [database(), await freePort()];
      const [schema, proxy] = [store.at(-1), await link(t, port)];
      assert.equal(fines(["migrate", ...store]).status, 0);
      const nodes = [await serve(t, [...store, "--cluster-listen", `tcp/127.0.0.1:${port}`])];
      const firstNode = sql(`SELECT id FROM ${schema}.nodes`);
      nodes.push(await serve(t, [...store, "--cluster-connect", `tcp/127.0.0.1:${proxy.port}`]));
      await eventually(() => sql(`SELECT count(DISTINCT holder) FROM ${schema}.leases`) === "2");
      const ids = Array.from({ length: 40 }, (_, number) => `F${number}`);
      await Promise.all(ids.map((id) => nodes[0].issue(id)));

      // The projection's name, `account`, hashes to partition 19. The views are on the node that does not run it.
      const far = nodes[sql(`SELECT holder FROM ${schema}.leases WHERE partition = 19`) === firstNode ? 1 : 0];
      const lives = ["ws", "sse"].map((transport) => far.watch(transport));
      const show = (paid) => Promise.all(lives.map((live) => live.until(({ rows }) => ids.every((id) => rows.get(id)?.paid === paid))));
      await show(0);

      // Only the node that holds a fine can take its payment, so each goes to both, under one key.
      proxy.set(cut);
      const pay = (key) => Promise.all(ids.map((id) => Promise.any(nodes.map((node) => node.pay(id, 100, key)))));
      for (const paid of [100, 200]) {
        await pay(`${paid}`);
        await show(paid);
      }
      assert.equal(sql(`SELECT count(DISTINCT holder) FROM ${schema}.leases`), "2");
      assert(far.log.items.some(({ message }) => message === "live views cannot follow their projection"));

      // A change's cause is known only if it came over the link.
      proxy.set(null);
      await eventually(async () => {
        const paid = lives[0].rows.get("F0").paid + 1;
        await Promise.any(nodes.map((node) => node.pay("F0", 1, `${paid}`)));
        await lives[0].until(({ rows }) => rows.get("F0").paid === paid);
        return lives[0].items.at(-1).cause !== null;
      });
    });
  }
});
