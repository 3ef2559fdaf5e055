import type { Bus } from "../journal/bus/bus.ts";
import type { OpenJournal } from "../journal/journal.ts";
import type { Clock, Log } from "../model/environment.ts";
import type { Source, SourceTable } from "../source/source.ts";
import type { StateStore } from "../state/state.ts";
import type { LoadConnections } from "./load-connections.ts";

/** All that capture needs for one source. */
export interface CaptureContext {
  name: string;
  source: Source;
  /** The configured targets that this source feeds. */
  targets: readonly string[];
  /** Those of them that are no sinks. */
  databases: readonly string[];
  /** Whether any target uses an update's old values. */
  needsOldValues: boolean;
  limits: CaptureLimits;
  /** Shared with the other sources on its server. */
  connections: LoadConnections;
  openJournal: OpenJournal;
  /** For a new journal: the tables as the one before it knew them. */
  rememberedTables?(): Promise<SourceTable[]>;
  state: StateStore;
  bus: Bus;
  clock: Clock;
  log: Log;
}

interface CaptureLimits {
  /** Where an entry is cut, before compression. */
  batchBytes: number;
  /** The time that one tick spends reading, shared between the stream and the loads. */
  budgetMs: number;
  /** How long an entry stays once every target has passed it. */
  keepMs: number;
  /** The age at which an entry goes even though a target still needs it. */
  maxAgeMs: number;
  loadRowsPerSecond?: number;
  /** The size from which a table is split, if that is not to follow from `batchBytes`. */
  splitBytes?: number;
}
