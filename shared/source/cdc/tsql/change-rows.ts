// The T-SQL for a capture instance's rows, under the alias `c`.
import { isLarge, isLegacyLarge } from "../../../model/sql-types.ts";
import { declaration } from "../../../model/tables.ts";
import { collate, quoteName } from "../../../sqlserver/quoting.ts";
import { type CapturedColumn, type Input, type Instance, OPERATION, placesInMask } from "../cdc-server.ts";

export const MASK = "c.[__$update_mask]";
export const IS_BEFORE = `c.[__$operation] = ${OPERATION.before}`;
export const unless = (condition: string, value: string) => `CASE WHEN ${condition} THEN NULL ELSE ${value} END`;
export const changeTable = ({ name }: Instance) => `cdc.${quoteName(`${name}_CT`)}`;

const PLACE = ["[__$start_lsn]", "[__$command_id]", "[__$seqval]"];

/** As `sys.fn_cdc_is_bit_set` reads a mask, without the cost of a call for each value. */
export function isUnchanged(column: CapturedColumn): string {
  const clear = placesInMask(column).map(
    ({ fromEnd, bit }) => `SUBSTRING(${MASK}, DATALENGTH(${MASK}) - ${fromEnd}, 1) & ${bit} = 0`,
  );
  return clear.join(" AND ") || "1 = 1";
}

/** A value of the after image `a` that belongs to the before image `c`. This is one seek. */
export function fromAfterImage(instance: Instance, value: string): string {
  const after = [...PLACE.map((column) => `a.${column} = c.${column}`), `a.[__$operation] = ${OPERATION.after}`];
  return `(SELECT ${value} FROM ${changeTable(instance)} a WHERE ${after.join(" AND ")})`;
}

/** The change table, with values in the computed columns, for which CDC itself stores NULL. */
export function changeRows(instance: Instance, columns: readonly CapturedColumn[]): string {
  if (!columns.some(({ computed }) => computed)) return `${changeTable(instance)} c`;
  const own = [...PLACE, "[__$operation]", "[__$update_mask]"].map((name) => `c.${name}`);
  const values = columns.map((column) =>
    column.computed ? `${computedValue(instance, column)} AS ${quoteName(column.name)}` : `c.${quoteName(column.name)}`,
  );
  return `(SELECT ${[...own, ...values].join(", ")} FROM ${changeTable(instance)} c) c`;
}

/** The server's own definition, over a row of its inputs. */
function computedValue(instance: Instance, { computation, inputs = [] }: CapturedColumn): string {
  const row = inputs.map((input) => `${inputValue(instance, input)} AS ${quoteName(input.name)}`);
  const value = `(SELECT ${computation?.definition}${row.length > 0 ? ` FROM (SELECT ${row.join(", ")}) i` : ""})`;
  const isOld = `c.[__$operation] IN (${OPERATION.delete}, ${OPERATION.before})`;
  return inputs.some(({ type }) => isLegacyLarge(type)) ? unless(isOld, value) : value;
}

function inputValue(instance: Instance, input: Input): string {
  const { type, collation, atSource } = input;
  const name = quoteName(input.name);
  let value = `c.${name}`;
  if (isLarge(type) && !isLegacyLarge(type)) {
    // A before image lacks a large value that stayed as it was.
    const kept = fromAfterImage(instance, `a.${name}`);
    value = `CASE WHEN ${IS_BEFORE} AND ${isUnchanged(input)} THEN ${kept} ELSE ${value} END`;
  }
  // A change table can hold an identity in another type, which could change the result.
  if (declaration(type) !== declaration(atSource.type)) value = `CONVERT(${declaration(atSource.type)}, ${value})`;
  return collation === atSource.collation ? value : `${value}${collate(atSource.collation)}`;
}
