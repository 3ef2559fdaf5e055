import { expect, test } from "vitest";
import { LoadConnections } from "../../shared/capture/load-connections.ts";
import { LaterChanges } from "../../shared/capture/ranges/later-changes.ts";
import { splitIfLarge } from "../../shared/capture/ranges/split.ts";
import { packChanges, packRows, unpackRows } from "../../shared/journal/records.ts";
import { splitConcealed } from "../../shared/privacy/hashed-reads.ts";
import { Hasher } from "../../shared/privacy/hashing.ts";
import { NO_COMMIT } from "../../shared/source/server.ts";
import { TrackingSource } from "../../shared/source/tracking/tracking-source.ts";

const columns = [
  { name: "id", type: { name: "int" } },
  { name: "v", type: { name: "int" } },
];
const table = { id: "dbo.t", key: ["id"], columns };

/** A journal whose first entry is empty, and whose others each have one of these changes. */
function journalOf(...changes) {
  const entries = [undefined, ...changes].map((change, at) => ({
    header: { number: at + 1, boundary: at + 1, id: `e${at + 1}`, parent: `e${at}`, committedAt: change && 1 },
    records: change
      ? [{ kind: "changes", packed: packChanges([{ table: "dbo.t", commit: "1", committedAt: "", ...change }]) }]
      : [],
  }));
  const read = async (number) => entries[number - 1];
  return { entries, read, readHeader: async (number) => (await read(number))?.header };
}

test("a part's rows take the last change to their keys, and lose those that were deleted or moved", async () => {
  const journal = journalOf(
    { op: "update", before: ["1", "0"], row: ["1", "1"] },
    { op: "update", before: ["1", "1"], row: ["1", "2"] },
    { op: "delete", row: ["2", "0"] },
    { op: "update", before: ["3", "0"], row: ["9", "0"] },
    { op: "delete", row: ["4", "0"], table: "dbo.other" },
  );
  const later = new LaterChanges(table);
  const changes = await later.since(journal, { after: journal.entries[0].header }, journal.entries[5].header);
  const rows = later.apply(changes, packRows(["1", "2", "3", "4"].map((id) => [id, "0"])));
  expect(unpackRows(rows).join(" ")).toBe("1,2 4,0");
});

test("a part is not used if it was read in another history of the journal, or the entries since are gone", async () => {
  const journal = journalOf({ op: "delete", row: ["1", "0"] }, { op: "delete", row: ["2", "0"] });
  const since = (after) => new LaterChanges(table).since(journal, { after }, journal.entries[2].header);
  expect(await since({ number: 2, boundary: 2, id: "e2" })).toEqual(new Map([['["2"]', null]]));
  expect(await since({ number: 2, boundary: 2, id: "undone" })).toBeUndefined();
  expect(await since({ number: 4, boundary: 4, id: "undone" })).toBeUndefined();
  journal.entries[1] = undefined;
  expect(await since({ number: 1, boundary: 1, id: "e1" })).toBeUndefined();
});

test("a table is not split while a target drops the changes that it has had before", async () => {
  const context = {
    source: { estimateRows: async () => new Map([["dbo.t", 1e6]]), splitRest: async () => ["a", "b"] },
    limits: { batchBytes: 1024 },
    connections: new LoadConnections("server", 3),
    bus: { askForRange() {} },
    clock: { now: () => 0, randomId: () => "id" },
  };
  const load = { to: [{ target: "hook" }], scope: { kind: "all" }, rowsEstimated: 1e6, rowsCopied: 0 };
  const reports = new Map([["hook", { reached: { commit: "5", at: "2030" } }]]);
  const chunk = { rows: 10, bytes: 1024, next: "a" };
  const splitAt = (commit, at = "2030") =>
    splitIfLarge(context, load, { table: { table }, chunk, notBefore: { commit, at } }, reports);
  expect(await splitAt("4")).toBeUndefined();
  expect(await splitAt(NO_COMMIT, "2031")).toBeUndefined();
  expect((await splitAt("4", "2031")).ranges).toHaveLength(2);
  expect((await splitAt("5")).ranges).toHaveLength(2);
});

test("under Change Tracking, a table whose key has several spellings is not split", async () => {
  const spelt = { ...table, columns: [{ name: "id", type: { name: "varchar", length: 9 } }] };
  expect(await new TrackingSource({}, { tables: [] }).splitRest({ table: { table: spelt } })).toBeUndefined();
});

test("capture's own reads and the lanes never take more than the server's connections together", async () => {
  const connections = new LoadConnections("server", 3);
  const ends = [];
  const begin = (now) => connections.tryRead(now, () => new Promise((resolve) => ends.push(resolve)));
  const reads = [begin(0), begin(0), begin(0)];
  expect([ends.length, begin(0), connections.lend(0)]).toEqual([3, undefined, false]);
  for (const end of ends.splice(0, 2)) end();
  await Promise.all(reads.slice(0, 2));
  expect([connections.lanes, connections.lend(0), begin(1)]).toEqual([2, true, undefined]);
  expect(begin(60_000)).toBeDefined();
});

test("the cursors of a table with a hashed key stay sealed when it is split", async () => {
  const hasher = new Hasher("a secret that is long enough for a test");
  const hashed = { ...table, columns: [{ ...columns[0], hashedKey: true, hashedWith: "key" }] };
  const halves = async (clear) => [clear, { after: ["Bea"] }];
  const cursors = await splitConcealed(hashed, hasher, hasher.seal({ after: ["Ann"] }), halves);
  expect(cursors.map((sealed) => hasher.unseal(sealed))).toEqual([{ after: ["Ann"] }, { after: ["Bea"] }]);
});
