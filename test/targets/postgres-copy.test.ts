import pg from "pg";
import { afterEach, expect, vi } from "vitest";
import { vectors } from "../../cli/selftest/type-vectors.ts";
import { LazyChange } from "../../shared/model/lazy-change.ts";
import { SEPARATOR } from "../../shared/model/lines.ts";
import { PostgresDatabase } from "../support/postgres.ts";
import { proxyFor } from "../support/proxy.ts";
import { ODD_TEXTS, range, sortRows, text } from "../support/rows.ts";
import { exactValue, readBack } from "./contract/values.ts";
import { testOn } from "./databases.ts";
import { problemOf } from "./driver.ts";
import { feedOf, insert, loaded, remove, update } from "./feeds.ts";

const test = testOn("postgres");

/** One such value makes a page large enough. */
const LONG = "é".repeat(200_000);
const t = feedOf("t", { id: "int", v: "int", note: "nvarchar(max)" });
const tenRows = range(0, 9).map((id) => loaded(t, id, id, id === 0 ? LONG : null));

afterEach(() => vi.restoreAllMocks());

/** Its function gives the rows that the server has counted for each COPY, or 0 where one failed. */
function watchCopies() {
  const { mock } = vi.spyOn(pg.Client.prototype, "query");
  return () => mock.calls.flatMap(([query]) => (/ COPY \S+ FROM STDIN/.test(query.text) ? query.rowCount : []));
}

/** A change as the journal gives it: with a line, if one can hold its row. */
function journalled(feed, row) {
  const isLine = row.every((value) => value !== "" && !value?.includes(SEPARATOR));
  const values = isLine ? row.join(SEPARATOR) : row;
  return new LazyChange(feed.id, "insert", "1".padStart(20, "0"), "2025-01-01T00:00:00.000Z", values);
}

function applyLines(target, feed, rows) {
  const changes = rows.map((row) => journalled(feed, row));
  return target.commit((add) => add({ kind: "rows", rows: [{ feed, entry: 1, toTable: true, changes }] }));
}

test.for(["int", "varchar(9)"])("keeps every type vector by COPY, under a key of %s", async (id, { target }) => {
  const types = [...new Set(vectors.map(({ sqlType }) => sqlType))];
  const columns = Object.fromEntries(types.map((type, i) => [`c${i}`, type]));
  const feed = feedOf("t", { id, note: "nvarchar(max)", ...columns });
  const rowsOf = (some) =>
    some.map((vector, at) => [
      String(1000 + at),
      at === 0 ? LONG : null,
      ...types.map((type) => (type === vector.sqlType ? exactValue(vector) : null)),
    ]);
  const [rows, reversed] = [rowsOf(vectors), rowsOf(vectors.toReversed())];
  const copies = watchCopies();
  await target.prepare([feed]);

  await applyLines(target, feed, rows);
  expect(await readBack(target, feed)).toEqual(rows);
  await target.apply([...reversed.map((row, at) => update(feed, rows[at], row)), remove(feed, ...reversed[1])]);
  expect(await readBack(target, feed)).toEqual(reversed.toSpliced(1, 1));
  await target.reload([feed, rows]);
  expect(await readBack(target, feed)).toEqual(rows);
  expect(copies()).toEqual([rows.length, rows.length, rows.length]);
});

test("cuts a seventh digit by COPY as a statement does, where there is no companion", async ({ db, target }) => {
  const columns = { id: "int", t: "time(7)", at: "datetime2(7)", o: "datetimeoffset(7)", note: "nvarchar(max)" };
  const [copied, sent] = ["copied", "sent"].map((name) => feedOf(name, columns, { companions: false }));
  const row = [1, "23:59:59.9999999", "9999-12-31 23:59:59.9999999", "2025-12-31 23:59:59.9999999 +00:00"];
  const copies = watchCopies();
  await target.prepare([copied, sent]);
  await target.apply([insert(copied, ...row, LONG), insert(sent, ...row, null)]);
  const cut = [["23:59:59.999999", "9999-12-31 23:59:59.999999", "2025-12-31 23:59:59.999999+00"]];
  for (const { id } of [copied, sent]) expect(await db.database.table(id, ["t", "at", "o"])).toEqual(cut);
  expect(copies()).toEqual([1]);
});

test.for(["mirror", "soft-delete", "history"])("keeps odd texts by COPY in %s mode", async (mode, { target }) => {
  const type = "nvarchar(20) COLLATE Latin1_General_BIN2";
  const feed = feedOf("t", { id: type, note: "nvarchar(max)", last: type }, { mode });
  const rows = ODD_TEXTS.flatMap((odd, at) => [
    [`${odd}k`, null, null],
    [`m${at}`, odd, "z"],
    [`n${at}`, null, odd],
  ]);
  rows.push(["long", `${LONG}\\`, null]);
  const copies = watchCopies();
  await target.prepare([feed]);
  await applyLines(target, feed, rows);
  expect(await readBack(target, feed)).toEqual(sortRows(rows));
  expect(copies()).toEqual([rows.length]);
});

test("keeps each character that COPY escapes, and each pair of surrogates, throughout a long page", async ({
  target,
}) => {
  const rows = range(1000, 9999).map((id) => [String(id), null, `${"😀".repeat(id % 9)}\\\n\r\\.\\n`]);
  const copies = watchCopies();
  await target.prepare([t]);
  await applyLines(target, t, rows);
  expect(await readBack(target, t)).toEqual(rows);
  expect(copies()).toEqual([rows.length]);
});

test("names a refused row of a COPY by its key alone, and goes on once the table takes it", async ({ db, target }) => {
  await db.run("CREATE TABLE dbo.t (id int PRIMARY KEY, v int CONSTRAINT lucky CHECK (v <> 7), note text)");
  await target.prepare([t]);
  const [before, copies] = [await target.bookmark(), watchCopies()];
  const problem = await problemOf(target.apply(tenRows.with(7, loaded(t, 7, 7, "private"))));
  expect(problem).toMatchObject({ code: "row_refused", key: ["7"], entry: 1 });
  expect(JSON.stringify(problem)).not.toContain("private");
  expect(copies()).toContain(10);
  expect([await target.bookmark(), await db.rows("SELECT id FROM dbo.t")]).toEqual([before, []]);

  await db.run("ALTER TABLE dbo.t DROP CONSTRAINT lucky");
  await target.apply(tenRows);
  expect(await db.rows("SELECT COUNT(*) FROM dbo.t")).toEqual(text([10]));
});

test("names a row that COPY itself refuses, while the rest of its page is on the way", async ({ db, target }) => {
  await target.prepare([t]);
  const copies = watchCopies();
  const rows = [loaded(t, 1, "private", null), loaded(t, 2, 2, LONG.repeat(5))];
  const problem = await problemOf(target.apply(rows));
  expect(problem).toMatchObject({ code: "row_refused", table: "dbo.t", key: ["1"] });
  expect(JSON.stringify(problem)).not.toContain("private");
  expect(copies()).toContain(0);

  await target.apply(tenRows);
  expect([copies().at(-1), await db.rows("SELECT COUNT(*) FROM dbo.t")]).toEqual([10, text([10])]);
});

test("gives each page a table of its own, and leaves none in the session", async ({ db, target }) => {
  const other = feedOf("other", { id: "int", v: "bigint", note: "nvarchar(max)" });
  const copies = watchCopies();
  await target.prepare([t, other]);
  await target.apply([insert(t, 1, 1, LONG), insert(other, 1, 1, LONG)]);
  await target.apply([insert(t, 2, 2, LONG), insert(other, 3, 3, LONG)]);
  expect(await db.rows("SELECT v FROM dbo.t")).toEqual(text([1], [2]));
  expect(await db.rows("SELECT v FROM dbo.other")).toEqual(text([1], [3]));
  expect(copies()).toEqual([1, 1, 1, 1]);
  expect(await db.rows("SELECT relname FROM pg_class WHERE relname ~ '^_tr_copied'")).toEqual([]);
});

test("writes a large page for a role that may have no temporary tables, and asks for one only once", async ({ db }) => {
  db.needsConnections();
  await db.run("CREATE TABLE dbo.t (id int PRIMARY KEY, v int, note text)");
  const connection = await db.guest();
  await db.run(`REVOKE TEMPORARY ON DATABASE ${db.database.name} FROM PUBLIC, ${new URL(connection).username}`);
  const [target, copies] = [db.driver({ connection }), watchCopies()];
  await target.prepare([t]);
  await target.apply(tenRows);
  await target.apply(tenRows);
  expect(await db.rows("SELECT COUNT(*), MAX(length(note)) FROM dbo.t")).toEqual(text([10, LONG.length]));
  expect(copies()).toEqual([]);
  const sent = pg.Client.prototype.query.mock.calls.map(([query]) => query.text);
  expect(sent.filter((sql) => /CREATE TEMPORARY TABLE \S+_tr_copied/.test(sql))).toHaveLength(1);

  const staged = feedOf("staged", { id: "int" }, { schema: "own", mode: "history" });
  await target.prepare([staged]);
  expect(await problemOf(target.apply([insert(staged, 1)]))).toMatchObject({ code: "permission_denied" });
});

test("copies to a database in LATIN1, and names a row that it cannot hold", async ({ db, onTestFinished }) => {
  db.needsConnections();
  const admin = new PostgresDatabase(db.connection);
  const latin = new PostgresDatabase(db.connection, `${admin.name}_latin`);
  await admin.run(`CREATE DATABASE ${latin.name} TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'`);
  onTestFinished(() => admin.run(`DROP DATABASE ${latin.name} WITH (FORCE)`).finally(() => admin.close()));
  const [target, copies] = [db.driver({ connection: latin.url }), watchCopies()];
  const notes = [LONG, "ß\x1fÿ", ...ODD_TEXTS.filter((odd) => !odd.includes("\0") && !/[\u0100-\uffff]/.test(odd))];
  const rows = notes.map((note, id) => [String(id), null, note]);
  await target.prepare([t]);
  await applyLines(target, t, rows);
  expect(await readBack(target, t)).toEqual(rows);
  expect(copies()).toEqual([rows.length]);

  const refused = applyLines(target, t, rows.with(3, ["3", null, "5 €"]));
  expect(await problemOf(refused)).toMatchObject({ code: "row_refused", key: ["3"] });
});

test("holds nobody up while it is frozen within a COPY, and then finds itself overtaken", async ({
  db,
  server,
  skip,
  target,
}) => {
  db.needsConnections();
  if (!server.standIn) skip("A real server's certificate would not match the proxy's address.");
  const { proxy, connection } = await proxyFor(db.connection);
  await target.prepare([t]);
  const held = proxy.holdAt(/(Ã©){100}/);
  const stale = problemOf(db.driver({ connection }).apply(tenRows));
  const release = await held;
  expect(await db.rows("SELECT COUNT(*) FROM pg_stat_activity WHERE query ~ '^\\S+ \\S+ \\S+ COPY'")).toEqual(
    text([1]),
  );
  await db.run("BEGIN; LOCK dbo.t, tailrace._tr_bookmarks NOWAIT; COMMIT");
  await target.apply([insert(t, 1, 100, LONG)]);
  release();
  expect(await stale).toMatchObject({ code: "overtaken" });
  expect(await db.rows("SELECT id, v FROM dbo.t")).toEqual(text([1, 100]));
  await proxy.stop();
});

test("takes a connection that ends within a COPY for a passing fault", async ({ db, server, skip }) => {
  if (!server.standIn) skip("A real server's certificate would not match the proxy's address.");
  const { proxy, connection } = await proxyFor(db.connection);
  const target = db.driver({ connection });
  await target.prepare([t]);
  proxy.holdAt(/(Ã©){100}/).then((release) => {
    proxy.down();
    release();
  });
  expect(await problemOf(target.apply(tenRows))).toMatchObject({ code: "unreachable" });
  proxy.up();
  // The pool may not yet have heard that its idle connections were cut too.
  await vi.waitFor(() => target.bookmark());
  await target.apply(tenRows);
  expect(await db.rows("SELECT COUNT(*) FROM dbo.t")).toEqual(text([10]));
  await proxy.stop();
});
