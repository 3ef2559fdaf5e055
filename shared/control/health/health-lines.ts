import type { Config } from "../../config/config.ts";
import type { Log } from "../../model/environment.ts";
import { alarmsOf } from "./alarms.ts";
import { runbookEntry } from "./checks.ts";
import { counterOf } from "./samples.ts";
import type { Status } from "./status.ts";

interface Round {
  config: Config;
  status: Status;
  /** Rows a second, by counter. */
  rates: Map<string, number>;
  /** Whether what is idle and well gets a line too. Logs are billed by the byte, so mostly it does not. */
  everything: boolean;
  /** The counters of the sources and pairs whose last line was not of an idle, well one. This round brings it up to date. */
  unsettled: Set<string>;
}

/** Writes the lines that the alerts and the workbook read. */
export function logHealth(log: Log, round: Round): void {
  const { config, status } = round;
  const alarms = alarmsOf(config, status);
  log("info", "heartbeat", {
    healthy: status.healthy,
    sources: config.sources.length,
    targets: config.targets.length,
    problems: alarms.length,
    journalBytes: status.sources.reduce((sum, { journalBytes = 0 }) => sum + journalBytes, 0),
  });
  // The fields are picked one by one, since a finding can hold a row's key.
  for (const { alert, check, code, severity, source, target, table, findings, message, cure } of alarms) {
    const runbook = runbookEntry(check);
    log("info", "problem", { alert, check, code, severity, source, target, table, findings, message, cure, runbook });
  }
  logProgress(log, round);
}

function logProgress(log: Log, { status, rates, everything, unsettled }: Round): void {
  // The workbook shows the last line of each, so what has just settled gets one more.
  const getsLine = (counter: string, isSettled: boolean) => {
    if (isSettled) return unsettled.delete(counter) || everything;
    unsettled.add(counter);
    return true;
  };
  const rate = (source: string, target?: string) => Number((rates.get(counterOf(source, target)) ?? 0).toPrecision(3));
  for (const { name: source, state, lagMs, headroomMs, journalBytes, loads, targets } of status.sources) {
    if (getsLine(counterOf(source), state === "running" && !(lagMs > 0))) {
      const figures = { lagSeconds: seconds(lagMs), headroomSeconds: seconds(headroomMs), journalBytes };
      log("info", "source_health", { source, state, ...figures, rowsPerSecond: rate(source) });
    }
    for (const { name: target, state, lag } of targets) {
      const rowsPerSecond = rate(source, target);
      const isSettled = state === "live" && !lag?.entries && !lag?.ms && rowsPerSecond === 0;
      if (!getsLine(counterOf(source, target), isSettled)) continue;
      const behind = { lagSeconds: seconds(lag?.ms), lagEntries: lag?.entries, lagRows: lag?.rows };
      log("info", "target_health", { source, target, state, ...behind, rowsPerSecond });
    }
    for (const { targets, pending, rowsCopied, rowsEstimated, leftMs } of loads) {
      const progress = { tablesLeft: pending.length, rowsCopied, rowsEstimated, secondsLeft: seconds(leftMs) };
      log("info", "load_progress", { source, target: targets.join(","), table: pending[0], ...progress });
    }
  }
}

function seconds(ms: number | undefined): number | undefined {
  return ms === undefined ? undefined : Math.round(ms / 1000);
}
