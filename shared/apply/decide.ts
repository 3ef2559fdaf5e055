// What a config means for the feeds that a target has. It is all pure, and `run`, `plan` and `doctor` all go by it.
import ms from "ms";
import type { Feed } from "../feeds/feed.ts";
import { type Acceptance, type DestructiveStep, IF_MEANT, isAccepted, waitingFor } from "../model/acceptance.ts";
import { type Problem, ReplicationError } from "../model/problems.ts";
import { count } from "../model/wording.ts";
import { type Controls, isPaused, type Order } from "../state/state.ts";
import type { Bookmark, StoredFeed } from "../targets/bookmark.ts";
import type { TableLoss, TableSurvey } from "../targets/target.ts";
import { type FeedReview, reviewFeed, whileBackfilling } from "./feed-review.ts";
import type { Layout } from "./layout.ts";

export interface Decision {
  reviews: FeedReview[];
  /** The stored feeds that the config no longer has. */
  removed: StoredFeed[];
  /** Those of them whose source tables are still captured. */
  abandoned: StoredFeed[];
  /** The refusal of a table that is being fed. It stops the pair, so that the table does not go stale by itself. */
  broken: Problem | undefined;
}

/** What has happened to the target, besides any change of the config or the catalog. */
export interface News {
  /** The orders that are new and for this target. */
  orders: Order[];
  /** Why the target is starting again, if it is. */
  restart?: string;
  losses?: TableLoss[];
}

interface Circumstances extends News {
  /** The target's name. */
  name: string;
  controls: Controls;
  hidesLoads?: boolean;
}

export function decide(
  layout: Layout,
  held: Pick<Bookmark, "feeds" | "forgotten">,
  { name, controls, losses, ...circumstances }: Circumstances,
): Decision {
  const known = new Map(held.feeds.map((stored) => [stored.id, stored]));
  const reviews = layout.feeds.flatMap((feed) => {
    const source = layout.tables.get(feed.from.id);
    if (!source) return [];
    const paused = isPaused(controls, name, feed.id);
    const returning = held.forgotten?.includes(feed.id);
    const loss = losses?.find(({ feedId }) => feedId === feed.id)?.reason;
    return withStamps(
      reviewFeed(feed, known.get(feed.id), { ...circumstances, source, paused, returning, loss }),
      paused,
    );
  });

  const stopping = layout.refusals.filter(({ table = "" }) => layout.tables.has(known.get(table)?.table ?? ""));
  const kept = new Set([...layout.feeds.map(({ id }) => id), ...stopping.map(({ table }) => table)]);
  const removed = held.feeds.filter(({ id }) => !kept.has(id));
  // A table that is being turned into a trail is left out only until the journal has old values.
  const abandoned = removed.filter(
    ({ id, table }) => layout.wanted.has(table) && !layout.tables.get(table)?.problem && !layout.waiting?.has(id),
  );
  return { reviews, removed, abandoned, broken: stopping[0] };
}

/** Turning stamps on or off alters the table and needs no load. A paused table waits until it is resumed. */
function withStamps(review: FeedReview, paused: boolean): FeedReview {
  const { definition, feed, prepare } = review;
  if (definition.stamps === feed.stamps || (paused && !prepare)) return review;
  return { ...review, prepare: true, definition: { ...definition, stamps: feed.stamps } };
}

/** The feeds whose tables may have been kept in another mode, or may have a past. The next two need a survey of these. */
export function feedsToSurvey({ reviews }: Decision): Feed[] {
  return reviews
    .filter(
      ({ feed, known, prepare, gap }) =>
        prepare && (known ? known.mode !== feed.mode : gap !== undefined || feed.retentionMs || feed.backfills),
    )
    .map(({ feed }) => feed);
}

/** Only a new feed with an empty table starts with a backfill. Any other would have changes twice, or out of order. */
export function withBackfills(reviews: FeedReview[], surveys: TableSurvey[]): FeedReview[] {
  const empty = new Set(surveys.flatMap(({ feedId, hasRows }) => (hasRows ? [] : feedId)));
  return reviews.map((review) => {
    const { feed, known, gap, definition } = review;
    if (!feed.backfills || known || gap !== undefined || !empty.has(feed.id)) return review;
    return whileBackfilling({ ...review, definition: { ...definition, backfill: {} } });
  });
}

/** The steps of a decision that need an acceptance. `from` is the target's bookmark, if it has one. */
export function destructiveSteps(
  { abandoned, reviews }: Decision,
  surveys: TableSurvey[],
  from: Bookmark | undefined,
): DestructiveStep[] {
  const step = (kind: DestructiveStep["kind"], table: string, message: string, ...terms: number[]): DestructiveStep => {
    return { kind, table, message, id: JSON.stringify([kind, table, from?.acceptancesUsed ?? 0, ...terms]) };
  };
  const filled = new Set(surveys.flatMap(({ feedId, hasRows }) => (hasRows ? feedId : [])));
  return [
    ...abandoned.map(({ id, table }) =>
      step("abandon", id, `The config no longer feeds ${id}, which would stand still while ${table} is captured.`),
    ),
    ...surveys.flatMap(({ feedId, flaggedRows }) => {
      const message = `As a mirror, ${feedId} would lose ${count(flaggedRows, "row")} flagged as deleted, which the source no longer has.`;
      return flaggedRows > 0 ? step("remove", feedId, message) : [];
    }),
    ...reviews.flatMap(({ feed: { id, retentionMs = Infinity }, known }) => {
      if (retentionMs >= (known?.retentionMs ?? Infinity) || !(known || filled.has(id))) return [];
      const message = `${id} would lose all of its past that is older than ${ms(retentionMs, { long: true })}, which the source cannot give again.`;
      return step("remove", id, message, retentionMs);
    }),
  ];
}

/** Throws unless every one of a decision's destructive steps has been accepted. */
export function requireAccepted(
  steps: DestructiveStep[],
  accepted: Acceptance[],
  decision: Decision,
  layout: Layout,
): void {
  const waiting = steps.filter((step) => !isAccepted(step, accepted));
  const [first] = waiting;
  if (!first) return;
  throw new ReplicationError("acceptance_needed", waitingFor(first, waiting.length, cureOf(first, decision, layout)));
}

export function cureOf(step: DestructiveStep, { abandoned }: Decision, { feedsOf }: Layout): string {
  const hasNoTarget = abandoned.some(({ id, table }) => id === step.table && !feedsOf.has(table));
  if (!hasNoTarget) return IF_MEANT;
  return `To go on feeding every table, add the entry \`- from: "*.*"\` to the target's \`tables\`. If it is meant to stand still, run \`tailrace plan --accept\`.`;
}
