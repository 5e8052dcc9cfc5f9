import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { relay } from "./relay.mjs";
import { database, eventually, fines, freePort, serve, sql } from "./rig.mjs";

describe("two nodes that both reach PostgreSQL", { concurrency: true }, () => {
  for (const cut of ["closes", "swallows"]) {
    test(`live_views_follow_the_store_while_their_link_${cut}`, async (t) => {
      const [store, port] = [database(), await freePort()];
      const [schema, proxy] = [store.at(-1), await relay(t, port)];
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
