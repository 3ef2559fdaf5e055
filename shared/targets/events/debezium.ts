import type { FeedColumn } from "../../feeds/feed.ts";
import type { Row } from "../../model/changes.ts";
import { ReplicationError } from "../../model/problems.ts";
import { identityOf } from "../sinks/identity.ts";
import { isRow, keyInTableOrder, keyOf, type Marker, type RowRecord, type SinkRecord } from "../sinks/records.ts";
import type { DebeziumOptions } from "./config-fields.ts";
import { debeziumValue, unavailableValue } from "./debezium-values.ts";
import { type Envelope, eventTypes } from "./envelope.ts";
import { JsonWriter } from "./json.ts";
import type { DebeziumClaimCheck } from "./types.ts";

const OPS = { insert: "c", update: "u", delete: "d", load: "r" } as const;
const FORMAT_VERSION = "tailrace-1";

/** The value of Debezium's SQL Server connector, as its JSON converter writes it with schemas off. */
export function debezium(source: string, options: DebeziumOptions): Envelope {
  const json = new JsonWriter();

  const addSource = (record: SinkRecord, times: string) => {
    const row = isRow(record) ? record : undefined;
    const change = row?.op === "load" ? undefined : row;
    const { schema, name: table } = record.feed.into;
    json.add`"source":{"version":${FORMAT_VERSION},"connector":"sqlserver","name":${source},`;
    json.raw(times);
    json.add`,"snapshot":${row?.op === "load" ? "incremental" : "false"},"db":${source},"sequence":null`;
    json.add`,"schema":${schema},"table":${table}`;
    json.add`,"change_lsn":${change ? `${hex(change.place.entry)}:${hex(change.place.index)}:0000` : null}`;
    json.add`,"commit_lsn":${row ? lsnOf(row.change.commit) : null},"event_serial_no":`;
    // 2 for an update, and for the insert of a change of key.
    json.raw(change ? (change.op === "update" || change.id.endsWith("1") ? "2}" : "1}") : "null}");
  };

  const addOrigin = (record: SinkRecord) => {
    const times = timesOf(record);
    addSource(record, times);
    json.add`,"op":${isRow(record) ? OPS[record.op] : "m"},`;
    json.raw(times);
    json.add`,"transaction":null`;
  };

  const addMarker = (marker: Marker) => {
    json.add`{"before":null,"after":null,`;
    addOrigin(marker);
    const content = Buffer.from(marker.note).toString("base64");
    json.add`,"message":{"prefix":${eventTypes[marker.op]},"content":${content}}`;
    json.add`,"tailrace":{"id":${marker.id},"key":null,"changed":null}}`;
  };

  const addRow = (record: RowRecord) => {
    const { id, op, feed, change } = record;
    const addImage = (values: Row | undefined, unrecorded?: number[], only?: number[]) => {
      if (!values || only?.length === 0) return json.add`null`;
      json.columns(feed, only, (index) => {
        const { type } = columnOf(record, index).source;
        json.raw(unrecorded?.includes(index) ? unavailableValue(type) : debeziumCell(record, index, values, options));
      });
    };
    json.add`{"before":`;
    // Change Tracking keeps no old values, and Flink and others fail on an update with no `before`.
    if (op === "update" && !change.before) {
      const others = [...feed.columns.keys()].filter((index) => !feed.key.includes(index));
      addImage(change.row, others);
    } else addImage(op === "delete" ? change.row : change.before, change.unrecorded);
    json.add`,"after":`;
    addImage(op === "delete" ? undefined : change.row);
    json.add`,`;
    addOrigin(record);
    json.add`,"tailrace":{"id":${id},"key":`;
    addImage(change.row, undefined, keyInTableOrder(feed));
    const identity = identityOf(record);
    if (identity !== undefined) json.add`,"identity":${identity}`;
    json.add`,"changed":`;
    json.columnNames(feed, change.changed);
    json.add`}}`;
  };

  const bytesOf = (record: SinkRecord) => {
    if (isRow(record)) return json.document(() => addRow(record));
    return options.markers ? json.document(() => addMarker(record)) : undefined;
  };

  return {
    contentType: "application/json",
    batchContentType: "application/json",
    hidesLoads: !options.markers,
    bytesOf,
    claim(record, dataref) {
      const check: DebeziumClaimCheck = { tailrace: { id: record.id }, dataref };
      return { stored: String(bytesOf(record)), sent: JSON.stringify(check) };
    },
  };
}

/** The JSON of one value of a row of the record. */
export function debeziumCell(record: RowRecord, index: number, values: Row, options: DebeziumOptions): string {
  const { name, source } = columnOf(record, index);
  const value = debeziumValue(values[index], source.type, options);
  if (value === undefined) throw timeOutOfRange(record, name);
  return value;
}

function columnOf({ feed }: RowRecord, index: number): FeedColumn {
  const column = feed.columns[index];
  if (!column) throw new Error("A feed has each column that its key names.");
  return column;
}

function timeOutOfRange(record: RowRecord, column: string): ReplicationError {
  const table = record.feed.id;
  return new ReplicationError("row_refused", {
    message: `${column} of ${table} holds a time outside the years 1677 to 2262, which Debezium's 64 bits of nanoseconds cannot hold.`,
    cure: "Give the target `debezium: { times: isostring }`, and have its consumers read times as text.",
    table,
    key: keyOf(record),
    entry: record.place.entry,
  });
}

function timesOf(record: SinkRecord): string {
  const ms = isRow(record) ? Date.parse(record.change.committedAt) : null;
  const [micro, nano] = ms ? ["000", "000000"] : ["", ""];
  return `"ts_ms":${ms},"ts_us":${ms}${micro},"ts_ns":${ms}${nano}`;
}

function lsnOf(commit: string): string {
  const lsn = commit.toLowerCase();
  return lsn.length < 16 ? lsn : `${lsn.slice(0, 8)}:${lsn.slice(8, 16)}:${lsn.slice(16)}`;
}

function hex(number: number): string {
  return number.toString(16).padStart(8, "0");
}
