import { MINUTE_MS } from "../../../../model/times.ts";
import { type Companion, companionsFor } from "../../../companions.ts";
import type { FieldColumn } from "../../mapped-table.ts";
import { restoreKey, storeText } from "./characters.ts";
import { secondsSkipped, unskipped } from "./time-zones.ts";

/** A companion's value, from its column's exact text. It is NULL where the column holds it all, except in a key. */
export function companionFromText(text: string, { field, companion }: FieldColumn): string {
  const part = companion && partOf(text, companion);
  // The source's type has changed to one that needs no such companion.
  if (!part) return field.isKey ? "0" : `CAST(NULL AS ${companion?.kind === "exact" ? "text" : "smallint"})`;
  return field.isKey || companion.kind === "exact" ? part : `NULLIF(${part}, CAST(0 AS smallint))`;
}

function partOf(text: string, { kind, of }: NonNullable<FieldColumn["companion"]>): string | undefined {
  if (kind === "skipped") return of.timeZone && secondsSkipped(text, of.timeZone);
  if (!companionsFor(of.source.type).includes(kind)) return undefined;
  if (kind === "exact") return text;
  if (kind === "100ns") return `CAST(substr(${text}, ${of.source.type.name === "time" ? 16 : 27}, 1) AS smallint)`;
  return `CAST(extract(epoch FROM CAST(right(${text}, 6) AS interval)) / 60 AS smallint)`;
}

/** Puts a companion's value back into the text that was read from its column. */
export function restore(text: string, { column }: FieldColumn, companion: Companion, part: string): string {
  const { kind } = column.type.range;
  if (companion === "exact") {
    const exact = restoreKey(part);
    // A column that no longer agrees with its companion must show as it is.
    return kind !== "text" || storeText(exact, false) === text ? exact : text;
  }
  if (kind === "text") return text;
  if (companion === "skipped") return kind === "instant" ? unskipped(text, Number(part)) : text;
  if (companion === "100ns") return text.replace(/(?<=\.\d{6})0/, part);
  const local = new Date(Date.parse(`${text.slice(0, 10)}T${text.slice(11, 19)}Z`) + Number(part) * MINUTE_MS);
  const offset = new Date(Math.abs(Number(part)) * MINUTE_MS).toISOString().slice(11, 16);
  const fraction = text.slice(19, -7);
  return `${local.toJSON()?.slice(0, 19).replace("T", " ")}${fraction} ${part.startsWith("-") ? "-" : "+"}${offset}`;
}
