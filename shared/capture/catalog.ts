import { isDeepStrictEqual } from "node:util";
import type { Catalog, CatalogTable } from "../journal/journal.ts";
import type { Clock } from "../model/environment.ts";
import type { Inspection } from "../source/source.ts";

/** The catalog that an inspection calls for, or nothing when the known one still holds. */
export function nextCatalog(
  known: Catalog | undefined,
  inspection: Pick<Inspection, "tables" | "gaps" | "dropsOldValues">,
  clock: Clock,
): Catalog | undefined {
  const before = new Map(known?.tables.map((each) => [each.table.id, each]));
  const gaps = new Map(inspection.gaps.map(({ table, reason }) => [table, reason]));

  const tables = inspection.tables.map(({ table, binding, indexes, problem }): CatalogTable => {
    const old = before.get(table.id);
    // No changes were read while the table had a problem, so the end of a problem is always a gap.
    const gap = gaps.get(table.id) ?? (problem ? undefined : old?.problem?.message);
    if (!old || gap !== undefined) return { table, binding, indexes, problem, epoch: clock.randomId(), gap };
    const unchanged =
      sameData(old.table, table) &&
      sameData(old.binding, binding) &&
      sameData(old.indexes, indexes) &&
      sameData(old.problem, problem);
    return unchanged ? old : { table, binding, indexes, problem, epoch: old.epoch, gap: old.gap };
  });

  const { dropsOldValues } = inspection;
  const holds = known?.tables.length === tables.length && tables.every((each) => before.get(each.table.id) === each);
  return holds && known.dropsOldValues === dropsOldValues
    ? undefined
    : { id: clock.randomId(), tables, dropsOldValues };
}

/** Compares as stored, where an undefined property and a missing one are alike. */
export function sameData(a: unknown, b: unknown): boolean {
  const stored = (value: unknown): unknown => JSON.parse(JSON.stringify(value ?? null));
  return a === b || isDeepStrictEqual(stored(a), stored(b));
}

export function tablesById(catalog: Catalog): Map<string, CatalogTable> {
  return new Map(catalog.tables.map((each) => [each.table.id, each]));
}
