// Adds the golden files of the next version of the stored formats: `npx vitest run -c test/formats/record.config.ts`.
// A version that has been released is never recorded again: its files are what users have in their storage.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { addOrders } from "../../shared/control/operations/orders.ts";
import { skipRow } from "../../shared/control/operations/skips.ts";
import { ScheduledVerifier } from "../../shared/control/verify/schedule.ts";
import { DEFAULT_LIMITS } from "../../shared/control/verify/sides.ts";
import { entryMessage, wakeMessage } from "../../shared/journal/bus/format.ts";
import { changeControls } from "../../shared/state/controls.ts";
import { type Rig, range, test } from "../support/rig.ts";
import { finish, GOLDEN_FOLDER, GOLDEN_VERSIONS, openSinks, SQL_TARGETS } from "./deployment.ts";
import { readDocuments } from "./documents.ts";
import { dumpStorage, dumpTarget } from "./dump.ts";
import { ERASURE_AND_LEDGER, recordErasureAndLedger } from "./erasure-and-ledger.ts";
import { MIRRORS_ALONE, recordMirrorsAlone } from "./mirrors-alone.ts";

const version = `v${GOLDEN_VERSIONS.length + 1}`;

const tables = [
  { from: "orders" },
  { from: "orders", into: "dbo.kept", mode: "soft-delete" },
  { from: "orders", into: "dbo.versions", mode: "history" },
  { from: "orders", into: "dbo.trail", mode: "audit" },
];
const config = {
  source: { hashKey: "HASH_KEY", tables: { "dbo.orders": { hash: ["email"] } } },
  targets: {
    reporting: { tables },
    warehouse: { tables },
    lake: { type: "lake", connection: "LAKE", container: "lake" },
    hook: { type: "webhook", connection: "HOOK", secret: "HOOK_SECRET" },
  },
  capture: { batch: "1KB" },
};
const order = (id: number, note = "NULL") =>
  `${id}, 1234567890123456789012345678901234.567${id % 10}, N'user${id}@example.com', ${note}`;

test(`records ${version}`, async ({ rig }) => save(await record(rig)));

test("records an erasure and a ledger", async ({ rig }) => {
  save({ [ERASURE_AND_LEDGER]: await recordErasureAndLedger(rig) });
});

test("records a journal for mirrors alone", async ({ rig }) => {
  save({ [MIRRORS_ALONE]: await recordMirrorsAlone(rig) });
});

function save(files: Record<string, unknown>) {
  const folder = new URL(`${version}/`, GOLDEN_FOLDER);
  mkdirSync(folder, { recursive: true });
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(
      new URL(name, folder),
      typeof content === "string" ? content : `${JSON.stringify(content, null, 2)}\n`,
    );
  }
}

/** Catches a deployment in mid-stride: its targets have asked for a reload, and are behind on its answer and on changes. */
async function record(rig: Rig) {
  const events = await openSinks(rig);
  await rig.source.createTracked({
    orders: "id int PRIMARY KEY, total decimal(38, 4), email nvarchar(50), note nvarchar(max)",
  });
  await rig.source.insert("orders", [order(1, "N'før 😀'"), order(2, "N'it''s'"), order(3)]);
  rig.configure(config);
  await rig.sync();
  await rig.source.run("UPDATE orders SET total = 1 WHERE id = 1");
  await rig.sync();

  const { runtime } = rig;
  await changeControls(runtime.state, "shop", (controls) => ({
    ...controls,
    pauses: [{ target: "gone", at: Date.now() }],
  }));
  const { head } = (await runtime.state.read("shop")).checkpoint.value;
  await skipRow(runtime, {
    source: runtime.config.sources[0],
    target: runtime.config.targets[0],
    journal: head.header.journal,
    skip: { target: "reporting", feed: "dbo.orders", key: ["1"], entry: head.header.number },
    reason: "The target refused it.",
    skipped: false,
  });
  // A slice with no time to spare stops after one page, and so leaves a cursor.
  const slice = { everyMs: 60_000, intervalMs: 60_000, sliceMs: 0, share: 1 };
  await new ScheduledVerifier(runtime, slice, { ...DEFAULT_LIMITS, pageRows: 1 }).tick(rig.log);
  await addOrders(runtime, runtime.config.sources[0], [{ kind: "reload", takeOver: false }]);
  for (const { name } of runtime.config.targets) await rig.apply(name);

  await rig.source.transaction("UPDATE orders SET total = 2 WHERE id = 2", "DELETE orders WHERE id = 3");
  await rig.source.insert(
    "orders",
    range(4, 11).map((id) => order(id, `N'${"-".repeat(50)}'`)),
  );
  const isAllJournalled = async () => {
    const records = (await rig.journal()).flatMap((entry) => entry.records);
    const { loads } = (await runtime.state.read("shop")).checkpoint.value.head.state;
    return loads.length === 0 && records.some(({ changes }) => changes?.some(({ row }) => row[0] === "11"));
  };
  do await rig.capture();
  while (!(await isAllJournalled()));

  const entry = (await rig.packedJournal()).findLast(({ records }) => records[0]?.kind === "changes");
  const inline = String(entryMessage("shop", entry));
  const headerAlone = JSON.stringify({ tailrace: JSON.parse(inline).tailrace });
  const wakes = { wake: String(wakeMessage("shop")), sharedWake: String(wakeMessage("shop", ["shop", "other"])) };
  const stored = { ...(await dumpStorage(rig)), messages: { inline, headerAlone, ...wakes } };
  const files = {
    "tailrace.yaml": readFileSync(rig.configFile, "utf8"),
    "stored.json": stored,
    "documents.json": readDocuments(stored),
  };
  for (const [target, side] of Object.entries(SQL_TARGETS)) {
    files[`${side}.sql`] = (await dumpTarget(rig, target)).map((statement) => `${statement};\n`).join("");
  }
  return { ...files, "outcome.json": await finish(rig, events) };
}
