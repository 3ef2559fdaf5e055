import { without } from "../../model/mutations.ts";
import { moved } from "../problems.ts";
import { laterOf, NO_COMMIT } from "../server.ts";
import type { BoundInstance } from "./bindings.ts";
import {
  type CdcServer,
  type ChangeOrder,
  type ChangeRow,
  type ChangeRows,
  OPERATION,
  requireReached,
} from "./cdc-server.ts";
import { type CdcChange, keyShownByMask, sparedColumns } from "./images.ts";

/** What the readers of one merge share. */
export interface MergeState {
  server: CdcServer;
  through: string;
  dropsOldValues: true | undefined;
  /** The size of a page if every reader is busy, and the size that a busy reader's can grow to. */
  shareBytes: number;
  pageBytes: number;
  /** The memory that all pages may take, and that they do take. */
  maxBytes: number;
  heldBytes: number;
  readsUnderWay: number;
  /** Changes take several times the memory of a page's rows, so each reader makes only this many at a time. */
  rowsAtATime: number;
}

interface HeldPage {
  rows: ChangeRows;
  /** How many of the rows are used: never up to an update's before image alone. */
  count: number;
  /** The place of the last row that is used. */
  end?: ChangeOrder;
  bytes: number;
  more: boolean;
}

const MOST_READS_AHEAD = 3;
const MOST_ROWS = 20_000;
const NO_ROWS = { rows: [], count: 0, bytes: 0 };

/** The place before every row of a commit. */
export function startOfCommit(commit: string): ChangeOrder {
  return { commit, command: -1, sequence: NO_COMMIT, operation: 0 };
}

/** One instance's changes: the page that is being merged, and perhaps the next. */
export class InstanceReader {
  /** The earliest place that this instance's next change can have. */
  bound: ChangeOrder;
  readonly #merge: MergeState;
  readonly #reading: Pick<BoundInstance, "table" | "instance" | "reads">;
  readonly #toChanges: (rows: ChangeRow[]) => CdcChange[];
  /** The last place taken before `#changes`. */
  #taken: ChangeOrder;
  #page: HeldPage = { ...NO_ROWS, more: true };
  /** How many of the page's rows have been made into changes, and the latest of those changes. */
  #made = 0;
  #changes: CdcChange[] = [];
  #index = 0;
  /** The read of the next page. The promise gives nothing if that page was dropped for lack of memory. */
  #ahead: Promise<HeldPage | undefined> | undefined;
  #rowBytes: number;
  #pageBytes = 0;

  constructor(
    merge: MergeState,
    reading: Pick<BoundInstance, "table" | "instance" | "reads">,
    after: ChangeOrder,
    toChanges: (rows: ChangeRow[]) => CdcChange[],
  ) {
    this.#merge = merge;
    this.#reading = reading;
    this.#toChanges = toChanges;
    this.bound = this.#taken = after;
    this.#rowBytes = 200 + 25 * reading.reads.length;
  }

  get done(): boolean {
    return !this.#page.more && !this.ready;
  }

  get ready(): boolean {
    return this.#index < this.#changes.length;
  }

  get heldBytes(): number {
    return this.#page.bytes;
  }

  /** The change at `bound`. The reader must be ready. */
  take(): CdcChange {
    const change = this.#changes[this.#index++] as CdcChange;
    if (!this.ready) {
      this.#taken = placeOf(change);
      if (this.#made < this.#page.count) this.#makeChanges();
      else this.#hold({ ...NO_ROWS, more: this.#page.more });
    }
    this.bound = this.#changes[this.#index]?.place ?? this.#taken;
    return change;
  }

  async fill(): Promise<void> {
    const ahead = await this.#ahead;
    this.#ahead = undefined;
    this.#merge.heldBytes -= ahead?.bytes ?? 0;
    this.#hold(ahead ?? (await this.#read(this.#taken)));
    this.bound = this.#changes[0]?.place ?? this.bound;
    this.readAhead();
  }

  /** Starts on the next page, if there is room for it. */
  readAhead(): void {
    const merge = this.#merge;
    const isCrowded =
      merge.readsUnderWay >= MOST_READS_AHEAD || this.#rowBytes > Math.max(this.#pageBytes, merge.shareBytes);
    if (this.#ahead || !this.#page.more || isCrowded) return;
    this.#ahead = this.#read(this.#page.end ?? this.#taken).then((page) => {
      if (merge.heldBytes + page.bytes > merge.maxBytes) return undefined;
      merge.heldBytes += page.bytes;
      return page;
    });
    // `fill` raises the failure, if the merge gets that far.
    this.#ahead.catch(() => {});
  }

  /** Drops the reader's pages to free memory. The pages are read again when this instance's turn comes. */
  release(): void {
    const [previous, next] = [this.#changes[this.#index - 1], this.#changes[this.#index]];
    if (!next) return;
    this.#taken = previous ? placeOf(previous) : this.#taken;
    this.bound = placeOf(next);
    this.#hold({ ...NO_ROWS, more: true });
    this.#ahead
      ?.then((page) => {
        this.#merge.heldBytes -= page?.bytes ?? 0;
      })
      .catch(() => {});
    this.#ahead = undefined;
  }

  #hold(page: HeldPage): void {
    this.#merge.heldBytes += page.bytes - this.#page.bytes;
    this.#page = page;
    this.#made = 0;
    this.#makeChanges();
  }

  #makeChanges(): void {
    const { rows, count } = this.#page;
    const some = rows.slice(this.#made, Math.min(this.#made + this.#merge.rowsAtATime, count));
    this.#made += some.length;
    if (some.at(-1)?.operation === OPERATION.before && this.#made < count)
      some.push(...rows.slice(this.#made, ++this.#made));
    this.#changes = this.#toChanges(some);
    this.#index = 0;
  }

  /** Pages grow while there is room, so that one busy table among a thousand quiet ones is not read in tiny pages. */
  #resize(): number {
    const { shareBytes, pageBytes, heldBytes, maxBytes } = this.#merge;
    const hasRoom = heldBytes + 4 * this.#pageBytes < 0.75 * maxBytes;
    this.#pageBytes = Math.min(pageBytes, Math.max(shareBytes, this.#pageBytes * (hasRoom ? 2 : 0.75)));
    return this.#pageBytes;
  }

  async #read(after: ChangeOrder): Promise<HeldPage> {
    const merge = this.#merge;
    const { table, instance, reads } = this.#reading;
    const pageBytes = this.#resize();
    // Asking for the rows that will fit is cheaper than cutting a result short.
    const maxRows = Math.max(2, Math.min(MOST_ROWS, Math.floor(pageBytes / this.#rowBytes)));
    const limits = { maxRows, maxBytes: 2 * pageBytes };
    const spared = sparedColumns(this.#reading);
    const beforeOnlyIfChanged = merge.dropsOldValues && keyShownByMask(this.#reading);
    const { through } = merge;
    const request = { table, instance, columns: reads, spared, beforeOnlyIfChanged, after, through, ...limits };
    merge.readsUnderWay++;
    const page = await merge.server.readPage(request).finally(() => merge.readsUnderWay--);
    MUTATION: if (without("check-after-page")) page.start = after.commit;
    const { rows, bytes, more, start } = page;
    MUTATION: if (without("page-on-reached-replica")) page.reached = merge.through;
    requireReached(page, merge.through);
    requireWhole(table.id, start, after.commit);
    if (rows.length > 0) this.#rowBytes = bytes / rows.length;
    const tail = rows.slice(Math.max(0, rows.length - 2), rows.length);
    const endsOnBefore = more && tail.at(-1)?.operation === OPERATION.before;
    const count = rows.length - (endsOnBefore ? 1 : 0);
    const last = tail.at(endsOnBefore ? -2 : -1);
    return { rows, count, end: last && placeOf({ place: last }), bytes, more };
  }
}

/** Cleanup raises an instance's start before it deletes, so a start that was read afterwards vouches for a read. */
export function requireWhole(table: string, start: string | undefined, ...needed: string[]): void {
  if (start === undefined) throw moved(`The capture instance of ${table} was dropped or altered while it was read.`);
  if (start > needed.reduce(laterOf)) throw moved(`CDC's cleanup overtook the reading of ${table}.`);
}

/** A change's place without its row's values, so that a kept place keeps no large value in memory. */
export function placeOf({ place: { commit, command, sequence, operation } }: Pick<CdcChange, "place">): ChangeOrder {
  return { commit, command, sequence, operation };
}
