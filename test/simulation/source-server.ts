import type { LoadScope, Row } from "../../shared/model/changes.ts";
import { type Line, SEPARATOR } from "../../shared/model/lines.ts";
import type { SourceOptions } from "../../shared/source/catalog-source.ts";
import { moved } from "../../shared/source/problems.ts";
import type { RowsRequest, ScanRequest, Server, ServerColumn, ServerTable } from "../../shared/source/server.ts";
import type { Source } from "../../shared/source/source.ts";
import { type Database, type SourceColumn, type SourceRow, type SourceTable, unhex } from "./database.ts";
import type { NamedRow } from "./destination.ts";
import { present } from "./present.ts";
import { type Caller, type Step, unreachable } from "./worker.ts";
import type { World } from "./world.ts";

/** `worker` is the invocation that the process is running. */
export interface Process {
  worker: Caller;
}

type Cursor = { after: number; highest: number };

/** What SQL Server does alike for both kinds of capture. The product's own source logic runs on top of it. */
export abstract class SourceServer<Table extends ServerTable> {
  protected readonly world: World;
  protected readonly db: Database;
  /** Whether a restore shows as a new recovery fork. In Azure SQL Database, it shows only as another copy. */
  showsHistory = true;
  restoredAt = 0;
  mostChunkRows = Number.POSITIVE_INFINITY;

  constructor(world: World) {
    this.world = world;
    this.db = world.database;
  }

  get lineage() {
    return { history: this.showsHistory ? `fork ${this.restoredAt}` : undefined, copy: `copy ${this.restoredAt}` };
  }

  abstract openSource(process: Process, options: SourceOptions): Source;

  /** Those that have capture on. */
  abstract tables(): Table[];

  protected stepFor(process: Process): Step {
    return (label, effect) => {
      const { worker } = process;
      return worker.step(label, () => {
        // A restore takes the database offline, which no tick outlasts.
        if (worker.startedAt <= this.restoredAt) throw unreachable("The source");
        return effect();
      });
    };
  }

  protected commonCalls(step: Step): Omit<Server<Table, never>, "look"> {
    return {
      readCatalog: () =>
        step("reads the catalog", () => ({
          stamp: String(this.db.stamp),
          caseSensitive: false,
          tables: this.tables(),
        })),
      readRows: async (request) => {
        const what = `reads ${request.table.name} after ${JSON.stringify(request.cursor)}`;
        const { rows, cursor } = await step(what, () => this.#rows(request));
        for (const row of rows) {
          const values = asLineIfAble(row);
          if (request.takeLine && typeof values === "string") request.takeLine(values);
          else request.take(row);
        }
        return cursor;
      },
      splitRows: ({ table, cursor, ranges }) =>
        step(`splits ${table.name}`, () => {
          this.world.count("table split");
          const { after, highest } = cursor as Cursor;
          const bound = (n: number) => after + Math.floor(((highest - after) * n) / ranges);
          return Array.from({ length: ranges }, (_, n) => ({ after: bound(n), highest: bound(n + 1) }));
        }),
      countRows: async () => new Map([...this.db.tables.values()].map(({ objectId, rows }) => [objectId, rows.size])),
      disconnect: async () => {},
    };
  }

  protected describe({ name, objectId, columns, keyed }: SourceTable): ServerTable {
    return {
      schema: "dbo",
      name,
      objectId,
      createdAt: `created ${objectId}`,
      modifiedAt: columns.map(({ id, collation }) => `${id} ${collation}`).join(),
      columns: columns.map(describeColumn),
      uniqueKeys: keyed ? [{ primary: true, columns: [{ name: "id", descending: false }] }] : [],
    };
  }

  /** The table that a request names, if it is still as described. */
  protected unaltered({ name, objectId, modifiedAt }: ServerTable) {
    const table = this.db.table(name);
    if (table.objectId !== objectId || this.describe(table).modifiedAt !== modifiedAt)
      throw moved(`${name} was altered.`);
    return table;
  }

  /** A few rows at a time, while the table is written to. A replica that lags stays where it is meanwhile. */
  protected async *scan(step: Step, { table, columns, notBefore }: ScanRequest) {
    const lagging = await step(`begins a scan of ${table.name}`, () => {
      const commit = this.#commitOnSomeReplica();
      if (commit.lsn < unhex(notBefore)) throw moved("The replica is behind.");
      return commit === this.db.latest ? undefined : commit;
    });
    for (let after = 0; after < Number.POSITIVE_INFINITY; ) {
      yield await step(`scans ${table.name} after ${after}`, () => {
        const all = present((lagging ?? this.db.latest).rows.get(this.unaltered(table).name));
        const due = [...all.values()].filter(({ id }) => Number(id) > after);
        const rows = due.sort((a, b) => Number(a.id) - Number(b.id)).slice(0, 4);
        after = rows.length < due.length ? Number(rows.at(-1)?.id) : Number.POSITIVE_INFINITY;
        return rows.map((row) => valuesOf(row, columns));
      });
    }
  }

  #rows({ table, columns, scope, cursor, notBefore, maxRows, maxBytes }: RowsRequest) {
    const { name } = this.unaltered(table);
    const asOf = this.#commitOnSomeReplica();
    if (asOf.lsn < unhex(notBefore)) throw moved("The replica is behind.");

    const all = [...present(asOf.rows.get(name)).values()].sort((a, b) => Number(a.id) - Number(b.id));
    const { after, highest } = (cursor as Cursor | undefined) ?? {
      after: Number.MIN_SAFE_INTEGER,
      highest: Number(all.at(-1)?.id ?? 0),
    };
    const due = all.filter((row) => Number(row.id) > after && Number(row.id) <= highest && isInScope(row, scope));
    const rows = due.slice(0, Math.max(1, Math.min(maxRows, this.mostChunkRows, Math.ceil(maxBytes / 30))));
    return {
      rows: rows.map((row) => valuesOf(row, columns)),
      cursor: rows.length < due.length ? { after: Number(rows.at(-1)?.id), highest } : undefined,
    };
  }

  /** A readable secondary lags, though here never across a change of definitions. */
  #commitOnSomeReplica() {
    let commit = this.db.latest;
    if (!this.world.happens("lagging secondary", 0.2)) return commit;
    for (let n = this.world.random.between(1, 8); n > 0 && commit.changes.length > 0; n--)
      commit = present(commit.previous);
    return commit;
  }
}

function isInScope(row: SourceRow, scope: LoadScope) {
  if (scope.kind === "keys") return scope.keys.some(([id]) => id === row.id);
  return scope.kind === "all" || scope.columns.some((name) => row[name] !== undefined);
}

export function describeColumn({ id, name, collation }: SourceColumn): ServerColumn {
  return {
    id,
    name,
    type: name === "tag" ? { name: "nvarchar", length: 1 } : { name: "int" },
    nullable: name !== "id",
    collation,
  };
}

export function valuesOf(row: NamedRow, columns: readonly { name: string }[]): Row {
  return columns.map(({ name }) => row[name] ?? null);
}

/** A real server's rows come in both forms, so here those of an odd length stay rows. */
export function asLineIfAble(row: Row): Row | Line {
  const line = row.join(SEPARATOR);
  return line.length % 2 === 0 && !row.some((value) => value === "" || value?.includes(SEPARATOR)) ? line : row;
}
