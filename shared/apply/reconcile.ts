// Brings a target's feeds in line with a catalog, the config and the controls, in one unit that has no rows.

import { isDeepStrictEqual } from "node:util";
import { countsCopies } from "../feeds/keyless.ts";
import type { LoadScope } from "../model/changes.ts";
import { without } from "../model/mutations.ts";
import { ReplicationError } from "../model/problems.ts";
import { acceptancesOf, type Order } from "../state/state.ts";
import type { Bookmark, StoredFeed } from "../targets/bookmark.ts";
import type { TableFacts, TableSurvey, Target } from "../targets/target.ts";
import {
  type Decision,
  decide,
  destructiveSteps,
  feedsToSurvey,
  type News,
  requireAccepted,
  withBackfills,
} from "./decide.ts";
import { formerFeed } from "./erasures.ts";
import { type FeedReview, WHOLE_TABLE } from "./feed-review.ts";
import { next, stateOf, storedFeed } from "./feed-state.ts";
import type { Layout } from "./layout.ts";
import type { NextBookmark, UnitSteps } from "./pipeline.ts";
import { StateRouter } from "./routers.ts";
import { findTableLosses } from "./table-losses.ts";
import { skipsOf, type Visit } from "./visit.ts";

/** Whether `reconcile` would change nothing, if there are no new orders. */
export async function isReconciled(visit: Visit, bookmark: Bookmark): Promise<boolean> {
  const { reviews } = decideFor(visit, await visit.layout(bookmark.catalog), bookmark, { orders: [] });
  const isSame = ({ known, definition, state, ask, prepare }: FeedReview) =>
    known && !ask && !prepare && isDeepStrictEqual(definition, known) && isDeepStrictEqual(state, stateOf(known));
  return reviews.length === bookmark.feeds.length && reviews.every(isSame);
}

/** `to` is where the target is to stand, with the feeds that it has so far. `restart` says why it starts again. */
export async function* reconcile(visit: Visit, to: NextBookmark, orders: Order[], restart?: string): UnitSteps {
  const { pipeline } = visit;
  const from = pipeline.holdings.bookmark;
  const layout = await visit.layout(to.catalog);
  const losses = await findTableLosses(visit, layout, orders);
  const decision = decideFor(visit, layout, to, { orders, restart, losses });
  const surveyed = feedsToSurvey(decision);
  const surveys = (surveyed.length > 0 && (await (await pipeline.idleTarget()).surveyTables?.(surveyed))) || [];
  const acceptancesUsed = useAcceptances(visit, layout, decision, surveys);
  const [reviews, removed] = [withBackfills(decision.reviews, surveys), decision.removed];

  const fed = new Set(layout.feeds.map(({ id }) => id));
  for (const { id } of removed) yield { kind: "forget", feedId: id };

  const target = await pipeline.idleTarget();
  const changed = reviews.filter(({ prepare }) => prepare).map(({ feed }) => feed);
  const takeOver = orders.some((order) => order.kind === "reload" && order.takeOver);
  // A table that cannot become a trail is refused while it is still fed, so that the config can be put back with no gap.
  const intoTrails = removed.flatMap(({ id }) => layout.waiting?.get(id) ?? []);
  if (intoTrails.length > 0) await target.inspectTables?.(intoTrails, takeOver);
  const tables = (changed.length > 0 && (await target.inspectTables?.(changed, takeOver))) || [];
  if (changed.length > 0) yield { kind: "schema", feeds: changed, takeOver, expected: tables };
  for (const { feed, gap } of reviews) if (gap !== undefined) yield { kind: "gap", feed, reason: gap };

  const feeds = await askForLoads(visit, layout, reviews, tables, to.entry);
  MUTATION: if (without("forget-removed-tables")) feeds.push(...removed);
  // A load may have been waiting for a related table that has now gone.
  const router = new StateRouter(layout, { feeds }, skipsOf(visit));
  yield* router.endLoads(pipeline, { ...to, writtenAt: from?.writtenAt ?? 0 });

  for (const { feedId: table, reason } of losses) {
    visit.log("warn", "table_lost", { source: visit.source, target: visit.name, table, reason });
  }

  const formerFeeds = [...(to.formerFeeds ?? []).filter(({ id }) => !fed.has(id)), ...removed.map(formerFeed)];
  const replay = orders.findLast((order) => order.kind === "replay");
  return {
    ...to,
    feeds: router.feeds,
    acceptancesUsed,
    forgotten: [...(to.forgotten ?? []).filter((id) => !fed.has(id)), ...removed.map(({ id }) => id)],
    formerFeeds: formerFeeds.length > 0 ? formerFeeds : undefined,
    reached: from && to.commit < from.commit ? furthest(from) : from?.reached,
    lastOrder: Math.max(to.lastOrder, ...orders.map(({ number }) => number)),
    replay: replay ? { order: replay.number, after: replay.fromEntry - 1 } : to.replay,
  };
}

function decideFor(visit: Visit, layout: Layout, at: NextBookmark, news: News): Decision {
  const { controls, name, pipeline } = visit;
  const decision = decide(layout, at, { ...news, name, controls, hidesLoads: pipeline.declared.hidesLoads });
  if (decision.broken) throw new ReplicationError(decision.broken.code, decision.broken);
  return decision;
}

/** Throws if a step waits to be accepted. Otherwise it gives the bookmark's count of the acceptances used. */
function useAcceptances(visit: Visit, layout: Layout, decision: Decision, surveys: TableSurvey[]): number | undefined {
  const { controls, name, pipeline } = visit;
  const from = pipeline.holdings.bookmark;
  const steps = destructiveSteps(decision, surveys, from);
  requireAccepted(steps, acceptancesOf(controls, name), decision, layout);
  return steps.length > 0 ? (from?.acceptancesUsed ?? 0) + 1 : from?.acceptancesUsed;
}

/** Fits the loads that feeds ask for to what the target knows of their tables. `related` holds feed ids. */
export async function withAllLoads(
  target: Target | undefined,
  layout: Layout,
  reviews: FeedReview[],
  tables: TableFacts[],
): Promise<{ reviews: FeedReview[]; related: Set<string> }> {
  const facts = new Map(tables.map((table) => [table.feedId, table]));
  const asking = reviews.map((review) => withTableFacts(review, facts.get(review.feed.id)));
  const loadsWhole = asking.some(({ ask }) => ask?.kind === "all");
  const groups = (loadsWhole && (await target?.inspectRelations?.(layout.feeds))) || [];
  return { reviews: withRelatedTables(asking, groups, layout), related: new Set(groups.flat()) };
}

function withTableFacts(review: FeedReview, facts: TableFacts | undefined): FeedReview {
  if (!facts) return review;
  const { omitted, hadNewColumn } = facts;
  const { omitted: _, ...rest } = review.definition;
  const noted = { ...review, definition: omitted ? { ...rest, omitted } : rest };
  if (review.ask?.kind !== "columns") return noted;
  // A column that the table's owner added may hold values that no fill clears, and have constraints that it would break.
  if (hadNewColumn) return { ...noted, ask: WHOLE_TABLE };
  const columns = review.ask.columns.filter((name) => !omitted?.includes(name));
  return { ...noted, ask: columns.length > 0 ? { kind: "columns", columns } : undefined };
}

/** Gives each feed as it is to be stored, with the request for the load that it needs. */
async function askForLoads(
  { clock, pipeline }: Visit,
  layout: Layout,
  reviews: FeedReview[],
  tables: TableFacts[],
  entry: number,
): Promise<StoredFeed[]> {
  const facts = new Map(tables.map((table) => [table.feedId, table]));
  const { reviews: asking, related } = await withAllLoads(await pipeline.idleTarget(), layout, reviews, tables);

  // Feeds that ask for the same thing at the same time share one request.
  const requests = new Map<string, string>();
  const requestFor = (scope: LoadScope) => {
    const id = requests.get(JSON.stringify(scope)) ?? clock.randomId();
    requests.set(JSON.stringify(scope), id);
    return id;
  };

  return asking.map(({ feed, definition, state, ask }) => {
    if (!ask) return storedFeed(definition, state);
    const isWhole = state.name === "live";
    let straightIn = ask.kind === "all" && !isWhole && facts.get(feed.id)?.isBlank && !related.has(feed.id);
    // A delete can come before the copy that it takes away, and must wait for it.
    let mustWait = countsCopies(feed);
    MUTATION: if (without("keyless-through-shadow")) mustWait = false;
    straightIn &&= !mustWait;
    MUTATION: if (without("shadow-for-constraints")) straightIn ||= entry === 1 && !isWhole;
    const shadow = !straightIn && !feed.isLog && ask.kind !== "columns";
    const load = { request: requestFor(ask), askedAt: clock.now(), scope: ask, shadow };
    return storedFeed(definition, next(state, { kind: "load-asked", load, straightIn }));
  });
}

/**
 * Related tables are loaded together. While one of them is not whole the others stand still too, since their changes
 * could refer to rows that it lacks.
 */
function withRelatedTables(reviews: FeedReview[], groups: string[][], layout: Layout): FeedReview[] {
  const byId = new Map(reviews.map((review) => [review.feed.id, review]));
  const canLoad = ({ feed, definition, state, ask }: FeedReview) =>
    ask !== undefined ||
    (feed.loads && !definition.backfill && state.name !== "paused" && !layout.tables.get(feed.from.id)?.problem);

  for (const group of groups) {
    const members = group.flatMap((id) => byId.get(id) ?? []).filter(canLoad);
    if (!members.some(({ ask }) => ask?.kind === "all")) continue;
    const isWhole = members.every(({ state }) => state.name === "live");
    for (const member of members) {
      const state = isWhole ? member.state : next(member.state, { kind: "outdated", canFollow: false });
      byId.set(member.feed.id, { ...member, state, ask: WHOLE_TABLE });
    }
  }
  return [...byId.values()];
}

function furthest({ commit, at, reached = { commit, at } }: Bookmark): Bookmark["reached"] {
  return { commit: commit > reached.commit ? commit : reached.commit, at: at > reached.at ? at : reached.at };
}
