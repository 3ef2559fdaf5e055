import type { CaptureState, Catalog, Journal, Load } from "../journal/journal.ts";
import { without } from "../model/mutations.ts";
import type { Inspection, Known } from "../source/source.ts";
import type { Controls, Report } from "../state/state.ts";
import { toBatches } from "./batches.ts";
import { nextCatalog, sameData, tablesById } from "./catalog.ts";
import type { CaptureContext } from "./context.ts";
import type { JournalWriter } from "./journal-writer.ts";
import { gapsOfOtherCopy } from "./other-copy.ts";

/** Looks at the source, and journals any change in its tables, so that the inspection's changes can follow. */
export async function inspectSource(
  context: CaptureContext,
  journal: Journal,
  writer: JournalWriter,
  controls: Controls,
  reports: Map<string, Report>,
): Promise<{ inspection: Inspection; catalog: Catalog }> {
  const known = writer.confirmed && (await journal.readCatalog(writer.confirmed.header.catalog));
  let state = writer.confirmed?.state;
  const accepts = acceptedBreaks(controls, state?.lastOrder ?? controls.revision);
  const remembered = known ? undefined : await context.rememberedTables?.();
  // A journal that has once kept old values always will, so a trail that is out of the config for a time misses none.
  const dropsOldValues = (!context.needsOldValues && (!known || known.dropsOldValues)) || undefined;
  const wanted = { tables: known?.tables ?? [], remembered, accepts, dropsOldValues };
  const look = async () => {
    const inspection = await context.source.inspect({ position: state?.position, ...wanted });
    if (inspection.isOtherCopy) inspection.gaps = [...gapsOfOtherCopy(inspection, state, reports), ...inspection.gaps];
    return inspection;
  };

  let inspection = await look();
  let changed = nextCatalog(known, inspection, context.clock);
  if (changed && state?.position.open !== undefined) {
    // The rest of the open transaction is gone, or would be read differently. So it is aborted and read afresh.
    const { open: _, ...boundary } = state.position;
    state = { ...state, position: boundary };
    await writer.append({ state, aborts: true });
    inspection = await look();
    changed = nextCatalog(known, inspection, context.clock);
  }

  const seen = { position: inspection.from, lastOrder: controls.revision };
  if (changed) {
    await journal.writeCatalog(changed);
    const next: CaptureState = state
      ? { ...state, ...seen, loads: restartAlteredTables(state.loads, known, changed) }
      : { ...seen, joined: context.targets.map((target) => [target, 1]), loads: [], served: [] };
    MUTATION: if (without("table-change-marker") && state) {
      await writer.amend(next);
      writer.head.header = { ...writer.head.header, catalog: changed.id };
      return { inspection, catalog: changed };
    }
    await writer.append({ state: next, catalog: changed.id });
    return { inspection, catalog: changed };
  }
  if (!known) throw new Error("A new journal always has a catalog to write.");
  await writer.amend(seen);
  return { inspection, catalog: known };
}

/** Journals the inspection's changes until `shouldStop`, and says whether it reached their end. */
export async function streamChanges(
  context: CaptureContext,
  writer: JournalWriter,
  inspection: Inspection,
  shouldStop: (atBoundary: boolean) => boolean,
): Promise<boolean> {
  for await (const { records, bytes, committedAt, position, final } of toBatches(
    inspection,
    context.limits.batchBytes,
  )) {
    const { state } = writer.head;
    if (records.length > 0 || state.position.open !== undefined) {
      await writer.append({ state: { ...state, position }, records, bytes, committedAt });
    } else {
      // Unless the position moves on, CDC's cleanup would overtake an idle source.
      await writer.amend({ position });
    }
    if (!final && shouldStop(position.open === undefined)) return false;
  }
  return true;
}

/** An order can wait for days while capture is paused, so it accepts only the breaks that its operator was shown. */
function acceptedBreaks({ orders }: Controls, lastOrder: number): Known["accepts"] {
  const marks = orders.flatMap((order) => (order.number > lastOrder && order.kind === "reload" && order.accepts) || []);
  return ({ mark }) => mark !== undefined && marks.includes(mark);
}

/** A cursor means nothing once its table has been altered or replaced. */
function restartAlteredTables(loads: Load[], known: Catalog | undefined, changed: Catalog): Load[] {
  const [before, after] = [known && tablesById(known), tablesById(changed)];
  return loads.map((load) => {
    const [current = ""] = load.pending;
    const [old, now] = [before?.get(current), after.get(current)];
    return old?.epoch === now?.epoch && sameData(old?.table, now?.table) ? load : { ...load, cursor: undefined };
  });
}
