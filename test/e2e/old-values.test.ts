// An update's old values are read only for a source that has a sink, a trail or a filter.
import { expect } from "vitest";
import { run, stops } from "../keyless/support.ts";
import { webhook } from "../sinks/destinations.ts";
import { eventually, type Rig, range, test, text } from "../support/rig.ts";

/** The old values of each update in the journal. */
async function journalledBefores(rig: Rig) {
  const changes = (await rig.journal()).flatMap(({ records }) => records.flatMap(({ changes = [] }) => changes));
  return changes.filter(({ op }) => op === "update").map(({ before }) => before);
}

async function startWithOneRow(rig: Rig, config = {}) {
  await rig.source.createTracked({ t: "id int PRIMARY KEY, v int" });
  await rig.source.insert("t", ["1, 0"]);
  rig.configure(config);
  await rig.sync();
}

async function setTo(rig: Rig, value: number) {
  await rig.source.run(`UPDATE t SET v = ${value}`);
  await rig.sync();
}

test("mirrors and histories get them only where the key changes, is a text or is missing", async ({ rig }) => {
  const padding = range(1, 9).map((index) => `p${index} int`);
  await rig.source.createTracked({
    t: `v int, ${padding}, a int NOT NULL, b int NOT NULL`,
    named: "name varchar(3) PRIMARY KEY, v int",
    heap: "v int",
  });
  await rig.source.run(
    "INSERT t (v, a, b) VALUES (0, 1, 7), (0, 2, 7)",
    "INSERT named VALUES ('x', 0)",
    "INSERT heap VALUES (0)",
  );
  const tables = [{ from: "*.*" }, { from: "t", into: "dbo.versions", mode: "history" }];
  const source = { tables: { t: { key: ["a", "b"] }, named: null, heap: null } };
  rig.configure({ source, targets: { reporting: { tables } } });
  await rig.sync();
  await rig.source.run("UPDATE t SET v = 1", "UPDATE t SET a = a + 1", "UPDATE t SET b = 8 WHERE a = 3");
  await rig.source.run("UPDATE named SET v = 5", "UPDATE heap SET v = 5");
  await rig.sync();

  const befores = (await journalledBefores(rig)).map((before) => before?.filter((value) => value !== null).join());
  expect(befores).toEqual([undefined, undefined, "1,1,7", "1,2,7", "1,3,7", "x,0", "0"]);
  const rows = text([1, 2, 7], [1, 3, 8]);
  expect(await rig.postgres.table("dbo.t", ["v", "a", "b"])).toEqual(rows);
  expect(await rig.postgres.rows("SELECT v, a, b FROM dbo.versions WHERE _tr_current ORDER BY a")).toEqual(rows);
  expect(await rig.postgres.table("dbo.heap", ["v"])).toEqual(text([5]));
});

test("an update whose new values are lost stops capture, though another update follows it", async ({ rig }) => {
  await startWithOneRow(rig);
  await rig.source.transaction("UPDATE t SET v = 1", "UPDATE t SET v = 2");
  await eventually(async () => expect(await rig.source.rows("SELECT v FROM cdc.dbo_t_CT WHERE v = 2")).toHaveLength(1));
  await rig.source.run("DELETE cdc.dbo_t_CT WHERE __$operation = 4 AND v = 1");
  await rig.capture();
  const { checkpoint } = await rig.runtime.state.read("shop");
  expect(checkpoint.value.failure.problem.code).toBe("change_table_damaged");
});

test("a filter gets them", async ({ rig }) => {
  await startWithOneRow(rig, { targets: { reporting: { tables: [{ from: "t", where: "v < 9" }] } } });
  await setTo(rig, 1);
  expect(await journalledBefores(rig)).toEqual(text([1, 0]));
});

test("a trail that is added to a target that is behind begins where they do, and they outlast it", async ({ rig }) => {
  await startWithOneRow(rig);
  await rig.source.run("UPDATE t SET v = 1");
  await eventually(async () => {
    await rig.capture();
    expect(await journalledBefores(rig)).toEqual([undefined]);
  });
  await rig.source.run("UPDATE t SET v = 2");
  const tables = [{ from: "t" }, { from: "t", into: "dbo.trail", mode: "audit" }];
  rig.configure({ targets: { reporting: { tables } } });
  await rig.apply();
  await rig.sync();
  const trail = "SELECT _tr_op, CAST(_tr_before AS json) ->> 'v', CAST(_tr_after AS json) ->> 'v' FROM dbo.trail";
  expect(await rig.postgres.rows(trail)).toEqual(text(["update", 1, 2]));
  expect(await rig.postgres.table("dbo.t")).toEqual(text([1, 2]));

  // Taking the trail out waits to be accepted, and putting it back must lose nothing.
  rig.configure();
  await rig.source.run("UPDATE t SET v = 3");
  await eventually(async () => {
    await rig.capture();
    expect(await journalledBefores(rig)).toHaveLength(3);
  });
  rig.configure({ targets: { reporting: { tables } } });
  await rig.sync();
  expect(await rig.postgres.rows(`${trail} ORDER BY _tr_seq`)).toEqual(text(["update", 1, 2], ["update", 2, 3]));
});

test("a sink that is added later gets them, and its replay reaches no further back", async ({ rig }) => {
  await startWithOneRow(rig);
  await setTo(rig, 1);
  const hook = await webhook(rig);
  rig.configure({ targets: { reporting: {}, hook: { ...hook.config, load: "none" } } });
  await rig.sync();
  await setTo(rig, 2);
  const tooFar = await rig.cli("replay", "hook", "--yes", "--from", "1");
  expect(tooFar).toMatchObject({ code: 2, stderr: expect.stringContaining("have no old values") });
  await run(rig, "replay", "hook", { yes: true });
  await rig.sync();
  const updates = hook
    .accepted()
    .flatMap(({ body }) => JSON.parse(body).map(({ data }) => [data.before.v, data.after.v]));
  expect(updates).toEqual(text([1, 2], [1, 2]));
});

test("a history that is told to become a trail is refused, and goes on with no gap once that is undone", async ({
  rig,
}) => {
  const keptAs = (mode: string) => ({ targets: { reporting: { mode } } });
  await startWithOneRow(rig, keptAs("history"));
  await rig.source.run("UPDATE t SET v = 1");
  rig.configure(keptAs("audit"));
  await rig.start();
  expect(await stops(rig)).toEqual(["reporting table_unsuitable"]);
  await rig.stop();

  rig.configure(keptAs("history"));
  await rig.endBackOffs();
  await setTo(rig, 2);
  expect(await rig.postgres.rows("SELECT v FROM dbo.t ORDER BY v")).toEqual(text([0], [1], [2]));
  expect(await rig.postgres.rows("SELECT * FROM tailrace.gaps")).toEqual([]);
});

test("a take-over reaches a trail that waits for them", async ({ rig }) => {
  const trail = { from: "t", into: "dbo.trail", mode: "audit" };
  const former = { type: "postgres", connection: "TARGET_POSTGRES", tables: [trail] };
  await startWithOneRow(rig, { targets: { former } });
  await rig.forgetState();
  rig.configure();
  await rig.sync();
  rig.configure({ targets: { reporting: { tables: [{ from: "t" }, trail] } } });
  await rig.start();
  expect(await stops(rig)).toEqual(["reporting table_owned"]);
  await run(rig, "reload", "reporting", { yes: true, takeOver: true });
  await setTo(rig, 1);
  expect(await rig.postgres.rows("SELECT _tr_op FROM dbo.trail ORDER BY _tr_seq")).toEqual([["update"]]);
});
