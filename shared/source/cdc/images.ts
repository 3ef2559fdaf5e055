import type { Row } from "../../model/changes.ts";
import { LazyChange, type OldImage } from "../../model/lazy-change.ts";
import { toRow } from "../../model/lines.ts";
import { EXACT_NUMBERS, isLarge, isLegacyLarge, ZONELESS_TIMES } from "../../model/sql-types.ts";
import { keyIndexes } from "../../model/tables.ts";
import { concealer, type Hasher } from "../../privacy/hashing.ts";
import { raise, stops } from "../problems.ts";
import type { SourceChange } from "../source.ts";
import type { BoundInstance } from "./bindings.ts";
import { type CapturedColumn, type ChangeRow, OPERATION, placesInMask } from "./cdc-server.ts";
import type { CommitClock } from "./history.ts";

const HAVE_ONE_SPELLING = [...EXACT_NUMBERS, ...ZONELESS_TIMES, "date", "time", "uniqueidentifier"];

export class CdcChange extends LazyChange implements SourceChange {
  /** The row of the change table that this change came from. For an update, that is the after image. */
  readonly place: ChangeRow;
  last = false;
  /** The transaction that was read before this one. The merge sets both `follows` and `last`. */
  follows: { commit: string; at: string } | undefined;

  constructor(table: string, place: ChangeRow, committedAt: string, old: OldImage | undefined) {
    const { operation, commit, values } = place;
    const op = operation === OPERATION.after ? "update" : operation === OPERATION.insert ? "insert" : "delete";
    super(table, op, commit, committedAt, values, old);
    this.place = place;
  }
}

/**
 * The columns whose old value is read only if an update changed it, and is otherwise taken from the new row. No column of
 * the key is among them. SQL Server leaves stored large values out by itself.
 */
export function sparedColumns({ table, reads }: Pick<BoundInstance, "table" | "reads">): number[] {
  return table.columns.flatMap(({ name }, index) => {
    const read = reads[index];
    return read && (read.computed || !isLarge(read.type)) && !table.key.includes(name) ? [index] : [];
  });
}

/**
 * The columns of a key whose change the mask is sure to show, so that an update which leaves them alone needs no before
 * image. Microsoft does not say whether the mask shows an equal value in another spelling, as from `abc` to `ABC`.
 */
export function keyShownByMask({ table, reads }: Pick<BoundInstance, "table" | "reads">): number[] | undefined {
  const key = keyIndexes(table);
  return key.length > 0 && key.every((index) => HAVE_ONE_SPELLING.includes(reads[index]?.type.name ?? ""))
    ? key
    : undefined;
}

/** Makes a table's changes from its change rows, which must not end between the two images of an update. */
export function changeMaker(
  { table, reads }: Pick<BoundInstance, "table" | "reads">,
  clock: CommitClock,
  hasher: Hasher | undefined,
): (rows: readonly ChangeRow[]) => CdcChange[] {
  const conceal = concealer(table, hasher);
  const indexesOf = (test: (column: (typeof reads)[number]) => boolean) =>
    reads.flatMap((column, index) => (test(column) ? [index] : []));
  const legacy = indexesOf(({ type }) => isLegacyLarge(type));
  const large = indexesOf(({ type, computed }) => isLarge(type) && !computed);
  // Deletes have been seen with NULL in columns that cannot hold it.
  const doubtful = indexesOf(({ type, nullable }) => isLegacyLarge(type) || !nullable);

  const spared = sparedColumns({ table, reads });
  const settleComputed = computedSettler(reads);

  // An update of many rows gives them all much the same mask.
  let last: { mask: Uint8Array; changed: number[]; kept: number[] } | undefined;
  const readMask = (mask: Uint8Array) => {
    if (mask === last?.mask) return last;
    const changed = indexesOf((column) =>
      placesInMask(column).some(({ fromEnd, bit }) => ((mask[mask.length - 1 - fromEnd] ?? 0) & bit) !== 0),
    );
    // With no mask, the server has left nothing out.
    last = { mask, changed, kept: mask.length > 0 ? spared.filter((index) => !changed.includes(index)) : [] };
    return last;
  };
  const nullsAmong = (indexes: number[], values: Row) => {
    const nulls = indexes.length === 0 ? indexes : indexes.filter((index) => values[index] === null);
    return nulls.length === 0 ? undefined : nulls;
  };
  /** A large value is in a before image only if it changed, and a `text`, `ntext` or `image` value never is. */
  const unrecordedIn = (before: Row, after: Row, changed: number[]) =>
    nullsAmong(
      large.filter((index) => (changed.includes(index) ? legacy.includes(index) : after[index] !== null)),
      before,
    );

  return (rows) => {
    const changes: CdcChange[] = [];
    let old: (OldImage & { place: ChangeRow }) | undefined;
    for (const place of rows) {
      const { commit, command, operation } = place;
      if (old && (operation !== OPERATION.after || commit !== old.place.commit || command !== old.place.command))
        raise(stops.damaged(table.id, old.place.commit));
      place.values = conceal(place.values);
      if (operation === OPERATION.before) {
        old = { values: place.values, kept: readMask(place.mask).kept, place };
        continue;
      }
      const change = new CdcChange(table.id, place, clock.text(commit, place.localTime), old);
      if (change.op === "delete") change.unrecorded = nullsAmong(doubtful, toRow(place.values));
      if (old) {
        change.changed = readMask(place.mask).changed;
        if (large.length > 0 && change.before)
          change.unrecorded = unrecordedIn(change.before, change.row, change.changed);
      }
      settleComputed?.(change);
      changes.push(change);
      old = undefined;
    }
    if (old) raise(stops.damaged(table.id, old.place.commit));
    return changes;
  };
}

/**
 * Completes a change whose table has computed columns. Where the old value of an input is not recorded, neither is the
 * result. An update that changes an input and leaves the result as it was has not changed that column.
 */
function computedSettler(reads: readonly CapturedColumn[]): ((change: CdcChange) => void) | undefined {
  const computed = reads.flatMap(({ inputs }, index) =>
    inputs ? { index, inputs: inputs.map(({ id }) => reads.findIndex((read) => read.id === id)) } : [],
  );
  if (computed.length === 0) return undefined;
  return (change) => {
    const { op, row, before } = change;
    const old = op === "delete" ? row : before;
    if (!old) return;
    for (const { index, inputs } of computed) {
      if (op === "update" && !change.changed?.includes(index)) continue;
      // The server takes a large input that stayed as it was from the new row, unless it is of a legacy type.
      const isLost = (input: number) =>
        change.unrecorded?.includes(input) && (op === "delete" || isLegacyLarge((reads[input] as CapturedColumn).type));
      if (inputs.some(isLost)) {
        old[index] = null;
        change.unrecorded = [...new Set([...(change.unrecorded ?? []), index])].sort((a, b) => a - b);
      } else if (op === "update" && old[index] === row[index]) {
        change.changed = change.changed?.filter((other) => other !== index);
      }
    }
  };
}
