import type { Journal } from "../journal/journal.ts";
import { ReplicationError } from "../model/problems.ts";
import type { Checkpoint, Controls, Report } from "../state/state.ts";
import type { CaptureContext } from "./context.ts";
import { nextHorizon } from "./horizon.ts";
import type { JournalWriter } from "./journal-writer.ts";
import { copyChunks } from "./load-chunks.ts";
import { endLoads, resolveFences } from "./load-fences.ts";
import { serveRequests } from "./load-requests.ts";
import { inspectSource, streamChanges } from "./stream.ts";

/** Far beyond any one query's own timeout: this only catches a connection that hangs without failing. */
const DEADLINE_MS = 300_000;

/** When another tick would have work to do, if that is before the timer next fires. */
export type Urgency = "now" | "soon" | undefined;

export interface Reading {
  journal: Journal;
  writer: JournalWriter;
  controls: Controls;
  reports: Map<string, Report>;
  horizon: Checkpoint["horizon"];
  /** Takes facts for the checkpoint as they become known, so that a later failure loses none of them. */
  note(facts: Partial<Checkpoint>): void;
}

/** The part of a tick that reads the source: the stream first, then the loads, each within its share of the time. */
export async function readSource(context: CaptureContext, reading: Reading): Promise<Urgency> {
  const finished = new AbortController();
  const deadline = async (): Promise<never> => {
    await context.clock.sleep(context.limits.budgetMs + DEADLINE_MS, finished.signal);
    if (!finished.signal.aborted) context.source.disconnect().catch(() => {});
    throw new ReplicationError("unreachable", {
      message: `The source ${context.name} stopped answering.`,
      cure: "It is tried again on a new connection. If this lasts, look for blocking at the server.",
    });
  };
  try {
    return await Promise.race([streamAndLoad(context, reading), deadline()]);
  } finally {
    finished.abort();
  }
}

async function streamAndLoad(context: CaptureContext, reading: Reading): Promise<Urgency> {
  const { clock, limits, log, name, source } = context;
  const { journal, writer, controls, reports, note } = reading;
  const startedAt = clock.now();
  const share = limits.budgetMs / 2;

  await resolveFences(source, writer);
  const { inspection, catalog } = await inspectSource(context, journal, writer, controls, reports);
  const inspectedInMs = clock.now() - startedAt;
  note({ condition: inspection.condition, behind: true });
  for (const { table, reason } of inspection.gaps) {
    log("error", "gap", { source: name, table, reason });
    note({ lastGap: { at: startedAt, tables: inspection.gaps.length, table, reason } });
  }
  await admitTargets(context, writer);

  const loading = [...reports.values()].some((report) => report.requests.length > 0);
  let firstBatchAt: number | undefined;
  const shouldStop = (atBoundary: boolean) => {
    const [now, allowedMs] = [clock.now(), loading && atBoundary ? share : 2 * share];
    firstBatchAt ??= now;
    // With hundreds of tables, finding the first change can take a whole tick. Reading then gets as long again.
    return now - startedAt >= allowedMs && now - firstBatchAt >= Math.min(firstBatchAt - startedAt, allowedMs);
  };
  const caughtUp = (await streamChanges(context, writer, inspection, shouldStop)) && !inspection.more;
  if (caughtUp) note({ behind: false, caughtUpAt: startedAt });
  note({ horizon: nextHorizon(reading.horizon, inspection, writer.head, inspectedInMs) });
  // Nothing may come between the entries of one transaction.
  if (writer.head.state.position.open !== undefined) return "now";

  await endLoads(writer);
  const requestWaits = await serveRequests(context, writer, catalog, reports);
  const copying = await copyChunks(context, writer, catalog, reports, clock.now() + share);
  if (!caughtUp || copying === "now") return "now";
  const fenced = writer.head.state.loads.some((load) => load.fenced.length > 0);
  return requestWaits || fenced ? "soon" : copying;
}

/** Notes where each new target starts, so that a target that is slow to come up misses no change. */
async function admitTargets({ targets }: CaptureContext, writer: JournalWriter): Promise<void> {
  const { header, state } = writer.head;
  const newcomers = targets.filter((target) => !state.joined.some(([name]) => name === target));
  if (newcomers.length === 0) return;
  await writer.amend({
    joined: [...state.joined, ...newcomers.map((name): [string, number] => [name, header.boundary])],
  });
}
