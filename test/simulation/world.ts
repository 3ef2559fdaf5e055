import assert from "node:assert/strict";
import type { LogFields } from "../../shared/model/environment.ts";
import { Broker } from "./broker.ts";
import { SimulatedCdc } from "./cdc-server.ts";
import { Database } from "./database.ts";
import { Deployment } from "./deployment.ts";
import type { Contents } from "./destination.ts";
import { incidents, SPLIT_LOADS } from "./incidents.ts";
import { checkLiveTables, unfinished } from "./invariants.ts";
import type { PostgresEngine } from "./postgres-engine.ts";
import { present } from "./present.ts";
import { Random } from "./random.ts";
import { Storage } from "./storage.ts";
import { Timeline } from "./timeline.ts";
import { SimulatedTracking } from "./tracking-server.ts";
import { Workload } from "./workload.ts";

const FAULTS = ["crash before", "crash after", "refused", "reply lost", "freeze before", "freeze after"] as const;
/** Several of the longest back-off, and of the routine wake that finds a restored target. */
const CONVERGE_WITHIN_MS = 600_000;
const lossyIncidents = [
  "cleanup",
  "source restored",
  "table made again",
  "capture switched off and on",
  "column added",
  "instance rotated",
  "partition replaced",
];

export interface Options {
  /** Gathers how often each thing happened. */
  counts?: Map<string, number>;
  trace?: (line: string) => void;
  /** One incident to cause far more often, in place of the usual mix. */
  focus?: string;
  /** Where the warehouse is kept, by the product's own SQL target, in place of a model in memory. */
  postgres?: PostgresEngine;
}

/** Runs one seed. The first broken promise is thrown as an `AssertionError`, and any other error is a crash. */
export async function simulate(seed: number, options: Options = {}) {
  await new World(seed, options).run(options.focus);
}

export class World {
  time = new Timeline();
  storage = new Storage();
  readonly postgres: PostgresEngine | undefined;
  readonly seed: number;
  readonly random: Random;
  readonly database: Database;
  readonly workload: Workload;
  readonly server: SimulatedCdc | SimulatedTracking;
  readonly broker: Broker;
  readonly deployment: Deployment;
  #counts: Map<string, number>;
  #trace: Options["trace"];
  #ids = 0;
  #failure: unknown;
  #faulty = true;
  #faultRate: number;
  #faults: (typeof FAULTS)[number][];
  #unfinishedIncidents = 0;
  #tendencies = new Map<string, boolean>();
  #caused = new Set<string>();

  constructor(seed: number, { counts = new Map(), trace, postgres, focus }: Options) {
    this.seed = seed;
    this.postgres = postgres;
    this.#counts = counts;
    this.#trace = trace;
    const random = new Random(seed);
    this.random = random;
    this.#faultRate = random.pick([0, 0.005, 0.02, 0.06]);
    this.#faults = this.#someOf(FAULTS, 0.7);
    this.database = new Database(this.time);
    this.workload = new Workload(this.database, random);
    this.server = random.chance(0.75) ? new SimulatedCdc(this) : new SimulatedTracking(this);
    this.broker = new Broker(this);
    this.deployment = new Deployment(this, focus === SPLIT_LOADS || random.chance(0.4));
    if (focus !== SPLIT_LOADS) return;
    for (const name of ["lagging secondary", "slow range", "part lost"]) this.#tendencies.set(name, true);
  }

  async run(focus: string | undefined) {
    const { time, random, deployment } = this;
    const pace = random.pick([600, 2_000, 4_000, 4_000]);
    this.#whileFaulty(pace, () => this.workload.transaction());
    // A few kinds of incident, each often, go deeper than a little of every kind.
    const kinds = this.#someOf(Object.keys(incidents), random.pick([0.1, 0.2, 0.5]));
    if (focus) this.#whileFaulty(random.pick([300, 3_000]), () => this.#cause(focus));
    else
      this.#whileFaulty(
        random.pick([3_000, 9_000]),
        () => kinds.length > 0 && this.#cause(present(random.pick(kinds))),
      );
    await this.#runFor(random.between(8_000, 30_000));

    this.#faulty = false;
    const targets = [...deployment.config.plans.keys()].map((name) => present(deployment.targets.get(name)));
    const waitingFor = () => {
      if (this.#unfinishedIncidents > 0 || deployment.isOverlapping) return "an incident has not ended";
      return targets.reduce<string | undefined>(
        (reason, target) => reason ?? unfinished(this, target) ?? target.waitingFor?.(),
        undefined,
      );
    };
    for (const giveUpAt = time.now + CONVERGE_WITHIN_MS; waitingFor(); await this.#runFor(2_500)) {
      assert.ok(time.now < giveUpAt, `It did not converge: ${waitingFor()}.`);
    }
    const { hasHiddenChanges } = this.database;
    this.database.hasHiddenChanges = false;
    for (const target of targets) {
      target.checkAtEnd();
      if (hasHiddenChanges && target.data.tables.size > 0) checkLiveTables(this, target);
    }
  }

  /** For an incident's second half. Convergence is awaited only once all have run. */
  later(run: () => void) {
    this.#unfinishedIncidents++;
    this.time.after(this.random.between(1, this.random.pick([2_000, 20_000])), () => {
      this.#unfinishedIncidents--;
      this.trace(`an incident goes on: ${run.name}`);
      run();
    });
  }

  /** Each seed has only some of these faults. */
  happens(name: string, probability: number) {
    if (!this.#tendencies.has(name)) this.#tendencies.set(name, this.random.chance(0.5));
    const happens = this.#faulty && this.#tendencies.get(name) && this.random.chance(probability);
    if (happens) this.count(name);
    return happens;
  }

  drawFault() {
    const fault = this.#faulty && this.random.chance(this.#faultRate) ? this.random.pick(this.#faults) : undefined;
    if (fault) this.count(fault);
    return fault;
  }

  onCommit(target: Contents) {
    this.count("commit checked");
    checkLiveTables(this, target);
  }

  /** Reloading would mend almost any fault, so one that nothing called for is a broken promise too. */
  onLog(event: string, { code, message, reason }: LogFields) {
    this.count(event === "apply_failed" ? `${event}: ${code}` : event);
    if (code === "unexpected") this.fail(new Error(String(message)));
    const isNeedless =
      event === "table_lost" ||
      (event === "target_restarted" && !this.storage.hasLostEntries) ||
      (event === "gap" && !lossyIncidents.some((incident) => this.#caused.has(incident)));
    if (isNeedless) this.fail(new assert.AssertionError({ message: `A needless reload: ${reason}` }));
  }

  newId() {
    return `id${++this.#ids}`;
  }

  count(name: string) {
    this.#counts.set(name, (this.#counts.get(name) ?? 0) + 1);
  }

  trace(line: string) {
    this.#trace?.(`${new Date(this.time.now).toISOString().slice(14, 23)} ${line}`);
  }

  fail = (error: unknown) => {
    this.#failure ??= error;
  };

  async #runFor(durationMs: number) {
    await this.time.runFor(durationMs, () => this.#failure !== undefined);
    if (this.#failure) throw this.#failure;
  }

  #whileFaulty(atMostEveryMs: number, run: () => void) {
    this.time.after(this.random.between(1, atMostEveryMs), () => {
      if (!this.#faulty) return;
      run();
      this.#whileFaulty(atMostEveryMs, run);
    });
  }

  #cause(incident: string) {
    this.trace(`incident: ${incident} (source at ${this.database.latest.lsn.toString(16)})`);
    this.count(incident);
    this.#caused.add(incident);
    present(incidents[incident])(this);
  }

  #someOf<T>(choices: readonly T[], share: number) {
    return choices.filter(() => this.random.chance(share));
  }
}
