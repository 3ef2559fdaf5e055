import { isDeepStrictEqual } from "node:util";
import type { Feed } from "../../feeds/feed.ts";
import type { Acceptance } from "../../model/acceptance.ts";
import { hasCode, type Problem } from "../../model/problems.ts";
import type { Remains } from "../../privacy/exposure.ts";
import type { Bookmark } from "../bookmark.ts";
import type { Search, SearchStep } from "../erase.ts";
import type { PurgeStep } from "../purge.ts";
import type {
  Expiry,
  ExposedFeed,
  Freshness,
  Holdings,
  Rename,
  StagedUnit,
  Step,
  TableFacts,
  TableLoss,
  TableSurvey,
  Target,
  Unit,
  Upgrade,
} from "../target.ts";
import { NO_ENTRY } from "../target.ts";
import { overtaken, type Pair, setUp, tablesChanged } from "./bookkeeping.ts";
import { Bookmarks, revisionOf } from "./bookmarks.ts";
import { hasFault } from "./database.ts";
import { eraseFromTables, findConstrained } from "./erasure/erase.ts";
import { makeViews, showFreshness } from "./freshness.ts";
import { findLosses } from "./proof/losses.ts";
import { TableWatch } from "./proof/table-watch.ts";
import { planPurge } from "./purge.ts";
import { findExpired } from "./retention.ts";
import { planRemovals } from "./schema/clear-values.ts";
import { buildIndexes } from "./schema/indexes.ts";
import { prepareTables } from "./schema/prepare.ts";
import { inspectRenames } from "./schema/renames.ts";
import { findUnshared, refuseConflicts, withSharing } from "./schema/shared-views.ts";
import { surveyTables } from "./schema/survey.ts";
import { describeUnfed, findUnfed } from "./schema/unfed.ts";
import { collationWarnings, findUpgrades, upgradeTables } from "./schema/upgrades.ts";
import { SqlUnit } from "./sql-unit.ts";

/** A database as a target. A unit is staged in memory or in pages, and committed in one request. */
export class SqlTarget implements Target {
  readonly maxUnitEntries = 16;
  readonly maxUnitBytes: number;
  readonly rollsBack = true;
  readonly #pair: Pair;
  readonly #bookmarks: Bookmarks;
  readonly #watch: TableWatch;
  readonly #memoryBytes: number;

  constructor(pair: Pair, memoryBytes: number) {
    this.#pair = pair;
    this.#bookmarks = new Bookmarks(pair);
    this.#watch = new TableWatch(pair);
    this.#memoryBytes = memoryBytes;
    // Storing pages costs the target half as much again, so only one large transaction should need it.
    this.maxUnitBytes = Math.max(memoryBytes / 4, 1);
  }

  inspect(): Promise<Holdings> {
    return this.#bookmarks.read();
  }

  async inspectTables(feeds: Feed[], takeOver: boolean): Promise<TableFacts[]> {
    const unit = new SqlUnit(this.#pair, this.#memoryBytes);
    const facts = await unit.prepare(feeds, takeOver);
    await refuseConflicts(this.#pair, unit.changes);
    return facts;
  }

  async mendSharedViews(feeds: Feed[], bookmark: Bookmark): Promise<void> {
    const changes = await findUnshared(this.#pair, feeds);
    if (changes.length === 0) return;
    const from = { status: "intact", bookmark } as const;
    try {
      await withSharing(this.#pair, changes, ({ before, after }) =>
        this.#pair.database.transact([this.#bookmarks.move(from, bookmark), ...before, ...after]),
      );
    } catch (error) {
      throw await this.#causeOf(
        hasFault(error, "count", "unique", "exists", "missing table") ? tablesChanged() : error,
        from,
      );
    }
  }

  async inspectContents(feeds: Feed[], bookmark: Bookmark): Promise<TableLoss[]> {
    const from = { status: "intact", bookmark } as const;
    try {
      const { losses, records } = await findLosses(this.#pair, feeds);
      if (records.length > 0) await this.#pair.database.transact([this.#bookmarks.move(from, bookmark), ...records]);
      // A rival's commit between two of the reads would look like a loss.
      if (losses.length > 0 && revisionOf(await this.inspect()) !== bookmark.revision) throw overtaken();
      return losses;
    } catch (error) {
      if (hasFault(error, "count")) throw overtaken();
      throw await this.#causeOf(hasFault(error, "missing table", "exists", "unique") ? tablesChanged() : error, from);
    }
  }

  surveyTables(feeds: Feed[]): Promise<TableSurvey[]> {
    return surveyTables(this.#pair, feeds);
  }

  inspectRenames(renames: Rename[]): Promise<Map<string, { views: string[] }>> {
    return inspectRenames(this.#pair, renames);
  }

  inspectRelations(feeds: Feed[]): Promise<string[][]> {
    return new SqlUnit(this.#pair, this.#memoryBytes).relatedFeeds(feeds);
  }

  async stage({ from, fromCommitted, steps, acceptances = [] }: Unit): Promise<StagedUnit> {
    const unit = new SqlUnit(this.#pair, this.#memoryBytes, fromCommitted);
    const fail = async (error: unknown): Promise<never> => {
      // Until then, the bookmark is not yet `from`, and that would look like a rival's doing.
      await fromCommitted;
      this.#watch.forget();
      await unit.abandon();
      throw await this.#causeOf(error, from);
    };
    const commit = async (to: Bookmark) => {
      const opening = [...(from.bookmark ? [] : setUp(this.#pair.dialect)), this.#bookmarks.move(from, to)];
      const watching = await this.#watch.statementsFor(await unit.touchedTables(), revisionOf(from));
      const consent = { from: from.bookmark, acceptances };
      await withSharing(this.#pair, unit.changes, async (sharing) =>
        (await unit.transaction(opening, watching, sharing, to, consent)).commit(),
      );
      watching.onCommitted(to.revision);
    };
    try {
      for await (const step of steps) await stageStep(unit, step, from.bookmark);
      await unit.endStaging();
    } catch (error) {
      await fail(error);
    }
    return { commit: (to) => commit(to).catch(fail) };
  }

  async removeClearValues(exposed: ExposedFeed[], bookmark: Bookmark): Promise<Map<string, Remains>> {
    const from = { status: "intact", bookmark } as const;
    try {
      const { statements, remains } = await planRemovals(this.#pair, exposed);
      // Moving the bookmark to where it is fences out a consumer that still has an earlier config's rules.
      if (statements.length > 0)
        await this.#pair.database.transact([this.#bookmarks.move(from, bookmark), ...statements]);
      return remains;
    } catch (error) {
      throw await this.#causeOf(error, from);
    }
  }

  findExpired(expiries: Expiry[]): Promise<Expiry[]> {
    return findExpired(this.#pair, expiries);
  }

  buildIndexes(feeds: Feed[]): Promise<Problem[]> {
    return buildIndexes(this.#pair, feeds);
  }

  async inspectUpgrades(feeds: Feed[]): Promise<Upgrade[]> {
    return (await findUpgrades(this.#pair, feeds)).map(({ upgrade }) => upgrade);
  }

  upgradeTables(feeds: Feed[], from: Bookmark, accepted: Acceptance[]) {
    return upgradeTables(this.#pair, feeds, from, accepted);
  }

  inspectAnswers(feeds: Feed[]): Promise<Problem[]> {
    return collationWarnings(this.#pair, feeds);
  }

  async *erase(search: Search, bookmark: Bookmark): AsyncGenerator<SearchStep> {
    const from = { status: "intact", bookmark } as const;
    // A table may lose its last row.
    this.#watch.forget();
    try {
      yield* eraseFromTables(this.#pair, search, this.#bookmarks.move(from, bookmark));
    } catch (error) {
      throw await this.#causeOf(error, from);
    }
  }

  inspectConstrained(feeds: Feed[]): Promise<string[]> {
    return findConstrained(this.#pair, feeds);
  }

  showFreshness(freshness: Freshness, bookmark: Bookmark): Promise<void> {
    return showFreshness(this.#pair, freshness, bookmark);
  }

  async inspectUnfed(bookmark: Bookmark): Promise<string[]> {
    return (await findUnfed(this.#pair, bookmark)).map(describeUnfed);
  }

  planPurge(exposed: ExposedFeed[], bookmark: Bookmark): Promise<PurgeStep[]> {
    return planPurge(this.#pair, bookmark, exposed);
  }

  /** Makes or evolves the feeds' tables and rolls back. It throws what a real start would. */
  async rehearse(feeds: Feed[]): Promise<void> {
    const prepared = feeds.length > 0 ? await prepareTables(this.#pair, feeds, false) : [];
    await this.#pair.database.rehearse([
      ...setUp(this.#pair.dialect),
      ...makeViews(this.#pair),
      ...prepared.flatMap((one) => one.statements),
    ]);
  }

  /** A unit that is out of date can fail in any way, and its failure says nothing about the target. */
  async #causeOf(error: unknown, from: Holdings): Promise<unknown> {
    if (hasCode(error, "overtaken") || hasCode(error, "unreachable")) return error;
    const now = await this.inspect().catch(() => from);
    const isSame = now.status === from.status && revisionOf(now) === revisionOf(from);
    return now.status === "empty" || isSame ? error : overtaken();
  }
}

async function stageStep(unit: SqlUnit, step: Step, from: Bookmark | undefined): Promise<void> {
  switch (step.kind) {
    case "rows":
      // A replay sends what is here already.
      return unit.write(step.rows.filter(({ entry }) => !from || entry > from.entry || entry === NO_ENTRY));
    case "schema":
      // Apply has chosen how to load these tables by what it was told of them.
      if (isDeepStrictEqual(await unit.prepare(step.feeds, step.takeOver), step.expected)) return;
      throw tablesChanged();
    case "rename":
      return unit.rename(step.renames);
    case "loads-begun":
      return unit.beginLoads(step.loads);
    case "loads-ended":
      return unit.endLoads(step.loads, step.asOf);
    case "gap":
      return unit.recordGap(step.feed, step.reason, { endsAt: step.endsAt });
    case "expire":
      return unit.expire(step);
    case "skip":
      return unit.recordGap(step.feed, "An operator skipped a row that the table refused.", { endsWithLoad: false });
    case "forget":
      return unit.forget(step.feedId);
  }
}
