import type { DirectWrite } from "../../dialect.ts";
import { type MappedColumn, type MappedTable, stampAssignments } from "../../mapped-table.ts";
import { DELETE, matches, stagedList } from "../../sql-text.ts";
import { differs } from "./types.ts";

/** For so few rows, planning a second statement would cost more than it saves. */
const FEW_ROWS = 100;

const list = (columns: MappedColumn[]) => columns.map(({ sql }) => sql).join(", ");

/**
 * Writes a page to a plain mirror. `rows` is a query that gives each key once, with its `op` and its values. The last
 * statement is the ordinary one, and is right for any page. Those before it are quicker for some large pages.
 */
export function upsert(mapped: MappedTable): DirectWrite {
  const { sql: table, data, key, stamps = [] } = mapped;
  if (key.some(({ column }) => column.type.isCollated)) return upsertSpelt(mapped);
  const values = data.filter(({ field }) => !field.isKey);
  const insert = `INSERT INTO ${table} ${insertedRows(mapped)}`;
  const overwrite = [...values, ...stamps].map(({ sql }) => `${sql} = EXCLUDED.${sql}`).join(", ");
  const onConflict = `ON CONFLICT (${list(key)}) DO ${values.length > 0 ? `UPDATE SET ${overwrite}` : "NOTHING"}`;

  // Rows with no key of the table among them need no ON CONFLICT, which saves 48% of the server's time
  // (34 ms against 65 for 20,000 narrow rows on PostgreSQL 15). Only one of the two inserts reads its rows.
  const insertUnless = (mayConflict: string, rows: string) => `WITH s AS NOT MATERIALIZED (${rows}),
    seen AS (SELECT ${mayConflict} AS reached),
    added AS (${insert} WHERE NOT (SELECT reached FROM seen))
    ${insert} WHERE (SELECT reached FROM seen) ${onConflict}`;

  return (rows, { gathered, hasDeletes, newKeys, updates, mayBeEmpty }, bind) => {
    if (mayBeEmpty) return insertUnless(`EXISTS (SELECT FROM ${table})`, rows);
    if (gathered > FEW_ROWS && newKeys && key[0]?.column.type.range.kind === "number") {
      const [lowest, highest] = newKeys.map((number) => `CAST(${bind(String(number))} AS bigint)`);
      const firstAtOrAbove = `(SELECT min(${list(key)}) FROM ${table} WHERE ${list(key)} >= ${lowest})`;
      return insertUnless(`COALESCE(${firstAtOrAbove} <= ${highest}, false)`, rows);
    }

    // ON CONFLICT locks each row before it updates it, and an UPDATE does not, which saves 19% (85 ms against 105).
    // The insert reads its rows only if some were missing.
    if (gathered > FEW_ROWS && updates && values.length > 0) {
      const set = [...values.map(({ sql, staged }) => `${sql} = s.${staged}`), ...stampAssignments(mapped)].join(", ");
      return `WITH s AS NOT MATERIALIZED (${rows}),
        found AS (UPDATE ${table} t SET ${set} FROM s WHERE ${matches(key, "t", "s")} RETURNING 1)
        ${insert} WHERE (SELECT count(*) FROM found) < ${updates} ON CONFLICT (${list(key)}) DO NOTHING`;
    }

    const deletes = `, gone AS (DELETE FROM ${table} t USING s WHERE s.op = ${DELETE} AND ${matches(key, "t", "s")})`;
    return `WITH s AS (${rows})${hasDeletes ? deletes : ""}
      ${insert} WHERE op <> ${DELETE}
      ${onConflict}`;
  };
}

/** The columns that an INSERT fills, and its query over the rows `s`. */
function insertedRows({ data, stamps = [] }: MappedTable): string {
  const values = [stagedList(data), ...stamps.map(({ value }) => value)];
  return `(${list([...data, ...stamps])}) SELECT ${values.join(", ")} FROM s`;
}

/**
 * For a key that can have several spellings. A row that meets another spelling of its key is given NULL for a key,
 * which fails the statement. The rows are then written through a stage, where spellings are judged.
 */
function upsertSpelt(mapped: MappedTable): DirectWrite {
  const { sql: table, data, key, stamps = [] } = mapped;
  const isRespelt = (other: (column: MappedColumn) => string) =>
    differs(key.map((column) => [`t.${column.sql}`, other(column), column.column.type]));
  const overwrite = [...data, ...stamps].flatMap(({ sql, field }) => {
    if (sql === key[0]?.sql)
      return `${sql} = CASE WHEN NOT ${isRespelt((one) => `EXCLUDED.${one.sql}`)} THEN t.${sql} END`;
    return field.isKey ? [] : `${sql} = EXCLUDED.${sql}`;
  });
  const deletes = `, gone AS (DELETE FROM ${table} t USING s
    WHERE s.op = ${DELETE} AND ${matches(key, "t", "s")} AND NOT ${isRespelt(({ staged }) => `s.${staged}`)})`;
  return (rows, { hasDeletes }) => `WITH s AS (${rows})${hasDeletes ? deletes : ""}
    INSERT INTO ${table} AS t ${insertedRows(mapped)} WHERE op <> ${DELETE}
    ON CONFLICT (${list(key)}) DO UPDATE SET ${overwrite.join(", ")}`;
}
