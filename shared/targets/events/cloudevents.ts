import type { Feed } from "../../feeds/feed.ts";
import type { Row } from "../../model/changes.ts";
import { identityOf } from "../sinks/identity.ts";
import { isRow, keyInTableOrder, type RowRecord, type SinkRecord } from "../sinks/records.ts";
import { type Envelope, eventTypes } from "./envelope.ts";
import { JsonWriter } from "./json.ts";

/** Events as `types.ts` describes them. */
export function cloudEvents(source: string): Envelope {
  const json = new JsonWriter();
  const path = `/tailrace/${source}`;
  const eventOf = (record: SinkRecord, dataref?: string) =>
    json.document(() => {
      const { id, op, feed } = record;
      json.add`{"specversion":"1.0","id":${id},"source":${path},"type":${eventTypes[op]},"subject":${feed.id}`;
      if (isRow(record)) json.add`,"time":${record.change.committedAt}`;
      json.add`,"datacontenttype":"application/json",`;
      if (dataref) json.add`"dataref":${dataref}`;
      else {
        json.add`"data":`;
        addData(json, record);
      }
      json.add`}`;
    });
  return {
    contentType: "application/cloudevents+json",
    batchContentType: "application/cloudevents-batch+json",
    bytesOf: (record) => eventOf(record),
    claim: (record, url) => ({
      stored: String(json.document(() => addData(json, record))),
      sent: String(eventOf(record, url)),
    }),
  };
}

function addData(json: JsonWriter, record: SinkRecord): void {
  const { schema, name } = record.feed.into;
  json.add`{"schema":${schema},"table":${name},`;
  if (isRow(record)) addRow(json, record);
  else if (record.op === "gap") json.add`"reason":${record.note}}`;
  else json.add`"load":${record.note}}`;
}

function addRow(json: JsonWriter, record: RowRecord): void {
  const { op, feed, change } = record;
  const { row, changed, unrecorded, commit } = change;
  json.add`"key":`;
  addImage(json, feed, feed.key.length > 0 ? row : undefined, keyInTableOrder(feed));
  const identity = identityOf(record);
  if (identity !== undefined) json.add`,"identity":${identity}`;
  json.add`,"before":`;
  const recorded = unrecorded && [...feed.columns.keys()].filter((index) => !unrecorded.includes(index));
  addImage(json, feed, op === "delete" ? row : change.before, recorded);
  json.add`,"after":`;
  addImage(json, feed, op === "delete" ? undefined : row);
  json.add`,"changed":`;
  json.columnNames(feed, changed);
  json.add`,"transaction":${commit}}`;
}

function addImage(json: JsonWriter, feed: Feed, values: Row | undefined, indexes?: number[]): void {
  if (values) json.columns(feed, indexes, (index) => json.value(values[index]));
  else json.add`null`;
}
