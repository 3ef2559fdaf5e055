import { isDeepStrictEqual } from "node:util";
import type { Entry } from "../journal/journal.ts";
import { judge } from "../model/failure.ts";
import { hasCode } from "../model/problems.ts";
import { acceptancesOf, type Controls, type Order } from "../state/state.ts";
import type { Bookmark } from "../targets/bookmark.ts";
import { watchSource } from "./after-cutover.ts";
import { backfill } from "./backfill.ts";
import { UnitDropped } from "./entries.ts";
import { eraseRows } from "./erasures.ts";
import { clearExposures } from "./exposures.ts";
import { stateOf } from "./feed-state.ts";
import { sendHeartbeat } from "./freshness.ts";
import { keepIndexes } from "./indexes.ts";
import { readLayout, withoutWaitingFeeds } from "./layout.ts";
import { Pipeline, type UnitSteps } from "./pipeline.ts";
import { isReconciled, reconcile } from "./reconcile.ts";
import { renameFeeds } from "./renames.ts";
import { expirePast } from "./retention.ts";
import { checkPlace, start, startAgain } from "./starting.ts";
import { findTableLosses } from "./table-losses.ts";
import { noteUnfed } from "./unfed.ts";
import { applyEntries, replayEntries } from "./units.ts";
import { ordersAfter, positionAfter, readControls, type Visit, type VisitFacts } from "./visit.ts";
import { withholdMeanwhile } from "./withholding.ts";

/** After this, no new unit is begun: the next message goes on, under the controls as they then are. */
const BUDGET_MS = 30_000;
/** New changes wait while a visit backfills, builds indexes or deletes what has expired. */
const UPKEEP_MS = 5_000;
const LOOK_FOR_PAUSES_EVERY_MS = 2_000;
/** A unit fails with these when someone else has changed its table. */
const TABLE_CHANGED = ["table_missing", "column_missing", "column_too_narrow"] as const;

/** Brings the target from its own bookmark up to the journal's last boundary, a unit at a time. */
export async function catchUp(facts: VisitFacts): Promise<void> {
  try {
    await visitTarget(facts);
  } catch (error) {
    // A problem with a table is of one that this pair would take over from another.
    if (hasCode(error, "cut_over") && !error.problem.table) return watchSource(facts);
    if (!TABLE_CHANGED.some((code) => hasCode(error, code))) throw error;
    // A routine visit looks at the tables first, and mends what it can.
    await visitTarget({ ...facts, isRoutine: true });
  }
}

async function visitTarget(facts: VisitFacts): Promise<void> {
  const { clock, entries, latest, planFeeds, reporter } = facts;
  const target = await facts.openTarget();
  const havePausesChanged = watchPauses(facts);
  const layout = (catalog: string) =>
    readLayout(entries.journal, catalog, latest.catalog, planFeeds).then(withoutWaitingFeeds);
  /** The bookmark that the report tells of. */
  let reported: Bookmark | undefined;
  const report = async (bookmark: Bookmark) => {
    reporter.noteBookmark(bookmark, await layout(bookmark.catalog));
    reported = bookmark;
  };
  const pipeline = new Pipeline(target, await target.inspect(), clock, acceptancesOf(facts.controls, facts.name), {
    async onDelivered() {
      // A try that has delivered something starts the back-off afresh.
      if (reporter.report.failure) await reporter.saveProgress();
      if (await havePausesChanged()) throw new UnitDropped();
    },
    async onCommitted(to, from) {
      await report(to);
      const hasMoved = from && (to.entry > from.entry || from.replay);
      if (hasMoved && isBehind(facts, to) && reporter.isProgressDue()) await reporter.saveProgress();
    },
  });
  const visit = { ...facts, pipeline, layout };

  // A change of the controls has the target woken again.
  if ((await renameFeeds(visit)).changedControls) return;
  await pipeline.run(start(visit));
  try {
    await report(pipeline.bookmark);
    await pipeline.run(unitsToApply(visit, havePausesChanged));
    await noteUnfed(visit);
  } catch (error) {
    if (hasCode(error, "acceptance_needed")) await pipeline.run(withholdMeanwhile(visit));
    if (hasCode(error, "lost_place")) await pipeline.run(startAgain(visit, error.message));
    else if (!(error instanceof UnitDropped)) {
      if (reported && judge(error, clock.now()).state === "blocked") await sendHeartbeat(facts, target, reported, true);
      throw error;
    }
  }
  if (reported) await sendHeartbeat(facts, target, reported, false);
}

/** Each unit begins where the one before it ends, which is `pipeline.bookmark`. */
async function* unitsToApply(visit: Visit, havePausesChanged: () => Promise<boolean>): AsyncGenerator<UnitSteps> {
  const { clock, entries, latest, pipeline } = visit;
  const stopAt = clock.now() + BUDGET_MS;
  const { bookmark } = pipeline;
  if (bookmark.entry >= latest.boundary) await checkPlace(visit, bookmark);

  // First the feeds follow any change of the config or the controls.
  const orders = ordersAfter(visit, bookmark.lastOrder);
  if (orders.length > 0 || !(await isReconciled(visit, bookmark)) || (await hasTableLosses(visit, bookmark))) {
    yield reconcile(visit, bookmark, orders);
  }
  // The table that a take-over is meant for may be fed only from a later catalog on. Nothing is reloaded again.
  const takeOvers = orders.flatMap((order) =>
    order.kind === "reload" && order.takeOver ? { ...order, tables: [] } : [],
  );
  yield* clearExposures(visit, visit.isRoutine);
  if (visit.isRoutine || visit.reporter.report.failure) await mendSharedViews(visit);

  while (isBehind(visit, pipeline.bookmark)) {
    const from = pipeline.bookmark;
    if (from.replay) yield replayEntries(visit, from, from.replay);
    else {
      const through = await unitEnd(visit, from);
      if (through === undefined) break;
      yield* unitsOf(visit, entries.between({ number: from.entry, id: from.entryId }, through), takeOvers);
    }
    if (clock.now() >= stopAt || (await havePausesChanged())) break;
  }
  yield* eraseRows(visit);
  if (!isBehind(visit, pipeline.bookmark)) yield* upkeep(visit);
  yield* openTransaction(visit);
}

async function* upkeep(visit: Visit): AsyncGenerator<UnitSteps> {
  const stopAt = visit.clock.now() + UPKEEP_MS;
  yield* backfill(visit, stopAt);
  await keepIndexes(visit, stopAt);
  if (visit.isRoutine) yield* expirePast(visit, stopAt);
}

/** Only a routine visit looks, which is how the loss of an idle table is noticed. */
async function hasTableLosses(visit: Visit, { catalog }: Bookmark): Promise<boolean> {
  return visit.isRoutine && (await findTableLosses(visit, await visit.layout(catalog), [])).length > 0;
}

async function mendSharedViews({ layout, pipeline }: Visit): Promise<void> {
  const { feeds } = await layout(pipeline.bookmark.catalog);
  if (feeds.some(({ shared }) => shared))
    await (await pipeline.idleTarget()).mendSharedViews?.(feeds, pipeline.bookmark);
}

function isBehind({ latest }: VisitFacts, bookmark: Bookmark): boolean {
  return bookmark.entry < latest.boundary || bookmark.replay !== undefined;
}

/** The units for the first of these entries. An entry that brings a new catalog has no rows, and stands alone. */
async function* unitsOf(
  visit: Visit,
  entries: AsyncGenerator<Entry, undefined>,
  takeOvers: Order[] = [],
): AsyncGenerator<UnitSteps> {
  const from = visit.pipeline.bookmark;
  const { value: first } = await entries.next();
  if (!first) return;
  if (first.header.catalog === from.catalog) return yield applyEntries(visit, from, first, entries);
  yield reconcile(visit, { ...from, ...positionAfter(first) }, takeOvers);
  yield* clearExposures(visit, false);
}

/** The last entry that the next unit may take. There is none if the target would rather wait for more. */
async function unitEnd(visit: Visit, from: Bookmark): Promise<number | undefined> {
  const { controls, entries, latest, pipeline, reporter } = visit;
  const through = await entries.unitEnd(from.entry, latest.boundary, pipeline.declared.maxUnitEntries);
  if (pipeline.declared.rollsBack) return through;
  const target = await pipeline.idleTarget();
  if (!target.reserve) return through;

  const [first, last] = await Promise.all([entries.header(from.entry + 1), entries.header(through)]);
  const isAwaited = controls.flushThrough > from.entry || from.feeds.some((feed) => stateOf(feed).load);
  const reserved = await target.reserve(from, {
    through,
    bytes: last.totalBytes - from.totalBytes,
    oldestAt: first.writtenAt,
    urgent: isAwaited || through < latest.boundary || last.catalog !== from.catalog,
  });
  if ("through" in reserved) return reserved.through;
  reporter.note({ gatheringUntil: reserved.waitUntil });
  return undefined;
}

/** A large transaction is staged while capture still writes it. The consumer is awake for its messages anyway. */
async function* openTransaction(visit: Visit): AsyncGenerator<UnitSteps> {
  const { clock, controls, entries, pipeline, reporter } = visit;
  const from = pipeline.bookmark;
  if (from.entry !== visit.opensAfter || !pipeline.declared.rollsBack || isBehind(visit, from)) return;
  await pipeline.idleTarget();
  await reporter.saveProgress();
  // Minutes may pass before the transaction ends, in which the target can be paused.
  const isStillWanted = async () => (await readControls(visit)).revision === controls.revision;
  yield* unitsOf(visit, entries.asWritten({ number: from.entry, id: from.entryId }, clock, isStillWanted));
}

/** Gives a test of whether an operator has paused or resumed anything of this target since the message came. */
function watchPauses(facts: VisitFacts): () => Promise<boolean> {
  const { clock, controls, name } = facts;
  const pausesIn = ({ pauses }: Controls) => pauses.filter(({ target }) => target === name);
  let lookedAt = clock.now();
  return async () => {
    if (clock.now() - lookedAt < LOOK_FOR_PAUSES_EVERY_MS) return false;
    const latest = await readControls(facts);
    lookedAt = clock.now();
    return !isDeepStrictEqual(pausesIn(latest), pausesIn(controls));
  };
}
