import { stateOf } from "../../shared/apply/feed-state.ts";
import type { Bookmark, StoredFeed } from "../../shared/targets/bookmark.ts";
import { cloudEvents } from "../../shared/targets/events/cloudevents.ts";
import { debeziumDefaults } from "../../shared/targets/events/config-fields.ts";
import { debezium } from "../../shared/targets/events/debezium.ts";
import type { DebeziumEvent, TailraceEvent } from "../../shared/targets/events/types.ts";
import type { SinkRecord } from "../../shared/targets/sinks/records.ts";
import type { NamedRow } from "./destination.ts";
import { present } from "./present.ts";
import type { Random } from "./random.ts";
import { TableCopy } from "./table-copy.ts";

/** The receiver of docs/sinks.md, behind a queue that keeps no order. */
export class DocumentedReader {
  #envelope = cloudEvents("shop");
  #events: TailraceEvent[] = [];

  take(record: SinkRecord) {
    this.#events.push(JSON.parse(String(present(this.#envelope.bytesOf(record)))));
  }

  /** With `random`, the events come in any order. */
  rowsOf(feed: string, random?: Random): NamedRow[] {
    const copy = new TableCopy();
    const events = this.#events.filter(({ subject }) => subject === feed);
    while (events.length > 0) copy.take(present(events.splice(random?.between(0, events.length - 1) ?? 0, 1)[0]));
    return copy.rows;
  }
}

export const hasLostDeletes = (feed: StoredFeed | undefined) =>
  feed && stateOf(feed).incomplete?.code === "deletes_lost";

/** Those whose `deletes_lost` ends between two bookmarks. */
export const emptiedTables = (old: Bookmark | undefined, now: Bookmark) =>
  now.feeds
    .filter((state) => hasLostDeletes(old?.feeds.find(({ id }) => id === state.id)) && !hasLostDeletes(state))
    .map(({ id }) => id);

/** A consumer of Debezium's format. It drops repeats and keeps rows by key, and is told of no load and no gap. */
export class DebeziumReader {
  #envelope = debezium("shop", debeziumDefaults);
  #highest = new Map<string, string>();
  #tables = new Map<string, Map<string, NamedRow>>();

  take(record: SinkRecord) {
    const [feed, json] = [record.feed.id, this.#envelope.bytesOf(record)?.toString()];
    if (json === undefined) return;
    const { after, tailrace }: DebeziumEvent = JSON.parse(json);
    if (tailrace.id <= (this.#highest.get(feed) ?? "")) return;
    this.#highest.set(feed, tailrace.id);
    const rows = this.#tables.get(feed) ?? new Map();
    this.#tables.set(feed, rows);
    if (after) rows.set(JSON.stringify(tailrace.key), after);
    else rows.delete(JSON.stringify(tailrace.key));
  }

  /** An operator empties the copy before the reload that ends `deletes_lost`, and before a target's first start. */
  onSave(old: Bookmark | undefined, now: Bookmark) {
    if (!old) this.#tables.clear();
    for (const id of emptiedTables(old, now)) this.#tables.delete(id);
  }

  rowsOf(feed: string): NamedRow[] {
    return [...(this.#tables.get(feed)?.values() ?? [])];
  }
}
