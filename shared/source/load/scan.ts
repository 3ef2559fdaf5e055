import type { Row } from "../../model/changes.ts";
import type { Line } from "../../model/lines.ts";
import type { Session } from "../../sqlserver/database.ts";
import { quoteTable } from "../../sqlserver/quoting.ts";
import type { ScanRequest } from "../server.ts";
import { orMoved } from "../tsql/cells.ts";
import { SLICE_BYTES } from "../tsql/held-rows.ts";
import { packedList, packedReader } from "../tsql/packed-rows.ts";
import { selectColumn } from "../tsql/rows.ts";
import { guarded, type ReachedCondition, requireReached, requireUnaltered } from "./guards.ts";

/** A scan holds nothing up and cannot resume, so it waits longer for a writer than a chunk does, and never beats one. */
const SETTINGS = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCK_TIMEOUT 60000; SET DEADLOCK_PRIORITY LOW;";

/** Reads all of a table's committed rows in one statement, in no order. */
export async function* scanRows(
  session: Session,
  { table, columns }: ScanRequest,
  reached: ReachedCondition,
): AsyncGenerator<(Row | Line)[]> {
  const list = packedList(columns, (column) => selectColumn("t", column));
  // In another index, an update of a column that is not captured could move a row past the scan, and leave no change.
  const text = guarded(SETTINGS, table, reached, `SELECT ${list} FROM ${quoteTable(table)} t WITH (INDEX(0));`);
  const read = packedReader(table, columns);
  try {
    for await (const { set, rows } of session.stream(text, reached.parameters, SLICE_BYTES)) {
      if (set === 0) requireReached(rows);
      else if (set === 1) yield rows.map(read);
      else requireUnaltered(table, rows);
    }
  } catch (error) {
    throw orMoved(error);
  }
}
