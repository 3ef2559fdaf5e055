import type { Feed } from "../../../feeds/feed.ts";
import { countsCopies } from "../../../feeds/keyless.ts";
import { nameFinder } from "../../../model/names.ts";
import { declaration } from "../../../model/tables.ts";
import { copyFields } from "../copies.ts";
import type { Dialect } from "../dialect.ts";
import { type Field, type MappedColumn, type MappedTable, refusal } from "../mapped-table.ts";
import { modeOf } from "../modes/index.ts";
import { tableSql } from "../sql-text.ts";
import { stampFields } from "../stamps.ts";
import type { TargetColumn, TargetTable } from "../target-table.ts";
import { GUESSES_ZONE, MERGES_KEYS, misfit } from "../value-range.ts";
import { companionColumn, companionsIn, keyCompanionsWanted } from "./companions.ts";

/** The fields that a feed's table has, grouped as in a `MappedTable`. */
export function fieldsOf(dialect: Dialect, feed: Feed): Record<"data" | "sent" | "derived", Field[]> {
  const { columns, key, companions, collations } = feed;
  const all = columns.map(({ name, source, type, timeZone }, index) => {
    return { name, source, type, timeZone, isKey: key.includes(index), companions, collations };
  });
  const own = countsCopies(feed) ? copyFields(feed) : [];
  const { sent, derived } = modeOf(feed).columns(dialect);
  return {
    data: feed.isLog ? key.flatMap((index) => all[index] ?? []) : [...all, ...own],
    sent,
    derived: [...derived, ...stampFields(feed)],
  };
}

export function isOmitted({ omitted }: TargetTable, { source }: Field): boolean {
  return omitted?.includes(source.name) ?? false;
}

/** Finds each field's column, and refuses one that has gone or would not keep its values. */
export function mapTable(dialect: Dialect, feed: Feed, table: TargetTable): MappedTable {
  refuseHiddenRows(feed, table);
  const fields = fieldsOf(dialect, feed);
  const all = [...fields.data, ...fields.sent, ...fields.derived];
  const find = columnFinder(dialect, table, all);
  const mapped = all.flatMap((field, index) => {
    if (isOmitted(table, field)) return [];
    const column = find(field);
    if (!column) {
      const cure = "Run `tailrace reload` for the table, which adds the column again and fills it.";
      throw refusal(feed, "column_missing", `${feed.id} no longer has the column ${field.name}.`, cure);
    }
    if (column.generated !== "computed" || field.isKey) checkFit(feed, field, column);
    return { field, column, sql: dialect.names.quote(column.name), index, staged: `c${index}` };
  });
  const of = (some: Field[]) => mapped.filter(({ field }) => some.includes(field));
  const data = of(fields.data)
    .filter(({ column }) => column.generated !== "computed")
    .flatMap((one) => [one, ...mappedCompanions(dialect, feed, table, one)]);
  const inKey = data.filter(({ field }) => field.isKey);
  const key =
    feed.isLog || countsCopies(feed) ? inKey : feed.key.flatMap((index) => inKey.filter((one) => one.index === index));
  const sql = tableSql(dialect, table);
  return { feed, table, sql, data, key, sent: of(fields.sent), derived: of(fields.derived) };
}

/** An UPDATE or a DELETE passes over a hidden row with no error. */
export function refuseHiddenRows(feed: Feed, { hiddenFrom }: TargetTable): void {
  if (!hiddenFrom) return;
  const used = ["SELECT", !feed.isLog && "UPDATE", modeOf(feed).deleteRows && "DELETE"];
  const commands = used.filter((command) => command && hiddenFrom.commands.includes(command));
  if (commands.length === 0) return;
  const message = `Row-level security on ${feed.id} may hide rows from Tailrace's ${commands.join(", ")} statements.`;
  throw refusal(feed, "table_unsuitable", message, hiddenFrom.cure);
}

/** A companion that is there is kept right, whatever the config now says, so that none goes stale. */
function mappedCompanions(dialect: Dialect, feed: Feed, table: TargetTable, of: MappedColumn): MappedColumn[] {
  const found = companionsIn(dialect, table, of.column.name).map(({ companion, column }) => {
    const its = companionColumn(dialect, feed, of, companion, column);
    checkFit(feed, its.field, column);
    return { ...its, sql: dialect.names.quote(column.name), index: of.index, staged: `${of.staged}_${companion}` };
  });
  const lacking = keyCompanionsWanted(dialect, feed, of.field, of.column.type).find(
    (kind) => !found.some(({ companion, column }) => companion?.kind === kind && !column.nullable),
  );
  if (!lacking) return found;
  const { name, type } = companionColumn(dialect, feed, of, lacking).column;
  const where = lacking === "100ns" ? "only their seventh digits differ" : "the clocks skip one of them";
  throw refusal(
    feed,
    "column_too_narrow",
    `${of.column.name} of ${feed.id} is ${of.column.type.declared}, which would ${MERGES_KEYS} where ${where}.`,
    of.field.type && feed.companions === false
      ? "Take `companions: false` out of the config for this table."
      : `Give the table the column ${dialect.names.quote(name)} ${type.declared} NOT NULL DEFAULT 0, and add that to its key.`,
  );
}

/** Finds a field's column by its exact name, or else in another letter case, unless that column is not the field's. */
export function columnFinder(dialect: Dialect, table: TargetTable, fields: Field[]) {
  const nameOf = (field: Field) => dialect.names.legal(field.name, "column");
  const taken = new Set(fields.map(nameOf));
  const find = nameFinder(table.columns, ({ name }) => name);
  return (field: Field): TargetColumn | undefined => {
    const column = isOmitted(table, field) ? undefined : find(nameOf(field));
    return column && (column.name === nameOf(field) || !taken.has(column.name)) ? column : undefined;
  };
}

export function checkFit(feed: Feed, field: Field, { name, type, generated }: TargetColumn): void {
  const harm =
    generated === "computed" ? "compute its own key" : misfit(field.source, type.range, field.isKey, field.timeZone);
  // A log never looks a row up by its key.
  if (harm === undefined || (harm === MERGES_KEYS && feed.isLog)) return;
  const describe = (declared: string, collation?: string) => `${declared}${collation ? ` COLLATE ${collation}` : ""}`;
  const source = `${field.source.name} ${describe(declaration(field.source.type), field.source.collation)}`;
  const inConfig = field.type ? ", under `types` too" : "";
  throw refusal(
    feed,
    "column_too_narrow",
    `${name} of ${feed.id} is ${describe(type.declared, type.collation)}, which would ${harm} of ${source}.`,
    harm === MERGES_KEYS
      ? `Give it a type and collation that compare exactly${inConfig}. On SQL Server that is COLLATE Latin1_General_BIN2.`
      : harm === GUESSES_ZONE && /^timestamp/i.test(type.declared)
        ? "Give the target the `timeZone` that the source's times are in, such as UTC or Europe/Berlin."
        : `Give it a type that holds every value${inConfig}.`,
  );
}

/**
 * Says whether a change can name its row by a new spelling of the key, as net changes do. It then refuses a table in
 * which the old spelling could not be found. Every spelling of a hashed key has the same hash.
 */
export function checkKeySpellings({ types }: Dialect, { feed, key }: MappedTable): boolean {
  if (!feed.net || feed.isLog) return false;
  const unfound = key.find((column) => !column.field.source.hashedKey && !types.findsSpellings(column));
  if (!unfound) return true;
  const { name, collation, type } = unfound.field.source;
  throw refusal(
    feed,
    "table_unsuitable",
    `Change Tracking does not tell how a key was spelt before, and ${feed.id} cannot compare ${name} as the source does (${collation ?? type.name}).`,
    `Capture ${feed.from.id} with CDC.`,
  );
}
