// The mirror of a table with no key gets a key of Tailrace's own: a row's id, and a number for each of its copies.
// New copies get their numbers here: as they are inserted, or in a stage that is then written as any mirror's is.

import { randomBytes } from "node:crypto";
import type { Feed } from "../../feeds/feed.ts";
import { rowIdsOf } from "../../feeds/keyless.ts";
import { oldValues, type Row } from "../../model/changes.ts";
import { copiesIn, lacksOldValues } from "../../model/keyless.ts";
import { valuesOf } from "../../model/lazy-change.ts";
import { followedBy, type Line } from "../../model/lines.ts";
import type { ReplicationError } from "../../model/problems.ts";
import type { TableName } from "../../model/tables.ts";
import type { FeedChange } from "../target.ts";
import type { Statement } from "./database.ts";
import type { Dialect, DirectWrite } from "./dialect.ts";
import { type Field, type MappedColumn, type MappedTable, ownField, refusal } from "./mapped-table.ts";
import { DELETE, tableSql, UPSERT } from "./sql-text.ts";

export const ROW_ID = "_tr_row";
export const COPY = "_tr_copy";
/** Tells apart the copies that differ in a column with no old values. */
const REST_ID = "_tr_rest";
const GUID = { name: "uniqueidentifier" };
/** In a stage, the number of a copy that has yet to be given one. */
export const UNNUMBERED = 0;

export function rowIdField(): Field {
  return ownField(ROW_ID, GUID);
}

/** They follow the source's columns. */
export function copyFields(feed: Feed): Field[] {
  return [
    { ...rowIdField(), isKey: true },
    ownField(COPY, { name: "bigint" }, { isKey: true }),
    ...(rowIdsOf(feed).restOf ? [ownField(REST_ID, GUID, { nullable: true })] : []),
  ];
}

export function isCopyField({ name }: Field): boolean {
  return name === ROW_ID || name === COPY || name === REST_ID;
}

/** For a table that Tailrace did not make. It is not unique, since SQL Server would allow only one row with no id. */
export function copyIndex(dialect: Dialect, table: TableName): string {
  return `CREATE INDEX _tr_copies_${randomBytes(8).toString("hex")} ON ${tableSql(dialect, table)} (${ROW_ID}, ${COPY})`;
}

/** The values for `copyFields` of a row of the feed. */
export function copyValues(feed: Feed, row: Row, copy: number | bigint): Row {
  const { idOf, restOf } = rowIdsOf(feed);
  return [idOf(row), String(copy), ...(restOf ? [restOf(row)] : [])];
}

export function copyColumns({ data }: MappedTable): { id: MappedColumn; copy: MappedColumn; rest?: MappedColumn } {
  const [id, copy, rest] = [ROW_ID, COPY, REST_ID].map((name) => data.find(({ field }) => field.name === name));
  if (!id || !copy) throw new TypeError("Only the mirror of a table with no key numbers its copies.");
  return { id, copy, rest };
}

/**
 * The rows that a change stages. A load's rows are the table as it was when the load began, so the changes that reach
 * its shadow must come after all of them. Until then each waits there as a row whose number is below zero, and tells
 * its place in the journal and its `op`.
 */
export function stagedCopies(
  feed: Feed,
  change: FeedChange,
  entry: number,
  isForShadow: boolean,
): [op: number, Row | Line][] {
  // Taken first, since reading the row replaces its line.
  const added = valuesOf(change);
  const { unrecorded } = change.before ? oldValues(change, change.before) : change;
  const lost = feed.columns.find(({ source }, index) => unrecorded?.includes(index) && !lacksOldValues(source));
  if (lost) throw copyUnknown(feed, `the source did not record the old value of ${lost.name}`);

  return copiesIn(change).map(([row, by]) => {
    const op = by > 0 ? UPSERT : DELETE;
    if (isForShadow && change.op !== "load") {
      const place = (BigInt(entry) << 32n) + BigInt(2 * change.index + op);
      return [UPSERT, [...row, ...copyValues(feed, row, -place)]];
    }
    return [op, followedBy(op === UPSERT ? added : row.map(() => null), copyValues(feed, row, UNNUMBERED))];
  });
}

/** Writes a page that only adds copies to a plain table, with no stage, in about half of PostgreSQL's time. */
export function addCopies({ statements }: Dialect, mapped: MappedTable): DirectWrite {
  const { id, copy } = copyColumns(mapped);
  // A change that waits in a shadow has its number already, and does not count among the copies.
  const next = `${lastCopy(mapped)} + ROW_NUMBER() OVER (PARTITION BY s.${id.staged}, s.${copy.staged} ORDER BY s.n)`;
  const number = `CASE WHEN s.${copy.staged} = ${UNNUMBERED} THEN ${next} ELSE s.${copy.staged} END`;
  const { data, stamps = [] } = mapped;
  const columns = [...data, ...stamps].map(({ column }) => column);
  const values = [
    ...data.map((one) => (one === copy ? number : `s.${one.staged}`)),
    ...stamps.map(({ value }) => value),
  ];
  // Sorting numbers all copies of a row before the first is written, so that no search passes over the new ones.
  return (rows) =>
    statements.insert(mapped.sql, columns, `SELECT ${values.join(", ")} FROM (${rows}) s ORDER BY s.${id.staged}, s.n`);
}

/** The number of the last copy that the table has of the staged row `s`, or else 0. */
function lastCopy(mapped: MappedTable): string {
  const { id, copy } = copyColumns(mapped);
  return `COALESCE((SELECT MAX(t.${copy.sql}) FROM ${mapped.sql} t WHERE t.${id.sql} = s.${id.staged} AND t.${copy.sql} > 0), 0)`;
}

/** An insert adds a copy after its row's last, and a delete takes the last away. One that finds none does nothing. */
export function numberCopies(dialect: Dialect, mapped: MappedTable, stage: string): Statement[] {
  const { id, copy } = copyColumns(mapped);
  const soFar = `OVER (PARTITION BY ${id.staged} ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)`;
  const counted = `SELECT n, op, ${id.staged}, ${lastCopy(mapped)} + SUM(2 * op - 1) ${soFar} AS copies
    FROM ${stage} s WHERE ${copy.staged} = ${UNNUMBERED}`;
  const sql = dialect.statements.update({
    table: stage,
    as: "u",
    set: `${copy.staged} = c.copies + 1 - c.op - CASE WHEN c.fewest < 0 THEN c.fewest ELSE 0 END`,
    from: `(SELECT n, op, copies, MIN(copies) ${soFar} AS fewest FROM (${counted}) counted) c`,
    where: "c.n = u.n",
  });
  return [{ sql }, ...unknownCopyGuard(mapped, stage)];
}

/** Stops at a delete that leaves some of a row's copies, if those differ in a column that the delete does not have. */
function unknownCopyGuard(mapped: MappedTable, stage: string): Statement[] {
  const { id, copy, rest } = copyColumns(mapped);
  if (!rest) return [];
  const lastDelete = (which: string) => `MAX(CASE WHEN ${copy.staged} ${which} THEN n ELSE 0 END)`;
  const thinned = `SELECT ${id.staged} FROM ${stage} WHERE op = ${DELETE}
    GROUP BY ${id.staged} HAVING ${lastDelete("> 1")} > ${lastDelete("= 1")}`;
  const sql = `SELECT 1 FROM (
      SELECT ${id.sql} AS id, ${rest.sql} AS rest FROM ${mapped.sql} WHERE ${id.sql} IN (${thinned}) AND ${copy.sql} > 0
      UNION ALL SELECT ${id.staged}, ${rest.staged} FROM ${stage} WHERE ${id.staged} IN (${thinned}) AND op = ${UPSERT}
    ) copies GROUP BY id HAVING COUNT(DISTINCT rest) > 1`;
  const { feed } = mapped;
  const names = feed.columns.flatMap(({ name, source }) => (lacksOldValues(source) ? name : [])).join(", ");
  const why = `several rows differ only in ${names}, of which CDC keeps no old values`;
  return [{ sql, guard: "value", failure: () => copyUnknown(feed, why) }];
}

function copyUnknown(feed: Feed, why: string): ReplicationError {
  return refusal(
    feed,
    "copy_unknown",
    `${feed.from.id} has no key, and a change does not tell which row of ${feed.id} it means: ${why}.`,
    "Run `tailrace pause` for that table with `--target` and, once the target has caught up, `tailrace resume`, which loads it again.",
  );
}
