import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { HTTP } from "cloudevents";
import { describe, expect, onTestFinished, test } from "vitest";
import { vectors } from "../../cli/selftest/type-vectors.ts";
import { settingsFrom } from "../../shared/config/settings.ts";
import { parseConfig } from "../../shared/runtime/load-config.ts";
import { cloudEvents } from "../../shared/targets/events/cloudevents.ts";
import { debeziumDefaults } from "../../shared/targets/events/config-fields.ts";
import { debezium } from "../../shared/targets/events/debezium.ts";
import { debeziumValue } from "../../shared/targets/events/debezium-values.ts";
import { endpointOf } from "../../shared/targets/events/webhook-endpoint.ts";
import { ParquetDraft } from "../../shared/targets/lake/parquet.ts";
import { identityOf } from "../../shared/targets/sinks/identity.ts";
import { Labeller } from "../../shared/targets/sinks/records.ts";
import { sourceColumn } from "../targets/feeds.ts";
import { newSecret } from "./destinations.ts";
import { codeBlock } from "./docs.ts";

function typeOf(declared: string) {
  const [, name, size, scale] = /^(\w+)(?:\((\w+)(?:, ?(\d+))?\))?/.exec(declared);
  if (size === undefined) return name === "decimal" ? { name, precision: 18, scale: 0 } : { name };
  if (name.includes("time")) return { name, scale: Number(size) };
  if (name === "decimal" || name === "numeric") return { name, precision: Number(size), scale: Number(scale ?? 0) };
  return { name, length: size === "max" ? size : Number(size) };
}

function feedOf(types: Record<string, string>, key = [], asText = []) {
  const columns = Object.entries(types).map(([name, declared], index) => {
    return { name, index, source: { name, type: typeOf(declared) }, type: asText.includes(name) ? "text" : undefined };
  });
  const from = { key: key.map((index) => columns[index].name) };
  return { id: "dbo.t", from, into: { schema: "dbo", name: "t" }, columns, key };
}

function recordsOf(feed, ...changes) {
  const common = { op: "insert", commit: "0000002A000001F00003", committedAt: "2030-01-31T08:15:30.123Z" };
  const placed = changes.map((change, index) => ({ ...common, index, ...change }));
  return [...new Labeller("shop", 1).rows({ feed, entry: 42, changes: placed })];
}

async function throughDuckDb(feed, records, select: string) {
  const folder = mkdtempSync(join(tmpdir(), "tailrace-parquet-"));
  const instance = await DuckDBInstance.create(":memory:", { threads: "1", autoinstall_known_extensions: "false" });
  onTestFinished(() => {
    instance.closeSync();
    rmSync(folder, { recursive: true });
  });
  const draft = new ParquetDraft(feed);
  draft.append(records);
  writeFileSync(join(folder, "t.parquet"), draft.finish());
  const sql = select.replace("FROM t", `FROM '${join(folder, "t.parquet")}'`);
  return (await (await instance.connect()).runAndReadAll(sql)).getRowsJson();
}

const everyType = feedOf(Object.fromEntries(vectors.map(({ sqlType }, i) => [`c${i}`, sqlType])));
const everyValue = vectors.map(({ canonical }) => canonical);

/** A check of a vector's column in DuckDB, and what it should give. */
function inDuckDb({ sqlType, canonical }, column: string): [string, unknown] {
  const { name, precision, scale } = typeOf(sqlType);
  if (canonical === null) return [column, null];
  const equals = (literal: string, type: string) => [
    `${column} = '${literal}'::${type} AND typeof(${column}) = '${type}'`,
    true,
  ];
  const microseconds = canonical.replace(/(\.\d{6})\d/, "$1");
  const plain = { bit: "BOOLEAN", tinyint: "SMALLINT", smallint: "SMALLINT", int: "INTEGER", bigint: "BIGINT" };
  const others = { real: "FLOAT", float: "DOUBLE", date: "DATE", money: "DECIMAL(19,4)", smallmoney: "DECIMAL(10,4)" };
  const type = { ...plain, ...others }[name] ?? (precision && `DECIMAL(${precision},${scale})`);
  if (type) return equals(canonical, type);
  if (name === "datetimeoffset") return equals(microseconds.replace(/ (?=[+-])/, ""), "TIMESTAMP WITH TIME ZONE");
  if (name.includes("datetime")) return equals(microseconds, "TIMESTAMP");
  if (/binary|image|^geo/.test(name)) return [`'0x' || hex(${column})`, canonical];
  return [`hex(encode(${column}))`, Buffer.from(canonical.toWellFormed()).toString("hex").toUpperCase()];
}

describe("Parquet", () => {
  test("holds every type's hardest values, as DuckDB reads them", async () => {
    const checks = vectors.map((vector, i) => inDuckDb(vector, `c${i}`));
    const select = `SELECT ${checks.map(([query]) => query)} FROM t`;
    const [row] = await throughDuckDb(everyType, recordsOf(everyType, { row: everyValue }), select);
    const labelled = (values) => vectors.map(({ sqlType, literal }, i) => [sqlType, literal, values[i]]);
    expect(labelled(row)).toEqual(labelled(checks.map(([, result]) => result)));
  });

  test("merges no keys, keeps chosen columns as text, and says what changed and what is not known", async () => {
    const types = { at: "datetime2(7)", "a.b": "nvarchar(5)", o: "datetimeoffset(7)", note: "text" };
    const feed = feedOf(types, [0, 1], ["o"]);
    const [at, offset] = ["2025-03-01 23:30:00.1234567", "2025-03-01 23:30:00.1234567 -08:00"];
    const records = recordsOf(
      feed,
      { row: [at, "\ud800", offset, "a"] },
      { row: [at, "\u241bD800", null, "b"], op: "update", changed: [3] },
      { row: [at, "\ud801", null, null], op: "delete", unrecorded: [3] },
    );
    const select = `SELECT "at"::text || _tr_100ns_at, "a.b", o, _tr_changed, _tr_unrecorded, epoch_ms(_tr_committed_at) FROM t`;
    const committed = String(Date.parse("2030-01-31T08:15:30.123Z"));
    expect(await throughDuckDb(feed, records, select)).toEqual([
      [at, "\u241bD800", offset, null, null, committed],
      [at, "\u241b241BD800", null, '["note"]', null, committed],
      [at, "\u241bD801", null, null, '["note"]', committed],
    ]);
  });

  test("has statistics that hide no row from a reader's filter", async () => {
    const feed = feedOf({ s: "nvarchar(5)", d: "decimal(38,2)", b: "varbinary(5)" });
    const rows = [
      ["\uff21", "-1.00", "0x80"],
      ["😀", "2.00", "0x7F"],
      ["a", "-300.00", "0x"],
    ];
    const records = recordsOf(feed, ...rows.map((row) => ({ row })));
    for (const [s, d, b] of rows) {
      const select = `SELECT s FROM t WHERE s = '${s}' AND d = ${d} AND b = unhex('${b.slice(2)}')`;
      expect(await throughDuckDb(feed, records, select)).toEqual([[s]]);
    }
  });
});

test("a CloudEvent holds every value as its exact text, under any column name", () => {
  const feed = { ...everyType, columns: everyType.columns.with(0, { ...everyType.columns[0], name: "__proto__" }) };
  const [record] = recordsOf(feed, { row: everyValue });
  const body = String(cloudEvents("shop").bytesOf(record));
  const event = HTTP.toEvent({ headers: { "content-type": "application/cloudevents+json" }, body });
  expect(event.validate()).toBe(true);
  expect(Object.entries(event.data.after)).toEqual(feed.columns.map(({ name }, i) => [name, everyValue[i]]));
});

test.each([
  ["varchar(9)", "abc", "ABC  ", "abd"],
  ["nvarchar(9) COLLATE Latin1_General_CI_AI", "Café", "cafe", " cafe"],
  ["nvarchar(9) COLLATE Latin1_General_CS_AS", "abc", "abc ", "ABC"],
  ["nvarchar(9) COLLATE Turkish_CI_AS", "kis", "KiS", "KIS"],
  ["nvarchar(9) COLLATE Czech_CI_AS", "chata", "CHATA", "cHata"],
  ["varbinary(9)", "0x10", "0x100000", "0x01"],
  ["datetimeoffset(0)", "2030-01-01 00:00:00 +00:00", "2030-01-01 01:00:00 +01:00", "2030-01-01 00:00:00 +01:00"],
])("under Change Tracking a key of %s has one identity for each of its spellings", (type, ...keys) => {
  const feed = { ...feedOf({ id: "int" }, [0]), net: true };
  feed.columns[0].source = sourceColumn("id", type);
  const [first, respelt, other] = recordsOf(feed, ...keys.map((key) => ({ row: [key] }))).map(identityOf);
  expect([respelt === first, other === first]).toEqual([true, false]);
});

describe("Debezium's envelope", () => {
  test.each([
    ["bit", "1", "true"],
    ["bigint", "9007199254740993", "9007199254740993"],
    ["decimal(5,2)", "123.45", '"MDk="', '"123.45"'],
    ["decimal(5,2)", "-1.29", '"/38="', '"-1.29"'],
    ["decimal(5,2)", "1.28", '"AIA="', '"1.28"'],
    ["money", "0.0000", '"AA=="', '"0.0000"'],
    ["varbinary(4)", "0xFF00FE80", '"/wD+gA=="'],
    ["date", "0001-01-01", "-719162", '"0001-01-01Z"'],
    ["time(0)", "00:00:02", "2000", '"00:00:02Z"'],
    ["time(4)", "00:00:02.5001", "2500100", '"00:00:02.5001Z"'],
    ["time(7)", "23:59:59.9999999", "86399999999900", '"23:59:59.9999999Z"'],
    ["datetime", "1969-12-31 23:59:59.997", "-3", '"1969-12-31T23:59:59.997Z"'],
    ["datetime2(7)", "9999-12-31 23:59:59.9999999", undefined, '"9999-12-31T23:59:59.9999999Z"'],
    ["datetime2(7)", "0001-01-01 00:00:00.0000000", undefined, '"0001-01-01T00:00:00.0000000Z"'],
    ["datetime2(7)", "2262-04-11 23:47:16.8547758", "9223372036854775800", '"2262-04-11T23:47:16.8547758Z"'],
    ["datetime2(6)", "9999-12-31 23:59:59.999999", "253402300799999999", '"9999-12-31T23:59:59.999999Z"'],
    ["datetimeoffset(7)", "2025-03-01 23:30:00.1234567 -08:00", '"2025-03-01T23:30:00.1234567-08:00"'],
  ])("writes the %s %s", (type, value, byDefault, asString = byDefault) => {
    expect(debeziumValue(value, typeOf(type), debeziumDefaults)).toBe(byDefault);
    expect(debeziumValue(value, typeOf(type), { decimals: "string", times: "isostring" })).toBe(asString);
  });

  test("has both images, the placeholder and the LSN, and makes a change of key a delete and a create", () => {
    const envelope = debezium("shop", debeziumDefaults);
    const withTextTimes = debezium("shop", { ...debeziumDefaults, times: "isostring" });
    expect(() => JSON.parse(withTextTimes.bytesOf(recordsOf(everyType, { row: everyValue })[0]))).not.toThrow();
    const feed = feedOf({ id: "int", 'say "hi"': "varchar(max)" }, [0]);
    const update = { op: "update", before: ["1", null], unrecorded: [1], changed: [] };
    const records = recordsOf(feed, { ...update, row: ["1", "a"] }, { ...update, row: ["2", "a"] });
    const [first, ...rest] = records.map((record) => JSON.parse(envelope.bytesOf(record)));
    expect(first).toMatchObject({
      op: "u",
      before: { id: 1, 'say "hi"': "__debezium_unavailable_value" },
      after: { id: 1, 'say "hi"': "a" },
      source: { connector: "sqlserver", schema: "dbo", table: "t", commit_lsn: "0000002a:000001f0:0003" },
      tailrace: { id: records[0].id, key: { id: 1 }, changed: [] },
    });
    const summary = rest.map(({ op, before, after, source }) => [op, before?.id, after?.id, source.event_serial_no]);
    expect(summary).toEqual([
      ["d", 1, undefined, 1],
      ["c", undefined, 2, 2],
    ]);

    const gap = new Labeller("shop", 1).marker("gap", feed, { entry: 1, index: 0 }, "Why.");
    // Flink's reader, for one, fails on any `op` but c, u, d and r.
    expect(envelope.bytesOf(gap)).toBeUndefined();
    const announced = debezium("shop", { ...debeziumDefaults, markers: true }).bytesOf(gap);
    expect(JSON.parse(announced)).toMatchObject({ op: "m", message: { prefix: "tailrace.gap" } });

    const times = '"ts_ms":1896077730123,"ts_us":1896077730123000,"ts_ns":1896077730123000000,';
    expect(String(envelope.bytesOf(records[0])).split(times)).toHaveLength(3);
  });
});

describe("a sink's config", () => {
  const withTarget = (target: string) =>
    parseConfig(`sources: { shop: { connection: S } }\ntargets: { t: { ${target} } }`);

  test("is valid as the docs show it", () => {
    expect(parseConfig(codeBlock("yaml")).targets.map(({ type }) => type)).toEqual(["lake", "webhook", "servicebus"]);
  });

  test.each([
    ["type: lake, connection: L, container: Raw/x", /not a container's name/],
    ["type: lake, connection: L, container: raw, path: a/../b", /not a folder's path/],
    ["type: lake, connection: L, container: raw, mode: mirror", /mode/],
    ["type: servicebus, connection: B", /one queue or one topic/],
    ["type: servicebus, connection: B, queue: q, resource: mybus", /not the resource id/],
    ["type: webhook, connection: U", /secret/],
    ["type: webhook, connection: U, secret: S, debezium: {}", /no effect on CloudEvents/],
  ])("is refused with %s", (target, message) => {
    expect(() => withTarget(target)).toThrow(message);
  });

  test.each([
    [{ U: "http://example.com/hush" }, /not an https/],
    [{ U: "http://127.0.0.1.example.com/hush" }, /not an https/],
    [{ U: "hush" }, /not an https/],
    [{ U: "https://me:hush@example.com" }, /a password/],
    [{ S: "whsec_hush" }, /at least 24 bytes/],
    [{ S: "hush".repeat(12) }, /not whsec_/],
  ])("refuses the webhook's setting %o, and does not quote it", (values, message) => {
    const [config] = withTarget("type: webhook, connection: U, secret: S").targets;
    const open = (change) => endpointOf(config, settingsFrom({ U: "https://example.com", S: newSecret(), ...change }));
    expect(open({}).keys).toHaveLength(1);
    expect(() => open(values)).toThrow(message);
    expect(() => open(values)).not.toThrow(/hush/);
  });
});
