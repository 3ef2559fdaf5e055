import { countsCopies } from "../../../feeds/keyless.ts";
import type { Key } from "../../../model/changes.ts";
import { without } from "../../../model/mutations.ts";
import type { EndedLoad } from "../../target.ts";
import type { Pair } from "../bookkeeping.ts";
import type { Bind, Statement } from "../database.ts";
import type { Dialect } from "../dialect.ts";
import {
  hasLooseKey,
  hasUniqueKey,
  type MappedColumn,
  type MappedTable,
  placeAmong,
  sourceColumns,
} from "../mapped-table.ts";
import { modeOf } from "../modes/index.ts";
import { keepsDeleted } from "../modes/mode.ts";
import { rowReader } from "../schema/companions.ts";
import { shadowOf } from "../schema/shadow.ts";
import { allOf, DELETE, differsFromStaged, exists, matches, stagedList, UPSERT } from "../sql-text.ts";
import { keepKeysApart, keepOnly, type RowSubset, stageFor, type TableWrite } from "./table-write.ts";

/** The end of a load, at which the rows in a shadow are merged into its table. */
export interface Merge {
  load: EndedLoad;
  asOf: { commit: string; at: string };
}

/** A query for `n`, `op` and these columns. */
interface MergeQuery {
  columns: MappedColumn[];
  rows(bind: Bind): string;
}

/** Writes the rows in which a table differs from its shadow, as changes that happened when the load ended. */
export function mergeWrite(pair: Pair, mapped: MappedTable, merge: Merge): TableWrite {
  const { dialect, database } = pair;
  const { key } = mapped;
  const mode = modeOf(mapped.feed);
  const stage = stageFor(dialect, mapped, "merge");
  const { upserts, deletes } = differences(pair, mapped, merge);

  const intoStage = ({ columns, rows }: MergeQuery): Statement => ({
    sql: (bind) => `INSERT INTO ${stage.name} (n, op, ${stagedList(columns)}) ${rows(bind)}`,
  });
  const fillStage = (subset?: RowSubset) => [
    intoStage(upserts),
    intoStage(deletes),
    ...stage.index,
    ...keepOnly(stage, subset),
    // After a whole load, a key that the shadow lacks is one that the source lacks.
    ...(merge.load.scope.kind === "all" ? [] : keepKeysApart(dialect, mapped, stage)),
  ];

  const upsert = keepsDeleted(mode) ? undefined : mode.writeDirectly?.(dialect, mapped);
  const summary = { gathered: 0, hasDeletes: false, mayBeEmpty: merge.load.scope.kind === "all" };
  const direct =
    upsert &&
    ((subset?: RowSubset): Statement[] => {
      const where = subset ? ` WHERE n BETWEEN ${subset.first} AND ${subset.last}` : "";
      const some = ({ rows }: MergeQuery, bind: Bind) => `SELECT * FROM (${rows(bind)}) found${where}`;
      const gone = { table: mapped.sql, as: "t", where: matches(key, "t", "s") };
      return [
        { sql: (bind) => dialect.statements.delete({ ...gone, from: `(${some(deletes, bind)}) s` }) },
        { sql: (bind) => upsert(some(upserts, bind), summary, bind) },
      ];
    });
  const queryStage = async (staging: Statement[], query: string) =>
    (await database.rehearse(direct ? [...staging, stage.create, ...fillStage()] : staging, query))[0] ?? [];

  return {
    mapped,
    direct,
    mayNeedStage: hasLooseKey(mapped),
    stage,
    fillStage,
    isMerge: true,
    async span(staging) {
      const [first, last] = await queryStage(staging, `SELECT MIN(n), MAX(n) FROM ${stage.name}`);
      return [Number(first), Number(last)];
    },
    async identify(n, staging) {
      const texts = key.map((column) => dialect.types.selectText(column.staged, column));
      const cells = await queryStage(staging, `SELECT ${texts.join(", ")} FROM ${stage.name} WHERE n = ${n}`);
      return { key: rowReader(dialect, key)(key.map((_, i) => cells[i] ?? null)) };
    },
  };
}

/** The shadow's rows that the table lacks or has otherwise, and the table's rows that the shadow lacks. */
function differences(pair: Pair, mapped: MappedTable, { load, asOf }: Merge) {
  const { dialect } = pair;
  const { key, data, sent } = mapped;
  const mode = modeOf(mapped.feed);
  const [table, shadow] = [`${mapped.sql} t`, `${shadowOf(pair, mapped).sql} s`];
  const [keyInTable, keyInShadow] = [key.map(({ sql }) => `t.${sql}`), key.map(({ staged }) => `s.${staged}`)];
  let isLive = mode.isLive?.(dialect, mapped, "t");
  MUTATION: if (without("reload-removes-missing")) isLive = "1 = 0";
  // A skip names all copies of a row that has no key.
  const named = countsCopies(mapped.feed) ? key.slice(0, 1) : key;
  const notSkipped = (values: string[], bind: Bind) =>
    load.skipped.length > 0 && `NOT ${isAmong(dialect, named, values, load.skipped, bind)}`;
  /** The mode's columns that have a value for this `op`, as if the source had committed the row when the load ended. */
  const sentFor = (op: number) => {
    const values = mode.isLog ? [] : mode.sentValues(op, { commit: asOf.commit, committedAt: asOf.at });
    return sent.flatMap((column, i) => (values[i] ? { ...column, value: values[i] } : []));
  };
  const typed = (columns: ReturnType<typeof sentFor>, bind: Bind) =>
    columns.map((one) => `${dialect.types.fromText(bind(one.value), one, [])} AS ${one.staged}`);

  // A key that the table holds twice is staged though its rows are right, so that reading it back refuses it.
  const mayRepeat = !mode.keepsVersions && !hasUniqueKey(mapped);
  const counted = `(SELECT ${data.map(({ sql }) => `t.${sql}`).join(", ")},
    COUNT(*) OVER (PARTITION BY ${keyInTable.join(", ")}) AS _tr_copies FROM ${table}${isLive ? ` WHERE ${isLive}` : ""}) t`;
  const isSame = allOf([matches(key, "t", "s"), `NOT ${differsFromStaged(dialect, data, "t", "s")}`]);

  const upserts: MergeQuery = {
    columns: [...data, ...sentFor(UPSERT)],
    rows: (bind) => `
      SELECT ROW_NUMBER() OVER (ORDER BY ${keyInShadow.join(", ")}) AS n, ${UPSERT} AS op,
        ${[stagedList(data, "s"), ...typed(sentFor(UPSERT), bind)].join(", ")}
      FROM ${shadow} WHERE ${allOf([
        `NOT ${mayRepeat ? exists(counted, isSame, "t._tr_copies = 1") : exists(table, isSame, isLive)}`,
        notSkipped(keyInShadow, bind),
      ])}`,
  };
  const deletes: MergeQuery = {
    columns: [...key, ...sentFor(DELETE)],
    rows: (bind) => `
      SELECT -ROW_NUMBER() OVER (ORDER BY ${keyInTable.join(", ")}) AS n, ${DELETE} AS op,
        ${[...key.map(({ sql, staged }) => `t.${sql} AS ${staged}`), ...typed(sentFor(DELETE), bind)].join(", ")}
      FROM ${table} WHERE ${allOf([
        // A row with no key is the table owner's own, such as a dimension's unknown member.
        ...keyInTable.map((column) => `${column} IS NOT NULL`),
        isLive,
        `NOT ${exists(shadow, matches(key, "t", "s"))}`,
        load.scope.kind === "keys" && isAmong(dialect, key, keyInTable, load.scope.keys, bind),
        notSkipped(keyInTable, bind),
      ])}`,
  };
  return { upserts, deletes };
}

/** Whether the expressions `values` are one of these keys. */
function isAmong(
  { types, pages }: Dialect,
  columns: MappedColumn[],
  values: string[],
  keys: Key[],
  bind: Bind,
): string {
  const stored = keys.map((key) => key.map((value) => value && types.storeText(value, true)));
  const sources = sourceColumns(columns).map(({ field }) => field.source);
  const { from, cells } = pages.readJson(bind(JSON.stringify(stored)), sources);
  const equalities = columns.map((column, i) => {
    const place = placeAmong(columns, column);
    const samples = keys.map((key) => key[place] ?? null);
    return `${values[i]} = ${types.fromText(cells[place] ?? "", column, samples)}`;
  });
  return exists(from, ...equalities);
}
