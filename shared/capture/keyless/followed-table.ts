import type { Change, Row } from "../../model/changes.ts";
import type { Line } from "../../model/lines.ts";
import { without } from "../../model/mutations.ts";
import { moved } from "../../source/problems.ts";
import type { Position, Source, SourceTable } from "../../source/source.ts";
import { sameData } from "../catalog.ts";

/**
 * One table's rows and changes from a position on, read apart from the journal. A row that no change touches, from
 * before a scan until a fence after it, has the number of copies that the scan found, whenever it passed them.
 */
export class FollowedTable {
  readonly #source: Source;
  #table: SourceTable;
  #tables: readonly SourceTable[];
  #position: Position;

  /** `tables` is the whole catalog as it was at `position`, and `table` is among them. */
  constructor(source: Source, table: SourceTable, tables: readonly SourceTable[], position: Position) {
    this.#source = source;
    this.#table = table;
    this.#tables = tables;
    this.#position = position;
  }

  /** The rows, from a connection that has all the changes given so far. */
  scan(): AsyncIterable<(Row | Line)[]> {
    let notBefore = this.#position;
    MUTATION: if (without("scan-not-before-stream")) notBefore = { ...notBefore, commit: "0" };
    if (!this.#source.scanRows) throw new TypeError("Only CDC captures a table with no key.");
    return this.#source.scanRows(this.#table, notBefore);
  }

  /** The next changes, at least as far as this commit. */
  async *changesThrough(commit: string): AsyncGenerator<Change[]> {
    const { table } = this.#table;
    while (this.#position.commit < commit) {
      const known = { position: this.#position, tables: this.#tables, only: table.id, accepts: () => false };
      const inspection = await this.#source.inspect(known);
      const now = inspection.tables.find((each) => each.table.id === table.id);
      let hasGap = inspection.gaps.some((gap) => gap.table === table.id);
      MUTATION: if (without("gap-ends-count")) hasGap = false;
      if (!now || now.problem || hasGap || !sameData(now.table, table)) {
        throw moved(`${table.id} was altered, or lost changes, while its rows were counted.`);
      }
      yield* inspection.changes();
      const { through, tables } = inspection;
      if (through.commit <= this.#position.commit) throw moved("The replica is behind the rows that were counted.");
      [this.#table, this.#tables, this.#position] = [now, tables, through];
    }
  }
}
