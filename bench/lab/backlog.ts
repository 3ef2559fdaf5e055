import type pg from "pg";
import type { Report } from "../../shared/state/state.ts";
import { type BaselineJob, changePages } from "../contenders/baseline.ts";
import { type Contender, startContender, type Usage } from "../contenders/contender.ts";
import type { Pace, PerRowJob } from "../contenders/per-row.ts";
import type { OpenSink } from "../sinks/sink.ts";
import type { Workload } from "../workloads.ts";
import type { Lab } from "./lab.ts";
import { pageCache } from "./page-cache.ts";
import { Proxies, type Tap } from "./proxy.ts";
import { SCAN, SourceServer } from "./source.ts";
import { storageOf } from "./storage.ts";
import { checkChanges, checkTables, until, untilLive } from "./target.ts";
import { HASH_KEY, type Variant } from "./variant.ts";

export interface Drain extends Usage, Pace {
  /** What the SQL Server stand-in spent on it. */
  standInCpuSeconds: number;
}

interface Conditions {
  /** May put proxies in the way. It runs while the bus is still empty. */
  adapt?(settings: Record<string, string>): Promise<Record<string, string>>;
  /** For those sections of the config. */
  capture?: object;
  source?: object;
  nodeOptions?: string[];
}

const DATABASE = "shop";
const CAPTURE_JOB_MS = 25;
/** At that pace each stand-in takes 2% of a core, and twenty wait while one is drained. Only a load needs the job. */
const SLOW_CAPTURE_JOB = `EXEC sys.sp_cdc_change_job @job_type = N'capture', @pollinginterval = 1;
  EXEC sys.sp_cdc_stop_job @job_type = N'capture'; EXEC sys.sp_cdc_start_job @job_type = N'capture';`;
/** A tick that was cut short would shift every later page, and the stand-in would have to make them anew. */
const ONE_TICK = { budget: "4m" };

/** With its pages in the cache, the stand-in takes about 2% as much CPU as a contender. */
const MOST_STAND_IN_SHARE = 0.1;

/** Repeats a run in which the stand-in had to make pages, which the cache then has. */
export function unhindered(run: () => Promise<Drain>): () => Promise<Drain> {
  return async () => {
    const drain = await run();
    return drain.standInCpuSeconds > MOST_STAND_IN_SHARE * drain.cpuSeconds ? run() : drain;
  };
}

/** A workload that waits at its source. Every run drains the same changes, into a new copy of the same target. */
export class Backlog {
  readonly workload: Workload;
  /** The source's name in the config. */
  readonly name: string;
  readonly #lab: Lab;
  readonly source: SourceServer;
  readonly #schemas: string[];
  readonly #variant: Variant;
  readonly #variants = new Map<string, Backlog>();
  readonly #proxies = new Proxies();
  sourceConnection = "";
  rewind = async () => {};
  #warmed: Promise<Drain> | undefined;
  #lastCommit = "";
  #order = 0;
  #transform: string | undefined;
  digests = new Map<string, string>();

  constructor(lab: Lab, workload: Workload, source: SourceServer, targets: number, variant: Variant = {}) {
    this.workload = workload;
    this.name = lab.newName("backlog");
    this.#lab = lab;
    this.source = source;
    this.#variant = variant;
    this.#schemas = Array.from({ length: targets }, (_, index) => (index === 0 ? "dbo" : `copy${index}`));
  }

  /** Tailrace loads the first rows and stops. The backlog is written behind it. */
  static async prepare(lab: Lab, workload: Workload, targets = 1): Promise<Backlog> {
    const source = await SourceServer.start(workload, [DATABASE], CAPTURE_JOB_MS);
    const backlog = new Backlog(lab, workload, source, targets);
    for (const [name, variant] of Object.entries(workload.variants ?? {})) {
      backlog.#variants.set(name, new Backlog(lab, workload, source, 1, variant));
    }
    const all = [backlog, ...backlog.#variants.values()];
    for (const one of all) await one.#prepareTarget();
    if (workload.backlog) await source.run(DATABASE, workload.backlog + SCAN + SLOW_CAPTURE_JOB);

    const digests = await source.digests(DATABASE, workload);
    const cached = await backlog.#proxies.reroute(source.connectionString, pageCache());
    for (const one of all) {
      const { source: config, where, expected } = one.#variant;
      if (workload.backlog) one.#lastCommit = await (config?.capture ? source.lastVersion() : source.lastCommit());
      one.rewind = await storageOf(lab, one.name).snapshot();
      one.digests = where || expected ? await source.digests(DATABASE, workload, one.#variant) : digests;
      one.sourceConnection = cached;
    }
    return backlog;
  }

  /** The same changes, for one of the workload's variants. */
  variant(name: string): Backlog {
    const variant = this.#variants.get(name);
    if (!variant) throw new TypeError(`The workload has no variant ${name}.`);
    return variant;
  }

  /** Puts a tap between the source and the contender that `run` starts. */
  async tapping<T>(tap: Tap, run: () => Promise<T>): Promise<T> {
    const [untapped, proxies] = [this.sourceConnection, new Proxies()];
    this.sourceConnection = await proxies.reroute(untapped, tap);
    return run().finally(() => {
      this.sourceConnection = untapped;
      proxies.close();
    });
  }

  /** From the host's start to the last commit. */
  async tailrace({
    adapt = async (settings) => settings,
    capture,
    source,
    nodeOptions,
  }: Conditions = {}): Promise<Drain> {
    await this.rewind();
    return this.withTarget(async (target, url) => {
      const app = await this.#lab.loadApp(
        { ...this.config(source), capture: { ...ONE_TICK, ...capture } },
        await adapt(this.settings(url)),
        nodeOptions,
      );
      return this.drain(app, target, () => untilLive(app, target, this.#schemas.length, this.#lastCommit, this.#order));
    });
  }

  /** The same drain, for a sink that takes the mirror's place and loads nothing. It ends at the sink's report. */
  async intoSink(open: OpenSink, { nodeOptions }: Pick<Conditions, "nodeOptions"> = {}): Promise<Drain> {
    const lab = this.#lab;
    const { tables, changes } = this.workload;
    await this.rewind();
    await lab.sandbox.bus.restart();
    const storage = storageOf(lab, this.name);
    await storage.stopGathering();
    const rowsAtEnd = ((await storage.read()).checkpoint?.value.head?.header.totalRows ?? 0) + changes;
    const [name, sink] = [lab.newName("sink"), await open(lab, tables)];
    try {
      const config = { ...this.config(), targets: { [name]: { ...sink.config, load: "none" } }, capture: ONE_TICK };
      const app = await lab.loadApp(config, { ...this.settings(""), ...sink.settings }, nodeOptions);
      const drain = await this.time(app, async () => {
        let report: Report | undefined;
        await until("Tailrace to bring the sink up to date", async () => {
          // It throws if the app has failed.
          await app.usage();
          report = (await storage.read()).reports.get(name)?.value;
          return report?.position?.totalRows === rowsAtEnd;
        });
        return report?.at ?? Number.NaN;
      });
      const count = await sink.countChanges();
      if (count !== changes) throw new Error(`The sink has ${count} of ${changes} changes.`);
      return drain;
    } finally {
      await sink.discard();
    }
  }

  /** Fills the cache with the pages that Tailrace reads. */
  async warmUp(): Promise<void> {
    this.#warmed ??= this.tailrace();
    await this.#warmed;
  }

  barePipe(): Promise<Drain> {
    const { tables, columns, backlog } = this.workload;
    return this.withTarget(async (target, url) => {
      const definitions = columns.map(({ name, postgres }) => `${name} ${postgres}`).join(", ");
      const creations = tables.map((table) => `CREATE TABLE dbo.${table} (${definitions}, PRIMARY KEY (id));`);
      if (!backlog) await target.query(`CREATE SCHEMA dbo; ${creations.join(" ")}`);
      return this.drain(await startContender("bare-pipe", { ...this.#job(url), isLoad: !backlog }), target);
    });
  }

  /** The sample is no more than a page. */
  perRow(sample: number): Promise<Pace> {
    const {
      tables: [table = ""],
      columns,
    } = this.workload;
    return this.withTarget(async (target, url) => {
      const job: PerRowJob = { ...this.#job(url), bus: this.#lab.sandbox.values.ServiceBus, sample };
      const contender = await startContender<Pace>("per-row", job);
      const pace = await contender.go().finally(contender.stop);
      const { value: changes } = await changePages(this.source.pool, table, columns).next();
      await checkChanges(target, table, columns, changes.slice(0, sample));
      return pace;
    });
  }

  async discard(): Promise<void> {
    this.#proxies.close();
    await this.source.stop();
    for (const { name, rewind } of [this, ...this.#variants.values()]) {
      await rewind();
      await this.#lab.administer(`DROP DATABASE ${name} WITH (FORCE)`);
    }
  }

  async #prepareTarget(): Promise<void> {
    const [lab, { backlog, transform, tables }, { driftBeforeReload }] = [this.#lab, this.workload, this.#variant];
    await lab.administer(`CREATE DATABASE ${this.name}`);
    this.sourceConnection = this.source.connectionString;
    this.#transform = transform && (await lab.writeModule(transform));
    if (backlog || driftBeforeReload) await lab.alone(() => this.#loadFirstRows());
    if (!driftBeforeReload) return;
    await lab.withPostgres(this.name, (target) =>
      target.query(tables.map((table) => driftBeforeReload(`dbo.${table}`)).join(";")),
    );
    this.#order = await storageOf(lab, this.name).orderReload();
  }

  async #loadFirstRows(): Promise<void> {
    const lab = this.#lab;
    await lab.sandbox.bus.restart();
    const app = await lab.loadApp(this.config(), this.settings(lab.postgresUrl(this.name)));
    await lab.withPostgres(this.name, async (target) => {
      try {
        await app.go();
        await untilLive(app, target, this.#schemas.length);
        await until("the targets' reports", async () => {
          const { checkpoint, reports } = await storageOf(lab, this.name).read();
          return [...reports.values()].every(
            ({ value }) =>
              value.position?.number === checkpoint?.value.head?.header.number && value.requests.length === 0,
          );
        });
      } finally {
        await app.stop();
      }
      await target.query("VACUUM ANALYZE");
    });
  }

  async withTarget<T>(work: (target: pg.Client, url: string) => Promise<T>): Promise<T> {
    const lab = this.#lab;
    const database = lab.newName("run");
    await lab.sandbox.bus.restart();
    await lab.administer(`CREATE DATABASE ${database} TEMPLATE ${this.name} STRATEGY FILE_COPY`);
    const result = await lab.withPostgres(database, (target) => work(target, lab.postgresUrl(database)));
    await lab.administer(`DROP DATABASE ${database} WITH (FORCE)`);
    return result;
  }

  async drain(contender: Contender<void>, target: pg.Client, endedAt = async () => Date.now()): Promise<Drain> {
    const drain = await this.time(contender, endedAt);
    const { currentRows, growsBy } = this.#variant;
    for (const schema of this.#schemas)
      await checkTables(target, schema, this.workload.columns, this.digests, currentRows);
    if (growsBy) await this.#checkPast(target, growsBy);
    return drain;
  }

  async #checkPast(target: pg.Client, growsBy: number[]): Promise<void> {
    for (const table of this.workload.tables) {
      const wanted = this.workload.initialRows + (await this.source.countChanges(table, growsBy));
      const [{ count }] = (await target.query(`SELECT count(*) FROM dbo.${table}`)).rows;
      if (Number(count) !== wanted) throw new Error(`dbo.${table} keeps ${count} rows in place of ${wanted}.`);
    }
  }

  async time(contender: Contender<void>, endedAt: () => Promise<number>): Promise<Drain> {
    const { changes } = this.workload;
    const standInCpuAtStart = await this.source.process.cpuSeconds();
    const startedAt = Date.now();
    try {
      await contender.go();
      const seconds = ((await endedAt()) - startedAt) / 1000;
      const standInCpuSeconds = (await this.source.process.cpuSeconds()) - standInCpuAtStart;
      return { ...(await contender.usage()), changes, seconds, standInCpuSeconds };
    } finally {
      await contender.stop();
    }
  }

  config(source?: object): object {
    // A keyless table has an index only so that the backlog can be written quickly.
    const table = {
      transform: this.#transform,
      indexes: this.workload.isKeyless ? false : undefined,
      ...this.#variant.table,
    };
    const tables = Object.values(table).some((value) => value !== undefined) ? [{ from: "*.*", ...table }] : undefined;
    const target = (schema: string) => [
      `to-${schema}`,
      { type: "postgres", connection: "TARGET_POSTGRES", schema, tables },
    ];
    return {
      sources: { [this.name]: { connection: "SOURCE_SQL", ...this.#variant.source, ...source } },
      targets: Object.fromEntries(this.#schemas.map(target)),
    };
  }

  settings(targetUrl: string): Record<string, string> {
    const { AzureWebJobsStorage, ServiceBus } = this.#lab.sandbox.values;
    return { AzureWebJobsStorage, ServiceBus, SOURCE_SQL: this.sourceConnection, TARGET_POSTGRES: targetUrl, HASH_KEY };
  }

  #job(target: string): BaselineJob {
    return {
      source: this.sourceConnection,
      target,
      tables: this.workload.tables,
      columns: this.workload.columns,
    };
  }
}
