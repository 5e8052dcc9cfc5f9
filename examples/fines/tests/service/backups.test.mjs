import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import net from "node:net";
import path from "node:path";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { current, database, eventually, fines, folder, released, serve } from "./rig.mjs";

const [binary] = current;
const embedded = () => ["--data", path.join(folder(), "data")];
const succeeds = ({ status, stderr }) => assert.equal(status, 0, String(stderr));
const fails = ({ status, stderr }, words) => assert(status === 1 && words.test(stderr), `${status}: ${stderr}`);
const piped = (flags, input) => spawnSync(binary, flags, { input, cwd: folder(), maxBuffer: 1 << 30, timeout: 60_000 });
const boot = (store) => fines(["serve", "--listen", "127.0.0.1:0", ...store]);

function started(t, flags) {
  const child = spawn(binary, flags, { cwd: folder() });
  t.after(() => child.kill("SIGKILL"));
  child.stdin.on("error", () => {});
  child.ended = Promise.all([once(child, "exit"), text(child.stderr)]).then(([[status], stderr]) => ({ status, stderr }));
  return child;
}

/** An export of over 4 MiB, which is more than an import commits at once and than any pipe holds. */
const large = (() => {
  const [store, log, file] = [embedded(), path.join(folder(), "log.csv"), path.join(folder(), "backup")];
  const rows = Array.from({ length: 3_000 }, (_, number) => `${`${number}`.padEnd(480, "x")},1,Create Fine,2007-03-16,35\n`);
  writeFileSync(log, `case_id,seq,activity,timestamp,amount\n${rows.join("")}`);
  succeeds(fines(["import", log, ...store]));
  succeeds(fines(["export", file, ...store]));
  assert(statSync(file).size > 4.5 * 2 ** 20, `${statSync(file).size}`);
  return { store, file, bytes: readFileSync(file) };
})();

/** A client of the service's socket that has been accepted, and reads no further. */
async function stalledClient(t, directory) {
  const socket = net.connect(path.join(directory, "EXPORT"));
  t.after(() => socket.destroy());
  await once(socket, "readable");
  assert.equal(String(socket.read(3)), "ok\n");
  return socket;
}

for (const [name, empty] of [["the embedded store", embedded], ["PostgreSQL", database]]) {
  describe(`a backup of ${name}`, () => {
    test("is_taken_while_the_service_works_and_restores_through_a_pipe", async (t) => {
      const [store, copy, file] = [empty(), empty(), path.join(folder(), "backup")];
      succeeds(fines(["migrate", ...store]));
      const service = await serve(t, store);
      await service.issue("A1");
      await service.pay("A1", 1, "first");
      let [paid, isPaying] = [1, true];
      const paying = (async () => {
        for (; isPaying; paid++) await service.pay("A1", 1);
      })();
      await eventually(() => paid > 5);
      const [before, exporter, restorer] = [paid, started(t, ["export", "-", ...store]), started(t, ["restore", "-", ...copy])];
      exporter.stdout.pipe(restorer.stdin);
      const ends = await Promise.all([exporter.ended, restorer.ended]).finally(() => (isPaying = false));
      await paying;
      ends.forEach(succeeds);

      const restored = await serve(t, copy);
      assert.equal((await restored.pay("A1", 1, "first")).repeat, true);
      const { version, position } = await restored.pay("A1", 1);
      const [{ row }] = await restored.value(`{ statements(atLeast: ${position}) { row { paid } } }`);
      assert(row.paid === version - 1 && row.paid > before && row.paid <= paid + 1, `${before}, ${row.paid}, ${paid}`);

      succeeds(fines(["export", file, ...store]));
      fails(fines(["export", file, ...store]), /exists/);
      fails(fines(["restore", file, ...store]), /in use|only into an empty store/);
      assert.deepEqual(readdirSync(path.dirname(file)), ["backup"]);
    });

    test("that_is_cut_short_restores_nothing_from_a_file_and_a_store_that_refuses_to_open_from_a_pipe", () => {
      const [store, file] = [empty(), path.join(folder(), "cut")];
      writeFileSync(file, large.bytes.subarray(0, -1));
      fails(fines(["restore", file, ...store]), /cut short/);
      fails(piped(["restore", "-", ...store], ""), /cut short/);
      fails(fines(["export", "-", ...store]), /nothing has been stored/);
      for (const length of [100, large.bytes.length - 1]) {
        const store = empty();
        fails(piped(["restore", "-", ...store], large.bytes.subarray(0, length)), /cut short/);
        for (const refused of [boot(store), fines(["export", "-", ...store]), fines(["restore", large.file, ...store])]) {
          fails(refused, /an import into it was interrupted; delete it/);
        }
      }
    });

    test("whose_restore_is_killed_leaves_a_store_that_refuses_to_open", async (t) => {
      const store = empty();
      const restorer = started(t, ["restore", "-", ...store]);
      await new Promise((written) => restorer.stdin.write(large.bytes.subarray(0, -1), written));
      restorer.kill("SIGKILL");
      await restorer.ended;
      fails(boot(store), /an import into it was interrupted/);
    });
  });
}

describe("an export", () => {
  test("that_cannot_be_written_leaves_no_file", () => {
    const [target, store] = [folder(), embedded()];
    succeeds(fines(["restore", large.file, ...store]));
    const limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 4096; exec "$0" "$@"', binary];
    fails(fines(["export", path.join(target, "backup"), ...store], {}, limited), /the export: File too large/);
    assert.deepEqual(readdirSync(target), []);
  });

  test("that_is_interrupted_or_loses_its_service_leaves_no_file", async (t) => {
    const [service, target] = [await serve(t, large.store), folder()];
    service.child.kill("SIGSTOP");
    const interrupted = started(t, ["export", path.join(target, "backup"), ...large.store]);
    await Promise.race([interrupted.ended, eventually(() => interrupted.exitCode !== null || readdirSync(target).length)]);
    assert(!existsSync(path.join(target, "backup")));
    interrupted.kill("SIGTERM");
    fails(await interrupted.ended, /interrupted/);
    assert.deepEqual(readdirSync(target), []);

    service.child.kill("SIGCONT");
    const orphaned = started(t, ["export", "-", ...large.store]);
    await once(orphaned.stdout, "readable");
    service.child.kill("SIGKILL");
    await service.exited;
    orphaned.stdout.resume();
    fails(await orphaned.ended, /the running service's export did not finish.*cut short/);
    succeeds(fines(["export", path.join(target, "backup"), ...large.store]));
  });

  test("whose_reader_stalls_holds_up_no_command_and_no_shutdown_and_a_third_is_refused", async (t) => {
    const [service, [, directory]] = [await serve(t, large.store), large.store];
    assert.equal(statSync(path.join(directory, "EXPORT")).mode & 0o777, 0o600);
    await Promise.all([1, 2].map(() => stalledClient(t, directory)));
    fails(fines(["export", "-", ...large.store]), /refused: BUSY/);
    await service.issue("A1");
    service.child.kill("SIGTERM");
    assert.deepEqual([await service.exited, existsSync(path.join(directory, "EXPORT"))], [[0, null], false]);
  });

  test("reaches_a_service_whose_path_is_too_long_for_a_socket_and_the_flag_beats_the_environment", async (t) => {
    const [data, copy] = [path.join(folder(), "d".repeat(200)), embedded()];
    await (await serve(t, ["--data", data])).issue("A1");
    const file = path.join(folder(), "backup");
    succeeds(fines(["export", file], { FINES_DATA: data }));
    succeeds(fines(["restore", file, ...copy], { FINES_POSTGRES: database()[1] }));
    assert.equal((await (await serve(t, copy)).pay("A1")).version, 2);
  });

  test("says_why_it_cannot_reach_a_service_of_the_first_release", async (t) => {
    const store = embedded();
    await serve(t, store, {}, released);
    fails(fines(["export", "-", ...store]), /in use by another process.*offers no exports/);
  });
});
