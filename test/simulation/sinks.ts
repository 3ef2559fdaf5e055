import assert from "node:assert/strict";
import type { Feed } from "../../shared/feeds/feed.ts";
import type { Stored } from "../../shared/state/state.ts";
import { EventSink, type Sender } from "../../shared/targets/events/event-sink.ts";
import { decodeCommit } from "../../shared/targets/lake/delta/actions.ts";
import { DeltaLog, type LogStore } from "../../shared/targets/lake/delta/log.ts";
import type { FileLabel, WrittenFile } from "../../shared/targets/lake/file-store.ts";
import { type FileDraft, tableFolder } from "../../shared/targets/lake/files.ts";
import { Lake, type RangeMark } from "../../shared/targets/lake/lake.ts";
import { elementsOf } from "../../shared/targets/lake/parquet.ts";
import type { SinkPosition } from "../../shared/targets/sinks/position.ts";
import { isRow, type SinkRecord } from "../../shared/targets/sinks/records.ts";
import type { SinkContext } from "../../shared/targets/sinks/sink.ts";
import type { Target } from "../../shared/targets/target.ts";
import { type Destination, type NamedRow, rowOf } from "./destination.ts";
import { DebeziumReader, DocumentedReader, hasLostDeletes } from "./event-readers.ts";
import { checkLog, checkRows, entryOf, type LogRecord } from "./sink-invariants.ts";
import type { OnSave } from "./storage.ts";
import { overtaken, type Step, unreachable, type Worker } from "./worker.ts";
import type { World } from "./world.ts";

/** The tables that no incident filters, pauses or removes. */
const STEADY = ["dbo.parent", "dbo.note"];

/** The product's sink, between its row in Table Storage and a simulated destination. */
abstract class SimulatedSink implements Destination {
  readonly name: string;
  protected readonly world: World;
  down = false;
  /** What a reader of the destination goes by. */
  log: LogRecord[] = [];
  protected stamp = "first";
  #epochs = new Set<number>();
  epochOf = (id: string) => Math.max(...[...this.#epochs].filter((epoch) => epoch <= Number(id.split("-")[0])));

  constructor(world: World, name: string) {
    this.world = world;
    this.name = name;
  }

  get data() {
    return { bookmark: this.world.storage.positions.get(this.name)?.value.bookmark, tables: new Map() };
  }

  abstract targetFor(worker: Worker): Target;

  /** A sink has no backup of its own. */
  backUp() {
    return () => {};
  }

  checkAtEnd() {
    checkLog(this.world, this);
  }

  protected contextFor(worker: Worker, onSave?: OnSave): SinkContext {
    const positions = this.world.storage.positionFor(worker, this.name, (old, now) => {
      this.#epochs.add(now.epoch);
      onSave?.(old, now);
    });
    const readStamp = () => worker.step("reads the stamp", () => this.stamp);
    return { source: "shop", name: this.name, type: this.name, positions, readStamp, clock: worker.clock };
  }

  protected step<T>(worker: Worker, label: string, effect: () => T) {
    return worker.step(label, () => {
      if (this.down) throw unreachable(this.name);
      return effect();
    });
  }
}

function plain(record: SinkRecord): LogRecord {
  const common = { id: record.id, op: record.op, feed: record.feed.id };
  if (!isRow(record)) return { ...common, note: record.note };
  const { feed, change } = record;
  const { commit, committedAt, row, before } = change;
  return { ...common, commit, committedAt, row: rowOf(feed, row), before: before && rowOf(feed, before) };
}

/** A reader that keeps rows by key has none of a table with no key. */
const byKey = (rowsOf: (id: string) => NamedRow[] | undefined) => (feed: Feed) =>
  feed.key.length > 0 ? rowsOf(feed.id) : undefined;

const isChange = ({ op }: LogRecord) => ["insert", "update", "delete"].includes(op);

/** Its log is that of a receiver that keeps the highest id of each table. Two more readers keep rows by key. */
export class Receiver extends SimulatedSink {
  #seen = new Map<string, LogRecord>();
  #highest = new Map<string, string>();
  #latestSteady = "";
  #replayed = new Set<string>();
  #updateIds = new Map<string, string>();
  /** When the storage last went back by a failover, or to before the target's start. */
  #unnoticedRollBackAt = 0;
  #documented = new DocumentedReader();
  protected readonly debezium: Pick<DebeziumReader, "take" | "onSave" | "rowsOf"> = new DebeziumReader();

  targetFor(worker: Worker): Target {
    const context = this.contextFor(worker, (old, now) => {
      this.#checkReplay(old, now);
      this.debezium.onSave(old?.bookmark, now.bookmark);
    });
    return new EventSink(context, this.senderFor(worker), { hidesLoads: true });
  }

  protected senderFor(worker: Worker): Sender {
    return {
      batch: this.world.random.pick([1, 4, 100]),
      probe: async () => {},
      send: (records, { replay }) =>
        this.step(worker, `sends ${records[0]?.id} to ${records.at(-1)?.id}`, () => {
          const request = records.slice(0, this.world.random.pick([2, records.length, records.length]));
          this.deliver(request, replay);
          return request.length;
        }),
    };
  }

  protected deliver(records: SinkRecord[], replay: number | undefined) {
    for (const record of records) {
      this.#receive(plain(record), replay);
      this.#documented.take(record);
      this.debezium.take(record);
    }
  }

  /** A restore leaves a new stamp. The failover of a geo-redundant account does not, and needs an operator. */
  afterRollBack() {
    const { random, storage, time } = this.world;
    const isFailover = random.chance(0.3);
    if (isFailover) storage.order({ kind: "reload", target: this.name, takeOver: false });
    else this.stamp = this.world.newId();
    if (isFailover || !this.data.bookmark) this.#unnoticedRollBackAt = time.now;
  }

  /** A restore that took nothing back shows only at the next routine wake. */
  waitingFor() {
    const { rolledBackAt } = this.world.storage;
    const isTold = () => this.log.some(({ op, id }) => op === "gap" && this.epochOf(id) >= rolledBackAt);
    const isUntold = rolledBackAt > this.#unnoticedRollBackAt && !isTold();
    return isUntold ? "the receiver was not told that the storage was restored" : undefined;
  }

  override checkAtEnd() {
    super.checkAtEnd();
    const { world, data } = this;
    checkRows(
      world,
      { name: "The documented receiver", data },
      byKey((id) => this.#documented.rowsOf(id)),
    );
    checkRows(
      world,
      { name: "The documented receiver, out of order", data },
      byKey((id) => this.#documented.rowsOf(id, world.random)),
    );
    if (this.#unnoticedRollBackAt > 0) return;
    checkRows(
      world,
      { name: "The consumer of Debezium's format", data },
      byKey((id) =>
        hasLostDeletes(data.bookmark?.feeds.find((state) => state.id === id)) ? undefined : this.debezium.rowsOf(id),
      ),
    );
  }

  #receive(event: LogRecord, replay: number | undefined) {
    const { id, feed } = event;
    const known = this.#seen.get(id);
    const isTrusted = this.epochOf(id) > this.world.storage.rolledBackAt;
    const meaning = ({ op, commit, note, row }: LogRecord) => `${op} ${commit ?? note} ${row?.id} ${row?.v}`;
    // A filter decides whether an update is one, and a restore takes back the count of gaps.
    if (known && (isTrusted || event.op !== "gap") && feed !== "dbo.item")
      assert.equal(meaning(event), meaning(known), `${id} has two meanings`);
    if (replay !== undefined) this.#replayed.add(`${replay} ${id}`);
    else if (!known && isTrusted && isChange(event) && STEADY.includes(feed)) {
      const isInOrder = id > this.#latestSteady || this.epochOf(id) < this.epochOf(this.#latestSteady);
      assert.ok(isInOrder, `${id} first came after ${this.#latestSteady}`);
      if (id > this.#latestSteady) this.#latestSteady = id;
    }
    if (!known && isTrusted && replay === undefined && STEADY.includes(feed)) this.#checkId(event);
    if (known) this.world.count("event repeated");
    this.#seen.set(id, event);
    if (id <= (this.#highest.get(feed) ?? "")) return;
    this.#highest.set(feed, id);
    this.log.push(event);
  }

  /** Only after a gap may a change come again under a new id. Each update's value is its own. */
  #checkId({ id, op, feed, commit, row }: LogRecord) {
    if (op !== "update") return;
    const earlier = this.#updateIds.get(`${commit} ${row?.v}`);
    this.#updateIds.set(`${commit} ${row?.v}`, id);
    if (!earlier || this.epochOf(earlier) <= this.world.storage.rolledBackAt) return;
    const [low, high] = earlier < id ? [earlier, id] : [id, earlier];
    const isExcused = this.log.some((gap) => gap.op === "gap" && gap.feed === feed && low < gap.id && gap.id < high);
    assert.ok(isExcused, `${earlier} came again as ${id}`);
  }

  /** A replay has sent every change of the entries that it has passed, under the id that it had before. */
  #checkReplay(old: SinkPosition | undefined, { bookmark, epoch }: SinkPosition) {
    const { storage } = this.world;
    const replay = old?.bookmark.replay;
    const isSameReplay = replay && (bookmark.replay?.order ?? replay.order) === replay.order;
    if (!isSameReplay || epoch !== old?.epoch || epoch <= storage.rolledBackAt) return;
    const oldest = storage.checkpoint?.value.oldest;
    const after = Math.max(replay.after, (oldest?.number ?? 1) - 1);
    const through = bookmark.replay?.after ?? bookmark.entry;
    const due = [...this.#seen].filter(
      ([id, event]) => this.epochOf(id) === epoch && entryOf(id) > after && entryOf(id) <= through && isChange(event),
    );
    const isCutByPruning = oldest?.continues && oldest.number > after;
    const cutCommit = isCutByPruning && due.map(([, { commit }]) => commit).sort()[0];
    for (const [id, event] of due) {
      if (event.commit === cutCommit || !STEADY.includes(event.feed)) continue;
      assert.ok(this.#replayed.has(`${replay.order} ${id}`), `The replay left out ${id}`);
      this.world.count("event replayed");
    }
  }
}

/** A lake whose files hold plain records, and whose logs are real. Its readers go by the logs. */
export class SimulatedLake extends SimulatedSink {
  #files = new Map<string, { records: LogRecord[]; label: WrittenFile }>();
  #logFiles = new Map<string, { content: Uint8Array; etag: string }>();
  #ids = new Set<string>();
  #mark: Stored<RangeMark> | undefined;

  afterRollBack() {
    this.world.storage.order({ kind: "reload", target: this.name, takeOver: true });
  }

  targetFor(worker: Worker): Target {
    const { random } = this.world;
    const step: Step = (label, effect) => this.step(worker, label, effect);
    const logs = new Map<string, DeltaLog>();
    // Each invocation has its own limits, as if the config had changed between retries.
    return new Lake<LogRecord[]>(this.contextFor(worker), {
      gatherBytes: random.pick([5, 500, 100_000]),
      gatherMs: random.pick([1_000, 8_000]),
      memoryBytes: random.pick([1, 2_000, 100_000]),
      probe: async () => {},
      marks: {
        read: () => step("reads the mark", () => this.#mark),
        save: (value, etag) =>
          step(`marks range ${value.range}`, () => {
            if (this.#mark?.etag !== etag) throw overtaken("The mark");
            this.#mark = { value, etag: this.world.newId() };
            return this.#mark.etag;
          }),
      },
      files: {
        open: async (table, feed) => {
          const root = tableFolder(table);
          const log = logs.get(root) ?? new DeltaLog(this.#logStore(step), root);
          logs.set(root, log);
          await step(`reads the log of ${root}`, () => {});
          await log.read();
          await log.widen(elementsOf(feed, false));
          return { log, draft: () => new PlainDraft() };
        },
        find: (name) => step(`looks for ${name}`, () => this.#files.get(name)?.label),
        create: (name, records, label) => step(`writes ${name}`, () => this.#create(name, records, label)),
      },
    });
  }

  /** A log is read in one step, since a step for each commit would leave no worker alive to its end. */
  #logStore(step: Step): LogStore {
    const files = this.#logFiles;
    return {
      properties: async (name) => files.get(name),
      download: async (name) => files.get(name),
      async *list(prefix) {
        for (const name of [...files.keys()]) if (name.startsWith(prefix)) yield { name };
      },
      delete: (name) => step(`deletes ${name}`, () => void files.delete(name)),
      upload: (name, content, { conditions }) =>
        step(`writes ${name}`, () => {
          if (conditions && files.has(name)) return undefined;
          const etag = this.world.newId();
          files.set(name, { content, etag });
          if (name.endsWith(".json")) this.#takeCommit(name, content);
          return etag;
        }),
    };
  }

  #takeCommit(name: string, content: Uint8Array) {
    for (const { add } of decodeCommit(content)) {
      if (!add) continue;
      const path = name.replace(/_delta_log.*/, add.path);
      const file = this.#files.get(path);
      assert.ok(file, `The log has ${path}, and the lake does not`);
      for (const record of file.records) {
        assert.ok(!this.#ids.has(record.id), `The lake has ${record.id} twice`);
        this.#ids.add(record.id);
        this.log.push(record);
      }
      // Another program's OPTIMIZE and VACUUM may take it at any time from now.
      if (this.world.random.chance(0.3)) this.#files.delete(path);
    }
  }

  #create(name: string, records: LogRecord[], label: FileLabel) {
    if (this.#files.has(name)) this.world.count("file written twice");
    else this.#files.set(name, { records, label: { ...label, size: records.length } });
    return this.#files.get(name)?.label;
  }
}

class PlainDraft implements FileDraft<LogRecord[]> {
  #records: LogRecord[] = [];

  get bytes() {
    return this.#records.length;
  }

  append(records: SinkRecord[]) {
    this.#records.push(...records.map(plain));
  }

  finish() {
    return this.#records;
  }
}
