import { judge } from "../../model/failure.ts";
import { ReplicationError } from "../../model/problems.ts";
import type { Comparison } from "./comparison.ts";
import type { TableResult } from "./results.ts";
import { HistoryRanges, type TrailCursor, TrailNumbers } from "./scans/continuity.ts";
import { firstHashCursor, type HashCursor, HashSweep } from "./scans/hash-sweep.ts";
import type { ScanCursor } from "./scans/scan.ts";
import type { Sides } from "./sides.ts";
import type { Stage, StageStep } from "./stage.ts";
import { Sweep, type SweepCursor } from "./sweep.ts";

/** The cursor of whichever stage a pass is in. */
export type PassCursor = SweepCursor & { hashes?: HashCursor; versions?: ScanCursor; trail?: TrailCursor };

/** The check of one table: its hashes or else its rows, and then its past, if it keeps one. */
export class Pass {
  readonly #sides: Sides;
  readonly #comparison: Comparison;
  readonly #result: TableResult;
  #stage: Stage | undefined;

  constructor(sides: Sides, comparison: Comparison, result: TableResult) {
    this.#sides = sides;
    this.#comparison = comparison;
    this.#result = result;
  }

  /** Absent once the pass is over. */
  get cursor(): PassCursor | undefined {
    return this.#stage?.cursor;
  }

  get canRest(): boolean {
    return this.#stage?.canRest ?? true;
  }

  close(): void {
    this.#stage?.close?.();
  }

  async begin(from: PassCursor | undefined): Promise<void> {
    const [sides, comparison] = [this.#sides, this.#comparison];
    const { pageRows } = sides.limits;
    if (comparison.feed.isLog) this.#stage = new TrailNumbers(comparison, pageRows, from?.trail);
    else if (from?.versions) this.#stage = new HistoryRanges(comparison, pageRows, from.versions);
    else if (from && !from.hashes) this.#stage = new Sweep(comparison, pageRows, from);
    else {
      const tables = await sides.hashedTables(comparison);
      if (typeof tables === "string") return this.#compareEveryRow(tables);
      const hashes = from?.hashes ?? firstHashCursor(tables, await sides.estimateRows(comparison.feed), pageRows);
      this.#stage = new HashSweep(comparison, tables, hashes, sides.limits, sides.context.clock);
    }
  }

  async step(): Promise<StageStep> {
    const stage = this.#stage;
    let step: StageStep = { suspects: [] };
    if (!stage) return step;
    try {
      step = await stage.step();
    } catch (error) {
      // A fault of the table itself comes up again in its rows, which are read with more care.
      const isRefusal = error instanceof ReplicationError && judge(error, 0).state !== "retrying";
      if (!(stage instanceof HashSweep && isRefusal)) throw error;
      this.#compareEveryRow(`a server would not hash it (${error.problem.code})`);
      return step;
    }
    this.#result.rows += step.compared ?? 0;
    if (!stage.done) return step;
    stage.close?.();
    const { feed } = this.#comparison;
    const hasComparedRows = stage instanceof HashSweep || stage instanceof Sweep;
    if (stage instanceof HashSweep && stage.differsWidely) this.#compareEveryRow("many of its hashes differ");
    else if (hasComparedRows && this.#comparison.keepsVersions && !feed.isLog)
      this.#stage = new HistoryRanges(this.#comparison, this.#sides.limits.pageRows);
    else this.#stage = undefined;
    return step;
  }

  #compareEveryRow(reason: string): void {
    this.#stage = new Sweep(this.#comparison, this.#sides.limits.pageRows);
    this.#result.rows = 0;
    this.#result.rowByRow = reason;
  }
}
