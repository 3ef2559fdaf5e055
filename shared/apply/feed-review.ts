// What one feed needs, given what is stored of it, the catalog, the config and the operator's wishes. It is all pure.

import { isDeepStrictEqual } from "node:util";
import type { Feed } from "../feeds/feed.ts";
import { countsCopies } from "../feeds/keyless.ts";
import type { CatalogTable } from "../journal/journal.ts";
import type { LoadScope } from "../model/changes.ts";
import { without } from "../model/mutations.ts";
import type { Problem } from "../model/problems.ts";
import { notePrivacy } from "../privacy/exposure.ts";
import type { Order } from "../state/state.ts";
import type { FeedDefinition, StoredFeed } from "../targets/bookmark.ts";
import { columnChanges, columnsOf } from "./column-changes.ts";
import { type FeedState, NEW_FEED, next, stateOf, takesChanges } from "./feed-state.ts";

export interface FeedReview {
  feed: Feed;
  /** What is stored of it, unless it is new. */
  known?: StoredFeed;
  definition: FeedDefinition;
  state: FeedState;
  /** Whether its table must be made, checked or altered. */
  prepare: boolean;
  /** Why it has lost changes. */
  gap?: string;
  /** Why rows that the target has may now be surplus, although it has lost no changes. */
  surplus?: string;
  /** A load to ask for, in place of any that is under way. */
  ask?: LoadScope;
}

interface FeedCircumstances {
  source: CatalogTable;
  paused: boolean;
  /** The orders that are new and for this target. */
  orders: Order[];
  /** Why the target is starting again, if it is. */
  restart?: string;
  /** How its table has lost what was written to it, if it has. */
  loss?: string;
  /** Whether the target has had this feed before, and forgot it. */
  returning?: boolean;
  /** Whether the target's readers are not told of loads. */
  hidesLoads?: boolean;
}

export const WHOLE_TABLE: LoadScope = { kind: "all" };

export function reviewFeed(feed: Feed, known: StoredFeed | undefined, circumstances: FeedCircumstances): FeedReview {
  const { hidesLoads, orders, paused, source } = circumstances;
  let review = known ? reviewKnown(feed, known, circumstances) : reviewNew(feed, circumstances);
  review = { ...review, known, definition: notePrivacy(feed, known, review.definition) };
  if (hidesLoads) review = withLostDeletes(review);
  if (review.definition.retentionMs !== feed.retentionMs) {
    review = { ...review, definition: { ...review.definition, retentionMs: feed.retentionMs } };
  }
  if (known?.backfill) review = whileBackfilling(review);
  if (!paused && !source.problem) return review.definition.backfill ? review : orders.reduce(withOrder, review);
  // A paused or broken table takes no changes, so cancel its load. Going on is a gap, and a gap asks for a new load.
  return { ...review, ask: undefined, state: next(review.state, { kind: paused ? "paused" : "blocked" }) };
}

/** A backfill reads every change up to the present, and then asks for any load. A gap ends it. */
export function whileBackfilling(review: FeedReview): FeedReview {
  const { definition, state, gap } = review;
  if (gap !== undefined) return { ...review, definition: { ...definition, backfill: undefined } };
  return { ...review, state: { ...NEW_FEED, incomplete: state.incomplete }, ask: undefined };
}

function reviewNew(feed: Feed, { source, returning, restart }: FeedCircumstances): FeedReview {
  const gap = returning ? (restart ?? "The table was out of the config for a time.") : undefined;
  const review = { feed, definition: { ...definitionOf(feed, source), retired: [] }, prepare: true, gap };
  if (!feed.loads) return { ...review, state: changesOnly(feed, NEW_FEED, gap) };
  return { ...review, state: next(NEW_FEED, { kind: "outdated", canFollow: feed.isLog }), ask: WHOLE_TABLE };
}

function reviewKnown(feed: Feed, known: StoredFeed, circumstances: FeedCircumstances): FeedReview {
  const { source, paused, restart = circumstances.loss } = circumstances;
  const state = stateOf(known);
  const keyChanged = !isDeepStrictEqual(known.key, feed.from.key);
  const remapped = known.fingerprint !== feed.fingerprint || known.table !== source.table.id || keyChanged;
  const columns = columnChanges(known, feed);
  const gap = restart ?? gapIn(feed, known, source, state.name === "paused" && !paused);
  if (!remapped && !columns && gap === undefined) {
    // Version 1 stored less of a feed.
    const isWhole = known.filtersOn && known.names === feed.spelling?.names;
    const definition = isWhole ? known : { ...known, ...columnsOf(feed), ...mappingOf(feed) };
    return { feed, definition, state, prepare: false };
  }

  // A table may be paused because it cannot be altered, so it follows its source once it is resumed. Privacy cannot wait.
  if (paused && !remapped && restart === undefined && !feed.withheld?.length) {
    return { feed, definition: known, state, prepare: false };
  }

  const definition = { ...known, ...definitionOf(feed, source), retired: columns?.retired ?? known.retired };
  const review = { feed, definition, prepare: remapped || columns !== undefined || restart !== undefined, gap };
  if (!feed.loads) return { ...review, state: changesOnly(feed, state, gap) };
  if (gap !== undefined) {
    // A log only appends, so it can take later changes although it lacks earlier ones.
    return { ...review, state: next(state, { kind: "outdated", canFollow: feed.isLog }), ask: WHOLE_TABLE };
  }
  if (remapped || columns?.reload) {
    // With no key, a change finds its row by all that the feed sends of it.
    const rekeyed = keyChanged || columns?.rekeyed || countsCopies(feed);
    const canFollow = takesChanges(state) && (feed.isLog || !rekeyed);
    const surplus = rekeyed || feed.filter || known.table !== source.table.id ? "Its mapping has changed." : undefined;
    return { ...review, state: next(state, { kind: "outdated", canFollow }), ask: WHOLE_TABLE, surplus };
  }
  const fill: LoadScope | undefined = columns?.fill.length ? { kind: "columns", columns: columns.fill } : undefined;
  // A load under way read its earlier chunks with the old columns, so it is asked for again.
  return { ...review, state, ask: bothScopes(state.load?.scope, fill) };
}

function gapIn(feed: Feed, known: StoredFeed, source: CatalogTable, isResumed: boolean): string | undefined {
  if (known.epoch !== source.epoch) return source.gap ?? "The table was not captured for a time.";
  if (known.backfill) return feed.backfills ? undefined : "Its backfill was given up.";
  return isResumed ? "The table was paused." : undefined;
}

function definitionOf(feed: Feed, { table, epoch }: CatalogTable) {
  const { id, fingerprint, from } = feed;
  return { id, table: table.id, epoch, fingerprint, key: from.key, ...columnsOf(feed), ...mappingOf(feed) };
}

function mappingOf({ mode, spelling }: Feed): Pick<FeedDefinition, "mode" | "names"> {
  return spelling ? { mode, names: spelling.names } : {};
}

/** A feed that loads no rows goes on after a gap, and shows that it is incomplete. */
function changesOnly(feed: Feed, before: FeedState, gap: string | undefined): FeedState {
  const state = next(before, { kind: "changes-only" });
  if (gap === undefined) return state;
  const what = feed.isLog ? "to acknowledge the gap, which is recorded there" : "to copy the table's rows";
  const problem: Problem = {
    code: "changes_lost",
    table: feed.id,
    message: `${feed.id} takes changes only, and has missed some. ${gap}`,
    cure: `Run \`tailrace reload\` for it ${what}.`,
  };
  return next(state, { kind: "incomplete", problem });
}

/** A load brings the rows that are there. Readers that are not told of it never learn which rows are gone. */
function withLostDeletes(review: FeedReview): FeedReview {
  const { feed, state, gap, surplus } = review;
  const reason = gap ?? surplus;
  MUTATION: if (without("lost-deletes-shown")) return review;
  if (!feed.loads || reason === undefined) return review;
  return { ...review, state: next(state, { kind: "incomplete", problem: deletesLost(feed, reason) }) };
}

export function deletesLost({ id }: Pick<Feed, "id">, reason: string): Problem {
  return {
    code: "deletes_lost",
    table: id,
    message: `The consumers of ${id} may keep rows that are gone, since Debezium's format does not announce a load. ${reason}`,
    cure: "Empty their copy of the table, and then run `tailrace reload` for it with `--target`.",
  };
}

export function reloads(order: Order, { id, from }: Feed): boolean {
  if (order.kind !== "reload") return false;
  return !order.tables || order.tables.includes(id) || (!order.byTargetName && order.tables.includes(from.id));
}

function withOrder(review: FeedReview, order: Order): FeedReview {
  const { feed, state } = review;
  if (order.kind === "reload") {
    if (!reloads(order, feed)) return review;
    // Someone may have dropped the table.
    const prepare = true;
    const acknowledged = next(state, { kind: "incomplete", problem: undefined });
    // A log of changes alone has nothing to load: the order acknowledges its gap.
    if (!feed.loads && feed.isLog) return { ...review, prepare, state: acknowledged };
    // Only a reload of this one target, ordered after the problem showed, says that its readers have emptied their copy.
    const isEmptied = state.incomplete?.code === "deletes_lost" && order.target && !(review.gap ?? review.surplus);
    return { ...review, prepare, ask: WHOLE_TABLE, state: isEmptied ? acknowledged : state };
  }
  const keys = order.kind === "repair" ? order.repairs.find((repair) => repair.feed === feed.id)?.keys : undefined;
  // The source can find a keyless table's rows only by a scan.
  if (keys && countsCopies(feed)) return { ...review, ask: WHOLE_TABLE };
  return keys ? { ...review, ask: bothScopes(review.ask ?? state.load?.scope, { kind: "keys", keys }) } : review;
}

/** The scope of one load that does the work of both. */
function bothScopes(a: LoadScope | undefined, b: LoadScope | undefined): LoadScope | undefined {
  if (!a || !b) return a ?? b;
  if (a.kind === "keys" && b.kind === "keys") return { kind: "keys", keys: [...a.keys, ...b.keys] };
  if (a.kind !== "columns" || b.kind !== "columns") return WHOLE_TABLE;
  return { kind: "columns", columns: [...new Set([...a.columns, ...b.columns])] };
}
