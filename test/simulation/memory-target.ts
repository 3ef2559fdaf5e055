import assert from "node:assert/strict";
import type { Feed } from "../../shared/feeds/feed.ts";
import { countsCopies } from "../../shared/feeds/keyless.ts";
import type { Row } from "../../shared/model/changes.ts";
import type { Bookmark } from "../../shared/targets/bookmark.ts";
import type {
  EndedLoad,
  FeedChange,
  FeedLoad,
  FeedRows,
  Target,
  Step as UnitStep,
} from "../../shared/targets/target.ts";
import type { Constraints } from "./configs.ts";
import { type Destination, type NamedRow, rowOf, type TableContents } from "./destination.ts";
import { checkTrails } from "./invariants.ts";
import { present } from "./present.ts";
import { stored } from "./storage.ts";
import { overtaken, type Step, unreachable, type Worker } from "./worker.ts";
import type { World } from "./world.ts";

type Table = TableContents & { shadow?: Map<string, NamedRow>; waiting?: FeedChange[] };

/** A SQL database as apply sees it. A commit replaces `data` whole, so a backup is a reference to it. */
export class MemoryTarget implements Destination {
  readonly name: string;
  down = false;
  data = { bookmark: undefined as Bookmark | undefined, tables: new Map<string, Table>() };
  #world: World;
  #foreignKeys: Constraints["foreignKeys"];
  #uniques: Constraints["uniques"];
  #maxUnitEntries: number;
  #maxUnitBytes: number;

  constructor(world: World, name: string, { foreignKeys = [], uniques = [] }: Partial<Constraints> = {}) {
    this.#world = world;
    this.name = name;
    this.#foreignKeys = foreignKeys;
    this.#uniques = uniques;
    this.#maxUnitEntries = world.random.pick([1, 3, 64]);
    this.#maxUnitBytes = world.random.pick([60, 1_000_000]);
  }

  targetFor(worker: Worker): Target {
    const step: Step = (label, effect) =>
      worker.step(label, () => {
        if (this.down) throw unreachable(this.name);
        return effect();
      });
    return {
      maxUnitEntries: this.#maxUnitEntries,
      maxUnitBytes: this.#maxUnitBytes,
      rollsBack: true,
      inspect: () =>
        step("reads the bookmark", () => {
          const { bookmark } = this.data;
          return bookmark ? { status: "intact" as const, bookmark } : { status: "empty" as const };
        }),
      inspectTables: (feeds) =>
        step("inspects tables", () =>
          feeds.map(({ id }) => {
            const isBlank = !this.data.tables.get(id)?.rows.size && !this.#isConstrained(id);
            return { feedId: id, isBlank, hadNewColumn: false };
          }),
        ),
      inspectRelations: async (feeds) => {
        const isFed = (id: string) => feeds.some((feed) => feed.id === id);
        return this.#foreignKeys.map(({ child, parent }) => [child, parent]).filter((group) => group.every(isFed));
      },
      // Steps are staged, and land on whatever the tables hold at the commit: only the compare-and-set is between a
      // stale consumer and the data.
      stage: async ({ from, steps }) => {
        const staged: UnitStep[] = [];
        for await (const one of steps) {
          if (one.kind === "rows") await step("stages rows", () => {});
          staged.push(one);
        }
        const commit = (bookmark: Bookmark) =>
          step(`commits entry ${bookmark.entry}`, () => {
            if (this.data.bookmark?.revision !== from.bookmark?.revision) throw overtaken("The bookmark");
            const tables = new Tables(this.data.tables);
            for (const one of staged) tables.apply(one);
            this.data = { bookmark: stored(bookmark), tables: tables.all };
            this.#checkConstraints();
            this.#world.onCommit(this);
          });
        return { commit };
      },
    };
  }

  checkAtEnd() {
    checkTrails(this.#world, this, { toTheEnd: true });
  }

  backUp() {
    const { data } = this;
    const restoreTarget = () => {
      checkTrails(this.#world, this, { toTheEnd: false });
      this.data = data;
    };
    return restoreTarget;
  }

  #isConstrained(id: string) {
    return (
      this.#uniques.some(({ table }) => table === id) ||
      this.#foreignKeys.some((key) => [key.child, key.parent].includes(id))
    );
  }

  #checkConstraints() {
    const rows = (id: string) => [...(this.data.tables.get(id)?.rows.values() ?? [])];
    for (const { table, column } of this.#uniques) {
      const values = rows(table).map((row) => row[column]);
      assert.equal(new Set(values).size, values.length, `${this.name}: ${table}.${column} is not unique`);
    }
    for (const { child, column, parent } of this.#foreignKeys) {
      const parents = new Set(rows(parent).map((row) => row.id));
      for (const row of rows(child))
        assert.ok(parents.has(row[column]), `${this.name}: ${child} ${row.id} has no parent`);
    }
  }
}

/** The tables within one commit, each copied when it is first changed. */
class Tables {
  readonly all: Map<string, Table>;
  #copied = new Set<string>();

  constructor(tables: Map<string, Table>) {
    this.all = new Map(tables);
  }

  apply(step: UnitStep) {
    if (step.kind === "rows") for (const rows of step.rows) this.write(rows);
    else if (step.kind === "schema") for (const feed of step.feeds) this.prepare(feed);
    else if (step.kind === "loads-begun") for (const load of step.loads) this.beginLoad(load);
    else if (step.kind === "loads-ended") for (const load of step.loads) this.endLoad(load);
    else if (step.kind === "gap") this.edit(step.feed.id).trail.push({ op: "gap" });
    else if (step.kind === "forget") this.edit(step.feedId).shadow = undefined;
  }

  edit(id: string) {
    if (!this.#copied.has(id)) {
      const { feed, rows, shadow, trail, waiting } = present(this.all.get(id));
      this.all.set(id, { feed, waiting, rows: new Map(rows), shadow: shadow && new Map(shadow), trail: [...trail] });
      this.#copied.add(id);
    }
    return present(this.all.get(id));
  }

  prepare(feed: Feed) {
    if (!this.all.has(feed.id)) this.all.set(feed.id, { feed, rows: new Map(), trail: [] });
    this.edit(feed.id).feed = feed;
  }

  write({ feed, changes, toTable, toShadow, fills }: FeedRows) {
    const table = this.edit(feed.id);
    for (const change of changes) {
      if (feed.isLog && !feed.net && change.op === "update") assert.ok(change.before, `${feed.id} lacks old values`);
      if (feed.isLog) table.trail.push({ ...change, row: rowOf(feed, change.row) });
      else if (toTable) applyChange(feed, table.rows, change, fills);
      if (toShadow && countsCopies(feed) && change.op !== "load") table.waiting = [...(table.waiting ?? []), change];
      else if (toShadow) applyChange(feed, present(table.shadow), change);
    }
  }

  beginLoad({ feed, shadow }: FeedLoad) {
    if (shadow) Object.assign(this.edit(feed.id), { shadow: new Map(), waiting: [] });
  }

  endLoad({ feed, scope, shadow }: EndedLoad) {
    if (!shadow) return;
    const table = this.edit(feed.id);
    const loaded = present(table.shadow);
    for (const change of table.waiting ?? []) applyChange(feed, loaded, change);
    const keys = scope.kind === "keys" ? scope.keys.map(String) : [...table.rows.keys(), ...loaded.keys()];
    for (const key of keys) {
      const row = loaded.get(key);
      if (row) table.rows.set(key, row);
      else table.rows.delete(key);
    }
    table.shadow = undefined;
  }
}

function countCopy(feed: Feed, rows: Map<string, NamedRow>, row: Row, by: 1 | -1) {
  const keyOf = (copy: number) => `${row} #${copy}`;
  let copies = 0;
  while (rows.has(keyOf(copies + 1))) copies++;
  if (by > 0) rows.set(keyOf(copies + 1), rowOf(feed, row));
  else rows.delete(keyOf(copies));
}

function applyChange(feed: Feed, rows: Map<string, NamedRow>, { op, row, before }: FeedChange, fills: number[] = []) {
  if (countsCopies(feed)) {
    if (before) countCopy(feed, rows, before, -1);
    return countCopy(feed, rows, row, op === "delete" ? -1 : 1);
  }
  const keyOf = (values: Row) => String(feed.key.map((index) => values[index]));
  const key = keyOf(row);
  if (before && keyOf(before) !== key) rows.delete(keyOf(before));
  if (op === "delete") rows.delete(key);
  else if (op !== "fill") rows.set(key, { ...rows.get(key), ...rowOf(feed, row) });
  else if (rows.has(key)) {
    rows.set(key, {
      ...rows.get(key),
      ...Object.fromEntries(fills.map((i) => [present(feed.columns[i]).name, row[i]])),
    });
  }
}
