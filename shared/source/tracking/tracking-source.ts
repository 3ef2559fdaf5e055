import type { Json } from "../../model/json.ts";
import { without } from "../../model/mutations.ts";
import { formatTableName } from "../../model/names.ts";
import { hasCode } from "../../model/problems.ts";
import { EXACT_NUMBERS, ZONELESS_TIMES } from "../../model/sql-types.ts";
import { type Hasher, hasHashedKey } from "../../privacy/hashing.ts";
import { CatalogSource } from "../catalog-source.ts";
import { type Binding, bindingOf, type Match } from "../matching.ts";
import { PlanCache, planTables } from "../plan.ts";
import { moved, raise, refusals } from "../problems.ts";
import { compareLineage, type Lineage, laterOf, NO_COMMIT, OTHER_HISTORY, UNPROVEN_COPY } from "../server.ts";
import { primaryKeyOf, requireAllRows, shapeTable } from "../shape.ts";
import type { Inspection, Known, Position, SplitRequest } from "../source.ts";
import type { TrackedTable, TrackingLook, TrackingServer } from "./tracking-server.ts";
import { type PassCursor, readWindow, type TrackedChange, type TrackedRead } from "./window.ts";

type TrackingBinding = Binding & { since: string };

/** What a position remembers of the database's past: the newest version read, in whole or in part. */
type TrackingAnchor = Lineage & {
  version: string;
  /** Without VIEW SERVER STATE, a commit's time shows only after the next checkpoint. */
  committedAt?: number;
  seenAt: number;
};

/** The types whose equal values have the same text. */
const ONE_SPELLING = [...EXACT_NUMBERS, ...ZONELESS_TIMES, "date", "time", "uniqueidentifier"];

/** A database that is read through Change Tracking. */
export class TrackingSource extends CatalogSource<TrackedTable, TrackingLook, TrackingServer> {
  readonly #plans = new PlanCache<TrackedRead>();

  async inspect(known: Known): Promise<Inspection> {
    const anchor = known.position?.anchor as TrackingAnchor | undefined;
    const { look, restored, resumed, isOtherCopy } = await this.lookSince(
      known,
      anchor?.version,
      (look) => anchor && signOfRestore(anchor, look),
    );
    const from = resumed ?? positionAt(look);

    const catalog = await this.catalogAt(look);
    let plan =
      look.minValid.size === 0 && !restored && this.stops.size === 0 ? this.#plans.get(catalog, known) : undefined;
    plan ??= planTables(this.options, catalog, { ...known, restored, stops: this.stops }, (match, found) =>
      bindTable(match, found, from.commit, look, this.hasher),
    );
    this.#plans.keep(catalog, known, plan);

    const { server, hasher } = this;
    const forgetCatalog = () => this.forgetCatalog();
    const orStop = (error: unknown) => this.orStop(error, from.commit);
    const { bound: tables, refusals, warnings } = plan;
    const open = from.open as PassCursor | undefined;
    const idle = !open && look.version === from.commit;
    const inspection: Inspection = {
      from,
      // Until `changes` has its snapshot, whose version may be later.
      through: idle ? from : positionAt(look),
      more: false,
      present: { at: look.now, fence: look.version, resolve: String },
      tables: plan.tables,
      gaps: plan.gaps,
      isOtherCopy,
      condition: { refusals, warnings, retentionMs: catalog.retentionMs },
      async *changes() {
        if (idle || tables.length === 0) return;
        const snapshot = await server.openSnapshot();
        try {
          const seen = await snapshot.look(from.commit, look.version);
          requireUnmoved(tables, catalog.stamp, look, seen);
          inspection.through = positionAt(seen);
          yield* readWindow(snapshot, { tables, baseline: from.commit, open, end: inspection.through, hasher });
        } catch (error) {
          // The stamp may have missed it: that a rename moves `modify_date` is not documented.
          if (hasCode(error, "source_moved")) forgetCatalog();
          throw orStop(error);
        } finally {
          await snapshot.close();
        }
      },
      positionAfter({ last, table, pass: { above, through, at }, readTo }: TrackedChange): Position {
        MUTATION: if (without("tracking-window-boundary")) return inspection.through;
        if (last) return inspection.through;
        const isHidden = tables.some((bound) => bound.table.id === table && hasHashedKey(bound.table));
        const cursor: PassCursor = {
          above,
          through,
          at,
          table,
          key: readTo && isHidden ? hasher?.seal(readTo) : readTo,
        };
        return { commit: from.commit, at: from.at, anchor: inspection.through.anchor, open: cursor };
      },
    };
    return inspection;
  }

  /** Tracking is part of each commit, so the current version covers all that has been read. */
  takeFence(): Promise<Json> {
    return this.server.currentVersion();
  }

  /** Change Tracking does not tell how a key was spelt before its change. */
  override async splitRest(request: SplitRequest): Promise<Json[] | undefined> {
    const { columns, key } = request.table.table;
    const isSure = columns.every(({ name, type }) => !key.includes(name) || ONE_SPELLING.includes(type.name));
    return isSure ? super.splitRest(request) : undefined;
  }

  async resolveFence(fence: Json): Promise<string> {
    return String(fence);
  }
}

function anchorAt({ history, copy, version, committedAt, now }: TrackingLook): TrackingAnchor {
  return { history, copy, version, committedAt, seenAt: now };
}

function positionAt(look: TrackingLook): Position {
  return { commit: look.version, at: new Date(look.committedAt ?? look.now).toISOString(), anchor: anchorAt(look) };
}

/** Commit times are rounded to 1/300 s. */
const ROUNDING_MS = 10;

function signOfRestore(anchor: TrackingAnchor, look: TrackingLook): string | undefined {
  const { version, committedAt, seenAt } = anchor;
  const { witnessTime } = look;
  const lineage = compareLineage(anchor, look);
  if (lineage === "other history") return OTHER_HISTORY;
  if (look.version < version) return "its Change Tracking version has gone back";
  if (committedAt !== undefined && witnessTime !== undefined) {
    return committedAt === witnessTime ? undefined : "another transaction has the version of the last one read";
  }
  if (lineage === "same") return undefined;
  // Cleanup takes an idle database's last commit away.
  if (witnessTime === undefined) return look.timed && look.version === version ? undefined : UNPROVEN_COPY;
  return witnessTime > seenAt + ROUNDING_MS ? UNPROVEN_COPY : undefined;
}

function bindTable(
  match: Match<TrackedTable>,
  found: TrackedTable,
  version: string,
  look: TrackingLook,
  hasher: Hasher | undefined,
): TrackedRead {
  const key = primaryKeyOf(found);
  requireAllRows(formatTableName(match), found, match.choice);
  const shape = shapeTable(match, found, { columns: found.columns, keys: [key], isNet: true }, hasher);
  const isPrimary = key.length === shape.table.key.length && key.every((name) => shape.table.key.includes(name));
  if (!isPrimary) raise(refusals.ownKey(formatTableName(match)));

  const old = match.known && bindingOf<TrackingBinding>(match.known);
  const minValid = laterOf(found.minValid, look.minValid.get(found.objectId) ?? NO_COMMIT);
  let gap: string | undefined;
  if (old && old.since !== found.trackedSince) gap = "The table was truncated, or its tracking switched off and on.";
  else if (old && minValid > laterOf(version, old.from)) {
    gap = "Change Tracking's cleanup removed changes before they were read. Lengthen its retention to avoid this.";
  }
  const binding: TrackingBinding = {
    object: found.objectId,
    created: found.createdAt,
    since: found.trackedSince,
    modifiedAt: found.modifiedAt,
    columns: shape.reads.map(({ id }) => id),
    from: old && gap === undefined ? old.from : minValid,
  };
  return { ...shape, found, binding, gap };
}

function requireUnmoved(tables: readonly TrackedRead[], stamp: string, look: TrackingLook, seen: TrackingLook): void {
  const expired = ({ found, binding }: TrackedRead) => (seen.minValid.get(found.objectId) ?? NO_COMMIT) > binding.from;
  const isSwapped = compareLineage(look, seen) !== "same" || signOfRestore(anchorAt(look), seen);
  if (seen.stamp !== stamp || isSwapped || tables.some(expired)) {
    throw moved("The tracked tables were altered or cleaned up as they were about to be read.");
  }
}
