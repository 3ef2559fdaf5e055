import type { Change, LoadScope, Row } from "../model/changes.ts";
import type { SourceIndex } from "../model/indexes.ts";
import type { Json } from "../model/json.ts";
import type { Line } from "../model/lines.ts";
import type { Problem } from "../model/problems.ts";
import type { Table } from "../model/tables.ts";
import { NO_COMMIT, type ServerColumn, type ServerTable } from "./server.ts";

/** A place in the source's stream of changes. */
export interface Position {
  /** The last whole transaction that has been read: 20 upper-case hex digits, so that text order is source order. */
  commit: string;
  /** When that transaction was committed: ISO 8601, in UTC. */
  at: string;
  /** How far the next transaction has been read. Without this, the position is the boundary before it. */
  open?: Json;
  /** What the source needs to tell, later, that its history is still the same one. */
  anchor?: Json;
}

/** Whether changes after this position may be ones that a target has had, before a restore took it back from `reached`. */
export function mayRepeatAfter(
  { commit, at }: Position,
  reached: Pick<Position, "commit" | "at"> | undefined,
): boolean {
  // Before CDC's first scan, `at` is only the time of the look, and older transactions may wait to be scanned.
  return reached !== undefined && commit < reached.commit && (commit === NO_COMMIT || at <= reached.at);
}

export interface SourceTable {
  table: Table;
  /** How the source reads the table, such as by which capture instance. A change here costs a journal entry. */
  binding: Json;
  /** They stand apart from `table`, so that a change of them starts no load again. */
  indexes?: SourceIndex[] | undefined;
  /** Set while the table's stream is broken. None of its changes are read until an operator reloads it. */
  problem?: Problem;
}

export interface Known {
  /** Absent for a new journal, which starts at the source's latest commit. */
  position?: Position;
  tables: readonly SourceTable[];
  /** With no position: the tables as the deployment last knew them, so that rules go on following renames. */
  remembered?: readonly SourceTable[];
  /** The id of the one table whose changes are wanted, if the others' are not. Only CDC heeds it. */
  only?: string;
  /** Set where an update that leaves its row's key alone needs no old values. */
  dropsOldValues?: true | undefined;
  /** Whether an operator has just accepted this break in a table or in the whole database. */
  accepts(broken: Problem): boolean;
}

export interface SourceChange extends Change {
  /** Whether a boundary follows: this is the last change of its transaction, over all tables. */
  last: boolean;
}

/** What one tick found at the source: its tables, and their changes up to one commit. */
export interface Inspection {
  /** The known position itself, unless there was none or a restore has been accepted. */
  from: Position;
  /** The tables as they are from `from` to `through`, in a stable order. */
  tables: SourceTable[];
  /** Set if that was asked for, and the source has old values to leave out. */
  dropsOldValues?: true | undefined;
  /** Tables that have lost changes after the known position. Their new bindings lead past the gap. */
  gaps: { table: string; reason: string }[];
  /** Set if another copy of the database has taken over. It has the known position, but perhaps not what followed. */
  isOtherCopy?: boolean;
  /** The boundary where `changes` ends. The boundary can move while the changes are read, so look at it afterwards. */
  through: Position;
  /** Whether `through` stops short of the source's latest commit, as it does before a change of columns. */
  more: boolean;
  /** The source's time at the inspection, and a fence taken then. `resolve` is `resolveFence` as of that moment. */
  present: { at: number; fence: Json; resolve(fence: Json): string | undefined };
  condition: SourceCondition;
  /**
   * The changes after `from`, in source order, in pages of bounded size. A page is given only once it is known to be
   * whole; if cleanup or a schema change got in the way, this throws `source_moved`.
   */
  changes(): AsyncIterable<SourceChange[]>;
  /** `change` must be an object that `changes` gave, and not a copy of one. */
  positionAfter(change: SourceChange): Position;
}

/** What an inspection noticed that does not stop the stream. */
export interface SourceCondition {
  /** Tables that the config names and that cannot be captured. Each needs a person. */
  refusals: Problem[];
  /** Faults that stop nothing, such as a stopped capture job or a column that is not captured. */
  warnings: Problem[];
  /** Set while SQL Server's capture job is overdue: the age of the oldest commit that it may not have recorded. */
  unscannedMs?: number;
  /** How long the source keeps changes, where that can be told. */
  retentionMs?: number;
  /** Set while a table may have changed with no record, and capture has yet to pass that moment. */
  reloadMayFollow?: boolean;
}

export interface ChunkRequest {
  table: SourceTable;
  scope: LoadScope;
  /** The cursor that the previous chunk gave. The first chunk has none, and fixes the highest key to read. */
  cursor?: Json;
  /** A connection that has not reached this position must not serve the chunk. */
  notBefore: Position;
  /** A chunk may exceed this size by one row. */
  maxBytes: number;
  maxRows: number;
  /** Receives each row as it is read. None of the rows counts unless the read succeeds. */
  take(row: Row): void;
  /** If given, it may receive a row's line in place of `take`. */
  takeLine?: ((line: Line) => void) | undefined;
}

export interface SplitRequest extends Pick<ChunkRequest, "table" | "notBefore"> {
  /** The cursor that a chunk of the whole table gave. */
  cursor: Json;
  /** Roughly how many rows the table has, and how many ranges are wanted. */
  rows: number;
  ranges: number;
}

/** A known table as the server has it now, with the columns that are streamed. */
export interface PresentTable {
  table: ServerTable;
  columns: ServerColumn[];
}

/** One source database. */
export interface Source {
  inspect(known: Known): Promise<Inspection>;
  /** Throws if the login may not see all of its rows, or if it is no longer as the stream has it. */
  describe(table: SourceTable): Promise<PresentTable>;
  /** Gives the cursor for the next chunk, unless this was the table's last. */
  readChunk(request: ChunkRequest): Promise<Json | undefined>;
  /**
   * Gives cursors whose chunks, between them, have all the rows after `cursor`. It gives none if a change may spell a
   * key in another way than the row that it changed.
   */
  splitRest(request: SplitRequest): Promise<Json[] | undefined>;
  /** For a table with no key, which only CDC captures: all of its rows. None of them counts unless the scan ends. */
  scanRows?(table: SourceTable, notBefore: Position): AsyncIterable<(Row | Line)[]>;
  /** Rough row counts by table id, from the catalog. */
  estimateRows(tables: readonly SourceTable[]): Promise<Map<string, number>>;
  /** Notes the present moment at the source as a fence, without writing to the database. */
  takeFence(): Promise<Json>;
  /** A commit at or after all that was committed before the fence was taken, once the source can name one. */
  resolveFence(fence: Json): Promise<string | undefined>;
  /** Ends the source's connections, and whatever runs on them. The next call connects again. */
  disconnect(): Promise<void>;
}
