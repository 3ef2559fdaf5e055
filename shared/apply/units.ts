// Turns entries of the journal into one unit's steps.

import type { Feed } from "../feeds/feed.ts";
import type { Entry, Head } from "../journal/journal.ts";
import { countRows, unpackChanges, unpackRowsOrLines } from "../journal/records.ts";
import { type Change, rowBytes } from "../model/changes.ts";
import { valuesOf } from "../model/lazy-change.ts";
import { without } from "../model/mutations.ts";
import { hasCode, ReplicationError } from "../model/problems.ts";
import type { Bookmark, StoredFeed } from "../targets/bookmark.ts";
import type { FeedChange, FeedRows, Step } from "../targets/target.ts";
import { screenFor } from "./erased-rows.ts";
import { deletesLost } from "./feed-review.ts";
import { next, stateOf, storedFeed } from "./feed-state.ts";
import type { Layout } from "./layout.ts";
import type { UnitSteps } from "./pipeline.ts";
import { projectionOf } from "./projection.ts";
import { type Router, replayRouter, StateRouter } from "./routers.ts";
import { positionAfter, skipsOf, type Visit } from "./visit.ts";

/** Roughly what a target keeps for a row besides its values. */
const ROW_OVERHEAD_BYTES = 40;

/** Takes `first` and the entries after it, until they end, the catalog changes, a load ends or the unit is full. */
export async function* applyEntries(
  visit: Visit,
  from: Bookmark,
  first: Entry,
  rest: AsyncIterator<Entry, undefined>,
): UnitSteps {
  const { maxUnitBytes } = visit.pipeline.declared;
  const layout = await visit.layout(from.catalog);
  const router = new StateRouter(layout, from, skipsOf(visit));
  const screen = await screenFor(visit, from);
  let last: Head = first;
  let bytes = 0;
  for (
    let entry: Entry | undefined = first;
    entry?.header.catalog === from.catalog;
    entry = (await rest.next()).value
  ) {
    for (const step of screen(stepsOfEntry(entry, layout, router), entry, layout)) {
      if (maxUnitBytes && step.kind === "rows") bytes += bytesOf(step.rows);
      yield step;
    }
    yield* router.afterEntry(entry);
    last = { header: entry.header, state: entry.state };
    const isFull = maxUnitBytes !== undefined && bytes > maxUnitBytes;
    // Loads end with their unit, so the unit ends where their marker stands.
    if (router.hasPassedEndMarker || endsLoadFor(visit.name, entry)) break;
    if (isFull && last.header.boundary === last.header.number) break;
    MUTATION: if (without("unit-ends-on-boundary") && isFull) break;
  }
  const to = { ...from, ...positionAfter(last) };
  yield* router.endLoads(visit.pipeline, to);
  return { ...to, feeds: router.feeds };
}

/** Even a load that has been given up ends its unit. A lake takes a second try of a unit for the same batch. */
function endsLoadFor(target: string, { records }: Entry): boolean {
  return records.some((record) => record.kind === "load-ended" && record.to.some((one) => one.target === target));
}

/** Sends entries again that the target has already had, under their original places. */
export async function* replayEntries(visit: Visit, from: Bookmark, replay: NonNullable<Bookmark["replay"]>): UnitSteps {
  const { checkpoint, entries, name, pipeline } = visit;
  const after = Math.max(replay.after, (checkpoint.oldest?.number ?? 1) - 1);
  if (after >= from.entry) return { ...from, replay: undefined };
  try {
    const router = replayRouter(name, skipsOf(visit), await commitCutByPruning(visit, after + 1));
    const screen = await screenFor(visit, from);
    const through = await entries.unitEnd(after, from.entry, pipeline.declared.maxUnitEntries);
    const layouts = new Set<Layout>();
    for await (const entry of entries.between({ number: after }, through)) {
      const layout = await visit.layout(entry.header.catalog);
      layouts.add(layout);
      yield* screen(stepsOfEntry(entry, layout, router), entry, layout);
    }
    const feeds = pipeline.declared.hidesLoads ? [...layouts].reduce(withRevivedRows, from.feeds) : from.feeds;
    return { ...from, feeds, replay: through < from.entry ? { ...replay, after: through } : undefined };
  } catch (error) {
    // The target has had these entries, so it has not lost its place if they are pruned.
    if (!hasCode(error, "lost_place")) throw error;
    // Pruning takes the oldest first. A hole further on would never pass, and shows that the journal has forked.
    if (await entries.journal.readHeader(after + 1)) throw error;
    throw new ReplicationError("busy", {
      message: "The journal was pruned during a replay.",
      cure: "It goes on from the oldest entry that is kept. If it lasts, run `tailrace replay` with a later --from.",
    });
  }
}

/** Entries from before a gap bring back the rows that were deleted in it, though the readers had emptied their copy. */
function withRevivedRows(feeds: StoredFeed[], replayed: Layout): StoredFeed[] {
  MUTATION: if (without("revived-rows-shown")) return feeds;
  const loading = new Set(replayed.feeds.flatMap(({ id, loads }) => (loads ? id : [])));
  return feeds.map((stored) => {
    if (!loading.has(stored.id) || replayed.tables.get(stored.table)?.epoch === stored.epoch) return stored;
    const problem = deletesLost(stored, "A replay has sent them rows from before a gap.");
    return storedFeed(stored, next(stateOf(stored), { kind: "incomplete", problem }));
  });
}

/** The transaction whose start has been pruned, if this entry has more of it. Its key shifts could not be put in order. */
async function commitCutByPruning({ checkpoint: { oldest }, entries }: Visit, entry: number) {
  if (oldest?.number !== entry || !oldest.continues) return undefined;
  const [first] = (await entries.entry(entry)).records;
  return first?.kind === "changes" ? unpackChanges(first.packed)[0]?.commit : undefined;
}

/** Walks an entry's records. Each row and marker has an index within the entry, whichever feeds take it. */
export function* stepsOfEntry({ header, records, state }: Entry, layout: Layout, router: Router): Generator<Step> {
  const { number: entry, writtenAt } = header;
  const feedsOf = (tables: string[]) => tables.flatMap((table) => layout.feedsOf.get(table) ?? []);
  let index = 0;
  for (const record of records) {
    const place = { entry, writtenAt, index };
    index += record.kind === "changes" || record.kind === "chunk" ? countRows(record) : 1;
    let rows: FeedRows[] = [];

    if (record.kind === "changes") {
      rows = [...changesByFeed(layout, unpackChanges(record.packed), place.index)].flatMap(([feed, changes]) => {
        const destination = router.forChanges(feed);
        return destination ? { feed, entry, ...destination, changes: router.keep(feed, changes, entry) } : [];
      });
    } else if (record.kind === "chunk" && record.apart) {
      router.atLostChunk?.(feedsOf([record.table]), record, entry);
    } else if (record.kind === "chunk") {
      rows = feedsOf([record.table]).flatMap((feed) => {
        const destination = router.forChunk(feed, record);
        if (!destination) return [];
        const op = record.scope === "columns" ? "fill" : "load";
        const changes = projectionOf(feed).chunk(
          unpackRowsOrLines(record.packed),
          op,
          place.index,
          record.asOf ?? state.position,
        );
        return { feed, entry, ...destination, changes: router.keep(feed, changes, entry) };
      });
    } else if (record.kind === "load-begun") {
      const loads = router.atBeginMarker(feedsOf(record.tables), record, entry, state.position);
      if (loads.length > 0) yield { kind: "loads-begun", loads, place };
    } else {
      const loads = router.atEndMarker(feedsOf(record.tables), record);
      if (loads.length > 0) yield { kind: "loads-ended", loads, place: { ...place, index: 0 }, asOf: state.position };
    }

    rows = rows.filter(({ changes }) => changes.length > 0);
    if (rows.length > 0) yield { kind: "rows", rows, writtenAt };
  }
}

/** Sorts changes by the feeds that take them, each with that feed's filter and columns. */
function changesByFeed(layout: Layout, changes: Change[], firstIndex: number): Map<Feed, FeedChange[]> {
  const byFeed = new Map<Feed, FeedChange[]>();
  changes.forEach((change, i) => {
    for (const feed of layout.feedsOf.get(change.table) ?? []) {
      const projected = projectionOf(feed).change(change, firstIndex + i);
      if (!projected) continue;
      const list = byFeed.get(feed);
      if (list) list.push(projected);
      else byFeed.set(feed, [projected]);
    }
  });
  return byFeed;
}

/** A log keeps the old values too. */
function bytesOf(rows: FeedRows[]): number {
  let bytes = 0;
  for (const { feed, changes, toTable, toShadow } of rows) {
    const copies = Number(toTable) + Number(toShadow);
    for (const change of changes) {
      const oldBytes = feed.isLog ? rowBytes(change.before ?? []) : 0;
      bytes += copies * (ROW_OVERHEAD_BYTES + rowBytes(valuesOf(change)) + oldBytes);
    }
  }
  return bytes;
}
