import type { TableName } from "../../../../model/tables.ts";
import type { TargetDatabase } from "../../database.ts";
import type { ForeignKey, Lift, TableFile, TargetColumn, TargetTable, UniqueIndex } from "../../target-table.ts";
import { TYPES_SCHEMA } from "./overloads.ts";
import { noteHiddenRows } from "./row-security.ts";
import { literal, quote, quoteTable } from "./statements.ts";
import { columnType } from "./types.ts";

const names = (table: string, numbers: string) => `(
  SELECT json_agg(a.attname ORDER BY u.place) FROM unnest(${numbers}) WITH ORDINALITY u (number, place)
  LEFT JOIN pg_attribute a ON a.attrelid = ${table} AND a.attnum = u.number)`;

const tableName = (oid: string) => `(
  SELECT json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = r.relnamespace), 'name', r.relname)
  FROM pg_class r WHERE r.oid = ${oid})`;

/** A domain is given as the type beneath it, unless it is Tailrace's own. */
const COLUMNS = `
  SELECT json_agg(json_build_object(
    'id', a.attnum,
    'name', a.attname,
    'type', CASE WHEN y.typtype <> 'd' THEN format_type(y.oid, a.atttypmod)
      WHEN y.typnamespace = to_regnamespace('${TYPES_SCHEMA}') THEN '${TYPES_SCHEMA}.' || y.typname
      ELSE format_type(y.typbasetype, y.typtypmod) END,
    'collation', CASE WHEN a.attcollation <> y.typcollation THEN CAST(CAST(a.attcollation AS regcollation) AS text) END,
    'isDeterministic', (SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation),
    'nullable', NOT a.attnotnull,
    'hasDefault', a.atthasdef OR a.attidentity <> '' OR y.typdefault IS NOT NULL,
    'generated', CASE WHEN a.attgenerated <> '' THEN 'computed' WHEN a.attidentity = 'a' THEN 'identity' END
  ) ORDER BY a.attnum)
  FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid
  WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped`;

const CONSTRAINT = `json_build_object(
  'definition', pg_get_constraintdef(k.oid), 'comment', obj_description(k.oid, 'pg_constraint'))`;

const UNIQUES = `
  SELECT json_agg(json_build_object(
    'name', (SELECT relname FROM pg_class WHERE oid = i.indexrelid),
    'columns', ${names("c.oid", "(CAST(i.indkey AS int2[]))[0:i.indnkeyatts - 1]")},
    'isPrimary', i.indisprimary,
    'isPartial', i.indpred IS NOT NULL,
    'isDeferrable', NOT i.indimmediate,
    'isReplicaIdentity', i.indisreplident,
    'index', CASE WHEN NOT i.indisprimary THEN pg_get_indexdef(i.indexrelid) END,
    'comment', obj_description(i.indexrelid, 'pg_class'),
    'constraint', (
      SELECT ${CONSTRAINT} FROM pg_constraint k
      WHERE k.conrelid = c.oid AND k.conindid = i.indexrelid AND k.contype <> 'f')
  ))
  FROM pg_index i WHERE i.indrelid = c.oid AND (i.indisunique OR i.indisexclusion)`;

/** Foreign keys are found through their triggers, since pg_constraint has no index by parent. */
const FOREIGN_KEYS = `
  SELECT json_agg(json_build_object(
    'name', k.conname,
    'child', ${tableName("k.conrelid")},
    'parent', ${tableName("k.confrelid")},
    'childColumns', ${names("k.conrelid", "k.conkey")},
    'parentColumns', ${names("k.confrelid", "k.confkey")},
    'onDelete', CASE k.confdeltype WHEN 'c' THEN 'cascade' WHEN 'a' THEN 'refuse' WHEN 'r' THEN 'refuse' ELSE 'set' END,
    'actsOnUpdate', k.confupdtype NOT IN ('a', 'r'),
    'constraint', ${CONSTRAINT}
  ))
  FROM pg_constraint k
  WHERE k.oid = ANY (ARRAY(SELECT tgconstraint FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled <> 'D'))
    AND k.contype = 'f' AND k.conparentid = 0`;

const FILE = "json_build_object('of', c.oid, 'id', c.relfilenode, 'isUncounted', c.reltuples < 0)";

const hasTriggers = (table: string) =>
  `EXISTS (SELECT 1 FROM pg_trigger WHERE tgrelid = ${table} AND NOT tgisinternal)`;

interface Described extends TableName {
  id: string;
  /** Whether row security binds Tailrace's role. */
  isSecured: boolean;
  hasParts: boolean;
  files: TableFile[];
  hasTriggers: boolean;
  isOthers: boolean;
  columns: DescribedColumn[] | null;
  uniques: DescribedIndex[] | null;
  foreignKeys: DescribedForeignKey[] | null;
}

interface DescribedColumn extends Pick<TargetColumn, "id" | "name" | "nullable" | "hasDefault"> {
  type: string;
  collation: string | null;
  isDeterministic: boolean | null;
  generated: TargetColumn["generated"] | null;
}

interface DescribedIndex extends Pick<UniqueIndex, "name" | "isPrimary"> {
  columns: (string | null)[];
  isPartial: boolean;
  isDeferrable: boolean;
  isReplicaIdentity: boolean;
  index: string | null;
  comment: string | null;
  constraint: DescribedConstraint | null;
}

interface DescribedConstraint {
  definition: string;
  comment: string | null;
}

interface DescribedForeignKey extends Omit<ForeignKey, "columns" | "lift"> {
  childColumns: string[];
  parentColumns: string[];
  constraint: DescribedConstraint;
}

export async function describe(
  database: Pick<TargetDatabase, "query">,
  tables: TableName[],
  onlyRelated: boolean,
): Promise<TargetTable[]> {
  const quoted = JSON.stringify(tables.map(quoteTable));
  const rows = await database.query(
    (bind) => `
      SELECT json_build_object(
        'id', c.oid, 'isSecured', row_security_active(c.oid), 'hasParts', c.relhassubclass,
        'files', json_build_array(${FILE}),
        'schema', n.nspname, 'name', c.relname, 'isOthers', NOT pg_has_role(c.relowner, 'USAGE'),
        'hasTriggers', c.relhasrules OR ${hasTriggers("c.oid")},
        'columns', (${COLUMNS}), 'uniques', (${UNIQUES}),
        'foreignKeys', CASE WHEN c.relhastriggers THEN (${FOREIGN_KEYS}) END)
      FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
      WHERE c.relkind IN ('r', 'p') ${onlyRelated ? "AND c.relhastriggers" : ""} AND c.oid = ANY (ARRAY(
        SELECT CAST(to_regclass(name) AS oid) FROM json_array_elements_text(CAST(${bind(quoted)} AS json)) name))`,
  );
  const described = rows.map(([cell]) => {
    const table = cell as Described;
    return {
      ...table,
      columns: table.columns?.map(columnOf) ?? [],
      uniques: table.uniques?.map((index) => uniqueOf(table, index)) ?? [],
      foreignKeys: table.foreignKeys?.map(foreignKeyOf) ?? [],
    };
  });
  // Few tables have either, and so these are not part of the query that each unit runs.
  await noteHiddenRows(
    database,
    described.filter(({ isSecured }) => isSecured),
  );
  await notePartitions(
    database,
    described.filter(({ hasParts }) => hasParts),
  );
  return described;
}

async function notePartitions(database: Pick<TargetDatabase, "query">, tables: TargetTable[]): Promise<void> {
  if (tables.length === 0) return;
  const rows = await database.query(
    (bind) => `SELECT id, ${FILE}, ${hasTriggers("c.oid")}
      FROM unnest(string_to_array(${bind(tables.map(({ id }) => id).join())}, ',')) id,
      pg_partition_tree(CAST(id AS oid)) part JOIN pg_class c ON c.oid = part.relid ORDER BY c.oid`,
  );
  for (const table of tables) {
    const parts = rows.filter(([id]) => id === table.id);
    table.files = parts.map(([, file]) => file as TableFile);
    table.hasTriggers ||= parts.some(([, , isTriggered]) => isTriggered);
  }
}

function columnOf(described: DescribedColumn): TargetColumn {
  const { id, name, nullable, hasDefault, collation, isDeterministic, generated } = described;
  const type = columnType(described.type, collation ?? undefined, isDeterministic ?? true);
  return { id, name, type, nullable, hasDefault, generated: generated ?? undefined };
}

function uniqueOf(table: TableName, described: DescribedIndex): UniqueIndex {
  const { name, isPrimary, isDeferrable, isPartial } = described;
  const columns = described.columns.every((column) => column !== null) ? described.columns : [];
  return {
    name,
    columns,
    isPrimary,
    isPartial,
    isDeferrable,
    lift: isDeferrable ? undefined : liftIndex(table, described),
  };
}

function foreignKeyOf({ childColumns, parentColumns, constraint, ...key }: DescribedForeignKey): ForeignKey {
  return {
    ...key,
    columns: childColumns.map((column, i) => [column, parentColumns[i] ?? ""]),
    lift: liftConstraint(key.child, key.name, constraint),
  };
}

function liftIndex(table: TableName, { name, constraint, index, comment, isReplicaIdentity }: DescribedIndex): Lift {
  const sql = quoteTable({ schema: table.schema, name });
  const { off, on } = constraint
    ? liftConstraint(table, name, constraint)
    : { off: `DROP INDEX ${sql}`, on: index?.replace(" ON ONLY ", " ON ") };
  const identity = `; ALTER TABLE ${quoteTable(table)} REPLICA IDENTITY USING INDEX ${quote(name)}`;
  return { off, on: `${on}${commenting(`INDEX ${sql}`, comment)}${isReplicaIdentity ? identity : ""}` };
}

function liftConstraint(table: TableName, name: string, { definition, comment }: DescribedConstraint): Lift {
  const [sql, constraint] = [quoteTable(table), `CONSTRAINT ${quote(name)}`];
  return {
    off: `ALTER TABLE ${sql} DROP ${constraint}`,
    on: `ALTER TABLE ${sql} ADD ${constraint} ${definition}${commenting(`${constraint} ON ${sql}`, comment)}`,
  };
}

function commenting(object: string, comment: string | null): string {
  return comment === null ? "" : `; COMMENT ON ${object} IS ${literal(comment)}`;
}
