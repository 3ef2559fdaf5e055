import type { LoadScope, Row } from "../model/changes.ts";
import type { Failure } from "../model/failure.ts";
import type { Json } from "../model/json.ts";
import type { Line } from "../model/lines.ts";
import type { Position, SourceTable } from "../source/source.ts";

/** What can be known of an entry without reading its body. Always small, and ASCII. */
export interface EntryHeader {
  journal: string;
  /** From 1, with no holes. */
  number: number;
  /** Random. An entry whose `parent` is not the id of the entry before it shows a fork. */
  id: string;
  parent: string | null;
  /** The last entry, this one included, that ends on a transaction boundary. */
  boundary: number;
  /** Set if a transaction was open before this entry. Once its parent is pruned, nothing else may show that. */
  continues?: true;
  /** Whether this entry closes the open transaction before it by discarding it. */
  aborts: boolean;
  /** The id of the catalog that describes this entry's rows. An entry that brings a new catalog has no records. */
  catalog: string;
  /** Never earlier than the parent's time, since the ids of events begin with this time. */
  writtenAt: number;
  /** When the entry's first change was committed at the source, if the entry has changes. */
  committedAt?: number;
  /** Running totals over the whole journal, so that any two headers give the size of what lies between them. */
  totalRows: number;
  totalBytes: number;
}

/** An entry without its rows. */
export interface Head {
  header: EntryHeader;
  /** The state of capture after this entry. */
  state: CaptureState;
}

export interface Entry extends Head {
  records: EntryRecord[];
}

/** `unpackChanges` reads a `changes` record, and `unpackRows` reads a `chunk`. */
export type EntryRecord = { kind: "changes"; packed: PackedRows } | LoadRecord;

export interface PackedRows {
  bytes: Buffer;
  count: number;
}

export type LoadRecord = { load: string; to: Addressee[]; scope: LoadScope["kind"] } & (
  | { kind: "load-begun"; tables: string[] }
  /** A keyless table's rows are `asOf` the position of their begin marker. */
  | { kind: "chunk"; table: string; packed: PackedRows; asOf?: Pick<Position, "commit" | "at">; apart?: RowsApart }
  | { kind: "load-ended"; tables: string[] }
);

/** Where in a part a chunk's rows are. Until `RangeParts.withRows` fetches them, its `packed` has only their count. */
export interface RowsApart {
  name: string;
  id: string;
  start: number;
  end: number;
}

/** A target, and the id of its request. */
export interface Addressee {
  target: string;
  request: string;
}

/**
 * The captured tables. Entries name their catalog and do not repeat it, so that an entry's size does not grow with
 * the number of tables.
 */
export interface Catalog {
  id: string;
  tables: CatalogTable[];
  /** Set while an update that leaves its row's key alone may come with no old values. */
  dropsOldValues?: true | undefined;
}

export interface CatalogTable extends SourceTable {
  /** A random id for an unbroken run of the table's changes. A new epoch tells targets of a gap. */
  epoch: string;
  /** Why the epoch before this one ended. */
  gap?: string;
}

export interface CaptureState {
  position: Position;
  /** For each target, the entry at which it was first in the config. A target that comes up late starts there. */
  joined: [target: string, entry: number][];
  loads: Load[];
  /** The requests that a load has been begun for, while a target still repeats them. */
  served: string[];
  /** The last operator's order that capture has seen. */
  lastOrder: number;
}

export interface Load {
  /** Shared with the loads that were split from it, each for a table that could not be read. */
  id: string;
  to: Addressee[];
  scope: LoadScope;
  /** Tables still to be copied, smallest first. `cursor` is the place in the first. */
  pending: string[];
  cursor?: Json;
  /** Tables that are copied, and end once the stream reaches the commit that the fence resolves to. */
  fenced: { tables: string[]; fence: Json; commit?: string }[];
  startedAt: number;
  rowsCopied: number;
  rowsEstimated: number;
  /** The rate limit holds the next chunk back until then. */
  nextChunkAt: number;
  /** A load that cannot read its table backs off alone, while the stream and the other loads go on. */
  failure?: Failure;
}

/** One source's numbered, immutable entries. A damaged or newer entry throws `entry_corrupt` or `format_too_new`. */
export interface Journal {
  readonly parts: LoadParts;
  readonly ranges: RangeParts;
  /** Writes only if that number is free, and says whether the entry now there is this one, by its id. */
  append(entry: Entry): Promise<boolean>;
  read(number: number): Promise<Entry | undefined>;
  readHeader(number: number): Promise<EntryHeader | undefined>;
  remove(number: number): Promise<void>;
  writeCatalog(catalog: Catalog): Promise<void>;
  /** Catalogs never change, so the same object may be returned again. */
  readCatalog(id: string): Promise<Catalog>;
}

/**
 * The rows of keyless tables' loads, which wait beside the journal until their counts are sure. A folder is a load's
 * id, a slash, and a name that only its writer uses.
 */
export interface LoadParts {
  write(folder: string, number: number, rows: (Row | Line)[]): Promise<void>;
  replace(folder: string, number: number, rows: (Row | Line)[]): Promise<void>;
  /** A damaged part counts as missing, since the source can give its rows again. */
  read(folder: string, number: number): Promise<(Row | Line)[] | undefined>;
  /** Removes up to `most` parts of other loads than these, and says whether that was all of them. */
  removeOthers(loads: readonly string[], most: number): Promise<boolean>;
}

/** All of a part but its rows, in its blob's metadata. */
export interface PartSummary {
  /** Random. A part that is removed may be written again, with other rows. */
  id: string;
  /** The journal's last entry before the rows were read. They have all the changes up to its boundary. */
  after: Pick<EntryHeader, "number" | "id" | "boundary">;
  /** The cursor of the range's next part, unless this is its last. */
  next?: Json;
  records: [count: number, bytes: number][];
}

/**
 * The rows that the load function has read. They wait beside the journal, and entries refer to them. What is damaged
 * counts as lost, since the source can give its rows again.
 */
export interface RangeParts {
  /** Says whether it was the first to write a part of that name. */
  write(name: string, head: Omit<PartSummary, "records">, records: PackedRows[]): Promise<boolean>;
  /** Leaves a part with no summary, which tells capture to read those rows itself. */
  giveUp(name: string): Promise<void>;
  summaryOf(name: string): Promise<PartSummary | "unusable" | undefined>;
  /** The bytes of all its records. */
  read(part: Pick<RowsApart, "name" | "id">): Promise<Buffer | undefined>;
  /** The entry with the rows that it refers to, for one target or for all. A record whose part is lost stays `apart`. */
  withRows(entry: Entry, target?: string): Promise<Entry>;
  /** Removes up to `most` parts of other tables than these. It says how many, and whether these have any. */
  removeOthers(tables: readonly string[], most: number): Promise<{ removed: number; areSomeKept: boolean }>;
}

export type OpenJournal = (source: string, journalId: string) => Journal;
