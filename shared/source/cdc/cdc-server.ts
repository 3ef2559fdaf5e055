// LSNs are 20 upper-case hex digits. A "local time" is what the server's clock showed, as Unix milliseconds in UTC.

import type { Row } from "../../model/changes.ts";
import type { Line } from "../../model/lines.ts";
import type { TableName } from "../../model/tables.ts";
import { moved } from "../problems.ts";
import type { Lineage, Partition, ScanRequest, Server, ServerCatalog, ServerColumn, ServerTable } from "../server.ts";

export interface CdcTable extends ServerTable {
  /** The table's one or two capture instances, oldest first. */
  instances: Instance[];
  /** The table's storage, which a partition switch exchanges with another table's. Absent while a lock hides it. */
  partitions?: Partition[];
  /** The local time of the last DDL on the table, such as a switch, if there has been any since capture was enabled. */
  alteredAt?: number;
}

export interface Reached {
  /** The latest commit that the connection had as the read began. Another connection can be to another replica. */
  reached: string;
}

/** A replica that is behind gives no error for the changes that it lacks. */
export function requireReached({ reached }: Reached, commit: string): void {
  if (reached < commit) throw moved("The replica is behind the changes that are being read.", "Capture waits for it.");
}

export interface CdcCatalog extends ServerCatalog<CdcTable>, Reached {}

export interface Instance {
  /** The object id of the instance's change table. */
  id: number;
  name: string;
  createdAt: string;
  /** Whether the login may not read the change table. Such an instance is given only where the table has no other. */
  denied?: boolean;
  /** Differs once the capture job has altered the change table. */
  modifiedAt: string;
  /** The instance holds every change from this LSN on. Cleanup raises the LSN without changing the catalog's stamp. */
  start: string;
  /** With the source columns' ids and the change table's types. Columns dropped at the source are still here. */
  columns: CapturedColumn[];
  /** The columns of the index that the instance was told to identify rows by. */
  key: string[];
  /** The commits, in order, of the captured statements that may have dropped a column. */
  drops: string[];
  /** The captured statements, in order, that gave a column another type or collation. */
  conversions: { lsn: string; column?: string; collates?: boolean }[];
  /** The commit of the last captured partition switch, which moved rows and wrote no changes. */
  lastSwitch?: string;
}

export interface CapturedColumn extends ServerColumn {
  /** From 1: the column's bit in an update mask. A computed column's is never set, and goes unused. */
  ordinal: number;
  /** For a computed column: those of its inputs that the instance has. */
  inputs?: Input[];
}

/** A column of a change table, which another is computed from. */
export interface Input extends CapturedColumn {
  atSource: Pick<ServerColumn, "type" | "collation">;
}

/** A row of `cdc.lsn_time_mapping`. */
export interface Commit {
  lsn: string;
  localTime: number;
}

/** How far capture has come. */
export interface CaptureProgress {
  /** Unix milliseconds, by the server's clock. */
  now: number;
  /** How far the server's local time is ahead of UTC now. */
  offsetMinutes: number;
  /** Whether this is a readable secondary. */
  replica: boolean;
  /** Absent if the login may not see the scans. The scans are read before `latest`. */
  scans?: Scans;
  /** The committed maximum LSN. Absent until the first scan. */
  latest?: Commit;
}

/** What the capture job has done since the server started. Times are local. */
export interface Scans {
  /** When the latest scan ended or, if it is under way, began. */
  activeAt?: number;
  underWay?: boolean;
  /** Looked for only where there has been no scan. */
  agentStopped?: boolean;
  /** The error number, if the latest scan to end failed. */
  error?: number;
  /** The latest run of scans that found nothing. */
  empty?: { session: number; startedAt: number; count: number };
}

/** The fields are read in this order, after those of `CaptureProgress`. */
export interface Look extends CaptureProgress, Lineage {
  /** The local time of the commit that was asked about, if the mapping has it. */
  witnessTime?: number;
  /** The first commit above `after`, up to `latest`, that is not one of an idle database's dummy rows. */
  firstChange?: string;
  /** The lowest start of any instance. The mapping is whole from there on. */
  oldest?: string;
  /** The local time of the first commit from there on. */
  oldestTime?: number;
  /** The local time at which the first instance was made. */
  enabledAt?: number;
  /** By instance id, the starts that are above `after`. */
  starts: Map<number, string>;
  /** The catalog's stamp. */
  stamp: string;
}

/** Change rows are ordered by these fields, in this order. */
export type ChangeOrder = { commit: string; command: number; sequence: string; operation: number };

export const OPERATION = { delete: 1, insert: 2, before: 3, after: 4 };

/** A before image need not have its own `sequence` and `localTime`, which are those of the row after it. */
export interface ChangeRow extends ChangeOrder {
  /** Big-endian: ordinal 1 is the lowest bit of the last byte. */
  mask: Uint8Array;
  localTime: number;
  values: Row | Line;
}

/**
 * Where a column's bit is in an update mask, or those of its inputs: how many bytes before the last, and its value in
 * that byte.
 */
export function placesInMask(column: CapturedColumn): { fromEnd: number; bit: number }[] {
  return (column.inputs ?? [column]).map(({ ordinal }) => ({
    fromEnd: (ordinal - 1) >> 3,
    bit: 1 << ((ordinal - 1) & 7),
  }));
}

export interface PageRequest {
  /** The table to name in messages. */
  table: TableName;
  instance: Instance;
  columns: readonly CapturedColumn[];
  /** The indexes of the columns that a before image may leave NULL where its mask says that they did not change. */
  spared: readonly number[];
  /** If given, a before image is left out where its mask says that none of the columns at these indexes changed. */
  beforeOnlyIfChanged?: readonly number[] | undefined;
  after: ChangeOrder;
  through: string;
  /** At least 2. */
  maxRows: number;
  /** The page may end early once it has two rows and takes this much memory. */
  maxBytes: number;
}

/** Rows that may be unpacked afresh each time that they are asked for. */
export interface ChangeRows {
  length: number;
  /** Both indexes count from the start, and are within the rows. */
  slice(start: number, end: number): ChangeRow[];
}

export interface ChangePage extends Reached {
  rows: ChangeRows;
  /** Roughly the memory that the rows take. */
  bytes: number;
  /** Whether a limit ended the page. */
  more: boolean;
  /** The instance's start, read after the rows. Absent if the instance has been dropped or altered. */
  start?: string;
}

export interface Activity extends Reached {
  /** By instance id, the first change in the range. */
  firsts: Map<number, Pick<ChangeOrder, "commit" | "command">>;
  /** By id, the start of every instance, read afterwards. */
  starts: Map<number, string>;
}

export interface TraceRequest {
  instance: Instance;
  /** A local time. */
  since: number;
  /** The connection must have reached this commit. */
  through: string;
  countsInserts: boolean;
}

/** How the captured inserts and deletes have moved the number of a table's rows. */
export interface RowCountTrace {
  /** The last commit before the time that was asked for, and the instance's start, read afterwards. */
  after: string;
  start: string;
  /** The most by which the number fell from any earlier moment. */
  fall: number;
  /** How far the number has risen since it was lowest. */
  regained: number;
}

/** A call that names an object that has gone throws `source_moved`. */
export interface CdcServer extends Server<CdcTable, Look> {
  /** Reads all committed rows in one pass, with the checks of `readRows`. */
  scanRows(request: ScanRequest): AsyncIterable<(Row | Line)[]>;
  readCatalog(): Promise<CdcCatalog>;
  /** Gives the ids that belong to a partition of some table. */
  findPartitions(ids: readonly string[]): Promise<Set<string>>;
  traceRowCount(request: TraceRequest): Promise<RowCountTrace>;
  progress(): Promise<CaptureProgress>;
  /** The last commit below an LSN. */
  commitBefore(lsn: string): Promise<Commit | undefined>;
  /** The commit in the range at which local time jumps by about so many minutes from the commit before it. */
  findClockStep(after: string, through: string, minutes: number): Promise<string | undefined>;
  /** Which instances have rows above `after`, up to and including `through`, and from the command of `open` on. */
  findActivity(instances: readonly Instance[], after: string, through: string, open?: ChangeOrder): Promise<Activity>;
  readPage(request: PageRequest): Promise<ChangePage>;
}

export function comparePlaces(a: ChangeOrder, b: ChangeOrder): number {
  if (a.commit !== b.commit) return a.commit < b.commit ? -1 : 1;
  if (a.command !== b.command) return a.command - b.command;
  if (a.sequence !== b.sequence) return a.sequence < b.sequence ? -1 : 1;
  return a.operation - b.operation;
}
