// A count is not idempotent, so the stream cannot put a keyless table's chunks right as it does those of other tables.
// Its load is instead the table exactly as it was at the begin marker, to which a target adds every change since.

import { type Row, rowBytes } from "../../model/changes.ts";
import { copiesIn, type RowIds, rowIds } from "../../model/keyless.ts";
import { toRow } from "../../model/lines.ts";
import { without } from "../../model/mutations.ts";
import { ReplicationError } from "../../model/problems.ts";
import { SpillMap } from "../../model/spill-map.ts";
import type { Table } from "../../model/tables.ts";
import { count } from "../../model/wording.ts";
import type { Source } from "../../source/source.ts";
import type { FollowedTable } from "./followed-table.ts";
import type { PartWriter } from "./part-writer.ts";

const DOUBT_MEMORY_BYTES = 4 * 2 ** 20;
const MOST_DOUBT_BYTES_WITH_NO_FILE = 128 * 2 ** 20;
const DOUBT_OVERHEAD_BYTES = 250;
/** Each recount scans the table, so only this many may fail to halve the rows in doubt. */
const MOST_SLOW_RECOUNTS = 3;

/** A row that has changed during every scan so far. */
interface Doubt {
  id: string;
  row: Row;
  /** The copies that it has gained since the begin marker, less those that it has lost. */
  gained: number;
  /** The copies that the last scan found, and whether that count is of no use. */
  found: number;
  isUnsure: boolean;
}

export interface Reading {
  source: Source;
  table: Table;
  followed: FollowedTable;
  parts: PartWriter;
  /** Is called for each piece of work done. It throws if the reading is no longer wanted. */
  onProgress(): void;
}

/** Writes the table's rows, as they were where `followed` starts, to `parts`. It yields whenever it has to wait. */
export async function* readRowsAsOf(reading: Reading): AsyncGenerator<void, void> {
  const { table, followed, parts, onProgress } = reading;
  const ids = rowIds(table.columns);
  let doubts = noDoubts(table);
  try {
    for await (const rows of followed.scan()) {
      onProgress();
      await parts.add(rows);
    }
    let left = yield* noteChanges(reading, ids, doubts, true);
    if (left > 0) await parts.keepOnly((row) => !doubts.get(ids.idOf(row)), onProgress);

    for (let slow = 0; left > 0; ) {
      if (slow === MOST_SLOW_RECOUNTS) throw unsettled(table, left);
      await recount(reading, ids, doubts);
      yield* noteChanges(reading, ids, doubts, false);
      const [counted, before] = [doubts, left];
      [doubts, left] = [noDoubts(table), 0];
      for (const doubt of counted.drain()) {
        onProgress();
        if (doubt.isUnsure) {
          doubts.set(doubt.id, { ...doubt, found: 0, isUnsure: false });
          left++;
        } else await parts.add(copiesAtMarker(doubt));
      }
      if (left > before / 2) slow++;
    }
    await parts.flush();
  } finally {
    doubts.clear();
  }
}

function noDoubts({ id }: Table): SpillMap<Doubt> {
  const bytesOf = ({ row }: Doubt) => DOUBT_OVERHEAD_BYTES + rowBytes(row);
  const noRoom = () =>
    new ReplicationError("scratch_full", {
      table: id,
      message: `${id} has no key, and more of its rows changed during a scan than fit in memory or in a temporary file.`,
      cure: "Run Tailrace on Node 22.13 or later, with room in the temporary folder.",
    });
  return new SpillMap({ bytesOf, memoryBytes: DOUBT_MEMORY_BYTES, mostBytes: MOST_DOUBT_BYTES_WITH_NO_FILE, noRoom });
}

/** Reads the changes up to a fence that follows the scan. After the first scan, it gives how many rows they touch. */
async function* noteChanges(
  { source, followed, onProgress }: Reading,
  { idOf }: RowIds,
  doubts: SpillMap<Doubt>,
  isFirstScan: boolean,
): AsyncGenerator<void, number> {
  let fence = await source.takeFence();
  MUTATION: if (without("count-fence")) fence = { at: 0 };
  let commit = await source.resolveFence(fence);
  for (; commit === undefined; commit = await source.resolveFence(fence)) yield;

  let touched = 0;
  for await (const changes of followed.changesThrough(commit)) {
    onProgress();
    for (const [row, by] of changes.flatMap(copiesIn)) {
      const id = idOf(row);
      let doubt = doubts.get(id);
      // Once a row's count at the marker is known, its changes are the targets' business.
      if (!doubt && !isFirstScan) continue;
      if (!doubt) touched++;
      doubt ??= { id, row, gained: 0, found: 0, isUnsure: false };
      doubts.set(id, { ...doubt, gained: doubt.gained + by, isUnsure: !isFirstScan });
      MUTATION: if (without("cancelled-changes-touch") && isFirstScan && doubt.gained + by === 0) doubts.take(id);
      MUTATION: if (without("recount-until-quiet")) doubts.set(id, { ...doubt, gained: doubt.gained + by });
    }
  }
  return touched;
}

/** The source cannot be asked for the rows in doubt, which may be millions, or hashed. So this is a scan too. */
async function recount({ followed, onProgress }: Reading, { idOf, restOf }: RowIds, doubts: SpillMap<Doubt>) {
  for await (const rows of followed.scan()) {
    onProgress();
    for (const row of rows.map(toRow)) {
      const doubt = doubts.get(idOf(row));
      if (!doubt) continue;
      // Of copies that differ in a column with no old values, it cannot be told which were there at the marker.
      const differs = doubt.found > 0 && restOf?.(row) !== restOf?.(doubt.row);
      doubts.set(doubt.id, { ...doubt, row, found: doubt.found + 1, isUnsure: doubt.isUnsure || differs });
    }
  }
}

function* copiesAtMarker({ row, found, gained }: Doubt): Generator<Row> {
  MUTATION: if (without("counts-as-of-marker")) gained = 0;
  for (let copy = 0; copy < found - gained; copy++) yield row;
}

function unsettled({ id }: Table, rows: number): ReplicationError {
  return new ReplicationError("load_unsettled", {
    table: id,
    message: `${id} has no key, and the copies of ${count(rows, "row")} could not be counted, since they changed during every scan.`,
    cure: `Stop the writes to ${id} for a minute, and run \`tailrace reload\` for it meanwhile.`,
  });
}
