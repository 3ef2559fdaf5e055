import type { Row, Value } from "../../model/changes.ts";
import type { Line } from "../../model/lines.ts";
import type { RowHashing } from "../../model/row-hashes.ts";
import type { Column, TableName } from "../../model/tables.ts";
import type { Companion } from "../companions.ts";
import type { Bind, Statement, TargetDatabase } from "./database.ts";
import type { Field, FieldColumn, MappedColumn, MappedTable } from "./mapped-table.ts";
import type { ColumnType, Index, TargetColumn, TargetTable, ViewReading } from "./target-table.ts";

/** All that differs from one database to another. Names are given unquoted, and other texts are SQL. */
export interface Dialect {
  /** Opens the driver, which runs statements and describes tables. It connects on first use. */
  connect(options: ConnectOptions): TargetDatabase;
  names: DialectNames;
  types: DialectTypes;
  statements: DialectStatements;
  indexes: DialectIndexes;
  views: DialectViews;
  pages: PageFormat;
  hashing: DialectHashing;
  capabilities: DialectCapabilities;
}

export interface DialectNames {
  /** The name itself, unless the database cannot take it. */
  legal(name: string, of: "schema" | "table" | "column"): string;
  /** Gives the same text for two names that the database may take for one. */
  fold(name: string): string;
  quote(name: string): string;
}

/** Column types, and expressions over their values. */
export interface DialectTypes {
  /** The type of a field's column in a table that Tailrace makes. */
  typeFor(field: Field): ColumnType;
  /** Replaces the characters that the database cannot hold. `restoreKey` undoes this for a key. */
  storeText(text: string, isKey: boolean): string;
  restoreKey(stored: string): string;
  /** Turns exact text into the column's type. `samples` has a value of each base type of a `sql_variant`. */
  fromText(text: string, column: FieldColumn, samples: Value[]): string;
  /** For a type that parses text: the condition that it would keep only part of what this text says. */
  losesMeaning(text: string, column: FieldColumn): string | undefined;
  /** Selects a value so that `readText` can give the source's exact text, as far as the column keeps it. */
  selectText(value: string, column: FieldColumn): string;
  readText(cell: unknown, column: FieldColumn): Value;
  /** True unless the two values of each pair are identical to the last bit, or both NULL. */
  differs(pairs: [a: string, b: string, type: ColumnType][]): string;
  /** Whether a key in this column can be found by another spelling that the source takes for the same key. */
  findsSpellings(column: FieldColumn): boolean;
  /** The bytes that a text, a document or a binary value takes, or 0 for NULL. */
  bytesOf(value: string, type: ColumnType): string;
  /** True of a value that is neither empty nor 64 lower-case hex digits. */
  isNoHash(value: string): string;
  boolean(value: boolean): string;
  text(value: string): string;
  /** Gives a value exactly the type `to`, which holds it. A constant has no type to come `from`. */
  convert(value: string, from: ColumnType | undefined, to: ColumnType): string;
  /** Gives a text the type of the keys in Tailrace's own tables, so that their indexes are used. */
  shortText(text: string): string;
  /** JSON documents: their column type, the text of a member, and a document without a member. */
  json: {
    type: string;
    member(document: string, name: string): string;
    without(document: string, name: string): string;
  };
}

export interface DialectStatements {
  createSchema(name: string): Statement;
  /** Runs `sql` unless the table exists. */
  unlessExists(table: TableName, sql: string): Statement;
  /** `scratch` is for data that need not outlast a crash. */
  createTable(table: TableName, columns: TargetColumn[], key: string[], scratch?: boolean): string;
  addColumn(table: TargetTable, column: TargetColumn): string;
  widenColumn(table: TargetTable, column: TargetColumn): string[];
  renameColumn(table: TableName, from: string, to: string): string;
  renameTable(table: TableName, to: string): string;
  changeSchema(table: TableName, to: string): string;
  /** The condition that the table has a row. It is quick however many rows have been deleted. */
  hasRows(table: TargetTable): string;
  /** A text that is another whenever the table has been made anew, even in a new server. */
  identityOf(table: TableName): string;
  stage(name: string, columns: TargetColumn[], key: string[]): StageTable;
  insert(table: string, columns: TargetColumn[], query: string): string;
  update(parts: JoinedTable & { set: string }): string;
  delete(parts: JoinedTable): string;
}

export interface DialectIndexes {
  /** The bytes that the values of one entry may take together, and the most that a column's value takes. */
  entryBytes: number;
  mostBytes(column: FieldColumn): number;
  /** Whether the column can have a hash index, which takes a value of any length. */
  canHash(column: FieldColumn): boolean;
  /** Whether an index can leave rows out, with no harm to anything else. */
  canFilter: boolean;
  /** A query for the table's id, the index's name, each column's name in order, and the `state`, of Tailrace's indexes. */
  list(tableIds: number[]): string;
  /** `isApart` gives the form for `runApart`, which lets writes go on where the server can. */
  create(table: TableName, index: Index, isApart?: boolean): string;
  drop(table: TableName, name: string, isApart?: boolean): string;
}

/** The user's views on the tables that Tailrace keeps. */
export interface DialectViews {
  canBeMaterialized: boolean;
  /** Whether `replace` can change the type of a column, and not only add columns. */
  canRetype: boolean;
  create(view: TableName, query: string): string;
  /** Makes the view, or gives it a new query and keeps its grants. */
  replace(view: TableName, query: string): string;
  /** A condition. */
  exists(view: TableName): string;
  /** Keeps readers out of the view until the commit, and locks nothing beneath it. It waits only briefly for them. */
  lock(view: TableName): string;
  /** The views that read these tables or views directly. */
  readersOf(database: TargetDatabase, objects: TableName[]): Promise<ViewReading[]>;
  /** Statements that let those who read a table now read these new columns of it, or the new table that takes its name. */
  carryAccess(database: TargetDatabase, table: TableName, columns: string[], isNewTable: boolean): Promise<string[]>;
}

/** The rows of `table`, under the alias `as`, that `where` joins to a row of `from`. */
interface JoinedTable {
  table: string;
  as: string;
  from: string;
  where: string;
}

/** A temporary table of rows that are to be written, which lasts as long as the transaction. */
export interface StageTable {
  name: string;
  /** `n`, `op`, and then the values. */
  columns: TargetColumn[];
  create: Statement;
  /** These run once the stage is filled. */
  index: Statement[];
}

export interface DialectHashing extends RowHashing {
  /** A value of the row `t` in the form that is hashed, unless the source's value has another. `columns` has its companions. */
  form(column: MappedColumn, columns: MappedColumn[]): string | undefined;
}

/** Rows travel in pages, each one text. A row is its number `n`, its `op`, and then a value for each field. */
export interface PageFormat {
  /** The writer applies `storeText`, and adds to `needs` as it meets values. */
  writer(fields: Field[], needs: CompanionNeed[]): (n: number, op: number, values: Row | Line) => string;
  join(rows: string[]): string;
  /** `page` is an expression, which may refer to the table `source`. */
  read(page: string, fields: Field[], source?: string): PageRows;
  /** For a driver with `inBulk`: which pages go that way, and how the table that it gives is read. */
  bulk?: {
    takes(page: string, fields: Field[]): boolean;
    /** For a bulk path that reads text into other types: the table's types, for rows that go to these columns. */
    cellTypes?(fields: Field[], columns: MappedColumn[]): string[];
    read(table: string, fields: Field[]): PageRows;
  };
  /** For short lists, such as keys. `json` is an expression for an array of rows, each an array of text. */
  readJson(json: string, cells: (Column | "number" | "short")[]): PageRows;
}

/** The parts of a query over rows that were sent as one text. */
export interface PageRows {
  from: string;
  /** Expressions for the cells, in their order. */
  cells: string[];
  /** By the index of a field: the expression for its `exact` companion. */
  escaped?: string[];
}

/** Says that a value, at this index of a row, is not whole without this companion. */
export interface CompanionNeed {
  index: number;
  companion: Companion;
}

/** What only some databases can do or need. Each dialect declares them all. */
export interface DialectCapabilities {
  /** Deletes and upserts rows of a plain mirror in one statement, with no stage. */
  upsert: ((mapped: MappedTable) => DirectWrite) | undefined;
  /** Puts off the checks of constraints that can wait, and then makes them. */
  deferConstraints: { defer: string; check: string } | undefined;
  /** Gives statements that make stages out of those that an earlier group of tables has finished with. */
  reuseStages: ((groups: StageTable[][]) => Map<StageTable, Statement>) | undefined;
  /** For a database that lacks the source's collations: adds deletes of keys' old spellings to a filled stage. */
  respell:
    | ((mapped: MappedTable, stage: string, isLive: (row: string) => string | undefined) => Statement[])
    | undefined;
  /** For a database that has one encoding for all of its text. */
  encodingOf: ((database: TargetDatabase) => Encoding) | undefined;
  /** For a database whose types cannot hold all of some values. */
  companions: CompanionSupport | undefined;
  /** For a database that lacks the source's collations, and has types of Tailrace's own in their place. */
  collations: CollationSupport | undefined;
}

/** Gives the one statement that writes `rows`, a query with the columns of a stage. */
export type DirectWrite = (rows: string, summary: RowsSummary, bind: Bind) => string;

/** What is known of some rows, by which a dialect can choose a quicker statement. */
export interface RowsSummary {
  /** How many rows were gathered, with those that later ones replaced. */
  gathered: number;
  hasDeletes: boolean;
  /** Given if the key is one whole number, and every row is inserted or loaded. */
  newKeys?: [lowest: number, highest: number] | undefined;
  /** The number of rows, if every one is updated under the key that it had. */
  updates?: number | undefined;
  /** Set at the end of a whole load, when the table that they go into is often empty. */
  mayBeEmpty?: boolean;
}

/** The characters that a database can store. */
export interface Encoding {
  /** The encoding's name, such as LATIN1, unless it holds every character. */
  limited(): Promise<string | undefined>;
  holds(text: string): Promise<boolean>;
}

interface CollationSupport {
  /** Why this database cannot have those types, if it cannot. */
  findObstacle(database: TargetDatabase): Promise<Obstacle | undefined>;
  isMatched(collation: string): boolean;
  /** Makes those of the types that are Tailrace's own, unless that has been done. */
  define(types: ColumnType[]): Statement[];
  /** Guards for a filled stage, which refuse a key that only the target takes for another. `isLive` speaks of `t`. */
  keepKeysApart(mapped: MappedTable, stage: string, isLive: string | undefined): Statement[];
}

/** Both are clauses, with no full stop. */
export interface Obstacle {
  why: string;
  cure: string;
}

interface CompanionSupport {
  /** Puts a companion's value back into what `readText` gave for its column. */
  restore(text: string, column: FieldColumn, companion: Companion, part: string): string;
  /** The value of a text's `exact` companion, if it needs one. */
  escapedText(text: string): string | undefined;
  addIfMissing(table: TableName, columns: TargetColumn[]): string;
}

export interface ConnectOptions {
  connection: string;
  /** The name of the setting that holds `connection`. */
  setting: string;
  credential: { getToken(scope: string): Promise<{ token: string } | null> };
  connections: number;
}
