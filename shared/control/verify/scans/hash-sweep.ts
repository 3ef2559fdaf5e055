import type { Key } from "../../../model/changes.ts";
import type { Clock } from "../../../model/environment.ts";
import type { Sql } from "../../../targets/sql/database.ts";
import type { Comparison } from "../comparison.ts";
import type { Limits } from "../sides.ts";
import type { Stage, StageStep } from "../stage.ts";
import type { HashedTable, HashedTables } from "./hashed-tables.ts";
import { nextRange, type ScanCursor } from "./scan.ts";

const ROWS_PER_BUCKET = 500;
const MOST_BUCKETS = 256;
/** Past this, reading every row is quicker than looking these buckets' rows up by key. */
const MOST_DIFFERING = 1 / 4;
/** A range grows while a step is quicker than this, and shrinks where it takes four times as long. */
const QUICK_STEP_MS = 500;
const MOST_PAGES_PER_RANGE = 20;
const MOST_PAGES_OF_KEYS = 4;

export interface HashCursor {
  /** With a numbered key, how many numbers in a row share a bucket. */
  width: number;
  /** For each bucket, the sum of the source's hashes less that of the target's. */
  balances: string[];
  /** Set once both sides are summed: the buckets that differ, whose rows are then compared. */
  differing?: number[];
  source: ScanCursor;
  target: ScanCursor;
  rangeRows: number;
}

export function firstHashCursor({ hasLargeValues }: HashedTables, rows: number, pageRows: number): HashCursor {
  const buckets = Math.min(Math.max(Math.floor(rows / ROWS_PER_BUCKET), 1), MOST_BUCKETS);
  return {
    width: Math.max(Math.ceil(rows / buckets), 1),
    balances: Array.from({ length: buckets }, () => "0"),
    source: {},
    target: {},
    rangeRows: hasLargeValues ? Math.ceil(pageRows / 5) : pageRows,
  };
}

/**
 * Each server sums the hashes of its rows in buckets, going through the table in its own order. Only the rows of
 * buckets whose sums differ are sent. A bucket is a range of a numbered key, so that the rows which are changing tend
 * to share a few. Any other key is ordered differently on each side, and its hash picks the bucket.
 */
export class HashSweep implements Stage {
  cursor: { hashes: HashCursor };
  readonly canRest = true;
  readonly #comparison: Comparison;
  readonly #tables: HashedTables;
  readonly #limits: Limits;
  readonly #clock: Clock;

  constructor(comparison: Comparison, tables: HashedTables, hashes: HashCursor, limits: Limits, clock: Clock) {
    this.#comparison = comparison;
    this.#tables = tables;
    this.cursor = { hashes };
    this.#limits = limits;
    this.#clock = clock;
  }

  get done(): boolean {
    const { source, target, differing } = this.cursor.hashes;
    return differing?.length === 0 || this.differsWidely || (source.done === true && target.done === true);
  }

  get differsWidely(): boolean {
    const { differing = [], balances } = this.cursor.hashes;
    return differing.length > balances.length * MOST_DIFFERING;
  }

  step(): Promise<StageStep> {
    const { differing } = this.cursor.hashes;
    return differing ? this.#compareRows(differing) : this.#sum();
  }

  async #sum(): Promise<StageStep> {
    const { hashes } = this.cursor;
    const began = this.#clock.now();
    const read = (side: "source" | "target") =>
      this.#readRanges(side, hashes.rangeRows, (table, rows) => {
        const hashed = `SELECT ${this.#bucket(table)} AS bucket, ${table.rowHash} AS row_hash ${rows}`;
        return `SELECT bucket, COUNT(*), ${table.hashing.sum("row_hash")} FROM (${hashed}) h GROUP BY bucket`;
      });
    const [source, target] = await Promise.all([read("source"), read("target")]);

    const balances = hashes.balances.map(BigInt);
    for (const [{ rows }, sign] of [[source, 1n] as const, [target, -1n] as const]) {
      for (const [bucket, , sum] of rows) {
        balances[Number(bucket)] = (balances[Number(bucket)] ?? 0n) + sign * BigInt(String(sum));
      }
    }
    const summed = { ...hashes, balances: balances.map(String), rangeRows: this.#resized(this.#clock.now() - began) };
    const differing = balances.flatMap((balance, bucket) => (balance === 0n ? [] : bucket));
    this.cursor = {
      hashes:
        source.cursor.done && target.cursor.done
          ? { ...summed, differing, source: {}, target: {} }
          : { ...summed, source: source.cursor, target: target.cursor },
    };
    const scanned = source.rows.reduce((total, [, count]) => total + Number(count), 0);
    return { scanned, compared: scanned, suspects: [] };
  }

  async #compareRows(buckets: number[]): Promise<StageStep> {
    const { hashes } = this.cursor;
    const comparison = this.#comparison;
    const rangeRows = Math.min(hashes.rangeRows, MOST_PAGES_OF_KEYS * this.#limits.pageRows);
    const read = async (side: "source" | "target") => {
      const { rows, cursor } = await this.#readRanges(
        side,
        rangeRows,
        (table, range) => `SELECT ${table.keyList} ${range} AND ${this.#bucket(table)} IN (${buckets.join(", ")})`,
      );
      return { keys: rows.map(this.#tables[side].readKey), cursor };
    };
    const [source, target] = await Promise.all([read("source"), read("target")]);

    const suspects: Key[] = [];
    for await (const rows of comparison.source.withKeys(source.keys)) {
      for (const { key } of await comparison.compareRows(rows)) suspects.push(key);
    }
    const seen = new Set(source.keys.map((key) => comparison.idOf(key)));
    const unseen = target.keys.filter((key) => !seen.has(comparison.idOf(key)));
    const extras = await comparison.absentAtSource(unseen.map((key) => comparison.normalKey(key)));
    this.cursor = { hashes: { ...hashes, source: source.cursor, target: target.cursor } };
    return { suspects: [...suspects, ...extras] };
  }

  async #readRanges(side: "source" | "target", size: number, select: (table: HashedTable, rows: string) => string) {
    const table = this.#tables[side];
    let cursor = this.cursor.hashes[side];
    const queries: Sql[] = [];
    while (!cursor.done && queries.length < this.#limits.rangesAtOnce) {
      const range = await nextRange(table, cursor, size);
      queries.push((bind) => select(table, `FROM ${table.table} t WHERE ${range.where(bind)}`));
      cursor = range.cursor;
    }
    return { rows: (await Promise.all(queries.map((sql) => table.query(sql)))).flat(), cursor };
  }

  #bucket({ number, keyHash }: HashedTable): string {
    const { width, balances } = this.cursor.hashes;
    const place = number ? `CAST(${number} AS bigint) / CAST(${width} AS bigint)` : keyHash;
    return `ABS(${place} % ${balances.length})`;
  }

  #resized(tookMs: number): number {
    const { rangeRows } = this.cursor.hashes;
    if (tookMs > 4 * QUICK_STEP_MS) return Math.ceil(rangeRows / 2);
    return tookMs < QUICK_STEP_MS ? Math.min(2 * rangeRows, MOST_PAGES_PER_RANGE * this.#limits.pageRows) : rangeRows;
  }
}
