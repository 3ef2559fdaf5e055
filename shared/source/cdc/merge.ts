import { without } from "../../model/mutations.ts";
import type { Hasher } from "../../privacy/hashing.ts";
import { laterOf } from "../server.ts";
import type { BoundInstance } from "./bindings.ts";
import { type CdcServer, type ChangeOrder, comparePlaces, requireReached } from "./cdc-server.ts";
import type { CommitClock } from "./history.ts";
import { type CdcChange, changeMaker } from "./images.ts";
import { InstanceReader, type MergeState, requireWhole, startOfCommit } from "./instance-reader.ts";

export interface ReadLimits {
  /** The most memory that a page of one instance aims at. */
  pageBytes: number;
  /** The memory for the pages of all instances, apart from the one row whose turn it is. */
  maxBytes: number;
}

const READ_LIMITS: ReadLimits = {
  pageBytes: 2 * 2 ** 20,
  maxBytes: 24 * 2 ** 20,
};

export interface ChangeRange {
  tables: readonly (Pick<BoundInstance, "table" | "instance" | "reads"> & { binding: { from: string } })[];
  /** The last whole transaction that is not wanted. */
  after: { commit: string; at: string };
  /** The last row that is not wanted, if part of the next transaction has been read. */
  open?: ChangeOrder;
  through: string;
  clock: CommitClock;
  dropsOldValues?: true | undefined;
  hasher?: Hasher;
  limits?: ReadLimits;
}

const CHANGES_PER_PAGE = 100;
const READERS_AHEAD = 3;

/** The changes of some tables over a range of commits, in source order, in bounded memory. */
export async function* readChanges(server: CdcServer, range: ChangeRange): AsyncGenerator<CdcChange[]> {
  const { pageBytes, maxBytes } = range.limits ?? READ_LIMITS;
  const sizes = { shareBytes: pageBytes, pageBytes, maxBytes };
  const merge: MergeState = {
    server,
    through: range.through,
    dropsOldValues: range.dropsOldValues,
    ...sizes,
    heldBytes: 0,
    readsUnderWay: 0,
    rowsAtATime: 0,
  };
  // The reader whose turn is next is at the end.
  const queue = (await openReaders(merge, range)).sort((a, b) => comparePlaces(b.bound, a.bound));
  merge.shareBytes = Math.min(pageBytes, maxBytes / (3 * queue.length));
  merge.rowsAtATime = Math.ceil(CHANGES_PER_PAGE / queue.length);

  let page: CdcChange[] = [];
  let follows = range.after;
  // Only the next change shows whether this one ends its transaction.
  let held: CdcChange | undefined;
  for (let reader = queue.pop(); reader; reader = queue.pop()) {
    const rival = queue.at(-1)?.bound;
    if (page.length >= CHANGES_PER_PAGE || (page.length > 0 && !reader.ready)) {
      yield page;
      page = [];
    }
    if (!reader.ready) await fillReader(merge, reader, queue);
    else {
      do {
        const change = reader.take();
        if (held) page.push(held);
        if (held && held.commit !== change.commit) {
          held.last = true;
          follows = { commit: held.commit, at: held.committedAt };
        }
        change.follows = follows;
        held = change;
      } while (reader.ready && page.length < CHANGES_PER_PAGE && (!rival || comparePlaces(reader.bound, rival) < 0));
    }
    if (!reader.done) enqueue(queue, reader);
  }
  if (!held) return;
  held.last = true;
  yield [...page, held];
}

async function openReaders(
  merge: MergeState,
  { tables, after, open, through, clock, hasher }: ChangeRange,
): Promise<InstanceReader[]> {
  if (tables.length === 0) return [];
  const instances = tables.map(({ instance }) => instance);
  const activity = await merge.server.findActivity(instances, after.commit, through, open);
  MUTATION: if (without("activity-on-reached-replica")) activity.reached = through;
  requireReached(activity, through);
  const { firsts, starts } = activity;
  return tables.flatMap((reading) => {
    const { table, instance, binding } = reading;
    requireWhole(table.id, starts.get(instance.id), open?.commit ?? after.commit, binding.from);
    const first = firsts.get(instance.id);
    if (first === undefined || binding.from > through) return [];
    const start = startOfCommit(laterOf(first.commit, binding.from));
    const place = open && comparePlaces(open, start) > 0 ? open : start;
    const reader = new InstanceReader(merge, reading, place, changeMaker(reading, clock, hasher));
    // With this bound a table is not read until its turn comes, however many tables the transaction changes.
    const turn = { ...startOfCommit(first.commit), command: first.command };
    if (comparePlaces(turn, place) > 0) reader.bound = turn;
    return [reader];
  });
}

async function fillReader(
  merge: MergeState,
  reader: InstanceReader,
  waiting: readonly InstanceReader[],
): Promise<void> {
  // Rows far larger than a page can fill the room. The readers whose turn comes last give up their pages first.
  for (const other of waiting) {
    if (merge.heldBytes <= merge.maxBytes) break;
    if (other.heldBytes > 2 * merge.shareBytes) other.release();
  }
  const filled = reader.fill();
  for (const next of waiting.slice(-READERS_AHEAD).reverse()) next.readAhead();
  await filled;
}

function enqueue(queue: InstanceReader[], reader: InstanceReader): void {
  let [low, high] = [0, queue.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (comparePlaces((queue[middle] as InstanceReader).bound, reader.bound) >= 0) low = middle + 1;
    else high = middle;
  }
  queue.splice(low, 0, reader);
}
