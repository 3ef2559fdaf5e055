import type { LoadParts } from "../../journal/journal.ts";
import { type Row, rowBytes } from "../../model/changes.ts";
import { type Line, toRow } from "../../model/lines.ts";
import { moved } from "../../source/problems.ts";

/** Cuts one reading's rows into parts, which are numbered from 0. Each part later becomes one entry. */
export class PartWriter {
  readonly folder: string;
  count = 0;
  readonly #parts: LoadParts;
  readonly #most: { bytes: number; rows: number };
  #rows: (Row | Line)[] = [];
  #bytes = 0;

  constructor(parts: LoadParts, folder: string, most: { bytes: number; rows: number }) {
    this.#parts = parts;
    this.folder = folder;
    this.#most = most;
  }

  async add(rows: Iterable<Row | Line>): Promise<void> {
    for (const row of rows) {
      this.#rows.push(row);
      this.#bytes += rowBytes(row);
      if (this.#bytes >= this.#most.bytes || this.#rows.length >= this.#most.rows) await this.flush();
    }
  }

  async flush(): Promise<void> {
    if (this.#rows.length > 0) await this.#parts.write(this.folder, this.count++, this.#rows);
    [this.#rows, this.#bytes] = [[], 0];
  }

  /** Takes the other rows out of all that has been added. */
  async keepOnly(isKept: (row: Row) => boolean, onPart: () => void): Promise<void> {
    await this.flush();
    for (let number = 0; number < this.count; number++) {
      onPart();
      const rows = await this.#parts.read(this.folder, number);
      if (!rows) throw moved("Rows that a load had set aside are gone from the storage.");
      const kept = rows.filter((row) => isKept(toRow(row)));
      if (kept.length < rows.length) await this.#parts.replace(this.folder, number, kept);
    }
  }
}
