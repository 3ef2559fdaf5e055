import { DateTime } from "luxon";
import ms, { type StringValue } from "ms";
import type { TargetConfig } from "../../shared/config/config.ts";
import { ConfigError } from "../../shared/config/errors.ts";
import { addOrders } from "../../shared/control/operations/orders.ts";
import { standingPauses } from "../../shared/control/operations/pauses.ts";
import { nothingToDo, type SourceScope } from "../../shared/control/operations/scope.ts";
import type { EntryHeader, Journal } from "../../shared/journal/journal.ts";
import { confirm } from "../confirm.ts";
import type { Deployment } from "../deployment.ts";
import { describePause, listed, type OperationOptions, operate } from "../operations/operation.ts";
import { subjectOf } from "../wording.ts";

/** With neither, the oldest entry that is kept. */
type Start = { entry?: number; time?: number };

export function replay(name: string, options: OperationOptions & { from?: string }): Promise<void> {
  const start = parseStart(options.from, Date.now());
  return operate(undefined, { ...options, target: name }, async (deployment, { sources }) => {
    for (const { target } of sources.flatMap(({ targets }) => targets)) requireEvents(target);
    if (start.entry !== undefined && sources.length > 1) {
      const message = "Each source numbers its entries by itself, and this target has several.";
      throw new ConfigError("ambiguous", { message, cure: "Name one with --source, or give --from a time." });
    }
    const plans = [];
    for (const scope of sources) plans.push(...(await planReplay(deployment, scope, start)));
    if (plans.length === 0) {
      throw nothingToDo(`${name} has been sent nothing from there on.`, "Give an earlier --from, or none.");
    }

    const lines = plans.map(({ source, target, first, last }) => {
      const written = new Date(first.writtenAt).toISOString();
      return `${subjectOf({ source: source.name, target })}: entries ${first.number} to ${last}, captured from ${written}`;
    });
    const warning = "Events keep their ids, so a receiver that drops repeats must first forget them. New changes wait.";
    await confirm(["This sends again:", ...listed(lines), warning].join("\n"), options);
    for (const { source, target, first } of plans) {
      await addOrders(deployment, source, [{ kind: "replay", target, fromEntry: first.number }]);
    }
    const paused = standingPauses(sources).map(describePause);
    return [
      "The replay is ordered, and begins with the next tick.",
      ...(paused.length > 0 ? ["What is paused waits for `tailrace resume`:", ...listed(paused)] : []),
    ];
  });
}

function parseStart(text: string | undefined, now: number): Start {
  if (text === undefined) return {};
  if (/^\d+$/.test(text)) return { entry: Math.max(Number(text), 1) };
  if (/^\d+(\.\d+)? ?[smhd]$/.test(text)) return { time: now - ms(text as StringValue) };
  const time = DateTime.fromISO(text.replace(" ", "T"), { zone: "utc" });
  if (time.isValid) return { time: time.toMillis() };
  throw new ConfigError("ambiguous", {
    message: "--from is neither an entry's number nor a time.",
    cure: "Write a number such as 120, an age such as 2h, or a time such as 2030-01-31T08:00Z. With no offset it is UTC.",
  });
}

function requireEvents({ name, type, capabilities }: TargetConfig): void {
  if (capabilities.replays) return;
  throw nothingToDo(
    `${name} is a ${type} target, which takes each change once. Only targets of events, such as webhook and servicebus, can be replayed.`,
    `To copy its tables again, run \`tailrace reload --target ${name}\`.`,
  );
}

async function planReplay({ openJournal }: Deployment, { source, stored, targets }: SourceScope, start: Start) {
  const checkpoint = stored.checkpoint?.value;
  const target = targets[0]?.target.name ?? "";
  const position = stored.reports.get(target)?.value.position;
  if (!checkpoint || position?.journal !== checkpoint.journal) return [];

  const journal = openJournal(source.name, checkpoint.journal);
  const oldest = checkpoint.oldest?.number ?? 1;
  const kept = { low: oldest, high: position.number };
  const hasOldValues = async ({ catalog }: EntryHeader) => !(await journal.readCatalog(catalog)).dropsOldValues;
  kept.low = await firstWhere(journal, kept, hasOldValues);
  if (kept.low > kept.high) return [];
  const earliest = await headerOf(journal, kept.low);
  if (kept.low > 1 && ((start.entry ?? Infinity) < kept.low || (start.time ?? Infinity) < earliest.writtenAt)) {
    const why = kept.low > oldest ? " Earlier entries are from before it had a sink, and have no old values." : "";
    throw nothingToDo(
      `The journal of ${source.name} reaches back only to entry ${kept.low}, of ${new Date(earliest.writtenAt).toISOString()}.${why}`,
      `Leave out --from to send all that is kept, or run \`tailrace reload --target ${target}\` for the current rows.`,
    );
  }
  const { entry = kept.low, time } = start;
  // A change is captured after it is committed, so none that was committed since a time is in an earlier entry.
  const wanted = time === undefined ? entry : await firstWhere(journal, kept, ({ writtenAt }) => writtenAt >= time);
  if (wanted > kept.high) return [];
  // An entry can lie within a transaction, which is then sent from its start.
  const before = wanted > kept.low ? await journal.readHeader(wanted - 1) : undefined;
  const first = await headerOf(journal, before ? Math.max(before.boundary + 1, kept.low) : wanted);
  return [{ source, target, first, last: kept.high }];
}

/** The first of these entries that passes a test, which all later ones must pass too. */
async function firstWhere(
  journal: Journal,
  kept: { low: number; high: number },
  passes: (header: EntryHeader) => boolean | Promise<boolean>,
): Promise<number> {
  let [low, high] = [kept.low, kept.high + 1];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (await passes(await headerOf(journal, middle))) high = middle;
    else low = middle + 1;
  }
  return low;
}

async function headerOf(journal: Journal, number: number): Promise<EntryHeader> {
  const header = await journal.readHeader(number);
  if (header) return header;
  throw nothingToDo(`Entry ${number} has just been pruned from the journal.`, "Run the command again.");
}
