import pRetry from "p-retry";
import { stateOf } from "../../apply/feed-state.ts";
import { type Layout, readLayout } from "../../apply/layout.ts";
import { sameData } from "../../capture/catalog.ts";
import { silenceMs } from "../../capture/rests.ts";
import type { SourceConfig, SqlTargetConfig } from "../../config/config.ts";
import type { Feed, PlanFeeds } from "../../feeds/feed.ts";
import { planFeeds } from "../../feeds/plan.ts";
import type { Journal } from "../../journal/journal.ts";
import { judge } from "../../model/failure.ts";
import { ReplicationError } from "../../model/problems.ts";
import type { Column } from "../../model/tables.ts";
import { type Hasher, hasherOf } from "../../privacy/hashing.ts";
import { openSource, sourceDatabase } from "../../source/open-source.ts";
import type { Position, Source } from "../../source/source.ts";
import type { Database } from "../../sqlserver/database.ts";
import { hasUtf8 } from "../../sqlserver/row-hashes.ts";
import { type Checkpoint, type Controls, isPaused, noControls, type Report } from "../../state/state.ts";
import type { Bookmark } from "../../targets/bookmark.ts";
import { openConfigured } from "../../targets/sql/open-sql-target.ts";
import { mapTables } from "../../targets/sql/schema/lookup.ts";
import type { ControlContext } from "../operations/context.ts";
import { Comparison } from "./comparison.ts";
import { type HashedTables, hashedTables } from "./scans/hashed-tables.ts";
import { SourceRows } from "./source-rows.ts";

export interface Limits {
  pageRows: number;
  /** How many ranges of a table each server hashes side by side. */
  rangesAtOnce: number;
  /** How long to wait for the source's capture job, and for the target to pass a row. */
  waitMs: number;
  signal?: AbortSignal;
}

export const DEFAULT_LIMITS: Limits = { pageRows: 5_000, rangesAtOnce: 1, waitMs: 6 * 60_000 };

/** Where a target stands in its source's stream. */
export interface TargetProgress {
  checkpoint: Checkpoint;
  controls: Controls;
  report: Report | undefined;
  bookmark: Bookmark;
  journal: Journal;
  layout: Layout;
  /** The target has all changes up to this. */
  position: Position;
}

const FIRST_POLL_MS = 50;
const SLOWEST_POLL_MS = 1_000;

/** A source and a SQL target, on connections of their own, so that replication never waits for a check. */
export class Sides {
  readonly context: ControlContext;
  readonly limits: Limits;
  readonly sourceName: string;
  readonly targetName: string;
  readonly source: Source;
  /** The time that has gone on waiting for replication, which costs the servers next to nothing. */
  waitedMs = 0;
  readonly #sourceDatabase: Database;
  #hasUtf8: boolean | undefined;
  #sizes: Map<string, number> | undefined;
  readonly #target: ReturnType<typeof openConfigured>;
  readonly #keepsOffsets: boolean;
  readonly #plan: PlanFeeds;
  readonly #hasher: Hasher | undefined;

  constructor(context: ControlContext, source: SourceConfig, target: SqlTargetConfig, limits: Limits) {
    const { settings } = context;
    const { sql } = target.capabilities;
    this.context = context;
    this.limits = limits;
    this.sourceName = source.name;
    this.targetName = target.name;
    this.#sourceDatabase = sourceDatabase(source, settings);
    this.source = openSource(source, settings, this.#sourceDatabase);
    this.#target = openConfigured(target, sql, settings);
    this.#keepsOffsets = sql === "sqlserver";
    this.#hasher = hasherOf(source, settings);
    this.#plan = planFeeds(target, source, () => this.#hasher);
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.source.disconnect(), this.#target.close()]);
  }

  async readProgress(): Promise<TargetProgress> {
    const stored = await this.context.state.read(this.sourceName);
    const checkpoint = stored.checkpoint?.value;
    const { status, bookmark } = await this.#target.forSource(this.sourceName).inspect();
    if (!checkpoint?.head || bookmark?.journal !== checkpoint.journal) {
      throw notReady(
        status !== "empty" ? "Another deployment feeds the target." : "Nothing has been replicated to the target yet.",
        "Choose the deployment that feeds it with --env or --local, or start Tailrace and let the first load end.",
      );
    }
    const journal = this.context.openJournal(this.sourceName, bookmark.journal);
    const { header, state } = checkpoint.head;
    return {
      checkpoint,
      controls: stored.controls?.value ?? noControls,
      report: stored.reports.get(this.targetName)?.value,
      bookmark,
      journal,
      layout: await readLayout(journal, bookmark.catalog, header.catalog, this.#plan),
      // While the source is idle, the position moves on in the checkpoint alone.
      position: header.id === bookmark.entryId ? state.position : { commit: bookmark.commit, at: bookmark.at },
    };
  }

  /** Throws why the feed's table cannot be expected to match the source now, if it cannot. */
  requireComparable({ checkpoint, bookmark, layout }: TargetProgress, feed: Feed) {
    const table = layout.tables.get(feed.from.id);
    const restored = checkpoint.failure?.problem.code === "source_restored" ? checkpoint.failure.problem : undefined;
    const problem = restored ?? table?.problem;
    if (problem) throw new ReplicationError(problem.code, problem);
    const stored = bookmark.feeds.find(({ id }) => id === feed.id);
    const state = stored && stateOf(stored);
    if (state?.name === "paused") throw notReady("The table is paused.", "Run `tailrace resume`, which reloads it.");
    if (!table || stored?.fingerprint !== feed.fingerprint || feed.conceal) {
      throw notReady("The target does not have the table as this config maps it.", "Deploy the config, or run it.");
    }
    if (state?.name !== "live" || state.load?.scope.kind === "columns") throw notReady("It is loading.");
    if (!sameData(table.table, feed.from)) throw notReady("Its columns changed while it was compared.");
    return table;
  }

  async compare(progress: TargetProgress, feed: Feed): Promise<Comparison> {
    const table = this.requireComparable(progress, feed);
    const keyIdOf = (column?: Column) => column?.hashedWith?.split(" ")[0];
    const hashed = feed.columns.find(({ source }) => source.hashedWith)?.source;
    if (hashed && keyIdOf(hashed) !== keyIdOf(this.#hasher?.column(hashed))) {
      throw notReady(`${hashed.name} was hashed with another key.`, "Use the deployment's hash key, as --env does.");
    }
    const pair = this.#target.pairFor(this.sourceName);
    const [mapped] = await mapTables(pair, [feed]);
    if (!mapped) throw new TypeError("A feed is mapped or refused.");
    const reading = { source: this.source, table, notBefore: progress.position, pageRows: this.limits.pageRows };
    return new Comparison(pair, mapped, new SourceRows(reading, feed), this.#keepsOffsets);
  }

  /** Both sides as their servers can hash them, or why they cannot. */
  async hashedTables(comparison: Comparison): Promise<HashedTables | string> {
    const present = await this.source.describe(comparison.source.table);
    this.#hasUtf8 ??= await hasUtf8(this.#sourceDatabase);
    return hashedTables(comparison, present, this.#sourceDatabase, this.#hasUtf8);
  }

  /** From the source's catalog. */
  async estimateRows({ from }: Feed): Promise<number> {
    this.#sizes ??= await this.source.estimateRows([...(await this.readProgress()).layout.tables.values()]);
    return this.#sizes.get(from.id) ?? 0;
  }

  /** A commit at or after all that has been committed so far. It needs SQL Server's capture job, and not Tailrace's. */
  async latestCommit(): Promise<string> {
    const fence = await this.source.takeFence();
    for await (const _ of this.#polls()) {
      const commit = await this.source.resolveFence(fence);
      if (commit !== undefined) return commit;
    }
    const cure = "Check that it runs with `tailrace doctor`, or allow more time with --wait.";
    throw notReady("SQL Server's capture job has not caught up, so a change under way cannot be ruled out.", cure);
  }

  /** Gives the progress report once it is as wanted. It does not wait for a replication that is not moving. */
  async waitUntil(isReached: (progress: TargetProgress) => boolean): Promise<TargetProgress | undefined> {
    const { config, clock } = this.context;
    for await (const _ of this.#polls()) {
      const progress = await this.readProgress();
      if (isReached(progress)) return progress;
      const { checkpoint, report, controls } = progress;
      const isBlocked = [checkpoint, report].some(
        (row) => row?.failure?.state === "blocked" && row.controls >= controls.revision,
      );
      if (isBlocked || isPaused(controls) || isPaused(controls, this.targetName)) break;
      if (clock.now() - Math.max(checkpoint.tickedAt, report?.at ?? 0) > silenceMs(config)) break;
    }
    return undefined;
  }

  async *#polls(): AsyncGenerator<void> {
    const { clock } = this.context;
    const end = clock.now() + this.limits.waitMs;
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(1.5 * pause, SLOWEST_POLL_MS)) {
      yield;
      if (clock.now() >= end) return;
      await clock.sleep(pause, this.limits.signal);
      this.waitedMs += pause;
      this.limits.signal?.throwIfAborted();
    }
  }
}

function notReady(message: string, cure = "Verify it again once `tailrace status` shows it as live.") {
  return new ReplicationError("not_comparable", { message, cure });
}

/** Tries again after a fault that passes by itself, such as a writer's lock. */
export function patiently<T>(work: () => Promise<T>): Promise<T> {
  return pRetry(work, {
    retries: 4,
    minTimeout: 250,
    shouldRetry: ({ error }) => judge(error, 0).state === "retrying",
  });
}
