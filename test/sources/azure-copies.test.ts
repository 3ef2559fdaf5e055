import { expect } from "vitest";
import { JournalWriter } from "../../shared/capture/journal-writer.ts";
import { inspectSource, streamChanges } from "../../shared/capture/stream.ts";
import { systemClock as clock } from "../../shared/model/system.ts";
import { noControls } from "../../shared/state/state.ts";
import { Storage } from "../simulation/storage.ts";
import { brief, failure, MINUTE, test } from "./support.ts";

const T = { t: "id int PRIMARY KEY" };
const AZURE = { edition: 5 };
const TRACKING = { capture: "change-tracking" };

/** As a login without VIEW SERVER STATE finds a commit before the next checkpoint. */
const hideCommitTime = (reader) => delete reader.position.anchor.committedAt;

async function expire(shop) {
  shop.later(3 * 24 * 60 * MINUTE);
  await shop.db.run("EXEC sys.sp_flush_commit_table_on_demand");
}

test("a swap whose versions are ahead is a restore, with no commit time and after cleanup too", async ({ start }) => {
  const shop = await start(AZURE);
  await shop.track(T);
  const reader = await shop.follow(TRACKING);
  await shop.backUp();
  await shop.db.insert("t", [1]);
  await reader.drain();
  hideCommitTime(reader);
  await shop.swapOnAzure();
  await shop.db.run("INSERT t VALUES (8)", "INSERT t VALUES (9)");

  await expect(reader.tick()).rejects.toMatchObject(failure("source_restored"));
  await expire(shop);
  await expect(reader.tick()).rejects.toMatchObject(failure("source_restored"));
  await reader.tick({ accept: true });
  await reader.tick();
  expect(reader.gaps).toHaveLength(1);
});

test("Change Tracking goes on through a failover, busy or long idle", async ({ start }) => {
  const shop = await start(AZURE);
  await shop.track(T);
  const reader = await shop.follow(TRACKING);
  const failOver = () => shop.backUp().then(() => shop.swapOnAzure());
  await shop.db.insert("t", [1]);
  await reader.drain();
  hideCommitTime(reader);
  await failOver();
  await shop.db.insert("t", [2]);
  expect(brief(await reader.drain())).toEqual(["insert 2."]);

  await expire(shop);
  await failOver();
  await reader.drain();
  await shop.db.insert("t", [3]);
  expect([brief(await reader.drain()), reader.gaps]).toEqual([["insert 3."], []]);
});

test("CDC goes on through a failover, and a swap is no mere gap once cleanup has passed", async ({ start }) => {
  const shop = await start(AZURE);
  await shop.capture(T);
  const reader = await shop.follow();
  await shop.commit("INSERT t VALUES (1)");
  await reader.drain();
  await shop.backUp();
  await shop.swapOnAzure();
  await shop.commit("INSERT t VALUES (2)");
  expect(brief(await reader.drain())).toEqual(["insert 2."]);

  await shop.swapOnAzure();
  for (const id of [7, 8, 9]) {
    shop.later();
    await shop.commit(`INSERT t VALUES (${id})`);
  }
  await shop.cleanUp("dbo_t");
  await expect(reader.tick()).rejects.toMatchObject(failure("source_restored"));
});

const KINDS = [
  ["CDC", "capture", {}],
  ["Change Tracking", "track", TRACKING],
];
const LOADING_T = [{ fenced: [], pending: ["dbo.t"] }];

/** Capture's look and stream, on a journal in memory. `meanwhile` runs between the two. */
function captureOf(shop, kind = {}) {
  const context = { source: shop.reader(kind).source, clock, targets: [], limits: { batchBytes: 1_000 } };
  const journal = new Storage().journalFor({ startedAt: 0, step: async (_label, effect) => effect() });
  const writer = new JournalWriter({ journal, journalId: "j1", clock, onWritten() {} });
  const reports = new Map();
  const gapsOfTick = async (meanwhile = () => {}) => {
    try {
      const { inspection } = await inspectSource(context, journal, writer, noControls, reports);
      await meanwhile();
      await streamChanges(context, writer, inspection, () => false);
      return inspection.gaps.map(({ table }) => table);
    } finally {
      await writer.amend({});
    }
  };
  return { writer, reports, gapsOfTick };
}

async function failOver(shop) {
  await shop.backUp();
  await shop.swapOnAzure();
}

test.for(KINDS)(
  "with %s, a failover is a gap in just the tables whose load had read ahead",
  async ([, enable, kind], { start }) => {
    const shop = await start(AZURE);
    await shop[enable]({ live: T.t, fenced: T.t, reading: T.t, waiting: T.t });
    await shop.db.insert("live", [1]);
    const { writer, gapsOfTick } = captureOf(shop, kind);
    await gapsOfTick();
    await writer.amend({ loads: [{ fenced: [{ tables: ["dbo.fenced"] }], pending: ["dbo.reading", "dbo.waiting"] }] });
    expect(await gapsOfTick()).toEqual([]);

    await failOver(shop);
    expect(await gapsOfTick()).toEqual(["dbo.fenced", "dbo.reading"]);
    expect(await gapsOfTick()).toEqual([]);
  },
);

test.for(KINDS)("with %s, that gap is made once, though the reading fails", async ([, enable, kind], { start }) => {
  const shop = await start(AZURE);
  await shop[enable](T);
  const { writer, gapsOfTick } = captureOf(shop, kind);
  await gapsOfTick();
  await writer.amend({ loads: LOADING_T });
  await failOver(shop);
  await expect(gapsOfTick(() => Promise.reject(new Error("cut off")))).rejects.toThrow("cut off");
  expect(writer.head.header.number).toBe(2);
  expect(await gapsOfTick()).toEqual([]);
});

test("that gap is made once, though CDC has scanned nothing yet", async ({ start }) => {
  const shop = await start(AZURE);
  await shop.db.createTracked(T);
  const { writer, gapsOfTick } = captureOf(shop);
  await gapsOfTick();
  await writer.amend({ loads: LOADING_T });
  await failOver(shop);
  expect([await gapsOfTick(), await gapsOfTick()]).toEqual([["dbo.t"], []]);
});

test("Change Tracking notices a failover between its look and its snapshot", async ({ start }) => {
  const shop = await start(AZURE);
  await shop.track(T);
  await shop.db.insert("t", [0]);
  const { writer, gapsOfTick } = captureOf(shop, TRACKING);
  await gapsOfTick();
  await writer.amend({ loads: LOADING_T });
  await shop.db.insert("t", [1]);
  await expect(gapsOfTick(() => failOver(shop))).rejects.toMatchObject(failure("source_moved"));
  expect(await gapsOfTick()).toEqual(["dbo.t"]);
});

test("another copy is a gap in every table while a target may drop its changes as repeats", async ({ start }) => {
  const shop = await start(AZURE);
  await shop.track({ t: T.t, u: T.t });
  const { reports, gapsOfTick } = captureOf(shop, TRACKING);
  await gapsOfTick();
  reports.set("hook", { reached: { commit: "F".repeat(20), at: "2000" } });
  expect(await gapsOfTick()).toEqual([]);
  await failOver(shop);
  expect([await gapsOfTick(), await gapsOfTick()]).toEqual([["dbo.t", "dbo.u"], []]);
});
