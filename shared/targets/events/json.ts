// An event is written straight into bytes. That takes a third of the time of making objects for `JSON.stringify`, or of
// joining strings, and then encoding the text.
import type { Feed } from "../../feeds/feed.ts";
import type { Value } from "../../model/changes.ts";

const SLAB_BYTES = 64 * 1024;
/** Past this, a call into Node.js is quicker than a loop. */
const SHORT_TEXT = 64;
const [SPACE, QUOTE, BACKSLASH, LAST_ASCII] = [0x20, 0x22, 0x5c, 0x7f];
const [OPEN, COMMA, CLOSE] = [Buffer.from("["), Buffer.from(","), Buffer.from("]")];

/** Strings come in so many inner forms that looking this up on each one triples the time of a loop. */
const { charCodeAt } = String.prototype;

const namesByFeed = new WeakMap<Feed, string[]>();

/** Writes one document after another, into slabs that they share. */
export class JsonWriter {
  #slab = Buffer.alloc(0);
  #start = 0;
  #at = 0;

  /** The UTF-8 of all that `write` adds. */
  document(write: () => void): Buffer {
    this.#start = this.#at;
    write();
    return this.#slab.subarray(this.#start, this.#at);
  }

  /** A template of JSON, in which each value becomes a string or null. */
  add(parts: TemplateStringsArray, ...values: Value[]): void {
    for (let i = 0; i < parts.length; i++) {
      this.raw(parts[i] as string);
      if (i < values.length) this.value(values[i]);
    }
  }

  /** Text that is JSON already. */
  raw(json: string): void {
    if (json.length <= SHORT_TEXT && this.#addedAscii(json, false)) return;
    this.#makeRoom(Buffer.byteLength(json));
    this.#at += this.#slab.write(json, this.#at);
  }

  value(value: Value | undefined): void {
    if (typeof value !== "string") this.raw("null");
    else if (value.length > SHORT_TEXT || !this.#addedAscii(value, true)) this.raw(JSON.stringify(value));
  }

  /** An object of these columns, or of all, whose values `addValue` adds. */
  columns(feed: Feed, indexes: number[] | undefined, addValue: (index: number) => void): void {
    this.raw("{");
    this.members(feed, indexes, addValue);
    this.raw("}");
  }

  /** The same, without the braces. */
  members(feed: Feed, indexes: number[] | undefined, addValue: (index: number) => void): void {
    const names = namesOf(feed);
    for (let place = 0; place < (indexes ?? names).length; place++) {
      const index = indexes?.[place] ?? place;
      if (place > 0) this.raw(",");
      this.raw(names[index] as string);
      addValue(index);
    }
  }

  columnNames({ columns }: Feed, indexes: number[] | undefined): void {
    this.raw(indexes ? "[" : "null");
    indexes?.forEach((index, place) => {
      if (place > 0) this.raw(",");
      this.value(columns[index]?.name);
    });
    if (indexes) this.raw("]");
  }

  /** False, with nothing added, if a character takes more than one byte. */
  #addedAscii(text: string, isQuoted: boolean): boolean {
    const { length } = text;
    this.#makeRoom(length + 2);
    const slab = this.#slab;
    let at = this.#at;
    if (isQuoted) slab[at++] = QUOTE;
    for (let i = 0; i < length; i++) {
      const code = charCodeAt.call(text, i);
      if (code > LAST_ASCII || (isQuoted && (code < SPACE || code === QUOTE || code === BACKSLASH))) return false;
      slab[at++] = code;
    }
    if (isQuoted) slab[at++] = QUOTE;
    this.#at = at;
    return true;
  }

  #makeRoom(bytes: number): void {
    if (this.#at + bytes <= this.#slab.length) return;
    const begun = this.#slab.subarray(this.#start, this.#at);
    this.#slab = Buffer.allocUnsafe(2 * begun.length + bytes + SLAB_BYTES);
    this.#slab.set(begun);
    [this.#start, this.#at] = [0, begun.length];
  }
}

export function jsonArray(documents: Buffer[]): Buffer {
  const separated = documents.flatMap((document, place) => (place > 0 ? [COMMA, document] : [document]));
  return Buffer.concat([OPEN, ...separated, CLOSE]);
}

/** Each with its colon. */
function namesOf(feed: Feed): string[] {
  let names = namesByFeed.get(feed);
  if (!names) {
    names = feed.columns.map(({ name }) => `${JSON.stringify(name)}:`);
    namesByFeed.set(feed, names);
  }
  return names;
}
