// Compares the mirror of a table with no key. The source cannot be asked for one row, so every look is a scan.

import { FollowedTable } from "../../capture/keyless/followed-table.ts";
import { rowIdsOf } from "../../feeds/keyless.ts";
import type { Key, Row } from "../../model/changes.ts";
import { copiesIn } from "../../model/keyless.ts";
import { toRow } from "../../model/lines.ts";
import { SpillMap } from "../../model/spill-map.ts";
import { copyColumns, copyValues } from "../../targets/sql/copies.ts";
import type { Comparison, Difference } from "./comparison.ts";
import { hasPassed, type Verdict } from "./recheck.ts";
import type { Sides } from "./sides.ts";

/** A row that changes during every scan is given this many. */
const ROUNDS = 3;
const MEMORY_BYTES = 16 * 2 ** 20;
const ID_BYTES = 300;

export interface CopiesListener {
  /** For the first scan: the source's rows that were read, and how many of them the filter admits. */
  onRows(scanned: number, compared: number): void;
  onVerdict(verdict: Verdict): void;
}

/** A difference is real if no change has touched its row since the target's position. The others are looked at again. */
export async function compareCopies(sides: Sides, comparison: Comparison, listener: CopiesListener): Promise<void> {
  const { feed, source } = comparison;
  const { idOf } = rowIdsOf(feed);
  /** By the id of each row that differs: whether it has changed since the target's position. */
  const isBusy = byId<boolean>();
  const differences = new SpillMap<Difference>({
    bytesOf: (difference) => ID_BYTES + 2 * JSON.stringify(difference).length,
    memoryBytes: MEMORY_BYTES,
  });
  const suspects = byId<true>();
  try {
    for (let round = 1; ; round++) {
      const progress = await sides.readProgress();
      const table = sides.requireComparable(progress, feed);
      const followed = new FollowedTable(sides.source, table, [...progress.layout.tables.values()], progress.position);
      const isWanted = (id: string) => round === 1 || suspects.get(id) === true;
      let count = 0;
      for await (const found of look(sides, comparison, followed, isWanted, round === 1 ? listener : undefined)) {
        for (const difference of found) {
          differences.set(count++, difference);
          isBusy.set(idIn(difference.key), false);
        }
      }
      if (count === 0) return;

      const commit = await sides.latestCommit();
      let isAnyBusy = false;
      for await (const changes of followed.changesThrough(commit)) {
        const rows = changes.flatMap(copiesIn).map(([row]) => row);
        for (const id of source.projectAll(rows).map(idOf)) {
          if (isBusy.get(id) === undefined) continue;
          isBusy.set(id, true);
          isAnyBusy = true;
        }
      }
      const passed = isAnyBusy && round < ROUNDS ? await sides.waitUntil(hasPassed(commit)) : undefined;
      // A table that has met a gap meanwhile stands still, and its differences say nothing.
      sides.requireComparable(passed ?? (await sides.readProgress()), feed);

      suspects.clear();
      for (const difference of differences.drain()) {
        const id = idIn(difference.key);
        const isCertain = !isBusy.get(id);
        if (isCertain || !passed) listener.onVerdict({ comparison, difference, isCertain });
        else suspects.set(id, true);
      }
      isBusy.clear();
      if (!passed) return;
    }
  } finally {
    for (const map of [isBusy, differences, suspects]) map.clear();
  }
}

/** Pairs each of the source's rows with one of the target's copies that has its ids, and compares their values. */
async function* look(
  sides: Sides,
  comparison: Comparison,
  followed: FollowedTable,
  isWanted: (id: string) => boolean,
  listener: CopiesListener | undefined,
): AsyncGenerator<Difference[]> {
  const { feed, mapped, source } = comparison;
  const { pageRows, signal } = sides.limits;
  const { idOf, restOf } = rowIdsOf(feed);
  const { id, copy, rest } = copyColumns(mapped);
  const target = comparison.target.keyedBy([id, copy, ...(rest ? [rest] : [])]);
  const unpaired = new CopyStacks();
  try {
    for (let keys = await target.keysAfter(undefined, pageRows); keys.length > 0; ) {
      signal?.throwIfAborted();
      for (const key of keys) if (isWanted(idIn(key))) unpaired.push(`${key[0]} ${key[2]}`, key.slice(0, 2));
      keys = await target.keysAfter(keys.at(-1), pageRows);
    }
    for await (const scanned of followed.scan()) {
      signal?.throwIfAborted();
      const paired: Row[] = [];
      const missing: Difference[] = [];
      for (const row of source.projectAll(scanned.map(toRow))) {
        const rowId = idOf(row);
        if (!isWanted(rowId)) continue;
        const key = unpaired.pop(`${rowId} ${restOf?.(row)}`);
        if (key) paired.push([...row, ...copyValues(feed, row, Number(key[1]))]);
        else missing.push(comparison.missingRow([rowId], row));
      }
      listener?.onRows(scanned.length, paired.length + missing.length);
      yield [...missing, ...(await comparison.compareRows(paired))];
    }
    for (const key of unpaired.drain()) yield [{ kind: "extra", key }];
  } finally {
    unpaired.clear();
  }
}

/** The keys of each row's copies, in bounded memory however many copies a row has. */
class CopyStacks {
  /** A stack's top is under its name, and the others under its name and their depth. */
  readonly #keys = byId<{ key: Key; depth: number }>();

  push(name: string, key: Key): void {
    const top = this.#keys.get(name);
    if (top) this.#keys.set(`${name} ${top.depth}`, top);
    this.#keys.set(name, { key, depth: top ? top.depth + 1 : 0 });
  }

  pop(name: string): Key | undefined {
    const top = this.#keys.take(name);
    const next = top?.depth ? this.#keys.take(`${name} ${top.depth - 1}`) : undefined;
    if (next) this.#keys.set(name, next);
    return top?.key;
  }

  *drain(): Generator<Key> {
    for (const { key } of this.#keys.drain()) yield key;
  }

  clear(): void {
    this.#keys.clear();
  }
}

function idIn([id]: Key): string {
  return id ?? "";
}

function byId<T>(): SpillMap<T> {
  return new SpillMap<T>({ bytesOf: () => ID_BYTES, memoryBytes: MEMORY_BYTES });
}
