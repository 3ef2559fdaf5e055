import { afterAll, describe, expect, vi } from "vitest";
import alerts from "../../infra/alerts.json" with { type: "json" };
import workbook from "../../infra/workbook.json" with { type: "json" };
import { Monitor } from "../../shared/control/health/monitor.ts";
import { pairsOf } from "../../shared/control/health/pairs.ts";
import { addPauses } from "../../shared/control/operations/pauses.ts";
import { jsonLog, systemClock } from "../../shared/model/system.ts";
import { eventually, type Rig, range, test } from "../support/rig.ts";
import { analyse, evaluator } from "./kusto.ts";

const MINUTE = 60_000;
const rules = alerts.log.map((alert) => ({ ...alert, run: evaluator(alert.query) }));
const workbookQueries = workbook.items.flatMap(({ name, content: { query } }) => (query ? [{ name, query }] : []));

/** The SQL Server stand-in's clock is moved along with it, and neither goes back between tests. */
let ahead = 0;
const clock = vi.spyOn(systemClock, "now").mockImplementation(() => Date.now() + ahead);
afterAll(() => clock.mockRestore());

/** The Functions host hides what looks to it like a credential, up to the next quote. */
const asTheHostLogs = (line: string) =>
  line.replace(/(Token|AccountKey|Data Source|Server|Password|pwd|SharedAccessKey)=[^<"']*/gi, "[Hidden Credential]");

/** A deployment that is taken through whole minutes, with its log as Log Analytics would hold it. */
async function watched(rig: Rig, config = {}) {
  const sql = rig.standIn("sql");
  await rig.source.createTracked({ t: "id int PRIMARY KEY, v nvarchar(50)" });
  rig.configure({ targets: { reporting: {}, warehouse: {} }, health: { lag: "2m" }, ...config });
  await rig.sync();

  const traces = [];
  const write = (line) => traces.push({ TimeGenerated: systemClock.now(), Message: asTheHostLogs(line) });
  const log = jsonLog({ info: write, warn: write, error: write });
  const raised = new Set<string>();
  let monitor;

  function evaluate() {
    for (const { name, severity, run, window, measure, operator, threshold, dimensions } of rules) {
      const since = systemClock.now() - Number(/^PT(\d+)M$/.exec(window)[1]) * MINUTE;
      const breaches = { LessThan: (value) => value < threshold, GreaterThanOrEqual: (value) => value >= threshold };
      for (const row of run(traces.filter(({ TimeGenerated }) => TimeGenerated > since))) {
        const place = dimensions.map((dimension) => row[dimension]).filter(Boolean);
        if (breaches[operator](row[measure])) raised.add([severity, name, ...place].join(" "));
      }
    }
  }

  /** After the clock has jumped, SQL Server's capture job looks overdue until its next scan. */
  const recentScans = "SELECT 1 FROM sys.dm_cdc_log_scan_sessions WHERE end_time > DATEADD(second, -20, GETDATE())";
  const scanned = () => eventually(async () => expect(await rig.source.rows(recentScans)).not.toEqual([]));

  return {
    sql,
    /** Every alert that has fired: its severity, its name and its dimensions. */
    raised: () => [...raised],
    lines: (event) => traces.map(({ Message }) => JSON.parse(Message)).filter((line) => line.event === event),
    async minutes(count, { capture = true, apply = ["reporting", "warehouse"], beat = true, scan = false } = {}) {
      monitor ??= new Monitor(rig.runtime);
      for (const _ of range(1, count)) {
        ahead += MINUTE;
        sql.engine.clock.advance(MINUTE);
        if (scan) await scanned();
        if (capture) await rig.runtime.capture(log);
        for (const target of apply) await rig.apply(target);
        if (beat) await monitor.beat(log);
        evaluate();
      }
    },
    /** Commits, and waits until SQL Server's capture job has seen it. */
    async commit(statement) {
      const captured = async () => Number((await rig.source.rows("SELECT COUNT(*) FROM cdc.dbo_t_CT"))[0][0]);
      const before = await captured();
      await rig.source.run(statement);
      await eventually(async () => expect(await captured()).toBeGreaterThan(before));
    },
  };
}

describe("Microsoft's Kusto parser", () => {
  test.for(alerts.log)("accepts the alert $name, whose result has its measure and dimensions", (alert) => {
    const columns = Object.fromEntries([[alert.measure, "long"], ...alert.dimensions.map((name) => [name, "string"])]);
    expect(analyse(alert.query)).toEqual({ faults: [], columns });
  });

  test.for(workbookQueries)("accepts the workbook's query for $name", ({ query }) => {
    expect(analyse(query).faults).toEqual([]);
  });

  test("checks names against the table's schema", () => {
    expect(analyse("AppTraces | where message has 'x'").faults).toEqual([expect.stringContaining("'message'")]);
  });
});

test("a healthy deployment raises nothing, shows no lag, and logs little while it is idle", async ({ rig }) => {
  const deployment = await watched(rig);
  await deployment.minutes(1, { scan: true });
  await deployment.commit(`INSERT t VALUES ${range(1, 120).map((id) => `(${id}, 'a')`)}`);
  await deployment.minutes(4, { scan: true });
  expect(deployment.lines("target_health").at(-1)).toMatchObject({ state: "live", rowsPerSecond: 0 });
  await deployment.minutes(56, { scan: true });

  expect(deployment.raised()).toEqual([]);
  expect(deployment.lines("problem")).toEqual([]);
  expect(deployment.lines("heartbeat")).toHaveLength(61);
  const lines = deployment.lines("target_health").filter(({ target }) => target === "reporting");
  expect(lines.length).toBeLessThanOrEqual(5);
  expect(lines).toContainEqual(
    expect.objectContaining({ lagSeconds: 0, lagEntries: 0, rowsPerSecond: expect.closeTo(2, 0) }),
  );
  expect(deployment.lines("source_health")[0]).toMatchObject({ lagSeconds: 0, headroomSeconds: 3 * 24 * 3600 });
});

test("an app that has stopped pages for its heartbeat", async ({ rig }) => {
  const deployment = await watched(rig);
  await deployment.minutes(1);
  await deployment.minutes(14, { capture: false, apply: [], beat: false });
  expect(deployment.raised()).toEqual([]);
  await deployment.minutes(1, { capture: false, apply: [], beat: false });
  expect(deployment.raised()).toEqual(["page no-heartbeat"]);
});

test("a capture timer that no longer fires pages once", async ({ rig }) => {
  const deployment = await watched(rig);
  await deployment.minutes(14, { capture: false, apply: [] });
  expect(deployment.raised()).toEqual(["page stalled shop running"]);
});

test("a refused row pages at once, never for the lag that follows, and its values stay out of the log", async ({
  rig,
}) => {
  const deployment = await watched(rig);
  await rig.postgres.run("ALTER TABLE dbo.t ADD CHECK (v <> 'private')");
  await deployment.commit("INSERT t VALUES (987654321, 'private')");
  await deployment.minutes(1);
  expect(deployment.raised()).toEqual(["page blocked shop reporting dbo.t rows"]);
  await deployment.minutes(9);
  expect(deployment.raised()).toHaveLength(1);
  expect(deployment.lines("problem")[0].message).toMatch(
    /refused a row: it breaks a check constraint \(SQLSTATE 23514/,
  );
  expect(deployment.lines("problem")[0].runbook).toBe("docs/runbook.md#rows");
  expect(JSON.stringify([deployment.lines("problem"), rig.logs])).not.toMatch(/private|987654321/);
});

test("a source that cannot be reached pages once it has lasted, and not for each target", async ({ rig }) => {
  const proxy = await rig.proxy("SOURCE_SQL");
  const deployment = await watched(rig);
  await proxy.down();
  await deployment.minutes(9, { apply: [] });
  expect(deployment.raised()).toEqual([]);
  await deployment.minutes(3, { apply: [] });
  expect(deployment.raised()).toEqual(["page stalled shop connection"]);
});

test("a cure that shows a connection string reaches the log whole", async ({ rig }) => {
  const deployment = await watched(rig);
  rig.settings.SOURCE_SQL = "Server=127.0.0.1;User ID=a;Password=b";
  await deployment.minutes(1, { apply: [] });
  expect(deployment.raised()).toEqual(["page blocked shop settings"]);
  expect(deployment.lines("problem")[0].cure).toContain("Add Database=name to it.");
});

test("a stopped capture job pages, though the source looks idle", async ({ rig }) => {
  const deployment = await watched(rig);
  deployment.sql.capture.stopAgent();
  rig.defer(() => deployment.sql.capture.startAgent());
  const lagMinutes = async () => Math.round((await rig.status()).sources[0].targets[0].lag.ms / MINUTE);
  await deployment.minutes(1, { apply: [] });
  expect(await lagMinutes()).toBe(1);
  await deployment.minutes(13, { apply: [] });
  expect(deployment.raised()).toEqual(["page stalled shop capture-job"]);
  expect(await lagMinutes()).toBe(14);
  expect(pairsOf(await rig.status())[0].tables).toMatchObject([{ state: "waiting" }]);
});

test("a table that was made again pages once for all targets", async ({ rig }) => {
  const deployment = await watched(rig);
  await rig.source.run("DROP TABLE t");
  await rig.source.createTracked({ t: "id int PRIMARY KEY, v nvarchar(50)" });
  await eventually(async () => {
    await rig.capture();
    expect((await rig.status()).findings).toMatchObject([{ code: "table_replaced" }]);
  });
  await deployment.minutes(2);
  expect(deployment.raised()).toEqual(["page blocked shop dbo.t source-history"]);
});

test("a target that falls behind pages, with its lag counted from the commit", async ({ rig }) => {
  const deployment = await watched(rig);
  await deployment.commit("INSERT t VALUES (1, 'a')");
  await deployment.minutes(7, { apply: ["warehouse"] });
  expect(deployment.raised()).toEqual(["page lagging shop reporting lag"]);
  const last = deployment.lines("target_health").findLast(({ target }) => target === "reporting");
  expect(last).toMatchObject({ lagRows: 1, lagSeconds: expect.closeTo(7 * 60, -2) });
  expect(last.lagEntries).toBeGreaterThan(0);
});

test("a paused source pages only when cleanup draws near", async ({ rig }) => {
  await rig.source.createTracked({ other: "id int PRIMARY KEY" });
  await rig.source.run("EXEC sys.sp_cdc_change_job @job_type = N'cleanup', @retention = 16");
  const deployment = await watched(rig);
  await addPauses(rig.runtime, [{ source: "shop" }]);
  await Promise.all([rig.apply("reporting"), rig.apply("warehouse")]);
  await deployment.minutes(7, { apply: [] });
  expect(deployment.raised()).toEqual([]);
  await deployment.minutes(2, { apply: [] });
  expect(deployment.raised()).toEqual(["page retention-low shop retention"]);
});

test("a paused target that holds the journal past its time raises a ticket", async ({ rig }) => {
  const deployment = await watched(rig, { journal: { keep: "3m" } });
  await addPauses(rig.runtime, [{ source: "shop", target: "reporting" }]);
  await Promise.all([rig.apply("reporting"), rig.apply("warehouse")]);
  for (const id of [1, 2]) {
    await deployment.commit(`INSERT t VALUES (${id}, 'a')`);
    await deployment.minutes(1);
  }
  expect(deployment.raised()).toEqual([]);
  await deployment.minutes(4);
  expect(deployment.raised()).toEqual(["ticket journal-growing shop reporting journal-size"]);
});

test("a column that is not captured raises a ticket", async ({ rig }) => {
  const deployment = await watched(rig);
  await rig.source.run("ALTER TABLE t ADD extra int");
  await deployment.minutes(2);
  expect(deployment.raised()).toEqual(["ticket attention shop dbo.t source-columns"]);
});
