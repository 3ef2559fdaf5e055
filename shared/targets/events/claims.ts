import { createHash } from "node:crypto";
import type { Value } from "../../model/changes.ts";
import type { Blobs, Storage } from "../../storage/storage.ts";
import { findKey, type Search, type SearchStep } from "../erase.ts";
import { columnNames, keyOf, type RowRecord, tagOf } from "../sinks/records.ts";
import type { Envelope } from "./envelope.ts";

export const CLAIMS_CONTAINER = "tailrace-claims";

const BODY = ".json";
const LABEL = ".key";

/** Stored beside a body, for erasures. Debezium's format does not keep a key's exact text. */
interface Label {
  version: 1;
  commit: string;
  key: { name: string; value: Value }[];
}

/** One pair's events that are too large for a message, in the deployment's storage. */
export class Claims {
  readonly #source: string;
  readonly #folder: string;
  readonly #container: Blobs;

  constructor(source: string, target: string, storage: Storage) {
    this.#source = source;
    this.#folder = `${target}/${source}/`;
    this.#container = storage.blobs(CLAIMS_CONTAINER);
  }

  /** Stores the body of the event `json`, and gives what to send in its place. */
  async checkIn(record: RowRecord, json: Buffer, envelope: Envelope): Promise<Buffer> {
    // A replay under another mapping has the same id and other columns.
    const stem = `${this.#folder}${record.id}-${createHash("sha256").update(json).digest("hex").slice(0, 8)}`;
    const { stored, sent } = envelope.claim(record, this.#container.urlOf(stem + BODY));
    const values = keyOf(record);
    const key = columnNames(record.feed, record.feed.key).map((name, i) => ({ name, value: values[i] ?? null }));
    const label: Label = { version: 1, commit: record.change.commit, key };
    await this.#container.writeJson(stem + LABEL, JSON.stringify(label));
    await this.#container.writeJson(stem + BODY, stored);
    return Buffer.from(sent);
  }

  /** A body's label is written first and removed last, so only a body from an earlier release lacks one. */
  async *erase(search: Search): AsyncGenerator<SearchStep> {
    const tag = `-${tagOf(this.#source, search.feedId)}`;
    const stems = new Set<string>();
    for await (const { name } of this.#container.list(this.#folder)) {
      if (name.includes(tag)) stems.add(name.slice(0, name.lastIndexOf(".")));
    }
    for (const stem of [...stems].filter((one) => one > (search.after?.name ?? "")).sort()) {
      const bytes = await this.#container.read(stem + LABEL);
      const label: Label | undefined = bytes && JSON.parse(String(bytes));
      const key = label && findKey(search, label.key)?.map(({ value }) => value);
      const erasure = key && (await search.erasureOf({ key, commit: label.commit, isLive: false }));
      if (erasure) for (const ending of [BODY, LABEL]) await this.#container.remove(stem + ending);
      const table = `${search.feedId} in ${CLAIMS_CONTAINER}`;
      yield { table, removed: erasure ? [erasure] : [], hasUnreadKeys: !key, place: { name: stem } };
    }
  }
}
