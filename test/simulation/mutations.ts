import { AssertionError } from "node:assert";
import { readFileSync, writeFileSync } from "node:fs";
import { RULES, type Rule, removeRule } from "../../shared/model/mutations.ts";
import { SPLIT_LOADS } from "./incidents.ts";
import { type Options, simulate } from "./world.ts";

const PINS = new URL("pinned-seeds.json", import.meta.url);

/** The incident to make frequent, for the rules that only a narrow race needs. */
const FOCUS: Partial<Record<Rule, string>> = {
  "check-after-page": "cleanup",
  "collation-reloads": "column converted",
  "switch-after-delete": "partition replaced",
  "switch-awaits-stream": "partition replaced",
  "undone-conversion": "column converted",
  "fabric-deletes-old-folder": "reload",
  "fabric-reload-replaces": "filter changed",
  "gap-ends-count": "cleanup",
  "keyless-columns-reload": "column added",
  "ids-outlast-restore": "storage rolled back",
  "later-backup-loads-again": "source restored",
  "log-awaits-old-values": "target removed or put back",
  "lost-part-loads-again": SPLIT_LOADS,
  "other-copy-loads-again": "source restored",
  "part-brought-up-to-date": SPLIT_LOADS,
  "part-not-before-its-entry": SPLIT_LOADS,
  "parent-id": "storage rolled back",
  "progress-only-when-delivered": "target down",
  "restore-noticed": "storage rolled back",
  "reload-removes-missing": "table made again",
  "start-at-boundary": "storage rolled back",
};

/** The rules of the SQL applier, which only a run on PostgreSQL has. */
export const SQL_RULES: Rule[] = ["compare-and-set", "history-skips-repeats", "reload-removes-missing"];

/** Runs one seed on a product that lacks a rule, if one is given. Gives what went wrong, if anything did. */
export async function failureOf(seed: number, without: Rule | undefined, options: Options): Promise<Error | undefined> {
  removeRule(without);
  try {
    await simulate(seed, { ...options, focus: options.focus ?? (without && FOCUS[without]) });
    return undefined;
  } catch (error) {
    return error as Error;
  } finally {
    removeRule(undefined);
  }
}

/** The promise that a seed breaks without the rule, and keeps with it. A crash of the mutated code does not count. */
async function promiseBroken(seed: number, rule: Rule, engine: Options["postgres"]): Promise<string | undefined> {
  const options = { focus: FOCUS[rule], postgres: SQL_RULES.includes(rule) ? engine : undefined };
  const failure = await failureOf(seed, rule, options);
  if (!(failure instanceof AssertionError) || (await failureOf(seed, undefined, options))) return undefined;
  return failure.message.split("\n")[0];
}

/**
 * Tries each rule's pinned seed, and says whether all were noticed. Where one is not, it tries the `spare` seeds, and
 * pins the first that is.
 */
export async function tryRules(rules: readonly Rule[], spare: number[], engine: Options["postgres"]): Promise<boolean> {
  const old: Partial<Record<Rule, number>> = JSON.parse(readFileSync(PINS, "utf8"));
  const pins = Object.fromEntries(RULES.toSorted().map((rule) => [rule, old[rule]]));
  let noticed = 0;
  for (const rule of rules) {
    let verdict = "NOT NOTICED";
    for (const seed of [old[rule] ?? [], spare].flat()) {
      const broken = await promiseBroken(seed, rule, engine);
      if (!broken) continue;
      verdict = `seed ${seed}: ${broken}`;
      pins[rule] = seed;
      noticed++;
      break;
    }
    console.log(`${rule.padEnd(26)} ${verdict}`);
    if (spare.length > 0) writeFileSync(PINS, `${JSON.stringify(pins, undefined, 2)}\n`);
  }
  return noticed === rules.length;
}
