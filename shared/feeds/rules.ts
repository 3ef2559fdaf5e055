import { snakeCase } from "change-case";
import { mayTake } from "../config/choose-tables.ts";
import type { SourceConfig, TableRule, TargetMapping } from "../config/config.ts";
import { foldCase, type Glob, parseNameParts, parseTablePattern, type TablePattern } from "../model/names.ts";

export interface SourceRule {
  rule: TableRule;
  from: TablePattern;
  /** Its place under the target's `tables`. */
  index: number;
}

/** The target's entries that can concern tables of this source. */
export function rulesFor(target: TargetMapping, source: SourceConfig): SourceRule[] {
  return (target.tables ?? [{ from: "*.*" }]).flatMap((rule: TableRule, index) => {
    const from = parseTablePattern(rule.from);
    if (!from || (rule.source ?? source.configName) !== source.configName) return [];
    return mayTake(source, from) ? [{ rule, from, index }] : [];
  });
}

/** Whether an entry's tables are given every change, and keep no rows by key. */
export function makesLogs(target: TargetMapping, rule: TableRule): boolean {
  return (rule.mode ?? target.mode)?.isLog ?? !target.capabilities.mergesByKey;
}

/** A sink or a trail may show an update's old values, and a filter goes by them. Other tables need only an old key. */
export function needsOldValues(target: TargetMapping, source: SourceConfig): boolean {
  const needs = ({ rule }: SourceRule) => !target.mode || makesLogs(target, rule) || rule.where !== undefined;
  return rulesFor(target, source).some(needs);
}

/** A name from the source, as the target spells it. */
export function spell(target: Pick<TargetMapping, "names">, name: string): string {
  if (target.names === "source") return name;
  // Marks are part of their letters, but the library would take them for separators.
  const words = name.normalize("NFC").split(/(\p{M}+)/u);
  const spelt = words.map((word, index) =>
    index % 2 ? word : snakeCase(word, { locale: false, prefixCharacters: "_" }),
  );
  return spelt.join("") || name;
}

/** A tenant's table has the name of its shared view, this mark, and the name of its source. */
export const TENANT_MARK = "__";

export function constantsOf({ shared = {} }: TableRule, { name, database = "" }: SourceConfig): [string, string][] {
  const fill = (text: string) =>
    text.replace(/\{(source|database)\}/g, (_, which) => (which === "source" ? name : database));
  return Object.entries(shared).map(([column, value]) => [column, fill(value)]);
}

/** Where an entry sends a table. Given a pattern, it gives the pattern of all that it could send to. */
export function destination(
  target: TargetMapping,
  source: SourceConfig,
  rule: TableRule,
  from: TablePattern,
): TablePattern {
  const values = new Map<string, Glob>([
    ["{source}", [source.name]],
    ["{database}", [source.database ?? ""]],
    ["{schema}", from.schema],
    ["{table}", from.name],
  ]);
  const fill = (template: Glob): Glob => {
    const filled = [""];
    for (const piece of template.join("").split(/(\{\w+\})/)) {
      const [first, ...rest] = values.get(piece)?.map((text) => spell(target, text)) ?? [piece];
      filled.push(`${filled.pop()}${first}`, ...rest);
    }
    return filled;
  };
  const into = parseNameParts(rule.into ?? "{table}");
  const schema = into?.schema ?? parseNameParts(target.schema ?? "{schema}")?.name;
  const name = fill(into?.name ?? []);
  if (rule.shared) name.push(`${name.pop()}${TENANT_MARK}${source.name}`);
  return { schema: fill(schema ?? []), name };
}

/** The same text for two names that the target may take for one. */
export function identity(target: TargetMapping, name: string): string {
  return target.capabilities.ignoresCase ? foldCase(name) : name;
}
