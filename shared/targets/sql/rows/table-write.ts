import { countsCopies } from "../../../feeds/keyless.ts";
import type { Key } from "../../../model/changes.ts";
import type { Pair } from "../bookkeeping.ts";
import { addCopies, numberCopies } from "../copies.ts";
import type { Bind, RowRefusal, Statement } from "../database.ts";
import type { Dialect, DirectWrite, StageTable } from "../dialect.ts";
import {
  hasLooseKey,
  INT,
  isPlain,
  type MappedColumn,
  type MappedTable,
  ownField,
  sourceColumns,
  stampAssignments,
} from "../mapped-table.ts";
import { modeOf } from "../modes/index.ts";
import { LSN, type Mode } from "../modes/mode.ts";
import { checkKeySpellings } from "../schema/map-table.ts";
import { differsFromStaged, digest, matches, stagedList } from "../sql-text.ts";
import { type RowPage, readPage } from "./pages.ts";
import type { RowBuffer } from "./row-buffer.ts";

/**
 * Rows on their way into one table: a buffer's pages, or what a shadow has that differs. They are written directly
 * where the mode and the table allow that. Otherwise they are copied to a stage, and the mode writes them from there.
 */
export interface TableWrite {
  mapped: MappedTable;
  direct?: ((subset?: RowSubset) => Statement[]) | undefined;
  /** Whether `direct` can fail where a stage would not: on a row that a later one replaces, or on a key's new spelling. */
  mayNeedStage?: boolean;
  stage: StageTable;
  /** Leaves the stage with only the rows that count. */
  fillStage(subset?: RowSubset): Statement[];
  /** For a fill: sets new columns from the stage, in place of the mode's statements. */
  setColumns?: (() => Statement[]) | undefined;
  filledColumns?: MappedColumn[] | undefined;
  /** Whether it ends a load, and so stands for all of the table's rows. */
  isMerge?: boolean;
  /** The lowest and highest `n`. This and `identify` get the statements that ran before any of the rows was written. */
  span(staging: Statement[]): Promise<[first: number, last: number]>;
  identify(n: number, staging: Statement[]): Promise<{ key: Key; entry?: number | undefined }>;
}

/** Some of a write's rows, by `n`, for finding the one that the target refuses. */
export interface RowSubset {
  first: number;
  last: number;
  /** Whether the other rows are left out even before the last row of each key is chosen. */
  isEarly: boolean;
}

/** For so few rows, indexing the stage would cost more than it saves. */
const FEW_ROWS = 100;

/** Writes a buffer's pages to `into`, which is its feed's table or shadow. */
export function pagesWrite(pair: Pair, buffer: RowBuffer, into: MappedTable): TableWrite {
  const { dialect, database } = pair;
  const isFill = buffer.purpose === "fill";
  const mapped = isFill ? { ...into, sent: [] } : into;
  const mode = modeOf(mapped.feed);
  const columns = [...mapped.data, ...mapped.sent];
  const stage = stageFor(dialect, mapped, buffer.purpose);
  const hasManyPages = buffer.pages.length > 1;

  const read = (page: RowPage, bind: Bind) => {
    const { from, cells, escaped = [] } = readPage(pair, page, buffer.fields, columns, bind);
    const [n = "", op = "", ...rest] = cells;
    const text = ({ index, companion }: MappedColumn) => (companion?.kind === "exact" ? escaped : rest)[index] ?? "";
    return { from, n, op, text, last: rest[buffer.fields.length - 1] };
  };
  /** One statement for each page, over a query that gives the page's rows in the columns' own types. */
  const eachPage = (statement: DirectWrite, subset?: RowSubset): Statement[] =>
    buffer.pages.map((page) => ({
      sql: (bind) => {
        const { from, n, op, text } = read(page, bind);
        const typed = columns.map(
          (one) => `${dialect.types.fromText(text(one), one, buffer.samples)} AS ${one.staged}`,
        );
        const where = subset ? ` WHERE ${n} BETWEEN ${subset.first} AND ${subset.last}` : "";
        return statement(`SELECT ${n} AS n, ${op} AS op, ${typed.join(", ")} FROM ${from}${where}`, page, bind);
      },
    }));

  const meaningGuards = (subset?: RowSubset) =>
    mapped.data
      .filter((column) => !column.companion && dialect.types.losesMeaning("", column))
      .flatMap((column) =>
        buffer.pages.map(
          (page): Statement => ({
            sql: (bind) => {
              const { from, n, text } = read(page, bind);
              const loses = dialect.types.losesMeaning(text(column), column);
              // The other rows' texts may not parse.
              const isTried = subset ? `${n} BETWEEN ${subset.first} AND ${subset.last}` : "1 = 1";
              return `SELECT 1 FROM ${from} WHERE CASE WHEN ${isTried} THEN CASE WHEN ${loses} THEN 1 END END = 1`;
            },
            guard: "value",
            refusal: meaningLost(column),
          }),
        ),
      );
  const filledColumns = isFill
    ? mapped.data.filter(({ index, column }) => buffer.fills.includes(index) && !column.generated)
    : undefined;

  const respelling = isFill ? [] : deleteOldSpellings(dialect, mapped, stage.name);
  const hasCopies = countsCopies(mapped.feed);
  const isInBulk = buffer.pages.every(
    ({ content }) => "text" in content && dialect.pages.bulk?.takes(content.text, buffer.fields),
  );
  const needsStage = isFill || hasCopies || respelling.length > 0;
  const onlyAddsCopies = hasCopies && !isFill && isPlain(mapped) && !buffer.pages.some(({ hasDeletes }) => hasDeletes);
  let direct = needsStage ? undefined : mode.writeDirectly?.(dialect, mapped, isInBulk);
  if (onlyAddsCopies) direct = addCopies(dialect, mapped);
  return {
    mapped,
    direct: direct && ((subset) => [...meaningGuards(subset), ...eachPage(direct, subset)]),
    mayNeedStage: !mode.isLog && (hasManyPages || hasLooseKey(mapped)),
    stage,
    fillStage: (subset) => [
      ...meaningGuards(subset?.isEarly ? subset : undefined),
      ...eachPage(
        (rows) => `INSERT INTO ${stage.name} (n, op, ${stagedList(columns)}) ${rows}`,
        subset?.isEarly ? subset : undefined,
      ),
      ...(buffer.count > FEW_ROWS ? stage.index : []),
      ...(hasCopies ? numberCopies(dialect, mapped, stage.name) : []),
      ...keepKeysApart(dialect, mapped, stage),
      ...(hasManyPages || hasCopies || hasLooseKey(mapped) ? dropSuperseded(mode, mapped, stage.name) : []),
      ...keepOnly(stage, subset),
      ...respelling,
    ],
    setColumns: filledColumns && (() => setColumns(dialect, mapped, stage.name, filledColumns)),
    filledColumns,
    span: async () => [1, buffer.count],
    async identify(wanted) {
      const page = buffer.pages.find(({ last }) => wanted <= last);
      const entry = buffer.entryOf(wanted);
      if (!page) return { key: [], entry };
      const [cells = []] = await database.query((bind) => {
        const { from, n, text, last } = read(page, bind);
        return `SELECT ${buffer.namesRowsById ? last : sourceColumns(mapped.key).map(text).join(", ")} FROM ${from} WHERE ${n} = ${wanted}`;
      });
      return { key: cells.map((cell) => (cell === null ? null : dialect.types.restoreKey(String(cell)))), entry };
    },
  };
}

function meaningLost({ field, column }: MappedColumn): RowRefusal {
  return {
    why: `${column.type.declared} would keep only part of its ${field.name}, as with a repeated key in JSON`,
    cure: `Give the column a type that holds every text${field.type ? ", under `types`" : ""}.`,
  };
}

export function stageFor({ statements, types }: Dialect, mapped: MappedTable, purpose: string): StageTable {
  const numbers = ["n", "op"].map((name) => ({ name, type: types.typeFor(ownField(name, INT)), nullable: false }));
  const values = [...mapped.data, ...mapped.sent].map(({ staged, column, field }) => ({
    name: staged,
    type: column.type,
    // A NULL key would match no row, and so add another with every change. A log's gap has one.
    nullable: !field.isKey || mapped.feed.isLog,
  }));
  const key = mapped.key.map(({ staged }) => staged);
  return statements.stage(`_tr_${digest(mapped.feed.id, purpose)}`, [...numbers, ...values], key);
}

export function keepKeysApart(dialect: Dialect, mapped: MappedTable, { name }: StageTable): Statement[] {
  const isLive = modeOf(mapped.feed).isLive?.(dialect, mapped, "t");
  return dialect.capabilities.collations?.keepKeysApart(mapped, name, isLive) ?? [];
}

export function keepOnly({ name }: StageTable, subset: RowSubset | undefined): Statement[] {
  return subset ? [{ sql: `DELETE FROM ${name} WHERE n < ${subset.first} OR n > ${subset.last}` }] : [];
}

/** Keeps the last row of each identity, as a buffer does within a page, but compares keys as the target does. */
export function dropSuperseded(mode: Mode, { key, sent }: MappedTable, stage: string): Statement[] {
  if (mode.isLog) return [];
  const commit = sent.filter(({ field }) => mode.identity === "key and commit" && field.name === LSN);
  const identity = `${stagedList([...key, ...commit])}${mode.identity === "key and op" ? ", op" : ""}`;
  const aged = `SELECT n, ROW_NUMBER() OVER (PARTITION BY ${identity} ORDER BY n DESC) AS age FROM ${stage}`;
  return [{ sql: `DELETE FROM ${stage} WHERE n IN (SELECT n FROM (${aged}) ranked WHERE age > 1)` }];
}

function deleteOldSpellings(dialect: Dialect, mapped: MappedTable, stage: string): Statement[] {
  if (!checkKeySpellings(dialect, mapped)) return [];
  const isLive = (row: string) => modeOf(mapped.feed).isLive?.(dialect, mapped, row);
  return dialect.capabilities.respell?.(mapped, stage, isLive) ?? [];
}

/** Sets new columns in the rows that the table has. Of a row's versions, only the current one can be known. */
function setColumns(dialect: Dialect, mapped: MappedTable, stage: string, columns: MappedColumn[]): Statement[] {
  const mode = modeOf(mapped.feed);
  if (mode.isLog || columns.length === 0) return [];
  const isRow = mode.isRowOf?.(dialect, mapped, "t", "s") ?? matches(mapped.key, "t", "s");
  const sql = dialect.statements.update({
    table: mapped.sql,
    as: "t",
    set: [...columns.map(({ sql, staged }) => `${sql} = s.${staged}`), ...stampAssignments(mapped)].join(", "),
    from: `${stage} s`,
    where: `${isRow} AND ${differsFromStaged(dialect, columns, "t", "s")}`,
  });
  return [{ sql }];
}
