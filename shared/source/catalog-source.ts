import { chooseTables } from "../config/choose-tables.ts";
import type { SourceConfig } from "../config/config.ts";
import type { Json } from "../model/json.ts";
import { hasCode, type Problem } from "../model/problems.ts";
import { INTEGERS, widens } from "../model/sql-types.ts";
import { declaration, type SqlType } from "../model/tables.ts";
import { readConcealed, splitConcealed } from "../privacy/hashed-reads.ts";
import { Hasher } from "../privacy/hashing.ts";
import { expressionStop, orExpressionFailed } from "./computed.ts";
import { bindingOf, isBoundTo } from "./matching.ts";
import { moved, raise, stops } from "./problems.ts";
import type { Server, ServerCatalog, ServerColumn, ServerTable } from "./server.ts";
import { compareLineage, type Lineage, NO_COMMIT } from "./server.ts";
import { requireAllRows } from "./shape.ts";
import type {
  ChunkRequest,
  Inspection,
  Known,
  Position,
  PresentTable,
  Source,
  SourceTable,
  SplitRequest,
} from "./source.ts";

export interface SourceOptions extends Pick<SourceConfig, "tables"> {
  /** The secret that hashed columns are keyed with, and not the name of its setting. */
  hashKey?: string;
}

/** Retention, and some permissions, change without changing the stamp. */
const CATALOG_LIFE_MS = 600_000;

/** What both kinds of source do alike: they keep the server's catalog, and read loads. */
export abstract class CatalogSource<T extends ServerTable, L extends Lineage, S extends Server<T, L>>
  implements Source
{
  protected readonly server: S;
  protected readonly options: SourceOptions;
  protected readonly hasher: Hasher | undefined;
  /** By table id, the stops that a read has met and that the journal may not have yet. */
  protected readonly stops = new Map<string, Problem>();
  #kept: { catalog: ServerCatalog<T>; readAt: number } | undefined;

  constructor(server: S, options: SourceOptions) {
    this.server = server;
    this.options = options;
    this.hasher = options.hashKey === undefined ? undefined : new Hasher(options.hashKey);
  }

  abstract inspect(known: Known): Promise<Inspection>;
  abstract takeFence(): Promise<Json>;
  abstract resolveFence(fence: Json): Promise<string | undefined>;

  describe(known: SourceTable): Promise<PresentTable> {
    return this.#withTable(known, async (present) => present);
  }

  readChunk({ table: known, notBefore, ...request }: ChunkRequest): Promise<Json | undefined> {
    // A value is hashed within its row.
    if (known.table.columns.some(({ hashedWith }) => hashedWith !== undefined)) request.takeLine = undefined;
    return this.#withTable(known, (present) =>
      readConcealed(known.table, this.hasher, request, (clear) =>
        this.server.readRows({ ...clear, ...present, key: known.table.key, notBefore: notBefore.commit }),
      ).catch((error: unknown) => {
        // Keys that come from a target can fail to convert, too.
        throw request.scope.kind === "keys" ? error : orExpressionFailed(error, known.table.id, present.columns);
      }),
    );
  }

  splitRest({ table: known, notBefore, cursor, ...sizes }: SplitRequest): Promise<Json[] | undefined> {
    return this.#withTable(known, (present) =>
      splitConcealed(known.table, this.hasher, cursor, (clear) =>
        this.server.splitRows({
          ...sizes,
          ...present,
          key: known.table.key,
          cursor: clear,
          notBefore: notBefore.commit,
        }),
      ),
    );
  }

  async #withTable<Result>(known: SourceTable, work: (present: PresentTable) => Promise<Result>): Promise<Result> {
    this.#kept ??= { catalog: await this.server.readCatalog(), readAt: 0 };
    try {
      const { tables, caseSensitive } = this.#kept.catalog;
      const table = tables.find((candidate) => isBoundTo(known, candidate));
      if (!table) throw moved(`${known.table.id} is no longer captured.`);
      requireAllRows(known.table.id, table, chooseTables(this.options, [known.table], caseSensitive).chosen[0]?.choice);
      return await work({ table, columns: columnsToLoad(known, table, this.hasher) });
    } catch (error) {
      if (hasCode(error, "source_moved")) this.forgetCatalog();
      throw error;
    }
  }

  async estimateRows(tables: readonly SourceTable[]): Promise<Map<string, number>> {
    const counts = await this.server.countRows();
    return new Map(tables.map((known) => [known.table.id, counts.get(bindingOf(known).object) ?? 0]));
  }

  disconnect(): Promise<void> {
    return this.server.disconnect();
  }

  /** Looks at the server from the known position. A restore stops capture until an operator accepts it. */
  protected async lookSince(known: Known, witness: string | undefined, signOfRestore: (look: L) => string | undefined) {
    for (const { table, problem } of known.tables) if (problem) this.stops.delete(table.id);
    const look = await this.server.look(known.position?.commit ?? NO_COMMIT, witness);
    const sign = signOfRestore(look);
    if (!sign) return { look, restored: false, ...resumeOn(look, known.position) };
    // The catalog that was kept describes the database before the restore, whatever its stamp says.
    this.forgetCatalog();
    const problem = stops.restored(sign, look);
    if (!known.accepts(problem)) raise(problem);
    return {
      look: await this.server.look(NO_COMMIT, undefined),
      restored: true,
      resumed: undefined,
      isOtherCopy: false,
    };
  }

  /** The catalog as of this look, or later. */
  protected async catalogAt(
    { stamp, now }: { stamp: string; now: number },
    read = () => this.server.readCatalog(),
  ): Promise<ServerCatalog<T>> {
    const kept = this.#kept;
    if (kept?.catalog.stamp === stamp && Math.abs(now - kept.readAt) < CATALOG_LIFE_MS) return kept.catalog;
    const catalog = await read();
    this.#kept = { catalog, readAt: now };
    return catalog;
  }

  /** The error to raise for a failed read of changes. A failed expression stops its table at the next inspection. */
  protected orStop(error: unknown, commit: string): unknown {
    if (!hasCode(error, "expression_failed") || !error.problem.table) return error;
    this.stops.set(error.problem.table, expressionStop(error.problem, commit));
    return moved(error.problem.message, "That table stops, and the others are read again.");
  }

  protected forgetCatalog(): void {
    this.#kept = undefined;
  }
}

/** The table can be ahead of its stream. The table's rows cannot be loaded until the stream has the same columns. */
export function columnsToLoad(known: SourceTable, table: ServerTable, hasher: Hasher | undefined): ServerColumn[] {
  const ids = bindingOf(known).columns;
  const present = new Map(table.columns.map((column) => [column.id, column]));
  return known.table.columns.map(({ name, type, hashedWith, hashedKey }, index) => {
    const column = present.get(ids[index] ?? 0);
    const now = column && hashedWith ? hasher?.column(column, hashedKey) : column;
    const isSame = now?.name === name && now.hashedWith === hashedWith && isStreamedAs(now.type, type);
    if (column && isSame) return column;
    throw moved(
      `The column ${name} of ${known.table.id} has been altered, and capture has yet to reach that change.`,
      "The load waits for it. If this lasts while the capture job runs, run `tailrace rotate` for the table.",
    );
  });
}

/** A change table may hold an identity as `int` or `bigint`, whatever its own type. The text is the same. */
function isStreamedAs(own: SqlType, streamed: SqlType): boolean {
  if (!INTEGERS.includes(streamed.name)) return declaration(own) === declaration(streamed);
  const isWhole = own.scale === 0 && own.precision !== undefined;
  return widens(own, streamed) || (isWhole && streamed.name === "bigint");
}

/** The position moves to this copy of the database at once, so that a change of copy is reported only once. */
function resumeOn(look: Lineage, position: Position | undefined) {
  const anchor = position?.anchor as Lineage | undefined;
  return {
    resumed: position && anchor ? { ...position, anchor: { ...anchor, copy: look.copy } } : position,
    isOtherCopy: compareLineage(anchor ?? {}, look) === "other copy",
  };
}
