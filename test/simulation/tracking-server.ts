import type { SourceOptions } from "../../shared/source/catalog-source.ts";
import type { Source } from "../../shared/source/source.ts";
import type {
  Snapshot,
  TrackedRequest,
  TrackedRow,
  TrackedTable,
  TrackingLook,
  TrackingServer,
} from "../../shared/source/tracking/tracking-server.ts";
import { TrackingSource } from "../../shared/source/tracking/tracking-source.ts";
import { hex, type SourceTable, type Transaction, unhex } from "./database.ts";
import { present } from "./present.ts";
import { type Process, SourceServer, valuesOf } from "./source-server.ts";
import type { Step } from "./worker.ts";
import type { World } from "./world.ts";

/** The database as a snapshot sees it. */
interface View {
  commits: Transaction[];
  /** By object id. */
  tracked: Map<number, { since: number; minValid: number }>;
  stamp: string;
}

/** Change Tracking: the keys that changed, joined to the rows of a snapshot. An LSN stands for a version. */
export class SimulatedTracking extends SourceServer<TrackedTable> {
  readonly kind = "change-tracking";
  /** Replaced whole, so that a snapshot keeps its own. */
  #tracked: View["tracked"] = new Map();
  #pageRows: number;

  constructor(world: World) {
    super(world);
    this.#pageRows = world.random.pick([1, 3, 100]);
    for (const { name, keyed } of this.db.tables.values()) if (keyed) this.enable(name);
  }

  openSource(process: Process, options: SourceOptions): Source {
    return new TrackingSource(this.#serverFor(process), options);
  }

  enable(name: string, statements?: () => void) {
    const { lsn } = this.db.alter(statements);
    this.#tracked = new Map(this.#tracked).set(this.db.table(name).objectId, {
      since: this.db.stamp,
      minValid: lsn,
    });
  }

  truncate(name: string) {
    this.enable(name, () => this.db.table(name).rows.clear());
  }

  cleanUp() {
    const { lsn } = present(this.world.random.pick(this.db.commits.slice(-10)));
    this.#tracked = new Map(
      [...this.#tracked].map(([id, table]) => [id, { ...table, minValid: Math.max(table.minValid, lsn) }]),
    );
  }

  backUp() {
    const tracked = this.#tracked;
    return () => {
      this.#tracked = tracked;
    };
  }

  tables(): TrackedTable[] {
    return [...this.db.tables.values()].flatMap((table) => {
      const tracked = this.#tracked.get(table.objectId);
      if (!tracked) return [];
      const { since, minValid } = tracked;
      return { ...this.describe(table), tracksColumns: false, trackedSince: String(since), minValid: hex(minValid) };
    });
  }

  #serverFor(process: Process): TrackingServer {
    const step = this.stepFor(process);
    return {
      ...this.commonCalls(step),
      look: (after, witness) => step("looks at the source", () => this.#look(this.#view(), after, witness)),
      currentVersion: () => step("reads the version", () => hex(this.db.latest.lsn)),
      openSnapshot: () => step("opens a snapshot", () => this.#snapshot(step, this.#view())),
    };
  }

  #view(): View {
    return { commits: [...this.db.commits], tracked: this.#tracked, stamp: String(this.db.stamp) };
  }

  #look({ commits, tracked, stamp }: View, after: string, witness: string | undefined): TrackingLook {
    const latest = present(commits.at(-1));
    const expired = [...tracked].filter(([, { minValid }]) => minValid > unhex(after));
    return {
      now: this.world.time.now,
      version: hex(latest.lsn),
      committedAt: latest.at,
      witnessTime: witness ? commits.find(({ lsn }) => lsn === unhex(witness))?.at : undefined,
      minValid: new Map(expired.map(([id, { minValid }]) => [id, hex(minValid)])),
      ...this.lineage,
      stamp,
    };
  }

  #snapshot(step: Step, view: View): Snapshot {
    const pageRows = this.#pageRows;
    const netChanges = (request: TrackedRequest) => netChangesIn(view, this.unaltered(request.table), request);
    return {
      look: (after, witness) => step("looks within the snapshot", () => this.#look(view, after, witness)),
      findActivity: (tables, above) =>
        step("finds the busy tables", () => {
          const busy = tables.filter(({ objectId }) => lastVersions(view, objectId, unhex(above)).size > 0);
          return new Set(busy.map(({ objectId }) => objectId));
        }),
      async *read(request) {
        const rows = await step(`reads changes of ${request.table.name}`, () => netChanges(request));
        while (rows.length > 0) yield await step("reads a page", () => rows.splice(0, pageRows));
      },
      close: async () => {},
    };
  }
}

function netChangesIn(
  view: View,
  { name, objectId }: SourceTable,
  { columns, baseline, above, through, afterKey }: TrackedRequest,
): TrackedRow[] {
  const now = view.commits.at(-1)?.rows.get(name);
  const before = view.commits.findLast(({ lsn }) => lsn <= unhex(baseline))?.rows.get(name);
  return [...lastVersions(view, objectId, unhex(baseline))]
    .filter(
      ([id, lsn]) => lsn > unhex(above) && lsn <= unhex(through) && (!afterKey || Number(id) > Number(afterKey[0])),
    )
    .sort(([a], [b]) => Number(a) - Number(b))
    .map(([id]) => {
      const row = now?.get(id);
      if (!row) return { op: "delete", key: [id] };
      return { op: before?.has(id) ? "update" : "insert", key: [id], values: valuesOf(row, columns) };
    });
}

/** By key, the version of its latest change, as far as cleanup has left it. */
function lastVersions({ commits, tracked }: View, objectId: number, above: number) {
  const versions = new Map<string, number>();
  const floor = Math.max(above, present(tracked.get(objectId)).minValid);
  for (const { lsn, changes } of commits.filter((commit) => commit.lsn > floor)) {
    for (const change of changes) if (change.objectId === objectId) versions.set(change.row.id, lsn);
  }
  return versions;
}
