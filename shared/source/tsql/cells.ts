// The cells of Tailrace's own catalog queries, as plain values.
import { MINUTE_MS, offsetMinutesOf, timeOf } from "../../model/times.ts";
import type { Cell, Parameters, Session } from "../../sqlserver/database.ts";
import { hasErrorNumber } from "../../sqlserver/errors.ts";
import { moved } from "../problems.ts";

type MaybeCell = Cell | undefined;

/** T-SQL for a `datetime` as text that `timeOf` reads. */
export const selectTime = (value: string): string => `CONVERT(nvarchar(23), ${value}, 121)`;

export const SELECT_NOW = "CONVERT(nvarchar(34), SYSDATETIMEOFFSET(), 121)";

export const SELECT_IS_REPLICA =
  "CASE WHEN CONVERT(nvarchar(20), DATABASEPROPERTYEX(DB_NAME(), 'Updateability')) = N'READ_ONLY' THEN 1 ELSE 0 END";

export const ENGINE_EDITION = "CONVERT(int, SERVERPROPERTY('EngineEdition'))";
export const AZURE_SQL_DATABASE = 5;

/** Sets `@history`. Azure SQL Database restores only into new databases, and does not document this view. */
export const READ_HISTORY = `
DECLARE @history nvarchar(36);
IF ${ENGINE_EDITION} <> ${AZURE_SQL_DATABASE}
  SELECT @history = CONVERT(nvarchar(36), recovery_fork_guid) FROM sys.database_recovery_status WHERE database_id = DB_ID();`;

/** By name, because in Azure SQL Database `DB_ID()` need not be this view's id. */
export const SELECT_COPY = `(SELECT CONCAT(${selectTime("create_date")}, N' ', CONVERT(nvarchar(36), service_broker_guid))
  FROM sys.databases WHERE name = DB_NAME())`;

export function optional<T>(cell: MaybeCell, read: (cell: MaybeCell) => T): T | undefined {
  return cell === null || cell === undefined ? undefined : read(cell);
}

export function nowOf(cell: MaybeCell): { now: number; offsetMinutes: number } {
  const offsetMinutes = offsetMinutesOf(String(cell).slice(-6));
  return { now: timeOf(cell) - offsetMinutes * MINUTE_MS, offsetMinutes };
}

export function lsnOf(cell: MaybeCell): string {
  return (cell as Buffer).toString("hex").toUpperCase();
}

export function lsnParameter(lsn: string): Buffer {
  return Buffer.from(lsn, "hex");
}

export function versionOf(cell: MaybeCell): string {
  return BigInt(String(cell)).toString(16).toUpperCase().padStart(20, "0");
}

export function versionParameter(version: string): string {
  return BigInt(`0x${version}`).toString();
}

/** Groups rows by their first cell, and gives each without it. */
export function groupByFirstCell(rows: readonly Cell[][] = []): Map<MaybeCell, Cell[][]> {
  const groups = new Map<MaybeCell, Cell[][]>();
  for (const row of rows) {
    const group = groups.get(row[0]) ?? [];
    group.push(row.slice(1));
    groups.set(row[0], group);
  }
  return groups;
}

/** Looks up the groups of `groupByFirstCell`. An id that has no rows gives an empty list. */
export function byFirstCell(rows?: readonly Cell[][]): (id: MaybeCell) => Cell[][] {
  const groups = groupByFirstCell(rows);
  return (id) => groups.get(id) ?? [];
}

/** No such column or object; no longer a text; altered under a snapshot; tracking switched off. */
const ALTERED = [207, 208, 447, 3961, 22105];

/** The error to raise for a statement that was written from the catalog. */
export function orMoved(error: unknown): unknown {
  return hasErrorNumber(error, ...ALTERED)
    ? moved(`A table was altered or dropped as it was read. ${error.message}`)
    : error;
}

export function queryTables(session: Session, text: string, parameters: Parameters): Promise<Cell[][][]> {
  return session.query(text, parameters).catch((error: unknown) => {
    throw orMoved(error);
  });
}

/** A batch of `SELECT TOP (@rows)` statements that give no more than `@rows` between them. */
export function sharingRows(selects: readonly string[]): string {
  return selects.join("\nSET @rows = @rows - @@ROWCOUNT;\n");
}

/** Compiling one statement takes more than linear time in the number of its tables. */
const TABLES_PER_STATEMENT = 50;

/** A batch that gives the rows of all these queries, in several result sets. */
export function unionInParts(selects: readonly string[], hints = ""): string {
  const statements: string[] = [];
  for (let at = 0; at < selects.length; at += TABLES_PER_STATEMENT) {
    statements.push(`${selects.slice(at, at + TABLES_PER_STATEMENT).join("\nUNION ALL ")} ${hints};`);
  }
  return statements.join("\n");
}
