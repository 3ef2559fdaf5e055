import { expect, test } from "vitest";
import workbook from "../../infra/workbook.json" with { type: "json" };
import { alarmsOf } from "../../shared/control/health/alarms.ts";
import { gatherStatus } from "../../shared/control/health/gather.ts";
import { logHealth } from "../../shared/control/health/health-lines.ts";
import { ratesOf, withSample } from "../../shared/control/health/samples.ts";
import { judge } from "../../shared/model/failure.ts";
import { ReplicationError } from "../../shared/model/problems.ts";
import { parseConfig } from "../../shared/runtime/load-config.ts";
import { sealDocument } from "../../shared/state/documents.ts";
import { range } from "../support/rows.ts";

const MINUTE = 60_000;
const NOW = Date.parse("2030-01-01T12:00:00Z");
const config = parseConfig(`
sources:
  tenants: { connection: SQL, databases: [${range(1, 200).map((n) => `db${n}`)}] }
targets:
  a: { type: postgres, connection: A, schema: "{database}" }
  b: { type: postgres, connection: B, schema: "{database}" }
`);

const failure = (code, message) => judge(new ReplicationError(code, { message, cure: "Cure it." }), NOW);
const header = { journal: "j", number: 5, boundary: 5, writtenAt: NOW - 60 * MINUTE, totalRows: 50, totalBytes: 900 };

/** Two hundred sources that are idle and well, but for the changes given. */
async function look({
  checkpoint = (_source) => ({}),
  report = (_target) => ({}),
  loads = [],
  pauses = [],
  fault,
} = {}) {
  const calls = { reads: 0, blobs: 0 };
  const position = { commit: "0", at: new Date(header.writtenAt).toISOString() };
  const head = { header, state: { position, loads, joined: [] } };
  const condition = { refusals: [], warnings: [], retentionMs: 4320 * MINUTE };
  async function read(source) {
    calls.reads++;
    if (fault) throw fault;
    const reported = (name) => [name, { value: { position: header, feeds: [], refusals: [], ...report(name) } }];
    return {
      checkpoint: { value: { journal: "j", head, tickedAt: NOW, behind: false, condition, ...checkpoint(source) } },
      controls: { value: { pauses } },
      reports: new Map(["a", "b"].map(reported)),
    };
  }
  const openJournal = () => ({ readHeader: async () => ++calls.blobs && header });
  const status = await gatherStatus({
    config,
    storage: { rows: { list: async () => [] } },
    state: { read },
    openJournal,
    clock: { now: () => NOW },
  });
  const alarms = alarmsOf(config, status).map(({ alert, check, source, target }) => [alert, check, source, target]);
  const lines = (everything) => {
    const logged = [];
    const log = (_level, event, fields) => logged.push(JSON.parse(JSON.stringify({ event, ...fields })));
    logHealth(log, { config, status, rates: new Map(), everything, unsettled: new Set() });
    return logged;
  };
  return { status, alarms, calls, lines };
}

test("an idle minute of 200 sources costs a read each, no blob and one line", async () => {
  const { status, calls, lines } = await look();
  expect(status.healthy).toBe(true);
  expect(calls).toEqual({ reads: 200, blobs: 0 });
  expect(lines(false)).toMatchObject([{ event: "heartbeat", sources: 200 }]);
  expect(lines(true)).toHaveLength(1 + 200 * 3);
});

test("a server that is down is one alarm, whatever each of its databases says", async () => {
  const checkpoint = (source) => ({ failure: failure("unreachable", `${source} stopped answering.`), caughtUpAt: NOW });
  expect((await look({ checkpoint })).alarms).toEqual([["stalled", "connection", "tenants", undefined]]);
});

test("each target that is down is one alarm", async () => {
  const report = (target) => ({ failure: failure("login_failed", `${target} refused the login.`) });
  expect((await look({ report })).alarms).toEqual([
    ["blocked", "login", "tenants", "a"],
    ["blocked", "login", "tenants", "b"],
  ]);
});

test("a bus that is down is one alarm, and explains the targets' lag", async () => {
  const report = () => ({ position: { ...header, number: 1 } });
  const checkpoint = () => ({ busFailure: failure("unreachable", "Service Bus cannot be reached.") });
  expect((await look({ report })).alarms.map(([alert]) => alert)).toEqual(["lagging"]);
  expect((await look({ report, checkpoint })).alarms).toEqual([["stalled", "bus", "tenants", undefined]]);
});

test("storage that is down is one alarm, and is not waited for once per source", async () => {
  const { alarms, calls } = await look({ fault: new ReplicationError("unreachable", { message: "No.", cure: "" }) });
  expect(alarms).toEqual([["stalled", "storage", "tenants", undefined]]);
  expect(calls.reads).toBeLessThan(40);
});

test("low headroom is a ticket where the cause has paged already", async () => {
  const checkpoint = () => ({
    failure: failure("login_failed", "It refused the login."),
    condition: { refusals: [], warnings: [], retentionMs: 100 * MINUTE },
  });
  expect((await look({ checkpoint })).alarms.map(([alert, check]) => [alert, check])).toEqual([
    ["blocked", "login"],
    ["attention", "retention"],
  ]);
});

test("a target that gathers entries on purpose is not lagging", async () => {
  const report = () => ({ position: { ...header, number: 1 }, gatheringUntil: NOW + MINUTE });
  expect((await look({ report })).alarms).toEqual([]);
});

test("pausing a source or a target that fails ends its alarm", async () => {
  const failing = () => ({ failure: failure("login_failed", "It refused the login."), caughtUpAt: NOW });
  expect((await look({ checkpoint: failing, pauses: [{ at: NOW }] })).alarms).toEqual([]);
  const { alarms } = await look({ report: failing, pauses: [{ target: "a", at: NOW }] });
  expect(alarms).toEqual([["blocked", "login", "tenants", "b"]]);
});

test("a pause raises a ticket only after a day", async () => {
  const pausedFor = (hours) => look({ pauses: [{ target: "a", at: NOW - hours * 60 * MINUTE }] });
  expect((await pausedFor(23)).alarms).toEqual([]);
  expect((await pausedFor(25)).alarms).toEqual([["attention", "paused", "tenants", "a"]]);
});

test("a load gives its time left, and the workbook reads only fields that are logged", async () => {
  const load = { to: [{ target: "a" }], pending: ["dbo.t"], startedAt: NOW - MINUTE, rowsCopied: 1, rowsEstimated: 4 };
  const report = () => ({ refusals: [{ code: "key_missing", table: "dbo.u", message: "No key.", cure: "Add one." }] });
  const lines = (await look({ loads: [load], report })).lines(true);
  expect(lines.find(({ event }) => event === "load_progress")).toMatchObject({ table: "dbo.t", secondsLeft: 180 });

  for (const { query } of workbook.items.map(({ content }) => content).filter(({ query }) => query)) {
    const logged = Object.keys(lines.find(({ event }) => query.includes(`"event":"${event}"`)));
    expect(logged).toEqual(expect.arrayContaining([...query.matchAll(/\bline\.(\w+)/g)].map(([, field]) => field)));
  }
});

test("the ring keeps an hour for each target, in one row, and a journal that starts again gives no negative rate", async () => {
  const { status } = await look();
  const at = (minute, totalRows) => ({
    ...status,
    at: NOW + minute * MINUTE,
    sources: status.sources.map((source) => ({ ...source, targets: source.targets.map((t) => ({ ...t, totalRows })) })),
  });
  const samples = range(1, 90).reduce((last, minute) => withSample(at(minute, minute * 60), last), undefined);
  expect(samples.ring).toHaveLength(120);
  expect(samples.ring.at(-1)).toEqual({ at: NOW + 90 * MINUTE, target: "b", lagMs: 0, rowsPerSecond: 200 });
  expect(sealDocument(samples, "samples").length).toBeLessThan(48_000);
  expect(Math.min(...ratesOf(at(91, 0), samples).values())).toBe(0);

  const beforeTargets = withSample(
    { ...status, sources: status.sources.map((each) => ({ ...each, targets: [] })) },
    undefined,
  );
  expect(ratesOf(at(1, header.totalRows + 60), beforeTargets).get("tenants_db1/a")).toBe(1);
});
