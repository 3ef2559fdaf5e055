import type { Feed, FeedPlan, PlanFeeds } from "../feeds/feed.ts";
import type { Catalog, CatalogTable, Journal } from "../journal/journal.ts";
import { without } from "../model/mutations.ts";
import { Memory, pastOf } from "../privacy/past.ts";

/** How one catalog's tables map to one target. */
export interface Layout extends FeedPlan {
  tables: Map<string, CatalogTable>;
  /** By source table id. */
  feedsOf: Map<string, Feed[]>;
  dropsOldValues: Catalog["dropsOldValues"];
  /** The feeds that `withoutWaitingFeeds` has left out, by id. */
  waiting?: Map<string, Feed>;
}

const layouts = new WeakMap<PlanFeeds, WeakMap<Catalog, { today: string; layout: Layout }>>();

/** Today's rules are written in today's names, which only the newest catalog may have. */
export async function readLayout(
  journal: Journal,
  id: string,
  newestId: string,
  planFeeds: PlanFeeds,
): Promise<Layout> {
  const catalog = await journal.readCatalog(id);
  return layoutOf(catalog, planFeeds, id === newestId ? catalog : await journal.readCatalog(newestId));
}

export function layoutOf(catalog: Catalog, planFeeds: PlanFeeds, today = catalog): Layout {
  const known = layouts.get(planFeeds) ?? new WeakMap();
  layouts.set(planFeeds, known);
  const kept = known.get(catalog);
  const layout = kept?.today === today.id ? kept.layout : plan(catalog, planFeeds, today);
  known.set(catalog, { today: today.id, layout });
  return layout;
}

function plan(catalog: Catalog, planFeeds: PlanFeeds, today: Catalog): Layout {
  const memory = today === catalog ? undefined : new Memory(today.tables);
  const pasts = new Map(catalog.tables.map((entry) => [entry.table.id, memory?.since(entry) ?? pastOf(entry)]));
  const { feeds, refusals, wanted } = planFeeds(
    catalog.tables.map(({ table }) => table),
    pasts,
  );
  const tables = new Map(catalog.tables.map((entry) => [entry.table.id, entry]));
  for (const feed of feeds) if (feed.followsIndexes) feed.indexes = tables.get(feed.from.id)?.indexes;
  return { feeds, refusals, wanted, feedsOf: byTable(feeds), tables, dropsOldValues: catalog.dropsOldValues };
}

/** A new sink or trail begins at the first catalog that keeps old values, which capture writes once it has their config. */
export function withoutWaitingFeeds(layout: Layout): Layout {
  MUTATION: if (without("log-awaits-old-values")) return layout;
  const waits = ({ mode, isLog }: Feed) => mode === undefined || isLog;
  if (!layout.dropsOldValues || !layout.feeds.some(waits)) return layout;
  const feeds = layout.feeds.filter((feed) => !waits(feed));
  const waiting = new Map(layout.feeds.filter(waits).map((feed) => [feed.id, feed]));
  return { ...layout, feeds, feedsOf: byTable(feeds), waiting };
}

function byTable(feeds: Feed[]): Map<string, Feed[]> {
  const feedsOf = new Map<string, Feed[]>();
  for (const feed of feeds) feedsOf.set(feed.from.id, [...(feedsOf.get(feed.from.id) ?? []), feed]);
  return feedsOf;
}
