import type { Row } from "../model/changes.ts";
import type { Line } from "../model/lines.ts";
import { sealedBytes, Unreadable } from "../model/sealed.ts";
import type { Blobs } from "../storage/storage.ts";
import type { LoadParts } from "./journal.ts";
import { packRows, unpackRowsOrLines } from "./records.ts";

/** Version 2 adds rows as lines. */
const partFormat = sealedBytes("P", 2);

type PartBlobs = Pick<Blobs, "create" | "read" | "remove" | "list">;

export class BlobParts implements LoadParts {
  readonly #blobs: PartBlobs;
  readonly #root: string;

  constructor(blobs: PartBlobs, root: string) {
    this.#blobs = blobs;
    this.#root = root;
  }

  async write(folder: string, number: number, rows: (Row | Line)[]): Promise<void> {
    await this.#blobs.create(this.#name(folder, number), partFormat.seal(packRows(rows).bytes));
  }

  async replace(folder: string, number: number, rows: (Row | Line)[]): Promise<void> {
    await this.#blobs.remove(this.#name(folder, number));
    await this.write(folder, number, rows);
  }

  async read(folder: string, number: number): Promise<(Row | Line)[] | undefined> {
    const bytes = await this.#blobs.read(this.#name(folder, number));
    try {
      return bytes && unpackRowsOrLines({ bytes: partFormat.open(bytes) });
    } catch (error) {
      if (error instanceof Unreadable) return undefined;
      throw error;
    }
  }

  async removeOthers(loads: readonly string[], most: number): Promise<boolean> {
    let removed = 0;
    for await (const { name } of this.#blobs.list(this.#root)) {
      if (loads.some((id) => name.startsWith(`${this.#root}${id}/`))) continue;
      if (removed++ === most) return false;
      await this.#blobs.remove(name);
    }
    return true;
  }

  #name(folder: string, number: number): string {
    return `${this.#root}${folder}/${number}`;
  }
}
