import type { Feed } from "../feeds/feed.ts";
import { without } from "../model/mutations.ts";
import type { Problem } from "../model/problems.ts";
import { widens } from "../model/sql-types.ts";
import { type Column, declaration } from "../model/tables.ts";
import type { FeedDefinition } from "../targets/bookmark.ts";

type HeldColumn = FeedDefinition["columns"][number];

export interface ColumnChanges {
  /** Source columns whose values in existing rows never came as changes. */
  fill: string[];
  /** Whether a fill is not enough, because rows must be matched afresh or stale values cleared. */
  reload: boolean;
  /** Whether changes can no longer be matched to the rows that are there. */
  rekeyed: boolean;
  retired: string[];
}

/** The whole definition of every column that a feed sends or filters on. */
export function columnsOf(feed: Feed): Required<Pick<FeedDefinition, "columns" | "filtersOn">> {
  const definitionOf = ({ nullable, computedFrom, hasLegacyInput, ...definition }: Column) => definition;
  const { columns, filtersOn } = columnsRead(feed);
  return { columns: columns.map(definitionOf), filtersOn: filtersOn.map(definitionOf) };
}

function columnsRead({ columns, filter, from }: Feed): Record<"columns" | "filtersOn", Column[]> {
  const unsent = (index: number) => filter?.reads.includes(index) && !columns.some((sent) => sent.index === index);
  return { columns: columns.map(({ source }) => source), filtersOn: from.columns.filter((_, index) => unsent(index)) };
}

/** How a feed's source columns differ from those that its table holds, if they do. */
export function columnChanges(known: FeedDefinition, feed: Feed): ColumnChanges | undefined {
  const held = new Map(known.columns.map((column) => [column.name, column]));
  const { columns, filtersOn } = columnsRead(feed);
  MUTATION: if (without("collation-reloads")) known = { ...known, filtersOn: undefined };
  // ALTER COLUMN may round, pad or convert every value, and writes no change rows.
  const isConverted = (old: HeldColumn, now: HeldColumn) =>
    !widens(old.type, now.type) ||
    old.rewrittenAt !== now.rewrittenAt ||
    (known.filtersOn !== undefined && old.hashedWith === now.hashedWith && old.collation !== now.collation);
  const isSame = (old: HeldColumn, now: HeldColumn) =>
    old.hashedWith === now.hashedWith && declaration(old.type) === declaration(now.type) && !isConverted(old, now);
  const altered = columns.filter((now) => {
    const old = held.get(now.name);
    return !old || !isSame(old, now);
  });
  const filteredOtherwise = (known.filtersOn ?? []).flatMap((old) =>
    filtersOn.filter((now) => now.name === old.name && !isSame(old, now)).map((now) => ({ old, now })),
  );
  if (altered.length + filteredOtherwise.length === 0 && columns.length === held.size) return undefined;

  const names = (pick: (old: HeldColumn | undefined, now: HeldColumn) => boolean) =>
    altered.filter((column) => pick(held.get(column.name), column)).map(({ name }) => name);
  const fill = names((old, now) => !old || old.hashedWith !== now.hashedWith);
  const rehashed = names((old, now) => old !== undefined && old.hashedWith !== now.hashedWith);
  const retyped = names((old, now) => old !== undefined && isConverted(old, now));
  const deciding = [...feed.from.key, ...(feed.filter?.reads ?? []).map((index) => feed.from.columns[index]?.name)];
  const present = new Set(columns.map(({ name }) => name));
  // A transform may make any value from any other, and with no key, a row is known by all of its values.
  let needsWholeRows = feed.transform !== undefined || feed.from.key.length === 0;
  MUTATION: if (without("keyless-columns-reload")) needsWholeRows = false;
  return {
    fill,
    reload:
      (needsWholeRows && (fill.length > 0 || columns.length !== held.size)) ||
      retyped.length > 0 ||
      filteredOtherwise.some(({ old, now }) => old.hashedWith !== now.hashedWith || isConverted(old, now)) ||
      fill.some((name) => deciding.includes(name) || known.retired.includes(name)),
    rekeyed: [...retyped, ...rehashed].some((name) => feed.from.key.includes(name)),
    retired: [...known.retired, ...held.keys()].filter((name) => !present.has(name)),
  };
}

/** The notices of the computed columns that a feed's table has no place for. */
export function omittedColumns({ id, omitted = [] }: Pick<FeedDefinition, "id" | "omitted">): Problem[] {
  return omitted.map((name) => ({
    code: "column_computed",
    table: id,
    message: `${id} comes without the computed column ${name}, since the table has no free column for it that fits.`,
    cure: `To have it, give ${name} a column under the table's \`columns\`. Otherwise list it under \`exclude\`, which ends this notice.`,
  }));
}
