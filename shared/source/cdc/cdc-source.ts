import type { Row } from "../../model/changes.ts";
import type { Json } from "../../model/json.ts";
import type { Line } from "../../model/lines.ts";
import { hasCode } from "../../model/problems.ts";
import { concealer } from "../../privacy/hashing.ts";
import { CatalogSource, type SourceOptions } from "../catalog-source.ts";
import { orExpressionFailed } from "../computed.ts";
import { PlanCache, planTables, type ReadPlan } from "../plan.ts";
import { moved } from "../problems.ts";
import { NO_COMMIT } from "../server.ts";
import type { Inspection, Known, Position, SourceTable } from "../source.ts";
import { type BoundInstance, bindInstance } from "./bindings.ts";
import { apparentRetention, captureJobWarnings, commitPast, type Fence, fenceAt, unscannedMs } from "./capture-job.ts";
import { type CdcServer, type CdcTable, type ChangeOrder, type Look, requireReached } from "./cdc-server.ts";
import { anchorOf, CommitClock, signOfRestore } from "./history.ts";
import type { CdcChange } from "./images.ts";
import { placeOf } from "./instance-reader.ts";
import { type ChangeRange, type ReadLimits, readChanges } from "./merge.ts";
import { gatherEvidence } from "./switches.ts";

/** A database that is read through change data capture. */
export class CdcSource extends CatalogSource<CdcTable, Look, CdcServer> {
  readonly #plans = new PlanCache<BoundInstance>();
  readonly #limits: ReadLimits | undefined;

  constructor(server: CdcServer, options: SourceOptions, limits?: ReadLimits) {
    super(server, options);
    this.#limits = limits;
  }

  async inspect(known: Known): Promise<Inspection> {
    const anchor = anchorOf(known.position);
    const { look, restored, resumed, isOtherCopy } = await this.lookSince(
      known,
      anchor?.witness?.lsn,
      (look) => anchor && signOfRestore(anchor, look),
    );
    const { latest } = look;
    const clock = await CommitClock.since(resumed && anchor, look, this.server);
    const end = latest ? clock.positionAt(latest) : (resumed ?? beforeFirstScan(look, clock));
    const from = resumed ?? end;
    const open = from.open as ChangeOrder | undefined;
    const firstChange = resumed && look.firstChange;

    const catalog = await this.catalogAt(look, async () => {
      const read = await this.server.readCatalog();
      if (read.stamp !== look.stamp) requireReached(read, end.commit);
      return read;
    });
    let plan =
      look.starts.size === 0 && !restored && this.stops.size === 0 ? this.#plans.get(catalog, known) : undefined;
    if (!plan) {
      const { commit } = from;
      const place = { commit, needed: open?.commit ?? commit, next: firstChange ?? end.commit };
      const progression = { commit, at: Date.parse(from.at), look, isOpen: Boolean(open) };
      const evidence = await gatherEvidence(this.server, restored ? [] : known.tables, catalog.tables, progression);
      const stream = { ...place, progression: { ...progression, ...evidence }, starts: look.starts };
      plan = planTables(this.options, catalog, { ...known, restored, stops: this.stops }, (match, found) =>
        bindInstance(match, found, stream, this.hasher),
      );
      if (!plan.bound.some(({ provisional }) => provisional)) this.#plans.keep(catalog, known, plan);
    }

    const stop = await this.#stopBefore(plan, end.commit, clock);
    const through = stop ?? end;
    const wanted = known.only === undefined ? plan.bound : plan.bound.filter(({ table }) => table.id === known.only);
    const range = { tables: firstChange ? wanted : [], after: from, open, through: through.commit, clock };
    const { dropsOldValues } = known;
    const reading = { ...range, dropsOldValues, hasher: this.hasher, limits: this.#limits };
    const hasJob = catalog.tables.length > 0;
    const jobWarnings = hasJob ? captureJobWarnings(look, Date.parse(end.at)) : [];
    return {
      from,
      through,
      more: stop !== undefined,
      present: { at: look.now, fence: fenceAt(look), resolve: (fence) => commitPast(fence as Fence, look) },
      tables: plan.tables,
      dropsOldValues,
      gaps: plan.gaps,
      isOtherCopy,
      condition: {
        refusals: plan.refusals,
        warnings: [...jobWarnings, ...plan.warnings],
        unscannedMs: hasJob ? unscannedMs(look, Date.parse(end.at), jobWarnings.length > 0) : undefined,
        retentionMs: catalog.retentionMs ?? apparentRetention(look),
        reloadMayFollow: plan.bound.some(({ reloadMayFollow }) => reloadMayFollow) || undefined,
      },
      changes: () => this.#read(reading),
      positionAfter: (change: CdcChange) => positionAfter(change, clock),
    };
  }

  async *#read(range: ChangeRange): AsyncGenerator<CdcChange[]> {
    try {
      yield* readChanges(this.server, range);
    } catch (error) {
      throw this.orStop(error, range.after.commit);
    }
  }

  async *scanRows(known: SourceTable, notBefore: Position): AsyncGenerator<(Row | Line)[]> {
    const present = await this.describe(known);
    try {
      const conceal = concealer(known.table, this.hasher);
      for await (const rows of this.server.scanRows({ ...present, notBefore: notBefore.commit })) {
        yield rows.map(conceal);
      }
    } catch (error) {
      if (hasCode(error, "source_moved")) this.forgetCatalog();
      throw orExpressionFailed(error, known.table.id, present.columns);
    }
  }

  async takeFence(): Promise<Json> {
    return fenceAt(await this.server.progress());
  }

  async resolveFence(fence: Json): Promise<string | undefined> {
    return commitPast(fence as Fence, await this.server.progress());
  }

  /** The last commit before some table must be read in another way, if capture has come that far. */
  async #stopBefore(plan: ReadPlan<BoundInstance>, latest: string, clock: CommitClock): Promise<Position | undefined> {
    let turn: string | undefined;
    for (const { until } of plan.bound) if (until && until <= latest && (!turn || until < turn)) turn = until;
    if (turn === undefined) return undefined;
    const commit = await this.server.commitBefore(turn);
    if (!commit) throw moved("CDC's cleanup overtook the reading of the source.");
    return clock.positionAt(commit);
  }
}

function beforeFirstScan({ now }: Look, clock: CommitClock): Position {
  return { commit: NO_COMMIT, at: new Date(now).toISOString(), anchor: clock.anchor(undefined) };
}

function positionAfter(change: CdcChange, clock: CommitClock): Position {
  const position = clock.positionAt({ lsn: change.commit, localTime: change.place.localTime });
  if (change.last || !change.follows) return position;
  return { commit: change.follows.commit, at: change.follows.at, anchor: position.anchor, open: placeOf(change) };
}
