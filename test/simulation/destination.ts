import type { Feed, PlanFeeds } from "../../shared/feeds/feed.ts";
import type { Key, Row, Value } from "../../shared/model/changes.ts";
import type { Bookmark } from "../../shared/targets/bookmark.ts";
import type { Target } from "../../shared/targets/target.ts";
import type { Worker } from "./worker.ts";

/** What a target writes to, as incidents and checks see it. */
export interface Destination extends Contents {
  down: boolean;
  /** The way there for one invocation. */
  targetFor(worker: Worker, planFeeds: PlanFeeds): Target;
  /** Gives the function that restores it. */
  backUp(): () => void;
  /** Edits or adds these rows of `dbo.item` behind Tailrace's back, so that a repair has something to mend. */
  spoil?(keys: Key[]): void;
  /** For a sink, whose position has just gone back with the storage. */
  afterRollBack?(): void;
  /** What it still lacks, besides rows, before a run can end. */
  waitingFor?(): string | undefined;
  /** What can be checked only once all has settled. */
  checkAtEnd(): void;
}

/** The `v` of a spoilt row, which no row of the source has. */
export const SPOILT = "0";

export interface Contents {
  readonly name: string;
  /** Tables are by feed id. */
  readonly data: { bookmark: Bookmark | undefined; tables: Map<string, TableContents> };
}

export interface TableContents {
  feed: Feed;
  /** The current rows, by key. */
  rows: Map<string, NamedRow>;
  trail: TrailRow[];
}

/** Values by column name. */
export type NamedRow = Record<string, Value | undefined>;

export interface TrailRow {
  op: string;
  commit?: string;
  committedAt?: string;
  row?: NamedRow;
}

export function rowOf(feed: Feed, values: Row): NamedRow {
  return Object.fromEntries(feed.columns.map(({ name }, index) => [name, values[index]]));
}
