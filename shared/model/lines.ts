// Taking a row apart and joining it again costs more than all else that a mirror does with it. So an ordinary row
// stays one text from the source to the target, and is taken apart only where someone needs its values.
import type { Row, Value } from "./changes.ts";

/** A row's values with `SEPARATOR` between them, and nothing for NULL. No line has a value that is empty or has a separator. */
export type Line = string;

/** ASCII's unit separator. */
export const SEPARATOR = "\x1f";

export function toRow(values: Row | Line): Row {
  if (typeof values !== "string") return values;
  const row: Row = values.split(SEPARATOR);
  for (let index = 0; index < row.length; index++) row[index] ||= null;
  return row;
}

/** The values with one or more after them. A line stays one if it can. */
export function followedBy(values: Row | Line, more: Row): Row | Line {
  const fits = (value: Value) => value !== "" && !value?.includes(SEPARATOR);
  return typeof values === "string" && more.every(fits)
    ? values + SEPARATOR + more.join(SEPARATOR)
    : [...toRow(values), ...more];
}

export function valueAt(values: Row | Line, index: number): Value {
  if (typeof values !== "string") return values[index] ?? null;
  let start = 0;
  for (let passed = 0; passed < index; passed++) start = values.indexOf(SEPARATOR, start) + 1;
  const end = values.indexOf(SEPARATOR, start);
  return values.slice(start, end < 0 ? undefined : end) || null;
}
