import pMap from "p-map";
import { STORAGE_SETTING } from "../../shared/azure/setting-names.ts";
import { nextCatalog } from "../../shared/capture/catalog.ts";
import { rememberedTables } from "../../shared/capture/remembered-tables.ts";
import type { Config, SourceConfig, TargetConfig } from "../../shared/config/config.ts";
import { type Settings, type SettingValues, settingsFrom } from "../../shared/config/settings.ts";
import { omission, type PairFacts, type PlanStep, planPair, refusal } from "../../shared/control/operations/plan.ts";
import { planFeeds } from "../../shared/feeds/plan.ts";
import type { Catalog } from "../../shared/journal/journal.ts";
import { problemOf } from "../../shared/model/failure.ts";
import { hasCode } from "../../shared/model/problems.ts";
import { systemClock } from "../../shared/model/system.ts";
import { hasherOf } from "../../shared/privacy/hashing.ts";
import { openStores } from "../../shared/runtime/backbone.ts";
import { checkOwnTarget } from "../../shared/runtime/modules.ts";
import { LOCAL_SETTING } from "../../shared/runtime/names.ts";
import { openSource } from "../../shared/source/open-source.ts";
import type { Inspection } from "../../shared/source/source.ts";
import type { SourceState, Stores } from "../../shared/state/state.ts";
import { REPORT_PREFIX } from "../../shared/state/table-store.ts";
import { openTarget } from "../../shared/targets/registry.ts";

/** The steps for a pair or, with no target, for a source. The names are the stored ones. */
export interface PlanPart {
  source: string;
  target?: string;
  steps: PlanStep[];
}

/** What the deployment's storage has of one source. */
export type Recalled = Pick<PairFacts, "stored" | "readCatalog"> & { known?: Catalog };

type SourceLook = Omit<PairFacts, "config" | "target" | "planFeeds">;

const AT_ONCE = { concurrency: 8 };

/** Looks at every source and target. One that cannot be read is a refusal, and the others are still planned. */
export async function gatherPlan(config: Config, values: SettingValues): Promise<PlanPart[]> {
  const settings = settingsFrom(values);
  const hasStorage = Object.keys(values).some(
    (name) => [STORAGE_SETTING, LOCAL_SETTING].includes(name.split("__")[0] ?? "") && values[name],
  );
  const stores = hasStorage ? openStores(settings) : undefined;
  const sources = await pMap(config.sources, (source) => lookAtSource(source, settings, stores), AT_ONCE);
  const looks = sources.flatMap(({ look }) => look ?? []);
  const pairs = await pMap(config.targets, (target) => planTarget(target, looks, settings, stores), AT_ONCE);
  const parts = [...sources.map(({ part }) => part), ...pairs.flat(), ...(stores ? await removed(config, stores) : [])];
  return parts.filter(({ steps }) => steps.length > 0);
}

/** With no storage, it is a deployment that has yet to start. */
export async function recall(stores: Stores | undefined, { name }: SourceConfig): Promise<Recalled> {
  const stored: SourceState = (await stores?.state.read(name)) ?? { reports: new Map() };
  const header = stored.checkpoint?.value.head?.header;
  const readCatalog = async (id: string) =>
    header &&
    stores
      ?.openJournal(name, header.journal)
      .readCatalog(id)
      // `status` tells of a damaged catalog, and the source's own tables will do for a plan.
      .catch((error) => (hasCode(error, "entry_corrupt") ? undefined : Promise.reject(error)));
  return { stored, readCatalog, known: header && (await readCatalog(header.catalog)) };
}

/** The catalog that capture would next work with. */
export function catalogAfter(known: Catalog | undefined, found: Pick<Inspection, "tables" | "gaps">): Catalog {
  return (
    nextCatalog(known, { ...found, dropsOldValues: known?.dropsOldValues }, systemClock) ??
    known ?? { id: "", tables: [] }
  );
}

async function lookAtSource(config: SourceConfig, settings: Settings, stores: Stores | undefined) {
  const { known, ...recalled } = await recall(stores, config);
  const part = (steps: PlanStep[]): PlanPart => ({ source: config.name, steps });
  const lookWith = (catalog: Catalog, rows?: PairFacts["rows"]): SourceLook => {
    return { source: config, ...recalled, catalog, rows };
  };
  try {
    const source = openSource(config, settings);
    try {
      const position = known && recalled.stored?.checkpoint?.value.head?.state.position;
      const remembered = stores && !known ? await rememberedTables(stores, config.name) : [];
      const found = await source.inspect({ position, tables: known?.tables ?? [], remembered, accepts: () => false });
      const rows = await source.estimateRows(found.tables.filter(({ problem }) => !problem));
      const { refusals, warnings } = found.condition;
      const omitted = warnings.filter(({ code }) => code === "column_computed").map(omission);
      return { part: part([...refusals.map(refusal), ...omitted]), look: lookWith(catalogAfter(known, found), rows) };
    } finally {
      await source.disconnect();
    }
  } catch (error) {
    // The tables as capture last saw them still show what would happen at the targets.
    return { part: part([refusal(problemOf(error))]), look: known && lookWith(known) };
  }
}

async function planTarget(config: TargetConfig, all: SourceLook[], settings: Settings, stores: Stores | undefined) {
  const parts: PlanPart[] = [];
  const storage = () => (stores ?? openStores(settings)).storage;
  const opening =
    stores || config.capabilities.sql
      ? openTarget(config, { settings, storage })
      : checkOwnTarget(config).then(() => undefined);
  opening.catch(() => {});
  for (const look of all.filter(({ source }) => config.sources.includes(source.name))) {
    const { source } = look;
    const plan = async () => {
      const target = (await opening)?.forSource(source.name);
      const feeds = planFeeds(config, source, () => hasherOf(source, settings));
      return (await planPair({ ...look, config, target, planFeeds: feeds })).steps;
    };
    const steps = await plan().catch((error) => [refusal(problemOf(error))]);
    parts.push({ source: source.name, target: config.name, steps });
  }
  await opening.then(
    (opened) => opened?.close?.(),
    () => {},
  );
  return parts;
}

/** The pairs that have reported, and that the config no longer has. */
async function removed({ targets }: Config, { storage }: Stores): Promise<PlanPart[]> {
  const message =
    "The config no longer has this pair, so its tables stay as they are. A source or a target that was only renamed needs `was`.";
  return (await storage.rows.list({ keyPrefix: REPORT_PREFIX })).flatMap(({ partition: source, key }) => {
    const target = key.slice(REPORT_PREFIX.length);
    const isKept = targets.some(({ name, sources }) => name === target && sources.includes(source));
    return isKept ? [] : { source, target, steps: [{ action: "abandon" as const, message }] };
  });
}
