import { randomBytes, randomUUID } from "node:crypto";
import pLimit, { type LimitFunction } from "p-limit";
import pg from "pg";
import type { TableName } from "../../../../model/tables.ts";
import { type Bind, failureIn, type Sql, type Statement, type TargetDatabase, textOf } from "../../database.ts";
import type { ConnectOptions } from "../../dialect.ts";
import type { TargetTable } from "../../target-table.ts";
import { driverConfig } from "./connection-string.ts";
import { CopiedPages } from "./copy.ts";
import { failureOf, OWN_STATES } from "./errors.ts";
import { describe } from "./introspector.ts";
import { type Send, watched } from "./watchdog.ts";

// No limit on a statement: one that a large unit passes once, it would pass on every try.
// Only version 17 and later have transaction_timeout.
const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '30s';
  SET LOCAL work_mem = '32MB'; SET LOCAL jit = off; SET LOCAL client_min_messages = error;
  SELECT set_config('transaction_timeout', '0', true) WHERE current_setting('transaction_timeout', true) <> '0'`;

const LIFT_TIME_LIMITS = `SELECT set_config(name, '0', false) FROM pg_settings
  WHERE name IN ('statement_timeout', 'transaction_timeout', 'lock_timeout') AND setting <> '0'`;

/** The connections that the server allows this role. A limit of -1 is none. */
const ALLOWED_CONNECTIONS = `SELECT LEAST(NULLIF(r.rolconnlimit, -1), NULLIF(d.datconnlimit, -1),
    CAST(current_setting('max_connections') AS int) - CAST(current_setting('superuser_reserved_connections') AS int)
      - COALESCE(CAST(current_setting('reserved_connections', true) AS int), 0))
  FROM pg_roles r, pg_database d WHERE r.rolname = session_user AND d.datname = current_database()`;
/** The ten instances of a default deployment take a share each, which leaves two for others. */
const SHARES = 12;
const INSUFFICIENT_PRIVILEGE = "42501";

/** A transaction is one DO block. Nothing outlasts it in the session, so it also works through PgBouncer. */
export class PostgresDatabase implements TargetDatabase {
  readonly #pool: pg.Pool;
  readonly #config: pg.ClientConfig;
  readonly #setting: string;
  /** The pool would count the wait for a free connection as a failure to connect. */
  readonly #limit: LimitFunction;
  readonly #working = new Set<pg.Client>();
  /** The most connections to hold. It is set only until the server has told how many it can spare. */
  #wanted: number | undefined;
  /** Each refusal is an error in the server's log, so a role that has no temporary tables is asked only once. */
  #hasTemporaryTables = true;

  constructor(options: ConnectOptions) {
    this.#setting = options.setting;
    const { max, ...config } = driverConfig(options);
    const most = Math.min(max ?? options.connections, options.connections);
    this.#config = config;
    this.#wanted = max ? undefined : most;
    this.#limit = pLimit(max ? most : 1);
    // Longer than the minute between an idle pair's visits.
    this.#pool = new pg.Pool({ ...config, max: most, idleTimeoutMillis: 90_000 });
    // A fault on a connection also fails whatever runs on it.
    this.#pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
  }

  query(sql: Sql): Promise<unknown[][]> {
    const values: string[] = [];
    const text = textOf(sql, (value) => `CAST($${values.push(value)} AS text)`);
    return this.#withClient(async (send) => (await send(text, values)).rows);
  }

  describe(tables: TableName[], onlyRelated = false): Promise<TargetTable[]> {
    return describe(this, tables, onlyRelated);
  }

  async transact(statements: Statement[]): Promise<void> {
    await this.#run(statements, "COMMIT");
  }

  async rehearse(statements: Statement[], query = "SELECT 1"): Promise<unknown[][]> {
    return (await this.#run(statements, `${query}; ROLLBACK`)).at(-2)?.rows ?? [];
  }

  /** It takes a connection of its own, since the pool may have only one. */
  async runApart(sql: string): Promise<void> {
    if (this.#pool.ending) return;
    const client = new pg.Client(this.#config).on("error", () => {});
    this.#working.add(client);
    try {
      await client.connect();
      const send = watched(client, this.#config);
      await send(LIFT_TIME_LIMITS);
      await send(sql);
    } catch (error) {
      if (!this.#pool.ending) throw failureOf(error, this.#setting);
    } finally {
      this.#working.delete(client);
      await client.end();
    }
  }

  async close(): Promise<void> {
    if (this.#pool.ending) return;
    for (const client of this.#working) void client.end();
    await this.#pool.end();
  }

  #run(statements: Statement[], ending: string, mayCopy = this.#hasTemporaryTables): Promise<pg.QueryArrayResult[]> {
    const [parameters, copied] = [new BlockParameters(), new CopiedPages()];
    const bind: Bind = (value) => parameters.bind(value);
    if (mayCopy) bind.inBulk = (page, cellTypes) => copied.add(page, cellTypes);
    const block = doBlock(statements, bind);
    let isCopyRefused = false;
    const setting = parameters.query();

    return this.#withClient(async (send) => {
      try {
        await send(BEGIN);
        await copied.send(send).catch((error) => {
          isCopyRefused = error instanceof pg.DatabaseError;
          if (error.code === INSUFFICIENT_PRIVILEGE) this.#hasTemporaryTables = false;
          throw error;
        });
        if (setting) await send(setting.text, setting.values);
        return [await send(`${block}; ${ending}`)].flat();
      } catch (error) {
        await send("ROLLBACK").catch(() => {});
        throw error;
      }
    }).catch((error) => {
      // Only a statement's own failure tells which table refuses a value. A role may also have no temporary tables.
      if (isCopyRefused) return this.#run(statements, ending, false);
      throw failureIn(statements, error);
    });
  }

  #withClient<T>(work: (send: Send) => Promise<T>): Promise<T> {
    return this.#limit(async () => {
      let client: pg.PoolClient | undefined;
      let isBroken = false;
      try {
        client = await this.#pool.connect();
        this.#working.add(client);
        const send = watched(client, this.#config);
        if (this.#wanted) await this.#takeShare(send, this.#wanted);
        return await work(send);
      } catch (error) {
        const failure = failureOf(error, this.#setting);
        isBroken = failure.problem.code === "unreachable";
        throw failure;
      } finally {
        if (client) this.#working.delete(client);
        client?.release(isBroken);
      }
    });
  }

  async #takeShare(send: Send, wanted: number): Promise<void> {
    const allowed = (await send(ALLOWED_CONNECTIONS)).rows[0]?.[0] ?? 0;
    this.#limit.concurrency = Math.min(Math.max(Math.floor(allowed / SHARES), 1), wanted);
    this.#wanted = undefined;
  }
}

/** EXECUTE keeps no plan. The server would look through all kept ones again at each change of a table. */
function stepOf({ expect, guard }: Statement, text: string, quote: string): string {
  const execute = `EXECUTE ${quote}${guard ? `SELECT WHERE EXISTS (${text})` : text}${quote};`;
  if (!guard && expect === undefined) return execute;
  return `${execute} GET DIAGNOSTICS counted = ROW_COUNT;
    IF counted <> ${expect ?? 0} THEN RAISE SQLSTATE '${OWN_STATES[guard ?? "count"]}'; END IF;`;
}

/** An error is raised again with its step, and without the detail that quotes the row. */
function doBlock(statements: Statement[], bind: Bind): string {
  const random = randomBytes(12).toString("hex");
  const [outer, inner] = [`$tr${random}$`, `$s${random}$`];
  const steps = statements.map((one, index) => `step := ${index}; ${stepOf(one, textOf(one.sql, bind), inner)}`);
  return `DO ${outer} DECLARE step int; counted bigint; its_constraint text; its_column text;
    BEGIN
    ${steps.join("\n")}
    EXCEPTION WHEN OTHERS THEN
      GET STACKED DIAGNOSTICS its_constraint = CONSTRAINT_NAME, its_column = COLUMN_NAME;
      RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT = 'step ' || step,
        CONSTRAINT = its_constraint, COLUMN = its_column;
    END ${outer}`;
}

/** The server sorts all of its settings again for each new one, so only the first values have a setting each. */
const OWN_SETTINGS = 100;
const SHARED_SETTINGS = 200;

const nameOf = (index: number) => `'tailrace.p${index + 1}'`;

/** A DO block takes no parameters. As settings of the transaction, values stay out of its text and the server's log. */
class BlockParameters {
  readonly #settings: string[][] = [];
  readonly #separator = randomUUID();
  #count = 0;

  /** Gives the expression that stands for a value. */
  bind(value: string): string {
    const past = this.#count++ - OWN_SETTINGS;
    const index = OWN_SETTINGS + (past < 0 ? past : past % SHARED_SETTINGS);
    const values = this.#settings[index] ?? [];
    this.#settings[index] = values;
    values.push(value);
    const setting = `current_setting(${nameOf(index)})`;
    return past < 0 ? setting : `(SELECT split_part(${setting}, '<${this.#separator}>', ${values.length}))`;
  }

  /** What to run before the block, if it has any values. */
  query(): { text: string; values: string[] } | undefined {
    if (this.#count === 0) return undefined;
    const rows = this.#settings.map((_, index) => `(set_config(${nameOf(index)}, $${index + 1}, true) IS NULL)`);
    const values = this.#settings.map((shared) => shared.join(`<${this.#separator}>`));
    return { text: `VALUES ${rows.join(", ")}`, values };
  }
}
