// A keyless table has a load to itself: its rows are read into parts, and each part then becomes an entry.

import type { Catalog, CatalogTable, Head, Journal, Load } from "../../journal/journal.ts";
import { packRows, RECORD_BYTES } from "../../journal/records.ts";
import { type Row, rowBytes } from "../../model/changes.ts";
import { judge, logFailure } from "../../model/failure.ts";
import type { Line } from "../../model/lines.ts";
import { without } from "../../model/mutations.ts";
import { hasCode } from "../../model/problems.ts";
import { bindingOf } from "../../source/matching.ts";
import { laterOf } from "../../source/server.ts";
import type { Position } from "../../source/source.ts";
import { type Copied, chunkRecord, partBytes } from "../chunk.ts";
import type { CaptureContext } from "../context.ts";
import { FollowedTable } from "./followed-table.ts";
import { PartWriter } from "./part-writer.ts";
import { Reader, readersOf } from "./readers.ts";
import { readRowsAsOf } from "./rows-as-of.ts";

const LOOK_AGAIN_MS = 200;
const FIRST_UNSETTLED_WAIT_MS = 15_000;
const LONGEST_UNSETTLED_WAIT_MS = 24 * 3_600_000;
/** This limit keeps a tick short. */
const MOST_REMOVALS = 100;

type KeylessCursor = {
  /** The source's position and the catalog at the begin marker. */
  asOf: Pick<Position, keyof Position>;
  catalog: string;
  /** How often the load had failed by then, and how often for rows that would not settle. */
  failures: number;
  unsettled: number;
  /** It changes while the rows are read, so that a long scan is not taken for a stall. */
  progress?: number;
  /** Set once the rows are read. */
  parts?: { folder: string; count: number; next: number };
};

export function isKeyless(captured: CatalogTable | undefined): captured is CatalogTable {
  return captured?.table.key.length === 0 && !captured.problem;
}

export function isKeylessLoad({ pending, fenced, scope }: Load, tables: Map<string, CatalogTable>): boolean {
  return pending.length === 1 && fenced.length === 0 && scope.kind === "all" && isKeyless(tables.get(pending[0] ?? ""));
}

/** For a load whose begin marker follows this head. */
export function firstKeylessCursor({ header, state }: Head): KeylessCursor {
  return { asOf: state.position, catalog: header.catalog, failures: 0, unsettled: 0 };
}

/** Takes a keyless table's load one step on. It has no records while the rows are still being read. */
export async function copyKeyless(
  context: CaptureContext,
  head: Head,
  load: Load,
  table: CatalogTable,
): Promise<Copied> {
  const { clock, limits } = context;
  const cursor = load.cursor as KeylessCursor | undefined;
  // A failure may be for want of the changes since the marker, so the next try has a marker of its own.
  if (!cursor || (!cursor.parts && load.failure && load.failure.attempts !== cursor.failures)) {
    return beginAgain(context, head, load);
  }
  const journal = context.openJournal(context.name, head.header.journal);
  const parts = cursor.parts ?? (await readOn(context, journal, load, cursor));
  if (!parts) {
    const reading = { ...cursor, progress: readersOf(context.source).progressOf(load.id) };
    return { load: { ...load, cursor: reading, nextChunkAt: clock.now() + LOOK_AGAIN_MS }, records: [], bytes: 0 };
  }

  const rows = parts.next < parts.count ? await journal.parts.read(parts.folder, parts.next) : [];
  if (!rows) return beginAgain(context, head, load);
  const { pending } = load;
  const asOf = { commit: cursor.asOf.commit, at: cursor.asOf.at };
  const chunks = [...inRecords(rows)].map((some) => ({ ...chunkRecord(load, table.table.id, packRows(some)), asOf }));
  const rate = limits.loadRowsPerSecond;
  // The cursor is stored in the entry that has the part's rows, so no part is given twice.
  let next = parts.next + 1;
  MUTATION: if (without("part-counts-once") && !cursor.parts) next = 0;
  // The rows are no newer than the marker, unless the table's capture began after it, as it may after a gap.
  let commit = laterOf(asOf.commit, bindingOf(table).from);
  MUTATION: if (without("count-awaits-capture")) commit = asOf.commit;
  const fenced = [{ tables: pending, fence: null, commit }];
  const progress = {
    ...(next < parts.count
      ? { cursor: { ...cursor, parts: { ...parts, next } } }
      : { cursor: undefined, pending: [], fenced }),
    rowsCopied: load.rowsCopied + rows.length,
    nextChunkAt: rate ? clock.now() + (1000 * rows.length) / rate : 0,
    failure: undefined,
  };
  const bytes = chunks.reduce((sum, { packed }) => sum + packed.bytes.length, 0);
  return { load: { ...load, ...progress }, records: chunks, bytes };
}

/** Targets discard what they have of the load at its new marker. */
function beginAgain({ clock }: CaptureContext, head: Head, old: Load): Copied {
  const { unsettled = 0 } = (old.cursor ?? {}) as Partial<KeylessCursor>;
  const cursor = {
    ...firstKeylessCursor(head),
    failures: old.failure?.attempts ?? 0,
    unsettled: unsettled + Number(old.failure?.problem.code === "load_unsettled"),
  };
  const load = { ...old, id: clock.randomId(), cursor, rowsCopied: 0 };
  MUTATION: if (without("new-count-new-marker")) return { load: { ...load, id: old.id }, records: [], bytes: 0 };
  return {
    load,
    records: [{ kind: "load-begun", load: load.id, to: load.to, scope: "all", tables: load.pending }],
    bytes: 0,
  };
}

async function readOn(context: CaptureContext, journal: Journal, load: Load, cursor: KeylessCursor) {
  const { clock, limits, source } = context;
  const open = async () => {
    const { tables } = await journal.readCatalog(cursor.catalog);
    const captured = tables.find(({ table }) => table.id === load.pending[0]);
    if (!captured) throw new TypeError("A load's table is in the catalog of its begin marker.");
    const followed = new FollowedTable(source, captured, tables, cursor.asOf);
    // A rival, or a process that died, may have scanned too. Only one scan's parts are used.
    const folder = `${load.id}/${clock.randomId()}`;
    const parts = new PartWriter(journal.parts, folder, {
      bytes: partBytes(limits),
      rows: limits.loadRowsPerSecond ?? Number.POSITIVE_INFINITY,
    });
    return new Reader(parts, (onProgress) =>
      readRowsAsOf({ source, table: captured.table, followed, parts, onProgress }),
    );
  };
  try {
    const parts = await readersOf(source).advance(load.id, context, open);
    return parts && { folder: parts.folder, count: parts.count, next: 0 };
  } catch (error) {
    if (hasCode(error, "load_unsettled")) {
      error.problem.waitMs = Math.min(FIRST_UNSETTLED_WAIT_MS * 4 ** cursor.unsettled, LONGEST_UNSETTLED_WAIT_MS);
    }
    throw error;
  }
}

function* inRecords(rows: (Row | Line)[]): Generator<(Row | Line)[]> {
  let [start, bytes] = [0, 0];
  for (const [index, row] of rows.entries()) {
    bytes += rowBytes(row);
    if (bytes < RECORD_BYTES && index < rows.length - 1) continue;
    yield rows.slice(start, index + 1);
    [start, bytes] = [index + 1, 0];
  }
}

/** Drops the readers and the parts of loads that are over. It looks for parts only when the loads have changed. */
export async function tidyKeyless(context: CaptureContext, head: Head, catalog: Catalog): Promise<void> {
  const readers = readersOf(context.source);
  const underWay = head.state.loads.filter(({ cursor }) => (cursor as Partial<KeylessCursor> | undefined)?.asOf);
  const ids = underWay.map(({ id }) => id).sort();
  readers.keepOnly(ids);
  readers.isUsed ||= ids.length > 0 || catalog.tables.some(isKeyless);
  if (!readers.isUsed || readers.spared === ids.join()) return;
  try {
    const { parts } = context.openJournal(context.name, head.header.journal);
    readers.spared = (await parts.removeOthers(ids, MOST_REMOVALS)) ? ids.join() : undefined;
  } catch (error) {
    logFailure(context.log, "prune_failed", { source: context.name }, judge(error, context.clock.now()));
  }
}
