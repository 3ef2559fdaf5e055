import type { RowRecord, SinkRecord } from "../sinks/records.ts";

/** One format of event, for one source. */
export interface Envelope {
  readonly contentType: string;
  readonly batchContentType: string;
  /** Whether it leaves out the markers of loads and gaps. */
  readonly hidesLoads?: boolean;
  /** The event's JSON, which is the same on every retry. Nothing, if the format leaves such records out. */
  bytesOf(record: SinkRecord): Buffer | undefined;
  /** For an event that is too large to send: what to store at the URL, and what to send in its place. */
  claim(record: RowRecord, url: string): { stored: string; sent: string };
}

export const eventTypes = {
  insert: "tailrace.row.inserted",
  update: "tailrace.row.updated",
  delete: "tailrace.row.deleted",
  load: "tailrace.row.loaded",
  "load-begun": "tailrace.load.begun",
  "load-ended": "tailrace.load.ended",
  gap: "tailrace.gap",
} as const;
