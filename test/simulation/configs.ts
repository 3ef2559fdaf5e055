import type { SourceConfig } from "../../shared/config/config.ts";
import type { PlanFeeds } from "../../shared/feeds/feed.ts";
import { planFeeds } from "../../shared/feeds/plan.ts";
import { needsOldValues } from "../../shared/feeds/rules.ts";
import { parseConfig } from "../../shared/runtime/load-config.ts";
import { present } from "./present.ts";

/** What differs between the versions of the config. */
export interface Choices {
  capture: "cdc" | "change-tracking";
  withItem: boolean;
  withLate: boolean;
  withWarehouse: boolean;
  /** Only the product's own SQL target keeps soft-delete tables and histories. */
  withEveryMode: boolean;
  sink: "lake" | "hook" | "fabric" | undefined;
  threshold: number;
}

export interface SimulatedConfig {
  source: SourceConfig;
  /** By target. */
  plans: Map<string, PlanFeeds>;
  tables: string[];
  needsOldValues: boolean;
}

/** Tables are named by feed id. */
export interface Constraints {
  foreignKeys: { child: string; column: string; parent: string }[];
  uniques: { table: string; column: string }[];
}

const KEYLESS = ["note", "tally"];

const parsed = new Map<string, SimulatedConfig>();

/** One version of tailrace.yaml, with each target's mapping. Parsing is slow, so seeds share the result. */
export function configFor(choices: Choices): SimulatedConfig {
  const name = JSON.stringify(choices);
  if (!parsed.has(name)) {
    const file = fileFor(choices);
    const { sources, targets } = parseConfig(JSON.stringify(file));
    const source = present(sources[0]);
    const plans = new Map(targets.map((target) => [target.name, planFeeds(target, source)]));
    const tables = Object.keys(file.sources.shop.tables);
    parsed.set(name, { source, plans, tables, needsOldValues: targets.some((one) => needsOldValues(one, source)) });
  }
  return present(parsed.get(name));
}

function fileFor({ capture, withItem, withLate, withWarehouse, withEveryMode, sink, threshold }: Choices) {
  const isCdc = capture === "cdc";
  const tables = {
    parent: null,
    child: null,
    ...(withItem && { item: null }),
    ...(isCdc && { note: null, tally: null }),
    ...(isCdc && sink && { seat: null }),
  };
  const target = (entries: { from: string; mode?: string }[]) => ({
    type: "postgres",
    connection: "TARGET",
    tables: entries.filter(({ from, mode }) => from in tables && (isCdc || (mode !== "audit" && mode !== "history"))),
  });
  const mirrors = ["parent", "child", "item", "tally"].map((from) => ({ from }));
  const keeping = [
    { from: "item", into: "soft.item", mode: "soft-delete", where: `v < ${threshold}` },
    { from: "item", into: "history.item", mode: "history" },
    { from: "parent", into: "history.parent", mode: "history" },
  ];
  const warehouse = [
    { from: "parent" },
    { from: "child" },
    { from: "item", where: `v < ${threshold}` },
    { from: "item", into: "audit.item", mode: "audit" },
    { from: "tally", exclude: ["tag"], where: `v < ${threshold}` },
    { from: "note", into: "audit.note", mode: "audit" },
    ...(withEveryMode ? keeping : []),
  ];
  const logged = [
    { from: "parent" },
    { from: "note" },
    { from: "tally" },
    { from: "seat" },
    { from: "item", where: `v < ${threshold}`, revealsKeys: true },
    { from: "item", into: "every.item" },
  ].filter(({ from }) => from in tables);
  const sinks = {
    lake: { type: "lake", connection: "LAKE", container: "raw", tables: logged },
    fabric: { type: "fabric", connection: "FABRIC", tables: logged.filter(({ from }) => !KEYLESS.includes(from)) },
    hook: { type: "webhook", connection: "HOOK", secret: "SECRET", tables: logged },
  };
  return {
    sources: { shop: { connection: "SOURCE", capture, tables } },
    targets: {
      reporting: target(mirrors),
      ...(withWarehouse && { warehouse: target(warehouse) }),
      ...(withLate && { late: target(mirrors) }),
      ...(sink && { [sink]: sinks[sink] }),
    },
  };
}

/** The constraints of the user's own tables, by target. */
export const constraints: Record<string, Constraints> = {
  warehouse: {
    foreignKeys: [{ child: "dbo.child", column: "parentId", parent: "dbo.parent" }],
    uniques: [{ table: "dbo.parent", column: "code" }],
  },
};
