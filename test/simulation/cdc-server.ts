import type { SourceOptions } from "../../shared/source/catalog-source.ts";
import {
  type Activity,
  type CaptureProgress,
  type CdcServer,
  type CdcTable,
  type ChangeOrder,
  type ChangePage,
  type ChangeRow,
  type Commit,
  comparePlaces,
  type Instance,
  type Look,
  OPERATION,
  type PageRequest,
  type RowCountTrace,
  type Scans,
  type TraceRequest,
} from "../../shared/source/cdc/cdc-server.ts";
import { CdcSource } from "../../shared/source/cdc/cdc-source.ts";
import type { ReadLimits } from "../../shared/source/cdc/merge.ts";
import { moved } from "../../shared/source/problems.ts";
import type { Source } from "../../shared/source/source.ts";
import { converted, hex, type SourceColumn, type SourceRow, type Transaction, unhex } from "./database.ts";
import { present } from "./present.ts";
import { asLineIfAble, describeColumn, type Process, SourceServer, valuesOf } from "./source-server.ts";
import type { World } from "./world.ts";

/** Never changed in place. */
interface CaptureInstance {
  id: number;
  objectId: number;
  start: number;
  columns: SourceColumn[];
  drops: number[];
  conversions: number[];
}

/** Change data capture: a job that lags, change tables with fixed columns, and cleanup. */
export class SimulatedCdc extends SourceServer<CdcTable> {
  readonly kind = "cdc";
  jobStopped = false;
  #instances: CaptureInstance[] = [];
  /** The commits that the job has captured and cleanup has left. */
  #mapping: Transaction[] = [];
  #emptyScans: Scans["empty"];
  #showsScans: boolean;
  #limits: ReadLimits | undefined;

  constructor(world: World) {
    super(world);
    const { random, time } = world;
    this.#showsScans = random.chance(0.5);
    this.#limits = random.pick([
      undefined,
      { pageBytes: 1_000, maxBytes: 4_000 },
      { pageBytes: 4_000, maxBytes: 40_000 },
    ]);
    for (const name of this.db.tables.keys()) this.enable(name);
    this.#mapping = [...this.db.commits];
    time.every(
      () => random.between(300, 3_000),
      () => this.#scan(),
    );
    // An idle database's dummy rows.
    time.every(
      () => 15_000,
      () => this.db.transact(() => {}),
    );
  }

  openSource(process: Process, options: SourceOptions): Source {
    return new CdcSource(this.#serverFor(process), options, this.#limits);
  }

  instancesOf(name: string) {
    return this.#instances.filter(({ objectId }) => objectId === this.db.table(name).objectId);
  }

  enable(name: string) {
    const { objectId, columns } = this.db.table(name);
    const instance = { id: this.db.newId(), objectId, columns, start: this.db.alter().lsn, drops: [], conversions: [] };
    this.#instances = [...this.#instances, instance];
  }

  disable(id: number) {
    this.db.alter();
    this.#instances = this.#instances.filter((instance) => instance.id !== id);
  }

  /** Removes all before a captured commit, the latest for choice. */
  cleanUp() {
    const { random } = this.world;
    const { lsn } = present(random.chance(0.5) ? this.#mapping.at(-1) : random.pick(this.#mapping));
    this.#instances = this.#instances.map((instance) => ({ ...instance, start: Math.max(instance.start, lsn) }));
    this.#mapping = this.#mapping.filter((commit) => commit.lsn >= lsn);
  }

  backUp() {
    const [instances, mapping] = [this.#instances, this.#mapping];
    return () => {
      [this.#instances, this.#mapping, this.#emptyScans] = [instances, mapping, undefined];
    };
  }

  tables(): CdcTable[] {
    return [...this.db.tables.values()]
      .map((table) => ({
        ...this.describe(table),
        instances: this.instancesOf(table.name).map(describeInstance),
        partitions: [{ id: String(table.partition), rows: table.rows.size }],
        alteredAt: table.replacedAt,
      }))
      .filter(({ instances }) => instances.length > 0);
  }

  #serverFor(process: Process): CdcServer {
    const step = this.stepFor(process);
    const common = this.commonCalls(step);
    return {
      ...common,
      scanRows: (request) => this.scan(step, request),
      readCatalog: async () => ({ ...(await common.readCatalog()), reached: hex(this.#latest()) }),
      // A staging table is dropped as soon as it has been switched in.
      findPartitions: () => step("looks for partitions", () => new Set<string>()),
      traceRowCount: (request) => step("traces a row count", () => this.#trace(request)),
      progress: () => step("asks how far capture is", () => this.#progress()),
      look: (after, witness) =>
        step("looks at the source", () => this.#look(unhex(after), witness ? unhex(witness) : undefined)),
      commitBefore: (lsn) =>
        step("finds a commit", () => describeCommit(this.#mapping.findLast((commit) => commit.lsn < unhex(lsn)))),
      // The simulated clock never steps.
      findClockStep: () => step("looks for a step of the clock", () => undefined),
      findActivity: (instances, after, through, open) =>
        step("finds the busy tables", () => this.#activity(instances, unhex(after), unhex(through), open)),
      readPage: (request) => step(`reads changes of ${request.instance.name}`, () => this.#page(request)),
    };
  }

  #scan() {
    if (this.jobStopped) return;
    const { random, time } = this.world;
    const due = this.db.commits.filter(({ lsn }) => lsn > present(this.#mapping.at(-1)).lsn);
    const scanned = due.slice(0, random.pick([1, 4, 100, 100]));
    this.#mapping = [...this.#mapping, ...scanned];
    for (const { lsn, dropsFrom, converts } of scanned.filter((commit) => commit.dropsFrom ?? commit.converts)) {
      const noted = (instance: CaptureInstance) => ({
        ...instance,
        drops: instance.objectId === dropsFrom ? [...instance.drops, lsn] : instance.drops,
        conversions: instance.objectId === converts ? [...instance.conversions, lsn, lsn] : instance.conversions,
      });
      this.#instances = this.#instances.map(noted);
      this.db.stamp = this.db.newId();
    }
    const run = this.#emptyScans ?? { session: this.db.newId(), startedAt: time.now, count: 0 };
    this.#emptyScans = due.length > 0 ? undefined : { ...run, count: run.count + 1 };
  }

  #progress(): CaptureProgress {
    const { now } = this.world.time;
    const scans = this.#showsScans ? { activeAt: now, empty: this.#emptyScans } : undefined;
    return { now, offsetMinutes: 0, replica: false, scans, latest: describeCommit(this.#mapping.at(-1)) };
  }

  #look(after: number, witness: number | undefined): Look {
    const firstChange = this.#mapping.find(({ lsn, changes }) => lsn > after && changes.length > 0);
    const starts = this.#instances.map(({ start }) => start);
    return {
      ...this.#progress(),
      witnessTime: this.#mapping.find(({ lsn }) => lsn === witness)?.at,
      firstChange: firstChange && hex(firstChange.lsn),
      oldest: hex(Math.min(...starts)),
      starts: startsOf(this.#instances.filter(({ start }) => start > after)),
      ...this.lineage,
      stamp: String(this.db.stamp),
    };
  }

  #latest() {
    return present(this.#mapping.at(-1)).lsn;
  }

  /** Each call can land on a readable secondary that is a scan behind. */
  #reached() {
    const { world } = this;
    const behind = world.happens("lagging secondary", 0.05) ? world.random.between(1, 4) : 0;
    return this.#mapping.at(-1 - behind)?.lsn ?? 0;
  }

  #activity(wanted: readonly Instance[], after: number, through: number, open: ChangeOrder | undefined): Activity {
    const firsts: Activity["firsts"] = new Map();
    const reached = this.#reached();
    for (const instance of wanted.map((described) => this.#existing(described))) {
      for (const { lsn, changes } of this.#commitsOf(instance, after + 1, Math.min(through, reached))) {
        const from = hex(lsn) === open?.commit ? open.command : 0;
        const command = changes.findIndex(({ objectId }, at) => at >= from && objectId === instance.objectId);
        if (command < 0) continue;
        firsts.set(instance.id, { commit: hex(lsn), command });
        break;
      }
    }
    return { reached: hex(reached), firsts, starts: startsOf(this.#instances) };
  }

  #trace({ instance: described, since }: TraceRequest): RowCountTrace {
    const instance = this.#existing(described);
    const after = this.#mapping.findLast(({ at }) => at < since)?.lsn ?? 0;
    const changes = this.#commitsOf(instance, after + 1, this.#latest()).flatMap((commit) => commit.changes);
    let [total, peak, lowest, fall] = [0, 0, 0, 0];
    for (const { op } of changes.filter(({ objectId }) => objectId === instance.objectId)) {
      total += { insert: 1, update: 0, delete: -1 }[op];
      [peak, lowest, fall] = [Math.max(peak, total), Math.min(lowest, total), Math.max(fall, peak - total)];
    }
    return { after: hex(after), start: hex(instance.start), fall, regained: total - lowest };
  }

  #page({ instance: described, columns, beforeOnlyIfChanged, after, through, maxRows }: PageRequest): ChangePage {
    const instance = this.#existing(described);
    const rows: ChangeRow[] = [];
    const reached = this.#reached();
    for (const commit of this.#commitsOf(instance, unhex(after.commit), Math.min(unhex(through), reached))) {
      if (rows.length >= maxRows) break;
      const from = hex(commit.lsn) === after.commit ? after.command : 0;
      for (const row of changeRows(commit, instance, { columns, beforeOnlyIfChanged }, from)) {
        if (comparePlaces(row, after) > 0 && rows.push(row) === maxRows) break;
      }
    }
    const more = rows.length === maxRows;
    return { reached: hex(reached), rows, bytes: 300 * rows.length, more, start: hex(instance.start) };
  }

  #commitsOf({ start, objectId }: CaptureInstance, from: number, through: number) {
    const touches = ({ changes }: Transaction) => changes.some((change) => change.objectId === objectId);
    return this.#mapping.filter(
      (commit) => commit.lsn >= Math.max(from, start) && commit.lsn <= through && touches(commit),
    );
  }

  #existing({ id, name }: Instance) {
    const instance = this.#instances.find((candidate) => candidate.id === id);
    if (!instance) throw moved(`${name} has gone.`);
    return instance;
  }
}

const EVERY_COLUMN = Uint8Array.of(255, 255);

function* changeRows(
  { lsn, at: localTime, changes }: Transaction,
  { objectId, conversions }: CaptureInstance,
  { columns, beforeOnlyIfChanged }: Pick<PageRequest, "columns" | "beforeOnlyIfChanged">,
  fromCommand: number,
) {
  const commit = hex(lsn);
  for (let command = Math.max(fromCommand, 0); command < changes.length; command++) {
    const change = changes[command];
    if (change?.objectId !== objectId) continue;
    const row = (operation: number, image: SourceRow): ChangeRow => {
      // The capture job converts the rows that the change table has already.
      const values = valuesOf(conversions.some((later) => later > lsn) ? converted(image) : image, columns);
      return {
        commit,
        command,
        sequence: commit,
        operation,
        localTime,
        mask: EVERY_COLUMN,
        values: asLineIfAble(values),
      };
    };
    const { before } = change;
    const isChanged = (index: number) =>
      before?.[present(columns[index]).name] !== change.row[present(columns[index]).name];
    if (before && (beforeOnlyIfChanged?.some(isChanged) ?? true)) yield row(OPERATION.before, before);
    yield row(OPERATION[change.op === "update" ? "after" : change.op], change.row);
  }
}

function describeInstance({ id, start, columns, drops, conversions }: CaptureInstance): Instance {
  return {
    id,
    name: `instance${id}`,
    createdAt: `created ${id}`,
    modifiedAt: `created ${id}`,
    start: hex(start),
    columns: columns.map((column, index) => ({ ...describeColumn(column), ordinal: index + 1 })),
    key: [],
    drops: drops.map(hex),
    conversions: conversions.map((lsn) => ({ lsn: hex(lsn), column: "v" })),
  };
}

function describeCommit(commit: Transaction | undefined): Commit | undefined {
  return commit && { lsn: hex(commit.lsn), localTime: commit.at };
}

function startsOf(instances: CaptureInstance[]) {
  return new Map(instances.map(({ id, start }) => [id, hex(start)]));
}
