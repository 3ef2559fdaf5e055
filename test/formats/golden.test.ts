// What each version of the formats stored is in test/data/formats, and every later release must pass these on it.
import { readFileSync } from "node:fs";
import { parquetReadObjects } from "hyparquet";
import { describe, expect } from "vitest";
import { openStateTable } from "../../shared/azure/rows.ts";
import { addErasure, announceErasure, erasureSecret } from "../../shared/control/operations/erasures.ts";
import { keyColumns } from "../../shared/model/tables.ts";
import { keyHasher } from "../../shared/privacy/erasure.ts";
import { TableStateStore } from "../../shared/state/table-store.ts";
import { test } from "../support/rig.ts";
import { real } from "../support/services.ts";
import { blobService, finish, GOLDEN_FOLDER, GOLDEN_VERSIONS, openSinks, SQL_TARGETS } from "./deployment.ts";
import { bytesOf, partsOf, readDocuments, type Stored } from "./documents.ts";
import { ERASURE_AND_LEDGER, readErasureAndLedger } from "./erasure-and-ledger.ts";
import { MIRRORS_ALONE, readMirrorsAlone } from "./mirrors-alone.ts";

/** A copy of a row has a new ETag, which a sink would rightly take for a restore. An upgrade copies nothing. */
async function renewStamps(rig, { rows }: Stored) {
  const store = new TableStateStore(rig.runtime.storage.rows);
  for (const { partitionKey, rowKey } of rows.filter((row) => row.rowKey.startsWith("stamp-"))) {
    const name = rowKey.replace("stamp-", "position-");
    const [stamp, position] = [await store.readRow(partitionKey, rowKey), await store.readRow(partitionKey, name)];
    await store.saveRow(partitionKey, name, { ...position.value, stamp: stamp.etag }, position.etag);
  }
}

/** Order 3 has been deleted. Its row is in a file that the earlier release wrote. */
async function expectErasure(rig) {
  const { runtime } = rig;
  const { header, state } = (await runtime.state.read("shop")).checkpoint.value.head;
  const { tables } = await runtime.openJournal("shop", header.journal).readCatalog(header.catalog);
  const key = keyColumns(tables[0].table);
  const hashes = [keyHasher(await erasureSecret(runtime, "shop"), key)(["3"])];
  const erasure = { table: "dbo.orders", key, hashes, through: state.position.commit, journal: header.journal };
  const lakeRows = async () => {
    const rows = [];
    const lake = blobService(rig).getContainerClient("lake");
    for await (const { name } of lake.listBlobsFlat({ prefix: "dbo/" })) {
      if (name.includes("/_delta_log/")) continue;
      const file = new Uint8Array(await lake.getBlobClient(name).downloadToBuffer()).buffer;
      rows.push(...(await parquetReadObjects({ file })));
    }
    return rows;
  };
  const before = await lakeRows();
  const { number } = await addErasure(runtime, runtime.config.sources[0], erasure, []);
  await announceErasure(runtime, "shop", number, () => false);
  for (const { name } of runtime.config.targets) await rig.apply(name);

  expect(before.some(({ id }) => id === 3)).toBe(true);
  expect(await lakeRows()).toEqual(before.filter(({ id }) => id !== 3));
  for (const side of Object.values(SQL_TARGETS)) {
    const left = ["kept", "versions", "trail"].map((table) => `SELECT id FROM dbo.${table} WHERE id = 3`);
    expect(await rig[side].rows(left.join(" UNION ALL "))).toEqual([]);
  }
}

describe.each(GOLDEN_VERSIONS)("what was stored in %s", (version) => {
  const read = (name: string) => readFileSync(new URL(`${version}/${name}`, GOLDEN_FOLDER), "utf8");
  const stored: Stored = JSON.parse(read("stored.json"));

  test("reads as it did then", () => {
    expect(readDocuments(stored)).toEqual(JSON.parse(read("documents.json")));
  });

  test.runIf(Number(version.slice(1)) >= 3)("has an erasure that still covers its key, and a ledger", async () => {
    const { stored, documents } = JSON.parse(read(ERASURE_AND_LEDGER));
    expect(await readErasureAndLedger(stored)).toEqual({ ...documents, coversKey: true });
  });

  test.runIf(Number(version.slice(1)) >= 5)("has a journal with no old values, and a keyless load's part", async () => {
    const { stored, documents } = JSON.parse(read(MIRRORS_ALONE));
    expect(await readMirrorsAlone(stored)).toEqual(documents);
  });

  test.skipIf(real.storage)(
    "goes on after an upgrade from where each target was, to the same rows and events",
    async ({ rig }) => {
      const events = await openSinks(rig);
      rig.configure(read("tailrace.yaml"));
      for (const { container, name, metadata, bytes } of stored.blobs) {
        const client = blobService(rig).getContainerClient(container);
        if (await client.createIfNotExists().then(({ succeeded }) => succeeded)) rig.defer(() => client.delete());
        await client.getBlockBlobClient(name).uploadData(bytesOf(bytes), { metadata });
      }
      for (const row of stored.rows) {
        const { partitionKey, rowKey } = row;
        await openStateTable(rig.runtime.settings).createEntity({ partitionKey, rowKey, ...partsOf(row) });
      }
      await renewStamps(rig, stored);
      for (const side of Object.values(SQL_TARGETS)) await rig[side].run(...read(`${side}.sql`).trim().split(/\r?\n/));
      const { checkpoint, reports } = await rig.runtime.state.read("shop");
      for (const { value } of reports.values())
        expect(value.position.number).toBeLessThan(checkpoint.value.head.header.number);

      expect(await finish(rig, events)).toEqual(JSON.parse(read("outcome.json")));
      expect(rig.logs).toEqual([]);
      const { sources } = await rig.status();
      expect(sources[0].targets.map(({ state, lag }) => [state, lag.entries])).toEqual(
        [...reports].map(() => ["live", 0]),
      );
      await expectErasure(rig);
    },
  );
});
