import { createCipheriv, createDecipheriv, createHmac, createSecretKey, hkdfSync, randomBytes } from "node:crypto";
import type { SourceConfig } from "../config/config.ts";
import type { Settings } from "../config/settings.ts";
import { hashKeyOf } from "../config/settings.ts";
import type { Row } from "../model/changes.ts";
import type { Json } from "../model/json.ts";
import { type Line, toRow } from "../model/lines.ts";
import { type Problem, ReplicationError } from "../model/problems.ts";
import { type Column, declaration, type Table } from "../model/tables.ts";
import { spellerOf } from "./key-spelling.ts";

const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** Replaces values by the HMAC-SHA-256 of their text, in lower-case hex. NULL stays NULL. */
export class Hasher {
  readonly #key;
  readonly #keyId: string;
  readonly #placeKey: Buffer;

  constructor(secret: string) {
    this.#key = createSecretKey(secret, "utf8");
    this.#keyId = this.hash("tailrace key id").slice(0, 16);
    this.#placeKey = Buffer.from(hkdfSync("sha256", this.#key, "", "tailrace places", 32));
  }

  hash(text: string): string {
    return createHmac("sha256", this.#key).update(text).digest("hex");
  }

  /** A value's text, and so its hash, depends on its type as it does on the secret. A key's depends on its collation. */
  column({ name, type, nullable, collation }: Column, asKey?: { isNet: boolean }): Column {
    const hashedWith = `${this.#keyId} ${declaration(type)}`;
    const column = { name, type: { name: "varchar", length: 64 }, nullable, hashedWith };
    if (!asKey) return column;
    const hashedKey = { type: type.name, collation, isNet: asKey.isNet };
    return { ...column, hashedWith: `${hashedWith} key ${collation ?? ""}`, hashedKey };
  }

  /** A read keeps its place by the clear key, and places are stored. So that of a hashed key is encrypted. */
  seal(place: Json): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#placeKey, nonce);
    const body = [cipher.update(JSON.stringify(place)), cipher.final()];
    return Buffer.concat([nonce, cipher.getAuthTag(), ...body]).toString("base64");
  }

  unseal(sealed: string): Json {
    const bytes = Buffer.from(sealed, "base64");
    const decipher = createDecipheriv(CIPHER, this.#placeKey, bytes.subarray(0, NONCE_BYTES));
    decipher.setAuthTag(bytes.subarray(NONCE_BYTES, NONCE_BYTES + TAG_BYTES));
    const body = [decipher.update(bytes.subarray(NONCE_BYTES + TAG_BYTES)), decipher.final()];
    return JSON.parse(Buffer.concat(body).toString());
  }
}

export function hasherOf(source: SourceConfig, settings: Settings): Hasher | undefined {
  const secret = hashKeyOf(source, settings);
  return secret === undefined ? undefined : new Hasher(secret);
}

export function hasHashedKey({ columns }: Pick<Table, "columns">): boolean {
  return columns.some(({ hashedKey }) => hashedKey);
}

/** Hashes, in place, the values of a row that the table's columns call for. */
export function concealer(
  { id, columns }: Pick<Table, "id" | "columns">,
  hasher: Hasher | undefined,
): (values: Row | Line) => Row | Line {
  const hashed = columns.flatMap((column, index) =>
    column.hashedWith === undefined ? [] : [{ index, spell: spelling(id, column) }],
  );
  if (hashed.length === 0) return (values) => values;
  if (!hasher) throw new TypeError("A table has hashed columns, and its source has no key.");
  return (values) => {
    const row = toRow(values);
    for (const { index, spell } of hashed) {
      const value = row[index];
      if (typeof value === "string") row[index] = hasher.hash(spell(value));
    }
    return row;
  };
}

/** CDC tells a key's old spelling, so a new one is just a change of key. Change Tracking would leave the old row. */
function spelling(table: string, { name, hashedKey }: Column): (text: string) => string {
  if (!hashedKey) return String;
  const { spell, isSure } = spellerOf(hashedKey);
  if (!hashedKey.isNet) return spell;
  return (text) => {
    const spelt = spell(text);
    if (isSure?.(spelt)) return spelt;
    const { code, ...details } = unsureKey(table, name, "has a value, such as one with ß or a full-width letter,");
    throw new ReplicationError(code, details);
  };
}

/** Why a column cannot be a hashed key at all, if it cannot. */
export function hashedKeyRefusal(
  table: string,
  { name, hashedKey }: Pick<Column, "name" | "hashedKey">,
): Problem | undefined {
  if (!hashedKey?.isNet || spellerOf(hashedKey).isSure) return undefined;
  return unsureKey(table, name, `is of a type or collation (${hashedKey.collation ?? hashedKey.type})`);
}

function unsureKey(table: string, column: string, what: string): Problem {
  return {
    code: "key_unusable",
    table,
    message: `The hashed key ${column} of ${table} ${what} whose other spellings Tailrace cannot tell, and Change Tracking does not say how a key was spelt before.`,
    cure: "Use `capture: cdc` for the table's source.",
  };
}
