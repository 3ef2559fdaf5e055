import pMap from "p-map";
import { Consumers } from "../apply/consumers.ts";
import type { ApplyContext } from "../apply/visit.ts";
import type { CaptureContext } from "../capture/context.ts";
import { LoadConnections } from "../capture/load-connections.ts";
import { readRange } from "../capture/ranges/read-range.ts";
import { rememberedTables } from "../capture/remembered-tables.ts";
import { Rests } from "../capture/rests.ts";
import { captureAll } from "../capture/scheduler.ts";
import { SharedWakes } from "../capture/shared-wakes.ts";
import { type Config, isSqlTarget, type SourceConfig, type TargetConfig, targetsOf } from "../config/config.ts";
import type { Settings } from "../config/settings.ts";
import { checkStateName, readProofs } from "../control/verify/check-state.ts";
import { planFeeds } from "../feeds/plan.ts";
import { needsOldValues } from "../feeds/rules.ts";
import type { Message, RangeTask } from "../journal/bus/bus.ts";
import { decodeMessage, decodeTask } from "../journal/bus/format.ts";
import { InProcessBus } from "../journal/bus/in-process.ts";
import { ServiceBusTopic } from "../journal/bus/service-bus.ts";
import type { OpenJournal } from "../journal/journal.ts";
import type { Log } from "../model/environment.ts";
import { Unreadable } from "../model/sealed.ts";
import { systemClock } from "../model/system.ts";
import { hasherOf } from "../privacy/hashing.ts";
import { KeptChangesReader } from "../source/cdc/kept-changes.ts";
import { openSource, serverOf, sourceDatabase } from "../source/open-source.ts";
import type { Source } from "../source/source.ts";
import { ErasureStore } from "../state/erasures.ts";
import type { StateStore } from "../state/state.ts";
import { readCommandTimes } from "../state/table-store.ts";
import type { Storage } from "../storage/storage.ts";
import { openTarget } from "../targets/registry.ts";
import type { OpenTarget } from "../targets/target-type.ts";
import { type Backbone, openStores } from "./backbone.ts";
import { LOCAL_SETTING } from "./names.ts";
import { Opened } from "./opened.ts";

const DEFAULT_LOAD_CONNECTIONS = 4;
/** As many as the sessions that host.json lets an instance serve. */
const SHARED_VISITS_AT_ONCE = 16;

/**
 * One process's view of a deployment: it joins capture and apply to the real sources, targets, storage and bus.
 * A source or target is opened only when it is first used, so that a bad setting blocks that one alone.
 */
export class Runtime {
  readonly config: Config;
  readonly settings: Settings;
  readonly storage: Storage;
  readonly state: StateStore;
  readonly openJournal: OpenJournal;
  readonly clock = systemClock;
  readonly bus: Backbone["bus"];
  readonly #sources = new Opened((source: SourceConfig) => openSource(source, this.settings));
  /** The load function has its own pool, so that it never takes the connections of a tick in the same process. */
  readonly #rangeSources = new Opened((source: SourceConfig) =>
    openSource(source, this.settings, sourceDatabase(source, this.settings, source.loadConnections)),
  );
  readonly #servers = new Opened((source: SourceConfig) => serverOf(source, this.settings));
  readonly #loadConnections = new Opened((server: string) => {
    const isOnIt = (source: SourceConfig) => {
      try {
        return this.#servers.get(source) === server;
      } catch {
        // Its own tick tells of its bad setting.
        return false;
      }
    };
    const given = this.config.sources.filter(isOnIt).flatMap(({ loadConnections }) => loadConnections ?? []);
    return new LoadConnections(server, given.length > 0 ? Math.min(...given) : DEFAULT_LOAD_CONNECTIONS);
  });
  readonly #keptChanges = new Opened(
    (source: SourceConfig) =>
      new KeptChangesReader(sourceDatabase(source, this.settings), hasherOf(source, this.settings)),
  );
  readonly #targets: Opened<TargetConfig, Promise<OpenTarget>> = new Opened((target: TargetConfig) =>
    openTarget(target, { settings: this.settings, storage: () => this.storage }).catch((error) => {
      // It is tried again, since a certificate's file, say, may have been mended by then.
      this.#targets.forget(target);
      throw error;
    }),
  );
  readonly #sides = new Opened((target: OpenTarget) => new Opened((source: string) => target.forSource(source)));
  readonly #plans = new Opened(
    (target: TargetConfig) =>
      new Opened((source: SourceConfig) => planFeeds(target, source, () => hasherOf(source, this.settings))),
  );
  readonly #rests: Rests;
  readonly #consumers = new Consumers();
  readonly #closing = new AbortController();
  readonly #invocations = new Set<Promise<void>>();

  /** Throws if the settings for storage or the bus are missing or malformed. It makes no connection. */
  constructor(config: Config, settings: Settings, backbone = openBackbone(settings)) {
    this.config = config;
    this.settings = settings;
    this.storage = backbone.storage;
    this.state = backbone.state;
    this.openJournal = backbone.openJournal;
    this.bus = backbone.bus;
    this.#rests = new Rests(config, () => readCommandTimes(this.storage.rows));
  }

  source(config: SourceConfig): Source {
    return this.#sources.get(config);
  }

  keptChanges(config: SourceConfig): KeptChangesReader {
    return this.#keptChanges.get(config);
  }

  target(config: TargetConfig): Promise<OpenTarget> {
    return this.#targets.get(config);
  }

  /** One invocation of the timer. */
  capture(log: Log): Promise<void> {
    const { intervalMs, pollMs, concurrency } = this.config.capture;
    const contexts = this.config.sources.map((source) => this.#captureContext(source, log));
    const { bus, clock } = this;
    const wakes = bus.wakeAll && contexts.length > 1 ? new SharedWakes({ bus, clock, log }) : undefined;
    const tick = (context: CaptureContext) =>
      this.#rests.tick(context, { shareWake: wakes?.add.bind(wakes, context.name) });
    const schedule = { intervalMs, pollMs, concurrency, clock, signal: this.#closing.signal, tick };
    return this.#track(captureAll(this.#rests.inOrder(contexts), schedule).finally(() => wakes?.finish()));
  }

  /** One invocation of a target's consumer, with the body that its trigger gave. */
  async apply(target: TargetConfig, body: unknown, log: Log): Promise<void> {
    const setAside = (reason: string) => log("warn", "message_set_aside", { target: target.name, reason });
    let message: Message;
    try {
      message = decodeMessage(body, (reason) => log("warn", "inline_entry_damaged", { target: target.name, reason }));
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      return setAside(`It cannot be read: ${error.message}.`);
    }
    const visit = async (sourceName: string) => {
      const source = this.config.sources.find(({ name }) => name === sourceName);
      if (!source) return setAside(`The config has no source ${sourceName}.`);
      // Every subscription is sent the entries of every source.
      if (!target.sources.includes(source.name)) return;
      await this.#consumers.consume(this.#applyContext(source, target, log), message);
    };
    const sources = (message.kind === "wake" && message.sharedBy) || [message.source];
    await this.#track(pMap(sources, visit, { concurrency: SHARED_VISITS_AT_ONCE }).then(() => {}));
  }

  /** One invocation of the load function, with the body that its trigger gave. */
  async load(body: unknown, log: Log): Promise<void> {
    let task: RangeTask;
    try {
      task = decodeTask(body);
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      return log("warn", "message_set_aside", { reason: `It cannot be read: ${error.message}.` });
    }
    const source = this.config.sources.find(({ name }) => name === task.source);
    if (!source) return;
    await this.#track(readRange(this.#captureContext(source, log, this.#rangeSources), task, this.#closing.signal));
  }

  /** Lets the work under way end, and then closes every connection. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled(this.#invocations);
    await Promise.allSettled([
      this.bus.disconnect(),
      ...[...this.#sources.all(), ...this.#rangeSources.all()].map((source) => source.disconnect()),
      ...this.#keptChanges.all().map((reader) => reader.close()),
      ...this.#targets.all().map(async (target) => (await target).close?.()),
    ]);
  }

  #captureContext(config: SourceConfig, log: Log, sources = this.#sources): CaptureContext {
    const { state, openJournal, clock } = this;
    const { capture, journal } = this.config;
    const targets = targetsOf(this.config, config);
    const connections = () => this.#loadConnections.get(this.#servers.get(config));
    return {
      name: config.name,
      get source() {
        return sources.get(config);
      },
      get connections() {
        return connections();
      },
      targets: targets.map(({ name }) => name),
      databases: targets.filter(isSqlTarget).map(({ name }) => name),
      needsOldValues: targets.some((target) => needsOldValues(target, config)),
      limits: {
        batchBytes: capture.batchBytes,
        budgetMs: capture.budgetMs,
        keepMs: journal.keepMs,
        maxAgeMs: journal.maxMs,
        loadRowsPerSecond: config.loadRowsPerSecond,
      },
      rememberedTables: () => rememberedTables(this, config.name),
      bus: this.bus,
      state,
      openJournal,
      clock,
      log,
    };
  }

  #applyContext(source: SourceConfig, target: TargetConfig, log: Log): ApplyContext {
    const { state, openJournal, clock } = this;
    return {
      source: source.name,
      name: target.name,
      openTarget: async () => this.#sides.get(await this.target(target)).get(source.name),
      readKept: (...range) => this.keptChanges(source).read(...range),
      readProofs: () => readProofs(this.storage, checkStateName(source.name, target.name)),
      planFeeds: this.#plans.get(target).get(source),
      erasures: new ErasureStore(this.storage, source.name),
      state,
      openJournal,
      clock,
      log,
    };
  }

  #track(invocation: Promise<void>): Promise<void> {
    this.#invocations.add(invocation);
    return invocation.finally(() => this.#invocations.delete(invocation));
  }
}

function openBackbone(settings: Settings): Backbone {
  const folder = settings.get(LOCAL_SETTING);
  return { ...openStores(settings), bus: folder ? InProcessBus.named(folder) : new ServiceBusTopic(settings) };
}
