import type { Log } from "../../model/environment.ts";
import { problemOf } from "../../model/failure.ts";
import { HOUR_MS, MINUTE_MS, minuteOf } from "../../model/times.ts";
import type { Rows } from "../../storage/storage.ts";
import { type LeftoversContext, removeLeftovers } from "../operations/leftovers.ts";
import { forgetRemovedTargets } from "../operations/removed-targets.ts";
import { gatherStatus, type StatusContext } from "./gather.ts";
import { logHealth } from "./health-lines.ts";
import { type LagSample, ratesOf, readSamples, recentSamples, saveSamples, withSample } from "./samples.ts";
import type { Status } from "./status.ts";

/** Mid-minute, so that a timer that is a little early or late still falls in its own minute. */
export const HEALTH_SCHEDULE = "30 * * * * *";

const UPKEEP_EVERY_MS = 15 * MINUTE_MS;

interface Overview {
  status: Status;
  /** Absent when they cannot be read just now. */
  samples?: LagSample[];
}

/** Looks at a deployment from its storage, apart from capture, so that it can also tell when capture has stopped. */
export class Monitor {
  readonly #context: LeftoversContext;
  readonly #rows: Rows;
  readonly #unsettled = new Set<string>();
  #lastMinute: number | undefined;

  constructor(context: LeftoversContext) {
    this.#context = context;
    this.#rows = context.storage.rows;
  }

  /** One invocation of the timer. The alerts count lines as minutes, so it acts once in each. It never throws. */
  async beat(log: Log): Promise<void> {
    const { config, clock } = this.#context;
    const minute = minuteOf(clock.now());
    if (minute === this.#lastMinute) return;
    const isFirstBeat = this.#lastMinute === undefined;
    this.#lastMinute = minute;

    const [status, { last, isRead }] = await Promise.all([gatherStatus(this.#context), trySamples(this.#rows)]);
    const isFirstIn = (periodMs: number) =>
      isRead && (!last || Math.floor(last.at / periodMs) !== Math.floor(status.at / periodMs));
    const isHourly = isFirstIn(HOUR_MS);
    // In a new deployment the two timers start together, so this one may be ahead of capture's first tick.
    const isEarly = isFirstBeat && !last;
    const findings = status.findings.filter(({ code, since }) => !(isEarly && code === "not_running" && !since));
    logHealth(log, {
      config,
      status: { ...status, findings },
      rates: ratesOf(status, last),
      everything: isHourly,
      unsettled: this.#unsettled,
    });
    try {
      if (isFirstIn(MINUTE_MS)) await saveSamples(this.#rows, withSample(status, last));
      if (isFirstIn(UPKEEP_EVERY_MS)) await forgetRemovedTargets(this.#context, log);
      if (last && isHourly) await removeLeftovers(this.#context);
    } catch (error) {
      const { code, message } = problemOf(error);
      log("info", "upkeep_failed", { code, message });
    }
  }
}

export async function readOverview(context: StatusContext): Promise<Overview> {
  const [status, { last, isRead }] = await Promise.all([gatherStatus(context), trySamples(context.storage.rows)]);
  return { status, samples: isRead ? recentSamples(last, status.at) : undefined };
}

function trySamples(rows: Rows) {
  return readSamples(rows).then(
    (last) => ({ last, isRead: true }),
    () => ({ last: undefined, isRead: false }),
  );
}
