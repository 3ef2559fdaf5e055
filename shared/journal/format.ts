import { sealedBytes, sealedFormat } from "../model/sealed.ts";
import type { Catalog, Entry, EntryHeader, EntryRecord, Head } from "./journal.ts";

/** Version 2 adds `continues`. */
const HEADER_VERSION = 2;
/** Version 2 encrypts a cursor whose key is hashed, 3 adds keyless and split loads, and 4 adds rows as lines. */
const ENTRY_VERSION = 4;
/** Later versions only add fields: to columns and bindings, in version 3 a table's indexes, and in 4 `dropsOldValues`. */
const CATALOG_VERSION = 4;
const NEWLINE = Buffer.from("\n");

const NO_ROWS = { bytes: Buffer.alloc(0), count: 0 };

/** A record without its rows. */
type RecordHead<Record = EntryRecord> = Record extends unknown ? Omit<Record, "packed"> : never;

/** An entry's first line, in JSON. The rows of each record follow it, with nothing between them. */
interface Contents extends Head {
  records: [head: RecordHead, count: number, bytes: number][];
}

export const headerFormat = sealedFormat<EntryHeader>("H", HEADER_VERSION);
export const catalogFormat = sealedFormat<Catalog>("C", CATALOG_VERSION);
const entryFormat = sealedBytes("E", ENTRY_VERSION);

/** An entry never changes, and goes to both the journal and the bus. */
const encoded = new WeakMap<Entry, Buffer>();

export function encodeEntry(entry: Entry): Buffer {
  const bytes = encoded.get(entry) ?? entryFormat.seal(bodyOf(entry));
  encoded.set(entry, bytes);
  return bytes;
}

function bodyOf({ header, state, records }: Entry): Buffer {
  const parts = records.map((record) => {
    const { packed, ...head } = { packed: NO_ROWS, ...record };
    return { head, ...packed };
  });
  const contents: Contents = {
    header,
    state,
    records: parts.map(({ head, count, bytes }) => [head, count, bytes.length]),
  };
  return Buffer.concat([Buffer.from(JSON.stringify(contents)), NEWLINE, ...parts.map(({ bytes }) => bytes)]);
}

/** Throws `Unreadable` unless the entry is whole. */
export function decodeEntry(bytes: Uint8Array): Entry {
  const body = entryFormat.open(bytes);
  let at = body.indexOf(NEWLINE) + 1;
  const { header, state, records }: Contents = JSON.parse(body.toString("utf8", 0, at));
  return {
    header,
    state,
    records: records.map(([head, count, size]) => {
      at += size;
      const packed = { bytes: body.subarray(at - size, at), count };
      return head.kind === "changes" || head.kind === "chunk" ? { ...head, packed } : head;
    }),
  };
}
