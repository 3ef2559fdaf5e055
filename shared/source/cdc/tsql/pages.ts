import type { Value } from "../../../model/changes.ts";
import { formatTableName } from "../../../model/names.ts";
import { timeOf } from "../../../model/times.ts";
import type { Cell, Parameters, Session } from "../../../sqlserver/database.ts";
import { orExpressionFailed } from "../../computed.ts";
import { raise, stops } from "../../problems.ts";
import { NO_COMMIT } from "../../server.ts";
import {
  lsnOf,
  lsnParameter,
  optional,
  orMoved,
  queryTables,
  selectTime,
  sharingRows,
  unionInParts,
} from "../../tsql/cells.ts";
import { HeldRows, SLICE_BYTES } from "../../tsql/held-rows.ts";
import { packedList, packedReader } from "../../tsql/packed-rows.ts";
import { selectColumn } from "../../tsql/rows.ts";
import {
  type Activity,
  type CapturedColumn,
  type ChangeOrder,
  type ChangePage,
  type ChangeRow,
  type ChangeRows,
  type Instance,
  OPERATION,
  type PageRequest,
  type RowCountTrace,
  type TraceRequest,
} from "../cdc-server.ts";
import { changeRows, changeTable, fromAfterImage, IS_BEFORE, isUnchanged, MASK, unless } from "./change-rows.ts";
import { lsnsById } from "./look.ts";
import { LATEST_COMMIT, queryAt, queryTelling } from "./reached.ts";

const ORDER = "c.[__$start_lsn], c.[__$command_id], c.[__$seqval], c.[__$operation]";
const COMMIT_TIME = `(SELECT ${selectTime("m.tran_end_time")} FROM cdc.lsn_time_mapping m WHERE m.start_lsn = c.[__$start_lsn])`;
/** The head of a change row, which comes before its values. Style 2 is hex in capitals, with no 0x. */
const HEAD = [
  "CONVERT(nvarchar(20), c.[__$start_lsn], 2)",
  "c.[__$command_id]",
  unless(IS_BEFORE, "CONVERT(nvarchar(20), c.[__$seqval], 2)"),
  "c.[__$operation]",
  `CONVERT(nvarchar(256), ${MASK}, 2)`,
  unless(IS_BEFORE, COMMIT_TIME),
];
type LeadingCells = [commit: string, command: Value, sequence: Value, operation: string, mask: Value, time: Value];
/** A table's changes mostly share a few update masks, so each mask is decoded once. */
const MASKS_KEPT = 64;

const CHECK = `SELECT i.start_lsn, ${selectTime("t.modify_date")}
FROM cdc.change_tables i JOIN sys.tables t ON t.object_id = i.object_id WHERE i.object_id = @instance;`;

/** A page that is cut short is checked on another connection, whose replica may not have seen a cleanup yet. */
const IS_UNCLEANED = "(SELECT i.start_lsn FROM cdc.change_tables i WHERE i.object_id = @instance) <= @lsn";

/** One seek for each instance, or two within an open transaction, in one round trip. */
export async function findActivity(
  session: Session,
  instances: readonly Instance[],
  after: string,
  through: string,
  open?: ChangeOrder,
): Promise<Activity> {
  const later = "c.[__$start_lsn] > @after AND c.[__$start_lsn] <= @through";
  const ranges = open ? [later, "c.[__$start_lsn] = @after AND c.[__$command_id] >= @command"] : [later];
  const probes = ranges.flatMap((range) =>
    instances.map(
      (instance) => `SELECT ${instance.id}, f.* FROM (SELECT TOP (1) c.[__$start_lsn], c.[__$command_id]
  FROM ${changeTable(instance)} c WHERE ${range} ORDER BY ${ORDER}) f`,
    ),
  );
  const text = `${unionInParts(probes)}\nSELECT object_id, start_lsn FROM cdc.change_tables;`;
  const range = { after: lsnParameter(open?.commit ?? after), through: lsnParameter(through) };
  const { reached, sets } = await queryTelling(session, text, { ...range, command: open?.command ?? 0 });
  const starts = lsnsById(sets.pop());
  const firsts: Activity["firsts"] = new Map();
  for (const [id, lsn, command] of sets.flat()) {
    const first = { commit: lsnOf(lsn), command: Number(command ?? -1) };
    if (first.commit < (firsts.get(Number(id))?.commit ?? "~")) firsts.set(Number(id), first);
  }
  return { reached, firsts, starts };
}

export async function traceRowCount(session: Session, request: TraceRequest): Promise<RowCountTrace> {
  const { instance, since, through, countsInserts } = request;
  const text = `DECLARE @after binary(10) = 0x${NO_COMMIT};
SELECT TOP (1) @after = start_lsn FROM cdc.lsn_time_mapping WHERE tran_end_time < CONVERT(datetime, @since, 126) ORDER BY start_lsn DESC;
SELECT @after, MAX(peak - total), MIN(total), SUM(step) FROM (
  SELECT step, total, MAX(total) OVER (ORDER BY n ROWS UNBOUNDED PRECEDING) AS peak FROM (
    SELECT n, step, SUM(step) OVER (ORDER BY n ROWS UNBOUNDED PRECEDING) AS total FROM (
      SELECT ROW_NUMBER() OVER (ORDER BY ${ORDER}) AS n,
        CONVERT(bigint, CASE WHEN c.[__$operation] = ${OPERATION.delete} THEN -1 ELSE @insert END) AS step
      FROM ${changeTable(instance)} c WHERE c.[__$start_lsn] > @after AND c.[__$operation] <= ${OPERATION.insert}
    ) steps) totals) peaks;
${CHECK}`;
  const time = new Date(since).toISOString().slice(0, -"Z".length);
  const parameters = { instance: instance.id, since: time, insert: Number(countsInserts) };
  const [trace, check] = await queryAt(session, through, text, parameters);
  const [after, fall, least, total] = trace?.[0] ?? [];
  const lowest = Math.min(0, Number(least));
  const start = optional(check?.[0]?.[0], lsnOf) ?? instance.start;
  return { after: lsnOf(after), start, fall: Math.max(Number(fall), -lowest), regained: Number(total) - lowest };
}

/** A condition on the change rows `c`. The condition must hold for both images of an update, or for neither. */
export interface RowCondition {
  sql: string;
  parameters: Parameters;
}

export async function readPage(session: Session, request: PageRequest, only?: RowCondition): Promise<ChangePage> {
  const { instance, after, through, maxRows, maxBytes } = request;
  const parameters = {
    ...only?.parameters,
    instance: instance.id,
    rows: maxRows,
    lsn: lsnParameter(after.commit),
    command: after.command,
    sequence: lsnParameter(after.sequence),
    operation: after.operation,
    from: lsnParameter(isWithinCommit(after) ? nextLsn(after.commit) : after.commit),
    through: lsnParameter(through),
  };
  const toChangeRow = changeRowReader(request);
  const held = new HeldRows();
  const rows: ChangeRows = {
    get length() {
      return held.length;
    },
    slice(start, end) {
      const some: ChangeRow[] = [];
      for (let index = start; index < end; index++) some.push(toChangeRow(held.at(index)));
      return some;
    },
  };
  const selects = pageSelects(request, only);
  const text = `SELECT ${LATEST_COMMIT};\n${sharingRows(selects)}\n${CHECK}`;
  let reached = NO_COMMIT;
  let bytes = 0;
  let check: Cell[][] | undefined;
  try {
    for await (const slice of session.stream(text, parameters, Math.min(maxBytes, SLICE_BYTES))) {
      if (slice.set === 0) reached = lsnOf(slice.rows[0]?.[0]);
      else if (slice.set > selects.length) check = [...(check ?? []), ...slice.rows];
      else {
        held.add(slice.rows);
        bytes += slice.bytes;
        if (bytes >= maxBytes && held.length >= 2) break;
      }
    }
  } catch (error) {
    throw orExpressionFailed(orMoved(error), formatTableName(request.table), request.columns);
  }
  const more = !check || rows.length >= maxRows;
  check ??= (await queryTables(session, CHECK, { instance: instance.id }))[0];
  const [start, modifiedAt] = check?.[0] ?? [];
  return { reached, rows, bytes, more, start: start && modifiedAt === instance.modifiedAt ? lsnOf(start) : undefined };
}

/**
 * The rest of the cursor's transaction, then the transactions after it. As one condition, the server would seek only
 * to the start of the transaction, and so read a large one again for each page.
 */
function pageSelects(request: PageRequest, only?: RowCondition): string[] {
  const { instance, columns, spared, after } = request;
  const wanted = [IS_UNCLEANED, only?.sql, isNeeded(request)].flatMap((sql) => (sql ? ` AND ${sql}` : [])).join("");
  const selectValue = (column: CapturedColumn, index: number) => {
    const value = selectColumn("c", column);
    return spared.includes(index) ? unless(`${IS_BEFORE} AND ${isUnchanged(column)}`, value) : value;
  };
  const values = packedList(columns, selectValue, HEAD);
  const select = `SELECT TOP (@rows) ${values} FROM ${changeRows(instance, columns)}`;
  const rest = `${select}
WHERE c.[__$start_lsn] = @lsn AND c.[__$command_id] >= @command AND (c.[__$command_id] > @command
  OR c.[__$seqval] > @sequence OR (c.[__$seqval] = @sequence AND c.[__$operation] > @operation))${wanted}
ORDER BY ${ORDER};`;
  const later = `${select}
WHERE c.[__$start_lsn] >= @from AND c.[__$start_lsn] <= @through${wanted} ORDER BY ${ORDER};`;
  return isWithinCommit(after) ? [rest, later] : [later];
}

/** The condition that leaves out the before images which nobody needs. One with no after image shows damage, and stays. */
function isNeeded({ instance, columns, beforeOnlyIfChanged }: PageRequest): string | undefined {
  const unchanged = beforeOnlyIfChanged?.map((index) => isUnchanged(columns[index] as CapturedColumn)).join(" AND ");
  return unchanged && `CASE WHEN ${IS_BEFORE} AND ${unchanged} THEN ${fromAfterImage(instance, "1")} END IS NULL`;
}

/** From its start, a transaction is read whole, so that a row with no command id cannot slip by. */
function isWithinCommit({ command }: ChangeOrder): boolean {
  return command >= 0;
}

function nextLsn(lsn: string): string {
  return (BigInt(`0x${lsn}`) + 1n).toString(16).padStart(lsn.length, "0");
}

function changeRowReader({ table, instance, columns }: PageRequest): (cells: Cell[]) => ChangeRow {
  const head: Cell[] = HEAD.map(() => null);
  const read = packedReader(table, columns, head);
  const masks = new Map<Value, Buffer>();
  const maskOf = (hex: Value) => {
    const known = masks.get(hex);
    if (known) return known;
    const mask = Buffer.from(hex ?? "", "hex");
    if (masks.size < MASKS_KEPT) masks.set(hex, mask);
    return mask;
  };
  // Neighbouring rows mostly share a commit and its time.
  let transaction = { commit: "", localTime: 0 };
  return (cells) => {
    const values = read(cells);
    const [commit, command, sequence, operation, mask, time] = head as LeadingCells;
    if (command === null) raise(stops.unordered(formatTableName(table), instance.name));
    // A before image comes with no sequence and no time.
    if (sequence !== null && commit !== transaction.commit) transaction = { commit, localTime: timeOf(time) };
    return {
      commit: sequence === null ? commit : transaction.commit,
      command: Number(command),
      sequence: sequence ?? NO_COMMIT,
      operation: Number(operation),
      mask: maskOf(mask),
      localTime: transaction.localTime,
      values,
    };
  };
}
