import type { Feed } from "../../../feeds/feed.ts";
import { countsCopies, keyOrId } from "../../../feeds/keyless.ts";
import { type Row, rowBytes, type Value } from "../../../model/changes.ts";
import { UnorderedKeyShifts } from "../../../model/key-shifts.ts";
import { altersAny, valuesOf } from "../../../model/lazy-change.ts";
import { followedBy, type Line, valueAt } from "../../../model/lines.ts";
import { INTEGERS } from "../../../model/sql-types.ts";
import type { FeedChange, FeedRows } from "../../target.ts";
import { rowIdField, stagedCopies } from "../copies.ts";
import type { CompanionNeed, Dialect, PageFormat } from "../dialect.ts";
import type { Field } from "../mapped-table.ts";
import { modeOf } from "../modes/index.ts";
import { mirror } from "../modes/mirror.ts";
import type { Mode } from "../modes/mode.ts";
import { fieldsOf } from "../schema/map-table.ts";
import { DELETE, UPSERT } from "../sql-text.ts";
import type { RowPage } from "./pages.ts";

/** Rows are written to a feed's table or to its shadow, or they fill in new columns of the table's rows. */
export type RowPurpose = "table" | "shadow" | "fill";

/** A Map finds a small number in a third of the time of a text that has been cut from a line. */
type Identity = Value | number;

const ROW_OVERHEAD = 40;
/** A page of so many rows is worth a statement of its own. */
const MANY_ROWS = 1_000;

/** A change whose row waits in `UnorderedKeyShifts`, with the journal entry that it came from. */
interface ShiftedRow {
  key: Value;
  change: FeedChange;
  entry: number;
}

/**
 * Gathers a unit's rows for one feed and purpose, as text in the dialect's page format. Rows are numbered from 1 in
 * source order. Within a page, a row replaces an earlier one with the same identity, which the mode defines.
 */
export class RowBuffer {
  readonly feed: Feed;
  readonly purpose: RowPurpose;
  /** What each row has a value for. */
  readonly fields: Field[];
  /** Set for a log with no key. Its last field is then the row's id, which is not stored, but names a refused row. */
  readonly namesRowsById: boolean;
  readonly pages: RowPage[] = [];
  readonly needs: CompanionNeed[] = [];
  /** The numbers of the deletes whose rows have only left the filter. */
  readonly leaving: number[] = [];
  /** For a fill: the columns to set, by index. */
  fills: number[] = [];
  count = 0;
  readonly #dialect: Dialect;
  readonly #mode: Mode;
  readonly #write: ReturnType<PageFormat["writer"]>;
  readonly #hasSent: boolean;
  readonly #hasIntegerKey: boolean;
  readonly #variantIndexes: number[];
  readonly #variants = new Map<string, string>();
  readonly #entries: { entry: number; first: number }[] = [];
  readonly #shifts: UnorderedKeyShifts<ShiftedRow>;
  /** The source transaction whose rows wait in `#shifts`, if any do. */
  #shiftsCommit: string | undefined;
  /** The open page's rows, by identity. As text, a row takes a third of the memory of its cells. */
  #rows = new Map<Identity, string>();
  #hasDeletes = false;
  /** Not a number once the open page has a row that is not new. */
  #lowestNewKey = Number.POSITIVE_INFINITY;
  #highestNewKey = Number.NEGATIVE_INFINITY;
  #hasOnlyUpdates = true;

  constructor(dialect: Dialect, feed: Feed, purpose: RowPurpose) {
    this.#dialect = dialect;
    this.feed = feed;
    this.purpose = purpose;
    this.#mode = purpose === "table" ? modeOf(feed) : mirror;
    this.#shifts = new UnorderedKeyShifts(
      { valuesOf: ({ change }) => change.row, tableOf: () => feed.id },
      ({ key, change, entry }) => this.#keep(change, entry, key, UPSERT, change.row),
    );
    const { data, sent } = fieldsOf(dialect, feed);
    this.namesRowsById = feed.isLog && feed.key.length === 0;
    this.fields = purpose === "table" ? [...data, ...sent, ...(this.namesRowsById ? [rowIdField()] : [])] : data;
    this.#hasSent = this.fields.length > data.length;
    this.#write = dialect.pages.writer(this.fields, this.needs);
    const [key, another] = data.filter(({ isKey }) => isKey);
    this.#hasIntegerKey = key !== undefined && !another && INTEGERS.includes(key.source.type.name);
    this.#variantIndexes = data.flatMap(({ source }, index) => (source.type.name === "sql_variant" ? [index] : []));
  }

  /** A value of each base type that the `sql_variant` columns hold. */
  get samples(): Value[] {
    return [...this.#variants.values()];
  }

  /** Yields the bytes that the rows take, roughly. After each figure the caller may `endPage`, to make room. */
  *add({ changes, entry, fills }: FeedRows): Generator<number> {
    this.fills = fills ?? this.fills;
    // A load's entry has one range of keys, which a database can insert faster if no other range shares its page.
    const startsRange = changes[0]?.op === "load" && entry !== this.#entries.at(-1)?.entry;
    if (startsRange && this.#dialect.capabilities.upsert && this.#newKeys() && this.#rows.size > MANY_ROWS)
      this.endPage();
    let bytes = 0;
    for (const change of changes) {
      if ((this.#shiftsCommit ?? change.commit) !== change.commit) yield* this.#finishShifts();
      bytes += ROW_OVERHEAD + this.#addChange(change, entry);
    }
    yield bytes;
  }

  /** Only a log records a gap. */
  addGap(reason: string): void {
    if (!this.#mode.isLog) return;
    this.#put(String(this.count), UPSERT, [
      ...this.#mode.gapRow(this.feed, reason),
      ...(this.namesRowsById ? [null] : []),
    ]);
  }

  /** The journal entry that the row of this number came from. */
  entryOf(n: number): number | undefined {
    return this.#entries.findLast(({ first }) => first <= n)?.entry;
  }

  /** For the end of the unit. It yields bytes as `add` does. */
  *close(): Generator<number> {
    yield* this.#finishShifts();
    this.endPage();
  }

  endPage(): void {
    if (this.#rows.size === 0) return;
    this.pages.push({
      content: { text: this.#dialect.pages.join([...this.#rows.values()]) },
      last: this.count,
      gathered: this.count - (this.pages.at(-1)?.last ?? 0),
      hasDeletes: this.#hasDeletes,
      newKeys: this.#newKeys(),
      updates: this.#hasOnlyUpdates && !this.#hasDeletes ? this.#rows.size : undefined,
    });
    this.#rows = new Map();
    this.#hasDeletes = false;
    this.#lowestNewKey = Number.POSITIVE_INFINITY;
    this.#highestNewKey = Number.NEGATIVE_INFINITY;
    this.#hasOnlyUpdates = true;
  }

  #newKeys(): RowPage["newKeys"] {
    const keys: RowPage["newKeys"] = [this.#lowestNewKey, this.#highestNewKey];
    return keys.every(Number.isSafeInteger) ? keys : undefined;
  }

  #addChange(change: FeedChange, entry: number): number {
    if (this.#mode.isLog) {
      const cells = this.#mode.changeRow(this.#dialect, this.feed, change);
      if (this.namesRowsById) cells.push(...keyOrId(this.feed, change.row));
      this.#noteEntry(entry);
      this.#put(String(this.count), UPSERT, cells);
      return rowBytes(cells);
    }
    if (countsCopies(this.feed)) return this.#addCopies(change, entry);

    const { op } = change;
    const row = valuesOf(change);
    const key = this.#keyOf(row);
    const before = altersAny(change, this.feed.key) ? change.before : undefined;
    const oldKey = before ? this.#keyOf(before) : key;
    if ((op === "delete" || oldKey !== key) && !this.#shifts.depart(oldKey, () => oldValues(change))) {
      this.#keep(change, entry, oldKey, DELETE, this.#keyAlone(before ?? row));
    }
    if (oldKey !== key || change.isMove) {
      this.#shifts.arrive(key, { key, change: { ...change, row: change.row, before: undefined }, entry });
      this.#shiftsCommit = change.commit;
    } else if (op !== "delete") {
      this.#shifts.release(key);
      this.#keep(change, entry, key, UPSERT, row);
    }
    return rowBytes(row);
  }

  /** Each counts, so none replaces another. */
  #addCopies(change: FeedChange, entry: number): number {
    let bytes = 0;
    for (const [op, values] of stagedCopies(this.feed, change, entry, this.purpose === "shadow")) {
      this.#keep(change, entry, String(this.count), op, values);
      bytes += rowBytes(values);
    }
    return bytes;
  }

  #finishShifts(): Generator<number> {
    this.#shiftsCommit = undefined;
    return this.#shifts.finish();
  }

  #keep(change: FeedChange, entry: number, key: Value, op: number, values: Row | Line): void {
    const mode = this.#mode;
    if (mode.isLog) throw new TypeError("A log keeps no rows by key.");
    const number = this.#hasIntegerKey ? Number(key ?? Number.NaN) : Number.NaN;
    const newKey = op === UPSERT && (change.op === "insert" || change.op === "load") ? number : Number.NaN;
    this.#lowestNewKey = Math.min(this.#lowestNewKey, newKey);
    this.#highestNewKey = Math.max(this.#highestNewKey, newKey);
    this.#hasOnlyUpdates &&= change.op === "update";
    this.#noteEntry(entry);
    const quickKey = Number.isSafeInteger(number) ? number : key;
    const identity =
      mode.identity === "key" ? quickKey : `${mode.identity === "key and op" ? op : change.commit} ${key}`;
    if (change.leavesFilter) this.leaving.push(this.count + 1);
    this.#put(identity, op, this.#hasSent ? followedBy(values, mode.sentValues(op, change)) : values);
  }

  /** Notes that the next row comes from this journal entry. */
  #noteEntry(entry: number): void {
    if (this.#entries.at(-1)?.entry !== entry) this.#entries.push({ entry, first: this.count + 1 });
  }

  #put(identity: Identity, op: number, values: Row | Line): void {
    for (const index of this.#variantIndexes) {
      const value = valueAt(values, index);
      if (value) this.#variants.set(value.slice(0, value.indexOf(":")), value);
    }
    this.#rows.set(identity, this.#write(++this.count, op, values));
    this.#hasDeletes ||= op === DELETE;
  }

  #keyOf(row: Row | Line): Value {
    const { key } = this.feed;
    return key.length === 1 ? valueAt(row, key[0] ?? 0) : JSON.stringify(key.map((index) => valueAt(row, index)));
  }

  /** A deleted row's other values may not have been recorded, and no mode needs them. */
  #keyAlone(row: Row | Line): Row {
    const alone: Row = new Array(this.feed.columns.length).fill(null);
    for (const index of this.feed.key) alone[index] = valueAt(row, index);
    return alone;
  }
}

/** The values that a row had before a change, with `undefined` for those that are not known. */
function oldValues({ row, before = row, changed, unrecorded }: FeedChange): (Value | undefined)[] {
  return before.map((value, i) => {
    if (!unrecorded?.includes(i)) return value;
    return changed?.includes(i) === false ? row[i] : undefined;
  });
}
