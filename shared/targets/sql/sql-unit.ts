import { setImmediate } from "node:timers/promises";
import type { Feed } from "../../feeds/feed.ts";
import { countsCopies } from "../../feeds/keyless.ts";
import { foldCase, parseTableName } from "../../model/names.ts";
import type { TableName } from "../../model/tables.ts";
import type { Bookmark } from "../bookmark.ts";
import type { EndedLoad, Expiry, FeedLoad, FeedRows, Rename, TableFacts } from "../target.ts";
import type { Pair } from "./bookkeeping.ts";
import { Constraints } from "./constraints/constraints.ts";
import { relatedGroups, traceCascades } from "./constraints/foreign-keys.ts";
import { type Consent, guardOwnerRows } from "./constraints/owner-rows.ts";
import type { Statement } from "./database.ts";
import { closeGaps, makeGaps, openGap } from "./gaps.ts";
import type { MappedTable } from "./mapped-table.ts";
import { modeOf } from "./modes/index.ts";
import type { TouchedTable, WatchStatements } from "./proof/table-watch.ts";
import { expire } from "./retention.ts";
import { type Merge, mergeWrite } from "./rows/merge.ts";
import { PageStore } from "./rows/pages.ts";
import { RowBuffer, type RowPurpose } from "./rows/row-buffer.ts";
import { pagesWrite, type TableWrite } from "./rows/table-write.ts";
import { refuseUnstorable, storableKeys } from "./rows/unstorable.ts";
import { waitingChangesWrite } from "./rows/waiting-changes.ts";
import { findTables, legalTableName, mapTables } from "./schema/lookup.ts";
import { addCompanions, prepareTables } from "./schema/prepare.ts";
import { planRenames } from "./schema/renames.ts";
import { completeShadow, createShadow, dropShadow, shadowOf } from "./schema/shadow.ts";
import type { SharingStatements, TableChange } from "./schema/shared-views.ts";
import { fillViews } from "./schema/views.ts";
import { beginBatch, stampAll, withStamps } from "./stamps.ts";
import { tableKey } from "./target-table.ts";
import { UnitTransaction } from "./transaction.ts";

/** Stages all that a unit asks for. No table is touched until `transaction` commits it in one go. */
export class SqlUnit {
  /** What its steps do to the definitions of tables. */
  readonly changes: TableChange[] = [];
  readonly #pair: Pair;
  readonly #memoryBytes: number;
  readonly #store: PageStore;
  readonly #definitions: Statement[] = [];
  /** These are by feed id. */
  readonly #tables = new Map<string, MappedTable>();
  readonly #buffers: Record<RowPurpose, Map<string, RowBuffer>> = {
    shadow: new Map(),
    fill: new Map(),
    table: new Map(),
  };
  readonly #newShadows = new Map<string, Feed>();
  readonly #merges: Merge[] = [];
  readonly #loaded: Feed[] = [];
  readonly #gaps: { feed: Feed; reason: string; endsWithLoad: boolean; endsAt: string | undefined }[] = [];
  readonly #expiries: Expiry[] = [];
  readonly #unstamped: Feed[] = [];
  readonly #takenOver = new Set<string>();
  #takenBytes = 0;
  #storedBytes = 0;

  constructor(pair: Pair, memoryBytes: number, previous?: Promise<void>) {
    this.#pair = pair;
    this.#memoryBytes = memoryBytes;
    this.#store = new PageStore(pair, previous);
  }

  async prepare(feeds: Feed[], takeOver: boolean): Promise<TableFacts[]> {
    const prepared = await prepareTables(this.#pair, feeds, takeOver);
    for (const { mapped, statements, hasOthersRows, lacksStamps, isAltered } of prepared) {
      this.changes.push({ feed: mapped.feed, table: mapped.table, isAltered });
      if (lacksStamps) this.#unstamped.push(mapped.feed);
      this.#tables.set(mapped.feed.id, mapped);
      this.#definitions.push(...statements);
      if (!hasOthersRows) continue;
      this.recordGap(mapped.feed, "The table was taken over from another writer.");
      this.#takenOver.add(mapped.feed.id);
    }
    return prepared.map(({ mapped, isBlank, hadNewColumn }) => ({
      feedId: mapped.feed.id,
      isBlank,
      hadNewColumn,
      omitted: mapped.table.omitted,
    }));
  }

  async rename(renames: Rename[]): Promise<void> {
    const { statements, changes } = await planRenames(this.#pair, renames);
    this.#definitions.push(...statements);
    this.changes.push(...changes);
  }

  forget(feedId: string): void {
    this.#definitions.push(dropShadow(this.#pair, feedId));
    this.changes.push({ leaves: feedId });
  }

  async relatedFeeds(feeds: Feed[]): Promise<string[][]> {
    const tables = [...(await findTables(this.#pair, feeds, true))];
    await traceCascades(
      this.#pair,
      tables.map(([, table]) => table),
      this.#fedTables(feeds),
    );
    const groups = relatedGroups(tables, ([, table]) => table).filter((group) => group.length > 1);
    return groups.map((group) => group.map(([feed]) => feed.id));
  }

  async write(feedRows: FeedRows[]): Promise<void> {
    // Staging waits for nothing, so it would otherwise hold up the requests of a commit that is under way.
    await setImmediate();
    for (const rows of feedRows) {
      await refuseUnstorable(this.#pair.encoding, rows);
      const { feed, toTable, toShadow, fills } = rows;
      const purpose = fills && !feed.isLog ? "fill" : "table";
      if (toTable) await this.#take(this.#buffer(feed, purpose).add(rows));
      if (toShadow) await this.#take(this.#buffer(feed, "shadow").add(rows));
    }
  }

  beginLoads(loads: FeedLoad[]): void {
    for (const { feed } of loads.filter(({ shadow }) => shadow)) {
      this.#buffers.shadow.delete(feed.id);
      this.#newShadows.set(feed.id, feed);
    }
  }

  async endLoads(loads: EndedLoad[], asOf: Merge["asOf"]): Promise<void> {
    this.#loaded.push(...loads.flatMap(({ feed }) => (feed.isLog ? [] : feed)));
    for (const load of loads.filter(({ shadow }) => shadow)) {
      this.#merges.push({ load: { ...load, skipped: await storableKeys(this.#pair.encoding, load.skipped) }, asOf });
    }
  }

  recordGap(feed: Feed, reason: string, end: { endsWithLoad?: boolean; endsAt?: string } = {}): void {
    const { endsWithLoad = feed.loads && !feed.isLog, endsAt } = end;
    if (!modeOf(feed).keepsVersions || this.#takenOver.has(feed.id)) return;
    this.#gaps.push({ feed, reason, endsWithLoad, endsAt });
    if (feed.isLog) this.#buffer(feed, "table").addGap(reason);
  }

  expire(expiry: Expiry): void {
    this.#expiries.push(expiry);
  }

  async endStaging(): Promise<void> {
    for (const buffer of this.#allBuffers()) await this.#take(buffer.close());
  }

  /** For a unit that is staged: gives its tables as they now are, or as its `schema` steps will leave them. */
  async touchedTables(): Promise<TouchedTable[]> {
    const prepared = new Set(this.#tables.keys());
    await Promise.all([this.#mapTables(), this.#store.stored()]);
    const merged = new Set(this.#merges.map(({ load }) => load.feed.id));
    return [...this.#tables].map(([id, mapped]) => {
      const pages = this.#buffers.table.get(id)?.pages ?? [];
      const gainsRows = pages.length > 0 && !pages.some(({ hasDeletes }) => hasDeletes) && !merged.has(id);
      return { mapped, isPrepared: prepared.has(id), gainsRows };
    });
  }

  /** For a unit whose `touchedTables` have been found. `opening` holds the compare-and-set. */
  async transaction(
    opening: Statement[],
    watching: WatchStatements,
    sharing: SharingStatements,
    to: Bookmark,
    consent: Consent,
  ): Promise<UnitTransaction> {
    const pair = this.#pair;
    this.#addCompanions();
    const tables = [...this.#tables.values()].map(({ table }) => table);
    const isFed = await traceCascades(pair, tables, this.#fedTables(to.feeds));

    const writes = (purpose: RowPurpose) =>
      [...this.#buffers[purpose].values()].map((buffer) => {
        const mapped = this.#tableOf(buffer.feed);
        const write = pagesWrite(pair, buffer, purpose === "shadow" ? shadowOf(pair, mapped) : mapped);
        return guardOwnerRows(pair, write, { ...consent, isFed }, buffer.leaving);
      });
    const merges = this.#merges.map((merge) =>
      guardOwnerRows(pair, mergeWrite(pair, this.#tableOf(merge.load.feed), merge), { ...consent, isFed }),
    );
    const newShadows = [...this.#newShadows.values()].flatMap((feed) => [
      dropShadow(pair, feed.id),
      createShadow(pair, this.#tableOf(feed)),
    ]);
    const shadowed = [...this.#buffers.shadow.values(), ...this.#merges.map(({ load }) => load)];
    const completions = shadowed.flatMap(({ feed }) => completeShadow(pair, this.#tableOf(feed)));
    const waiting = this.#merges.flatMap(({ load: { feed } }) =>
      countsCopies(feed) ? waitingChangesWrite(pair, this.#tableOf(feed)) : [],
    );
    // A change carries every column, so it is at least as good as a fill of the same unit.
    const rounds: TableWrite[][] = [writes("shadow"), writes("fill"), writes("table"), waiting, merges];
    const loaded = this.#loaded.map((feed) => ({ feedId: feed.id, table: this.#tableOf(feed).table }));
    const plan = {
      opening: [
        ...opening,
        ...sharing.before,
        ...this.#definitions,
        ...sharing.after,
        ...watching.before,
        ...this.#stampStatements(),
        ...this.#gapStatements(to),
        ...newShadows,
        ...completions,
      ],
      groups: rounds.flatMap((round) => relatedGroups(round, ({ mapped }) => mapped.table)),
      closing: [
        ...this.#expiries.flatMap(({ feed, before }) => expire(pair, this.#tableOf(feed), before)),
        ...watching.after,
        ...this.#merges.map(({ load }) => dropShadow(pair, load.feed.id)),
        ...this.#store.clear(),
        ...(await fillViews(pair, loaded)),
      ],
    };
    return new UnitTransaction(pair, plan, new Constraints(pair.dialect, isFed));
  }

  abandon(): Promise<void> {
    return this.#store.abandon();
  }

  /** Counts the bytes that a buffer takes, and stores the pages whenever they outgrow the memory. */
  async #take(steps: Iterable<number>): Promise<void> {
    for (const bytes of steps) {
      this.#takenBytes += bytes;
      if (this.#takenBytes - this.#storedBytes <= this.#memoryBytes) continue;
      this.#storedBytes = this.#takenBytes;
      for (const buffer of this.#allBuffers()) buffer.endPage();
      await this.#store.store(this.#allBuffers().flatMap(({ pages }) => pages));
    }
  }

  #buffer(feed: Feed, purpose: RowPurpose): RowBuffer {
    const buffer = this.#buffers[purpose].get(feed.id) ?? new RowBuffer(this.#pair.dialect, feed, purpose);
    this.#buffers[purpose].set(feed.id, buffer);
    return buffer;
  }

  #allBuffers(): RowBuffer[] {
    return Object.values(this.#buffers).flatMap((buffers) => [...buffers.values()]);
  }

  async #mapTables(): Promise<void> {
    const feeds = [
      ...this.#allBuffers().map(({ feed }) => feed),
      ...this.#newShadows.values(),
      ...this.#loaded,
      ...[...this.#gaps, ...this.#expiries].map(({ feed }) => feed),
    ];
    const unmapped = new Map(feeds.filter(({ id }) => !this.#tables.has(id)).map((feed) => [feed.id, feed]));
    for (const mapped of await mapTables(this.#pair, [...unmapped.values()])) this.#tables.set(mapped.feed.id, mapped);
  }

  #gapStatements(to: Bookmark): Statement[] {
    const pair = this.#pair;
    const opened = this.#gaps.map(({ feed, reason, endsWithLoad, endsAt = to.at }) =>
      openGap(pair, this.#tableOf(feed), reason, endsWithLoad ? undefined : endsAt),
    );
    const closed = this.#merges
      .filter(({ load }) => modeOf(load.feed).keepsVersions && load.scope.kind === "all")
      .map(({ load, asOf }) => closeGaps(pair, this.#tableOf(load.feed), asOf.at));
    // The list is there from a history's or a trail's first day, so that a query can find it empty.
    const isPrepared =
      this.#definitions.length > 0 && [...this.#tables.values()].some(({ feed }) => modeOf(feed).keepsVersions);
    return isPrepared || opened.length + closed.length > 0 ? [...makeGaps(pair), ...opened, ...closed] : [];
  }

  #stampStatements(): Statement[] {
    if (![...this.#tables.values()].some(({ feed }) => feed.stamps)) return [];
    const prepares = this.#definitions.length > 0;
    return [...beginBatch(this.#pair, prepares), ...this.#unstamped.map((feed) => stampAll(this.#tableOf(feed)))];
  }

  #addCompanions(): void {
    for (const { feed, needs } of this.#allBuffers()) {
      const { mapped, statements } = addCompanions(this.#pair, this.#tableOf(feed), needs);
      this.#tables.set(feed.id, mapped);
      this.#definitions.push(...statements);
    }
  }

  #tableOf({ id }: Feed): MappedTable {
    const mapped = this.#tables.get(id);
    if (!mapped) throw new Error("Tables are mapped before they are written.");
    return withStamps(this.#pair, mapped);
  }

  /** Worked out only for a unit that meets a foreign key. */
  #fedTables(feeds: { id: string }[]): (table: TableName) => boolean {
    let fed: Set<string> | undefined;
    const keyOf = (table: TableName) => tableKey(legalTableName(this.#pair.dialect, table), foldCase);
    return (table) => {
      fed ??= new Set(feeds.flatMap(({ id }) => parseTableName(id) ?? []).map(keyOf));
      return fed.has(keyOf(table));
    };
  }
}
