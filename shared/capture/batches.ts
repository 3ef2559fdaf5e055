import { setImmediate } from "node:timers/promises";
import type { EntryRecord } from "../journal/journal.ts";
import { packChanges, RECORD_BYTES } from "../journal/records.ts";
import { rowBytes } from "../model/changes.ts";
import { oldImageOf, valuesOf } from "../model/lazy-change.ts";
import { without } from "../model/mutations.ts";
import type { Inspection, Position, SourceChange } from "../source/source.ts";

interface Batch {
  records: EntryRecord[];
  bytes: number;
  /** The memory that a target needs for the batch, which is what the limit on a batch counts. */
  weight: number;
  /** When the batch's first change was committed. */
  committedAt?: string;
  position: Position;
  /** Whether the batch reaches the end of the inspection. The final batch may be empty. */
  final: boolean;
}

/** A backlog or a load begins with a smaller entry, so that targets need not wait for a whole one to be read. */
export const FIRST_ENTRY_BYTES = 2 ** 20;

/** However narrow a row is, a target needs about this much memory for it. */
const LEAST_ROW_BYTES = 128;

/**
 * Cuts an inspection's changes by size. A batch that contains a transaction boundary ends on one, so that a target can
 * commit it, and an abort never discards more than the open transaction.
 */
export async function* toBatches(inspection: Inspection, maxBytes: number): AsyncGenerator<Batch> {
  const held: Batch[] = [];
  const heldWeight = () => held.reduce((sum, { weight }) => sum + weight, 0);
  let limit = Math.min(maxBytes, FIRST_ENTRY_BYTES);
  for await (const piece of toPieces(inspection, Math.min(maxBytes, RECORD_BYTES))) {
    while (held.length > 0 && heldWeight() + piece.weight > limit) {
      const lastBoundary = held.findLastIndex(({ position }) => position.open === undefined);
      yield held.splice(0, lastBoundary < 0 ? held.length : lastBoundary + 1).reduce(joined);
      limit = Math.min(maxBytes, 2 * limit);
    }
    held.push(piece);
    // Merging pages that were read ahead never waits. So yield to the event loop, for the last entry's write and message.
    if (!piece.final) await setImmediate();
  }
  yield held.reduce(joined);
}

function joined(earlier: Batch, later: Batch): Batch {
  const records = [...earlier.records, ...later.records];
  return {
    ...later,
    records,
    committedAt: earlier.committedAt,
    bytes: earlier.bytes + later.bytes,
    weight: earlier.weight + later.weight,
  };
}

/** Cuts the changes into pieces of one record each, by the rule of `toBatches`, and packs each piece at once. */
async function* toPieces(inspection: Inspection, maxBytes: number): AsyncGenerator<Batch> {
  const held: SourceChange[] = [];
  let heldBytes = 0;
  let boundary: { change: SourceChange; count: number; bytes: number } | undefined;

  for await (const page of inspection.changes()) {
    for (const change of page) {
      held.push(change);
      heldBytes += rowBytes(valuesOf(change)) + rowBytes(oldImageOf(change)?.values ?? []);
      if (change.last) boundary = { change, count: held.length, bytes: heldBytes };
      if (heldBytes < maxBytes) continue;

      MUTATION: if (without("entry-ends-on-boundary")) boundary = undefined;
      const cut = boundary ?? { change, count: held.length, bytes: heldBytes };
      const changes = held.splice(0, cut.count);
      heldBytes -= cut.bytes;
      boundary = undefined;
      yield { ...recordOf(changes), position: inspection.positionAfter(cut.change), final: false };
    }
  }
  yield { ...recordOf(held), position: inspection.through, final: true };
}

function recordOf(changes: SourceChange[]): Omit<Batch, "position" | "final"> {
  MUTATION: if (without("every-change-journalled")) {
    changes = [...new Map(changes.map((change) => [`${change.table} ${change.row[0]}`, change])).values()];
  }
  if (changes.length === 0) return { records: [], bytes: 0, weight: 0 };
  const packed = packChanges(changes);
  const bytes = packed.bytes.length;
  const weight = Math.max(bytes, LEAST_ROW_BYTES * changes.length);
  return { records: [{ kind: "changes", packed }], bytes, weight, committedAt: changes[0]?.committedAt };
}
