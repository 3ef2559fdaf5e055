import { expect, vi } from "vitest";
import { ScheduledVerifier } from "../../shared/control/verify/schedule.ts";
import { Sides } from "../../shared/control/verify/sides.ts";
import { JOURNAL_CONTAINER } from "../../shared/journal/blob-journal.ts";
import { write } from "../modules/support.ts";
import { range, test } from "../support/rig.ts";
import { BOTH, command, faults, onBoth, results, tamper } from "../verify/support.ts";
import { expectCopies, run, stops } from "./support.ts";

test("every copy is mirrored, byte for byte, through a load under writes and a dropped column", async ({ rig }) => {
  const columns =
    "a int, b varchar(5) COLLATE Latin1_General_CI_AS, doc xml, big nvarchar(max), secret int, mail varchar(9)";
  await rig.source.createTracked({ t: columns });
  const rows = ["1, 'x'", "1, 'x'", "1, 'x'", "1, 'X'", "1, 'x '", "2, NULL", "NULL, NULL", "9, 'x'"];
  await rig.source.insert(
    "t",
    rows.map((row, i) => `${row}, N'<a/>', N'long', ${i % 2}, 'm'`),
  );
  rig.settings.HASH_KEY = "a key of thirty-two characters..";
  const entries = [{ from: "t" }, { from: "t", into: "dbo.small", include: ["a"], where: "a < 3" }];
  rig.configure({
    source: { hashKey: "HASH_KEY", tables: { t: { exclude: ["secret"], hash: ["mail"] } } },
    targets: { reporting: { tables: entries }, warehouse: { tables: entries } },
  });

  await rig.start();
  for (const round of range(1, 12)) {
    await rig.source.run(
      `INSERT t (a, b) VALUES (${round % 3}, 'n'), (${round % 3}, 'n')`,
      "DELETE TOP (1) FROM t WHERE b = 'n'",
      `UPDATE TOP (1) t SET a = ${round % 5} WHERE big IS NOT NULL AND a <> 1`,
    );
  }
  await rig.sync();
  await rig.source.run(
    "DELETE TOP (1) FROM t WHERE b = 'x' COLLATE Latin1_General_BIN2 AND DATALENGTH(b) = 1 AND a = 1",
    "UPDATE t SET a = 3 WHERE b IS NULL",
    "UPDATE t SET secret = 5",
  );
  await rig.sync();
  await expectCopies(rig, "t", ["a", "b", "big"]);
  const small = (await rig.source.table("t", ["a"])).filter(([a]) => a !== null && Number(a) < 3);
  expect(await rig.postgres.table("dbo.small", ["a"])).toEqual(small);
  expect(await rig.sqlserver.table("dbo.small", ["a"])).toEqual(small);
  expect(await faults(rig)).toEqual([]);

  await rig.source.run("ALTER TABLE t DROP COLUMN doc", "DELETE TOP (1) FROM t WHERE a = 1");
  await rig.sync();
  await rig.source.run("DELETE t WHERE a = 3");
  await rig.sync();
  await expectCopies(rig, "t", ["a", "b", "big"]);
  const blobs = await Array.fromAsync(rig.runtime.storage.blobs(JOURNAL_CONTAINER).list("shop/"));
  expect(blobs.filter(({ name }) => name.includes("/parts/"))).toEqual([]);
});

test("copies that come in different entries, by a load or as inserts, are numbered on from one another", async ({
  rig,
}) => {
  await rig.source.createTracked({ t: "a int, b varchar(9)" });
  const rows = range(1, 300).map((n) => `${n % 4 || "NULL"}, ${n % 3 ? "'x'" : "''"}`);
  await rig.source.insert("t", rows);
  rig.configure({ targets: BOTH, capture: { batch: "1KB" } });
  await rig.sync();
  await rig.source.insert("t", rows);
  await rig.sync();
  await expectCopies(rig, "t", ["a", "b"]);
  const numbering = "SELECT COUNT(*), MIN(_tr_copy), MAX(_tr_copy) FROM dbo.t WHERE a = 1 AND b = 'x'";
  for (const target of [rig.postgres, rig.sqlserver])
    expect(await target.rows(numbering)).toEqual([["100", "1", "100"]]);
});

test("verify takes no change on its way for a difference, and stamps follow each copy", async ({ rig }) => {
  await rig.source.createTracked({ t: "a int" });
  await rig.source.insert("t", [1, 1, 2, 3]);
  rig.configure({ targets: { reporting: { stamps: true } } });
  await rig.sync();
  const [[loadedIn]] = await rig.postgres.rows("SELECT max(_tr_batch) FROM dbo.t");
  await rig.postgres.run("DELETE FROM dbo.t WHERE a = 3");
  await rig.source.run("DELETE TOP (1) FROM t WHERE a = 1", "INSERT t VALUES (2)");

  // Replication moves only once verify has seen all three rows differ, and waits for it.
  const { latestCommit } = Sides.prototype;
  const fences = vi.spyOn(Sides.prototype, "latestCommit").mockImplementation(async function () {
    await rig.sync();
    return latestCommit.call(this);
  });
  rig.defer(() => fences.mockRestore());
  const [{ differences, problem }] = await results(rig);
  expect([differences, problem]).toMatchObject([[{ kind: "missing", columns: [{ source: "3" }] }], undefined]);
  expect(await rig.postgres.rows(`SELECT a, _tr_copy FROM dbo.t WHERE _tr_batch > ${loadedIn}`)).toEqual([["2", "2"]]);
});

test("an adopted table loses its old rows, verify finds each wrong copy, and a skipped row is repaired", async ({
  rig,
}) => {
  await rig.source.createTracked({ t: "a int, b int" });
  await rig.source.insert("t", ["1, 1", "1, 1", "1, 1", "2, 2", "3, 3"]);
  await tamper(rig, "CREATE SCHEMA dw", "CREATE TABLE dw.t (a int, b int)", "INSERT INTO dw.t VALUES (1, 1), (7, 7)");
  const tables = [{ from: "t", into: "dw.t", adopt: true }];
  rig.configure({ targets: { reporting: { tables }, warehouse: { tables } } });
  await rig.start();
  await rig.sync();
  await expectCopies(rig, "t", ["a", "b"], "dw.t");

  await tamper(
    rig,
    "DELETE FROM dw.t WHERE a = 1 AND _tr_copy = 2",
    "UPDATE dw.t SET b = 9 WHERE a = 2",
    "INSERT INTO dw.t SELECT a, b, _tr_row, 2 FROM dw.t WHERE a = 3",
    "ALTER TABLE dw.t ADD CONSTRAINT small CHECK (a < 100)",
  );
  const counts = { missing: 1, changed: 1, extra: 1, duplicate: 0 };
  expect(await results(rig)).toMatchObject([{ counts, rows: 5 }, { counts }]);

  await rig.source.run("INSERT t VALUES (4, 4), (100, 1), (100, 1), (5, 5)");
  expect(await stops(rig)).toEqual(onBoth("row_refused"));
  for (const target of Object.keys(BOTH)) await run(rig, "skip", undefined, { target, yes: true });
  await rig.settle();
  expect((await rig.postgres.table("dw.t", ["a"])).flat()).toEqual(["1", "1", "2", "3", "3", "4", "5"]);

  await tamper(rig, "ALTER TABLE dw.t DROP CONSTRAINT small");
  await command(rig, { repair: true, yes: true });
  await rig.sync();
  await expectCopies(rig, "t", ["a", "b"], "dw.t");
  expect(await faults(rig)).toEqual([]);
});

test("a delete stops where rows differ only in a column with no old values, until the table is loaded again", async ({
  rig,
}) => {
  await rig.source.createTracked({ t: "a int, note text" });
  await rig.source.insert("t", ["1, 'one'", "1, 'other'", "2, 'x'", "2, 'y'", "3, 'same'", "3, 'same'", "4, 'old'"]);
  rig.configure({ targets: BOTH });
  await rig.start();
  await rig.sync();
  await rig.source.run(
    "DELETE t WHERE a = 2",
    "DELETE TOP (1) FROM t WHERE a = 3",
    "UPDATE t SET note = 'new' WHERE a = 4",
  );
  await rig.sync();
  await expectCopies(rig, "t", ["a", "note"]);

  await rig.source.run("DELETE t WHERE note LIKE 'one'", "INSERT t VALUES (5, 'p'), (5, 'q')");
  expect(await stops(rig)).toEqual(onBoth("copy_unknown"));
  for (const target of Object.keys(BOTH)) await run(rig, "pause", "dbo.t", { target, yes: true });
  await rig.settle();
  for (const target of Object.keys(BOTH)) await run(rig, "resume", "dbo.t", { target, yes: true });
  await rig.sync();
  await expectCopies(rig, "t", ["a", "note"]);
  expect(await faults(rig)).toEqual([]);
});

test("through a transform, the scheduled check repairs a mirror, and a row that either refuses can be skipped", async ({
  rig,
}) => {
  await rig.source.createTracked({ t: "a int" });
  await rig.source.insert("t", [1, 1, 2]);
  const map = "({ a }) => ({ a, twice: a === '13' ? 'no number' : String(2 * a) })";
  write(rig.folder, { "twice.mjs": `export default { adds: { twice: "int" }, map: ${map} };` });
  const targets = { reporting: { tables: [{ from: "t", transform: "./twice.mjs" }] } };
  const twice = async () => (await rig.postgres.table("dbo.t", ["twice"])).flat();
  const check = () => {
    const { runtime, log } = rig;
    return new ScheduledVerifier(runtime, { ...runtime.config.verify, enabled: true, repairs: true }).tick(log);
  };
  rig.configure({ targets });
  await rig.start();
  await rig.sync();
  await rig.postgres.run("DELETE FROM dbo.t WHERE _tr_copy = 2", "ALTER TABLE dbo.t ADD CHECK (twice < 100)");
  await check();
  await rig.sync();
  expect(await twice()).toEqual(["2", "2", "4"]);

  for (const refused of [13, 50]) {
    await rig.source.run(`INSERT t VALUES (${refused}), (3); DELETE TOP (1) FROM t WHERE a = 1`);
    expect(await stops(rig)).toEqual(["reporting row_refused"]);
    await run(rig, "skip", undefined, { yes: true });
    await rig.settle();
  }
  expect(await twice()).toEqual(["4", "6", "6"]);
});
