import { consume } from "../../shared/apply/consume.ts";
import type { CaptureContext } from "../../shared/capture/context.ts";
import { LoadConnections } from "../../shared/capture/load-connections.ts";
import { readRange } from "../../shared/capture/ranges/read-range.ts";
import { captureAll } from "../../shared/capture/scheduler.ts";
import type { Message, RangeTask } from "../../shared/journal/bus/bus.ts";
import type { Source } from "../../shared/source/source.ts";
import { type Choices, configFor, constraints, type SimulatedConfig } from "./configs.ts";
import type { Destination } from "./destination.ts";
import { SimulatedFabric } from "./fabric.ts";
import { SimulatedKafka } from "./kafka.ts";
import { MemoryTarget } from "./memory-target.ts";
import { PostgresTarget } from "./postgres-target.ts";
import { present } from "./present.ts";
import { Receiver, SimulatedLake } from "./sinks.ts";
import type { Process } from "./source-server.ts";
import { Worker } from "./worker.ts";
import type { World } from "./world.ts";

const INTERVAL_MS = 5_000;
const NEVER = Number.POSITIVE_INFINITY;

/** A process keeps its source, and so what that has cached, from one invocation to the next. */
type CaptureProcess = Process & {
  config: SimulatedConfig;
  source?: Source;
  connections?: LoadConnections;
  hasCrashed?: boolean;
};

/** The function app: the product's capture and apply, on a host that keeps few of its promises. */
export class Deployment {
  /** By name, whether or not the config still has them. */
  targets = new Map<string, Destination>();
  #world: World;
  #limits: CaptureContext["limits"];
  #loadConnections: number;
  #choices: Choices;
  #previous: Choices;
  #overlapEndsAt = 0;
  #idleProcess: CaptureProcess | undefined;
  #timers = new Set<Worker>();
  #invocations = 0;

  constructor(world: World, splitsTables: boolean) {
    this.#world = world;
    const { random, time, server, postgres } = world;
    const keepMs = random.pick([0, 8_000, NEVER]);
    this.#limits = {
      batchBytes: random.pick([70, 200, 400, 5_000]),
      budgetMs: random.pick([40, 200, 10_000]),
      keepMs,
      maxAgeMs: keepMs + random.pick([12_000, NEVER, NEVER]),
      splitBytes: splitsTables ? 1 : undefined,
      loadRowsPerSecond: splitsTables ? undefined : random.pick([undefined, undefined, 8]),
    };
    this.#loadConnections = random.between(splitsTables ? 2 : 1, 4);
    if (splitsTables) server.mostChunkRows = 2;
    world.storage.isPartLost = () => Boolean(world.happens("part lost", 0.1));
    if (random.chance(0.9)) world.broker.readRange = (task, onCrash) => this.#readRange(task, onCrash);
    const sink = !postgres && random.chance(0.3) ? random.pick(["lake", "hook", "fabric"]) : undefined;
    if (sink && server.kind === "cdc") {
      world.database.create("seat", ["id", "v"]);
      server.enable("seat");
    }
    this.#choices = this.#previous = {
      capture: server.kind,
      withItem: true,
      withLate: false,
      withWarehouse: postgres !== undefined || (!sink && random.chance(0.75)),
      withEveryMode: postgres !== undefined,
      sink,
      threshold: 500_000,
    };
    this.deploy({});
    this.#fireTimer();
    time.every(
      () => INTERVAL_MS,
      () => this.#timers.size === 0 && this.#fireTimer(),
    );
    time.every(
      () => random.between(1, 2 * INTERVAL_MS),
      () => world.happens("two timers at once", 0.3) && this.#fireTimer(),
    );
  }

  get choices() {
    return this.#choices;
  }

  get config() {
    return configFor(this.#choices);
  }

  get isOverlapping() {
    return this.#world.time.now < this.#overlapEndsAt;
  }

  /** For `overlapMs`, some invocations still run under the config before. */
  deploy(change: Partial<Choices>, overlapMs = 0) {
    this.#previous = this.#choices;
    this.#choices = { ...this.#choices, ...change };
    this.#overlapEndsAt = this.#world.time.now + overlapMs;
    for (const name of this.config.plans.keys()) {
      if (this.targets.has(name)) continue;
      this.targets.set(name, this.#destination(name));
      this.#world.broker.subscribe(name, (message, onCrash) => this.#consume(name, message, onCrash));
    }
  }

  #destination(name: string): Destination {
    if (name === "lake") return new SimulatedLake(this.#world, name);
    if (name === "fabric") return new SimulatedFabric(this.#world, name);
    // Some seeds have their events go by way of Kafka.
    if (name === "hook" && this.#world.seed % 6 === 2) return new SimulatedKafka(this.#world, name);
    if (name === "hook") return new Receiver(this.#world, name);
    const { postgres } = this.#world;
    if (name === "warehouse" && postgres) return new PostgresTarget(this.#world, name, postgres);
    return new MemoryTarget(this.#world, name, constraints[name]);
  }

  #someConfig() {
    return this.isOverlapping && this.#world.random.chance(0.5) ? configFor(this.#previous) : this.config;
  }

  async #fireTimer() {
    const world = this.#world;
    const config = this.#someConfig();
    // A call that outlives its invocation can still crash its process.
    const worker: Worker = this.#worker("timer", () => {
      this.#timers.delete(worker);
      process.hasCrashed = true;
    });
    const process: CaptureProcess =
      this.#idleProcess?.config === config && !this.#idleProcess.hasCrashed ? this.#idleProcess : { config, worker };
    this.#idleProcess = undefined;
    process.worker = worker;
    process.source ??= world.server.openSource(process, { tables: config.source.tables });

    process.connections ??= new LoadConnections("server", this.#loadConnections);

    const context: CaptureContext = {
      ...this.#services(worker),
      name: "shop",
      source: process.source,
      targets: [...config.plans.keys()],
      databases: [...config.plans.keys()].filter((name) => name !== this.#choices.sink),
      needsOldValues: config.needsOldValues,
      limits: this.#limits,
      connections: process.connections,
      bus: world.broker.busFor(worker),
    };
    this.#timers.add(worker);
    await captureAll([context], { intervalMs: INTERVAL_MS, concurrency: 1, clock: context.clock }).catch(world.fail);
    this.#timers.delete(worker);
    this.#idleProcess = process;
  }

  async #readRange(task: RangeTask, onCrash: () => void) {
    const worker = this.#worker("load", onCrash);
    const source = this.#world.server.openSource({ worker }, { tables: this.#someConfig().source.tables });
    const readChunk = source.readChunk.bind(source);
    source.readChunk = async (request) => {
      const next = await readChunk(request);
      if (this.#world.happens("slow range", 0.5)) await worker.clock.sleep(this.#world.random.between(1, 2_000));
      return next;
    };
    await readRange({ ...this.#services(worker), name: "shop", source, limits: this.#limits }, task);
  }

  async #consume(name: string, message: Message, onCrash: () => void) {
    const planFeeds = this.#someConfig().plans.get(name);
    if (!planFeeds) return;
    const worker = this.#worker(name, onCrash);
    const target = present(this.targets.get(name)).targetFor(worker, planFeeds);
    await consume(
      { ...this.#services(worker), source: "shop", name, openTarget: async () => target, planFeeds, readKept },
      message,
    );
    worker.hasEnded = true;
  }

  #worker(name: string, onCrash: () => void) {
    return new Worker(this.#world, `${name}#${++this.#invocations}`, onCrash);
  }

  #services(worker: Worker) {
    const { storage } = this.#world;
    return {
      openJournal: () => storage.journalFor(worker),
      state: storage.stateFor(worker),
      clock: worker.clock,
      log: worker.log,
    };
  }
}

function readKept(): never {
  throw new Error("No simulated config has a backfill.");
}
