/** The exact text of a value, in the layouts of docs/types.md, or SQL NULL. */
export type Value = string | null;

/** Values in the order of the table's columns. */
export type Row = Value[];

/** Values in the order of the table's key. */
export type Key = Value[];

export interface Change {
  /** The table's id. */
  table: string;
  op: "insert" | "update" | "delete";
  /** The commit that all changes of a source transaction share, in the form of `Position.commit`. */
  commit: string;
  /** ISO 8601, in UTC. Commit times can step back, so nothing is ordered by them. */
  committedAt: string;
  /** The new values; for a delete, the last ones. */
  row: Row;
  /** The old values of an update, where the source keeps them and capture has not dropped them. */
  before?: Row;
  /** The columns that an update changed, by index, where the source tracks them. They are dropped with `before`. */
  changed?: number[];
  /** Columns whose old value (in `before`, or in a delete's `row`) was not recorded. Their null is not NULL. */
  unrecorded?: number[];
}

/** What a load reads. */
export type LoadScope =
  | { kind: "all" }
  /** A fill: whole rows, but only those where one of these source columns is not NULL. */
  | { kind: "columns"; columns: string[] }
  /** A repair: the rows with these keys. */
  | { kind: "keys"; keys: Key[] };

/** Roughly the bytes that a row, or its line, takes as text. */
export function rowBytes(row: Row | string): number {
  // Limits on memory count these bytes, so even an empty line must take some.
  if (typeof row === "string") return Math.max(row.length, 4);
  let bytes = 0;
  for (const value of row) bytes += (value?.length ?? 2) + 3;
  return bytes;
}

/** An update's old row, made whole. The source does not record a large value that stays as it was, but the new row has it. */
export function oldValues(
  { row, changed, unrecorded = [] }: Pick<Change, "row" | "changed" | "unrecorded">,
  before: Row,
) {
  const kept = unrecorded.filter((index) => changed?.includes(index) === false);
  const lost = unrecorded.filter((index) => !kept.includes(index));
  return {
    row: before.map((value, index) => (kept.includes(index) ? (row[index] ?? null) : value)),
    unrecorded: lost.length > 0 ? lost : undefined,
  };
}
