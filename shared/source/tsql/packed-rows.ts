// The driver's time goes by the cell, so neighbouring numbers, times, GUIDs and short texts cross it in one cell, a
// pack. A pack has the size in bytes of each text, and then the values, which are laid out as in a line.
import type { Row } from "../../model/changes.ts";
import { BINARY_COLLATION } from "../../model/collations.ts";
import { type Line, SEPARATOR } from "../../model/lines.ts";
import { CHARACTERS, EXACT_NUMBERS, TIMES } from "../../model/sql-types.ts";
import type { Column, SqlType, TableName } from "../../model/tables.ts";
import type { Cell } from "../../sqlserver/database.ts";
import { exactText } from "../../sqlserver/exact-text.ts";
import { moved } from "../problems.ts";
import { rowMaker } from "./rows.ts";

/** The exact text of these types is never empty and has no separator, so it needs no size. */
const PLAIN = new Set([...EXACT_NUMBERS, ...TIMES, "uniqueidentifier"]);
const TEXTS = new Set(CHARACTERS);
const LONGEST_PACKED = 2_000;
/** A longer value is not worth copying into a line. */
const LONGEST_IN_LINE = 8_000;

interface Size {
  characters: number;
  arguments: number;
}

/** The limits of one CONCAT: it refuses more arguments, and cuts a longer result short. */
const CELL: Size = { characters: 4_000, arguments: 254 };
const HEAD: Size = { characters: 400, arguments: 12 };

/** The columns of one cell: a pack, or one column by itself. */
interface Part {
  isPack: boolean;
  slots: { index: number; type: SqlType; isText: boolean }[];
}

/** The select list for these columns. `select` gives one as `selectColumn` does. The plain values of `head` come first. */
export function packedList<C extends Column>(
  columns: readonly C[],
  select: (column: C, index: number) => string,
  head: readonly string[] = [],
): string {
  const ended = (value: string) => `${value}, NCHAR(${SEPARATOR.charCodeAt(0)})`;
  const cells = layoutOf(columns, head.length > 0).map(({ isPack, slots }, cell) => {
    const values = slots.map(({ index, isText }) => ({ sql: select(columns[index] as C, index), isText }));
    if (!isPack) return values[0]?.sql;
    const sizes = values.flatMap(({ sql, isText }) => (isText ? `DATALENGTH(${sql})` : []));
    // Texts of two collations cannot be joined. Naming a third changes no character of an nvarchar.
    const joinable = values.map(({ sql, isText }) => (isText ? `${sql} COLLATE ${BINARY_COLLATION}` : sql));
    return `CONCAT(${[...(cell === 0 ? head : []), ...sizes, ...joinable].map(ended).join(", ")})`;
  });
  return cells.join(", ");
}

/** Turns the cells that `packedList` selected into a line, or else a row. Each call also fills `head` with its values. */
export function packedReader(
  table: TableName,
  columns: readonly Column[],
  head: Cell[] = [],
): (cells: Cell[]) => Row | Line {
  const parts = layoutOf(columns, head.length > 0);
  const toLine = lineMaker(parts);
  const toRow = rowMaker(table, columns);
  return (cells) => {
    let start = 0;
    for (let index = 0; index < head.length; index++) {
      const end = endOfValue(cells[0] as string, start);
      head[index] = (cells[0] as string).slice(start, end) || null;
      start = end + 1;
    }
    return (
      toLine(cells, start) ?? toRow(parts.flatMap((part, at) => unpack(part, cells[at] as Cell, at === 0 ? start : 0)))
    );
  };
}

/** Its function gives nothing for a row that no line can hold. `start` is where the first cell's head ends. */
function lineMaker(parts: Part[]): (cells: Cell[], start: number) => Line | undefined {
  const pieces = parts.map((part) => (part.isPack ? packAsLine(part) : cellAsLine(part)));
  // A head may have a pack to itself.
  const first = parts[0]?.slots.length === 0 ? 1 : 0;
  return (cells, start) => {
    let line: Line | undefined;
    for (let at = first; at < pieces.length; at++) {
      const piece = pieces[at]?.(cells[at] as Cell, at === 0 ? start : 0);
      if (piece === undefined) return undefined;
      line = line === undefined ? piece : line + SEPARATOR + piece;
    }
    return line;
  };
}

function packAsLine({ slots }: Part): (cell: Cell, start: number) => Line | undefined {
  const texts = slots.filter(({ isText }) => isText).length;
  // No size may be 0, and there must be just one separator for each value.
  const sizes = new RegExp(`(?:(?!0)\\d*${SEPARATOR}){${texts}}`, "y");
  return (cell, start) => {
    const pack = cell as string;
    sizes.lastIndex = start;
    if (!sizes.test(pack)) return undefined;
    let end = sizes.lastIndex;
    for (let left = slots.length; left > 0; left--) {
      end = pack.indexOf(SEPARATOR, end) + 1;
      if (end === 0) return undefined;
    }
    return end === pack.length ? pack.slice(sizes.lastIndex, -1) : undefined;
  };
}

function cellAsLine({ slots: [slot] }: Part): (cell: Cell) => Line | undefined {
  return (cell) => {
    if (cell === null) return "";
    if (!slot || ((cell as string | Buffer).length ?? 0) > LONGEST_IN_LINE) return undefined;
    const text = exactText(cell, slot.type);
    return text && !text.includes(SEPARATOR) ? text : undefined;
  };
}

/** A cell for each of the part's columns. */
function unpack({ isPack, slots }: Part, cell: Cell, start: number): Cell[] {
  if (!isPack) return [cell];
  const pack = cell as string;
  let at = start;
  const next = (end = endOfValue(pack, at)) => {
    if (pack[end] !== SEPARATOR) throw miscounted();
    const text = pack.slice(at, end);
    at = end + 1;
    return text;
  };
  const sizes = slots.map(({ isText }) => (isText ? next() : ""));
  const values = sizes.map((bytes) => (bytes ? next(at + Number(bytes) / 2) : next() || null));
  if (at !== pack.length) throw miscounted();
  return values;
}

function endOfValue(pack: string, start: number): number {
  const end = pack.indexOf(SEPARATOR, start);
  if (end < 0) throw miscounted();
  return end;
}

/** Values miscount only when a column has another type or length than the catalog gave. */
function miscounted(): Error {
  return moved("A table was altered as it was read: its values do not fit its columns' types.");
}

function layoutOf(columns: readonly Column[], hasHead: boolean): Part[] {
  const parts: Part[] = hasHead ? [{ isPack: true, slots: [] }] : [];
  let used = hasHead ? HEAD : CELL;
  for (const [index, { type }] of columns.entries()) {
    const size = packedSize(type);
    const { characters, arguments: count } = size ?? CELL;
    used = { characters: used.characters + characters, arguments: used.arguments + count };
    if (used.characters > CELL.characters || used.arguments > CELL.arguments) {
      parts.push({ isPack: size !== undefined, slots: [] });
      used = size ?? CELL;
    }
    parts.at(-1)?.slots.push({ index, type, isText: TEXTS.has(type.name) });
  }
  return parts;
}

/** The most that a value takes of a pack, if it can be in one. */
function packedSize({ name, length }: SqlType): Size | undefined {
  if (PLAIN.has(name)) return { characters: 42, arguments: 2 };
  const isShort = TEXTS.has(name) && typeof length === "number" && length <= LONGEST_PACKED;
  return isShort ? { characters: length + 6, arguments: 4 } : undefined;
}
