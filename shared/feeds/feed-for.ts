import { createHash } from "node:crypto";
import type { TableRule, TargetMapping } from "../config/config.ts";
import { FilterError, parseFilter } from "../model/filter/parse.ts";
import { foldCase, formatTableName, nameFinder, nearestName } from "../model/names.ts";
import type { ProblemCode } from "../model/problem-codes.ts";
import { ReplicationError } from "../model/problems.ts";
import { ZONELESS_TIMES } from "../model/sql-types.ts";
import { type Column, declaration, type Table, type TableName } from "../model/tables.ts";
import { checkSinkFilter, type Screened, targetTakes, withheldColumns } from "../privacy/at-target.ts";
import type { Feed, FeedColumn } from "./feed.ts";
import { compileFilter, type PlacedColumn } from "./filter/compile.ts";
import { checkedCopies } from "./keyless.ts";
import { identity, makesLogs, spell } from "./rules.ts";
import { addedColumns } from "./transform/added-columns.ts";
import { transformOf } from "./transform/load.ts";
import { TableTransform } from "./transform/table-transform.ts";

/** One entry of a target, applied to one source table. */
export interface Route {
  target: TargetMapping;
  rule: TableRule;
  table: Table;
  into: TableName;
  screened: Screened;
  /** A name under `exclude` that is no column's. */
  unknownExclusion?: string;
  net: boolean;
  /** Whether the entry is a pattern and another of its tables has this column, so that its name is no slip. */
  siblingHas(column: string): boolean;
}

const RESERVED_PREFIX = /^_tr_/i;

/** Throws a `ReplicationError` when the table cannot give what the entry asks for. */
export function feedFor(route: Route): Feed {
  const { target, rule, table, into } = route;
  const mode = rule.mode ?? target.mode;
  const isLog = makesLogs(target, rule);
  if (RESERVED_PREFIX.test(into.name)) {
    throw refusal("name_reserved", `Table names that start with _tr_ are Tailrace's own.`, "Rename it with `into`.");
  }
  const findColumn = columnFinder(route);
  if (route.unknownExclusion !== undefined) throw findColumn.unknown(route.unknownExclusion, "exclude");
  const module = rule.transform === undefined ? undefined : transformOf(target, rule.transform);
  const columns = chooseColumns(route, findColumn, module ? addedColumns(module, route.screened) : []);
  checkNames(route, columns);
  const key = keyOf(table, columns, isLog);

  const load = rule.load ?? target.load ?? (mode?.isLog ? "none" : "all");
  const loads = load === "all" && route.screened.loads;
  const feed = { id: formatTableName(into), from: table, into, mode: mode?.name, isLog, loads, columns, key };
  const companions = rule.companions ?? target.companions;
  return checkedCopies({
    ...feed,
    adopt: rule.adopt ?? false,
    ...(mode?.keepsVersions && { keepsVersions: true, retentionMs: rule.retention, backfills: rule.backfill }),
    companions,
    collations: mode && (target.collations ?? true),
    followsIndexes: mode?.isLog === false && (rule.indexes ?? target.indexes ?? true),
    stamps: (!mode?.keepsVersions && (rule.stamps ?? target.stamps)) || undefined,
    ...privacyOf(
      route,
      module?.adds.map(({ name }) => name),
    ),
    net: route.net,
    transform:
      module &&
      new TableTransform(
        module,
        feed.id,
        columns.map(({ source }) => source),
        key,
      ),
    filter: filterOf(route, findColumn, mode?.isLog ?? true),
    fingerprint: fingerprintOf(route, feed),
    spelling: mode && {
      names: target.names,
      fingerprintUnder: (names) => fingerprintOf({ ...route, target: { ...target, names } }, feed),
    },
  });
}

function privacyOf(
  { target, rule, screened }: Route,
  adds: string[] | undefined,
): Pick<Feed, "conceal" | "withheld" | "mapped" | "added"> {
  const renamed = nameFinder(Object.entries(rule.columns ?? {}), ([source]) => source);
  const nameOf = (source: string) => renamed(source)?.[1] ?? spell(target, source);
  const withheld = [...withheldColumns(rule, screened)].map(([source, treatment]) => {
    return { source, name: nameOf(source), treatment };
  });
  const added = adds?.map((source): [string, string] => [source, nameOf(source)]);
  const mapped = [...screened.known.map(({ name }) => name), ...(adds ?? [])].flatMap((source): [string, string][] => {
    const name = renamed(source)?.[1];
    return name === undefined ? [] : [[source, name]];
  });
  return { mapped, added, conceal: screened.conceal, withheld: withheld.length > 0 ? withheld : undefined };
}

function refusal(code: ProblemCode, message: string, cure: string): ReplicationError {
  return new ReplicationError(code, { message, cure });
}

interface ColumnFinder {
  find(name: string): PlacedColumn | undefined;
  unknown(name: string, option: string): ReplicationError;
}

function columnFinder({ table, screened }: Route): ColumnFinder {
  const placed = screened.columns.flatMap((column, index) => (column ? { column, index } : []));
  return {
    find: nameFinder(placed, ({ column }) => column.name),
    unknown(name, option) {
      const nearest = nearestName(
        name,
        placed.map(({ column }) => column.name),
      );
      return refusal(
        "column_unknown",
        `\`${option}\` names the column ${name}, and ${table.id} has no such captured column.`,
        nearest === undefined
          ? `Correct the name in \`${option}\`. Columns that the source leaves out are not captured.`
          : `Did you mean ${nearest}?`,
      );
    },
  };
}

function chooseColumns(
  { target, rule, screened, siblingHas }: Route,
  { find, unknown }: ColumnFinder,
  added: PlacedColumn[],
): FeedColumn[] {
  const findAdded = nameFinder(added, ({ column }) => column.name);
  const byIndex = (option: string, entries: [name: string, value: string][]) => {
    const values = new Map<number, string>();
    for (const [name, value] of entries) {
      const found = find(name) ?? findAdded(name);
      if (found) values.set(found.index, value);
      // The name of a withheld column is still needed, to find what the target has of it.
      else if (!siblingHas(name) && !(option === "columns" && screened.treat({ name }))) throw unknown(name, option);
    }
    return values;
  };
  byIndex("include", rule.include?.map((name) => [name, name]) ?? []);
  const takes = targetTakes(rule, screened);
  const names = byIndex("columns", Object.entries(rule.columns ?? {}));
  const types = byIndex("types", Object.entries(rule.types ?? {}));

  const taken = screened.columns.flatMap((column, index) => (column && takes(column.name) ? { column, index } : []));
  return [...taken, ...added].map(({ column: source, index }) => {
    const type = types.get(index) ?? typeByTarget(target, source);
    const timeZone = ZONELESS_TIMES.includes(source.type.name) ? target.timeZone : undefined;
    return { name: names.get(index) ?? spell(target, source.name), source, index, type, timeZone };
  });
}

/** A type with its sizes comes before its bare name. A hash is no value of the source's type. */
function typeByTarget({ types }: TargetMapping, { type, hashedWith }: Column): string | undefined {
  return hashedWith ? undefined : (types?.[declaration(type)] ?? types?.[type.name]);
}

function checkNames({ target, table }: Route, columns: FeedColumn[]): void {
  if (columns.length === 0) {
    throw refusal(
      "columns_missing",
      `No column of ${table.id} is left.`,
      "Correct its `include` and `exclude`, so that they leave it a column.",
    );
  }
  const cure = "Rename it with `columns`.";
  const { folderColumn } = target.capabilities;
  const taken = new Map<string, string>();
  for (const { name, source } of columns) {
    if (RESERVED_PREFIX.test(name)) {
      const message = `${source.name} of ${table.id} would be named ${name}, and names that start with _tr_ are Tailrace's own.`;
      throw refusal("name_reserved", message, cure);
    }
    if (folderColumn && foldCase(name) === foldCase(folderColumn)) {
      const message = `The column ${source.name} of ${table.id} would be named ${name}, but the lake uses that name for its folders.`;
      throw refusal("name_reserved", message, cure);
    }
    const other = taken.get(identity(target, name));
    if (other !== undefined) {
      const message = `The column ${source.name} of ${table.id} would be named ${name} at the target, but the column ${other} already has that name.`;
      throw refusal("name_collision", message, cure);
    }
    taken.set(identity(target, name), source.name);
  }
}

function keyOf(table: Table, columns: FeedColumn[], optional: boolean): number[] {
  const key = table.key.map((name) => columns.findIndex((column) => column.source.name === name));
  const left = table.key[key.indexOf(-1)];
  if (optional) return left === undefined ? key : [];
  if (left === undefined) return key;
  const cure = "Correct its `include` and `exclude`, so that they keep that column.";
  throw refusal("key_missing", `${left} is part of the key of ${table.id}, and the mapping leaves it out.`, cure);
}

function filterOf({ rule, table, net }: Route, { find, unknown }: ColumnFinder, keepsDeletes: boolean): Feed["filter"] {
  if (rule.where === undefined) return undefined;
  try {
    const filter = compileFilter(parseFilter(rule.where), table, (name) => {
      const found = find(name);
      if (!found) throw unknown(name, "where");
      return found;
    });
    return keepsDeletes ? { ...filter, isByKey: checkSinkFilter(rule, table, filter.reads, net) } : filter;
  } catch (error) {
    throw error instanceof FilterError ? refusal("filter_refused", error.message, error.cure) : error;
  }
}

/** Made from the config and not from the table's columns, and blind to order, spacing and a name's letter case. */
function fingerprintOf({ target, rule, table }: Route, feed: Pick<Feed, "mode" | "loads" | "columns">): string {
  const { mode, loads, columns } = feed;
  // What is set for a whole target counts only where it applies, so that it reloads no other table.
  const choices = columns.flatMap(({ source }) => {
    const type = typeByTarget(target, source);
    return type ? `${source.type.name} ${type}` : [];
  });
  const names = (list?: string[]) => list?.map(foldCase).sort();
  const pairs = (record: Record<string, string> = {}) =>
    Object.entries(record)
      .map(([name, value]) => JSON.stringify([foldCase(name), value]))
      .sort();
  const mapping = {
    table: table.id,
    key: table.key,
    // The fingerprints that sinks have stored were made with this name.
    mode: mode ?? "audit",
    // Version 0.1.0 did not load a table with no key unasked, and an upgrade does not make up for that.
    loads: loads && (table.key.length > 0 || (rule.load ?? target.load) === "all"),
    names: target.names,
    include: names(rule.include),
    exclude: names(rule.exclude ?? []),
    columns: pairs(rule.columns),
    types: pairs(rule.types),
    targetTypes: choices.length > 0 ? [...new Set(choices)].sort() : undefined,
    timeZone: columns.find(({ timeZone }) => timeZone)?.timeZone,
    where: rule.where === undefined ? undefined : parseFilter(rule.where),
    transform: rule.transform && transformOf(target, rule.transform).fingerprint,
  };
  const text = JSON.stringify(mapping, (key, value) => (key === "name" ? foldCase(value) : value));
  return createHash("sha256").update(text).digest("hex").slice(0, 16);
}
