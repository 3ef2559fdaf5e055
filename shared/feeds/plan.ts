import type { SourceConfig, TableRule, TargetMapping } from "../config/config.ts";
import {
  foldCase,
  formatTableName,
  matchesPattern,
  nameFinder,
  nearestName,
  parseTableName,
  plainName,
} from "../model/names.ts";
import { type Problem, ReplicationError } from "../model/problems.ts";
import type { Column, Table, TableName } from "../model/tables.ts";
import { addUp, type Screened, screenJournal, unknownExclusionIn } from "../privacy/at-target.ts";
import { copyGuard } from "../privacy/copies.ts";
import type { Hasher } from "../privacy/hashing.ts";
import { rulesOfAliases } from "../privacy/rules.ts";
import type { Feed, FeedPlan, PlanFeeds } from "./feed.ts";
import { feedFor, type Route } from "./feed-for.ts";
import { constantsOf, destination, identity, makesLogs, rulesFor } from "./rules.ts";

/** Applies a target's config to a source's tables. A table that cannot be mapped is refused, and the others go on. */
export function planFeeds(
  target: TargetMapping,
  source: SourceConfig,
  openHasher?: () => Hasher | undefined,
): PlanFeeds {
  return (tables, pasts) => {
    const allowed = screenJournal(source, tables, pasts, openHasher);
    const { routes, refusals, unmatched } = findRoutes(target, source, tables, allowed);
    const plan: FeedPlan = { feeds: [], refusals, wanted: new Set(allowed.map(({ table }) => table.id)) };
    for (const { table } of routes.filter(lacksKey)) plan.wanted.delete(table.id);
    const destinations = [...byDestination(target, routes)].map(withoutOverridden);
    const refuseCopy = copyGuard(destinations.flat(), unmatched);
    for (const [route, rival] of destinations) {
      if (!route || lacksKey(route)) continue;
      const table = formatTableName(route.into);
      try {
        if (rival) throw sharedTable(route, rival);
        refuseCopy(route);
        plan.feeds.push(withView(feedFor(route), route));
      } catch (error) {
        if (!(error instanceof ReplicationError)) throw error;
        plan.refusals.push({ ...error.problem, table });
      }
    }
    return plan;
  };
}

interface Candidate extends Route {
  /** Whether its entry names the table, and is no pattern. */
  named: boolean;
  shared: Feed["shared"];
}

function withView(feed: Feed, { target, shared }: Candidate): Feed {
  if (!shared) return feed;
  const constants = shared.constants.map(([name]) => identity(target, name));
  const clash = feed.columns.find(({ name }) => constants.includes(identity(target, name)));
  if (!clash) return { ...feed, shared };
  throw new ReplicationError("name_collision", {
    message: `${feed.from.id} has a column that would be named ${clash.name}, as one under \`shared\` is.`,
    cure: "Rename it with `columns`.",
  });
}

/** A table keeps its first name here, so that a rename at the source moves nothing at a target. */
function firstName(table: Table): TableName {
  return parseTableName(table.id) ?? table;
}

function findRoutes(target: TargetMapping, source: SourceConfig, tables: readonly Table[], allowed: Screened[]) {
  const byId = nameFinder(tables, (table) => table.id);
  const byName = nameFinder(tables, formatTableName);
  const screens = new Map(allowed.map((screened) => [screened.table, screened]));
  const rules = rulesFor(target, source);
  const intoFor = (rule: TableRule, from: TableName): TableName => {
    const { schema, name } = destination(target, source, rule, { schema: [from.schema], name: [from.name] });
    return { schema: schema.join(""), name: name.join("") };
  };
  const routeFor = (rule: TableRule, screened: Screened) => {
    const { table, aliases } = screened;
    const former = rulesOfAliases(rules, ({ from }) => from, table, aliases).map((other) => other.rule);
    const into = intoFor(rule, firstName(table));
    const shared = rule.shared && {
      view: intoFor({ ...rule, shared: undefined }, firstName(table)),
      constants: constantsOf(rule, source),
    };
    return {
      target,
      rule: addUp(rule, former, screened),
      table,
      screened,
      into,
      shared,
      net: source.capture !== "cdc",
    };
  };

  const routes: Candidate[] = [];
  const refusals: Problem[] = [];
  const unmatched: TableRule[] = [];
  for (const { rule, from } of rules) {
    const name = plainName(from);
    if (name) {
      const table = byId(formatTableName(name)) ?? byName(formatTableName(name));
      const screened = table && screens.get(table);
      if (!table) refusals.push({ ...missingTable(name, tables), table: formatTableName(intoFor(rule, name)) });
      if (!screened) {
        unmatched.push(rule);
        continue;
      }
      const unknownExclusion = unknownExclusionIn(rule, [screened]);
      routes.push({ ...routeFor(rule, screened), unknownExclusion, named: true, siblingHas: () => false });
      continue;
    }
    const matches = allowed.filter(
      ({ table }) => matchesPattern(from, firstName(table)) || matchesPattern(from, table),
    );
    const unknownExclusion = unknownExclusionIn(rule, matches);
    const columns = new Set(matches.flatMap(({ table }) => table.columns.map((column) => foldCase(column.name))));
    // A column that differs only in letter case from two of the table's own is ambiguous, and so no sibling's.
    for (const screened of matches) {
      const owns = (column: string) => screened.columns.some((own) => own && foldCase(own.name) === foldCase(column));
      const siblingHas = (column: string) => columns.has(foldCase(column)) && !owns(column);
      routes.push({ ...routeFor(rule, screened), unknownExclusion, named: false, siblingHas });
    }
  }
  return { routes, refusals, unmatched };
}

/** Rows whose key the source has since withheld cannot be placed. The table returns, with a load, under its new key. */
function lacksKey({ target, rule, table, screened }: Route): boolean {
  const isWithheld = ({ name }: Column, index: number) => !screened.columns[index] && table.key.includes(name);
  return !makesLogs(target, rule) && table.columns.some(isWithheld);
}

function byDestination(target: TargetMapping, routes: Candidate[]): Iterable<Candidate[]> {
  const groups = new Map<string, Candidate[]>();
  for (const route of routes) {
    const key = target.capabilities.clashOf?.(target, route.into) ?? identity(target, formatTableName(route.into));
    groups.set(key, [...(groups.get(key) ?? []), route]);
  }
  return groups.values();
}

/** A table's own entry takes the place of a pattern that sends it to the same table, and keeps what that withholds. */
function withoutOverridden(rivals: Candidate[]): Candidate[] {
  return rivals.flatMap((route) => {
    const others = rivals.filter((other) => other.named !== route.named && other.table === route.table);
    if (!route.named) return others.length > 0 ? [] : route;
    const rule = addUp(
      route.rule,
      others.map((other) => other.rule),
      route.screened,
    );
    return {
      ...route,
      rule,
      unknownExclusion: [route, ...others].find((each) => each.unknownExclusion)?.unknownExclusion,
    };
  });
}

function sharedTable(route: Route, rival: Route): ReplicationError {
  const writers =
    route.table === rival.table ? `Two entries for ${route.table.id}` : `${route.table.id} and ${rival.table.id}`;
  return new ReplicationError("name_collision", {
    message: `${writers} would both write to ${formatTableName(route.into)}.`,
    cure: "Give one of them another name with `into`.",
  });
}

function missingTable(name: TableName, tables: readonly Table[]): Problem {
  const nearest = nearestName(formatTableName(name), tables.map(formatTableName));
  return {
    code: "table_not_captured",
    message: `The source captures no table ${formatTableName(name)}.`,
    cure: `${nearest ? `Did you mean ${nearest}? ` : ""}If the name is right, switch capture on for it with \`tailrace enable ${formatTableName(name)} --apply\`.`,
  };
}
