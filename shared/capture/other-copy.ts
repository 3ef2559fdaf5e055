import type { CaptureState } from "../journal/journal.ts";
import { without } from "../model/mutations.ts";
import type { Inspection } from "../source/source.ts";
import type { Report } from "../state/state.ts";

const DURING_LOAD =
  "Another copy of the source database took over during the table's load, and may lack rows that were read.";
const AFTER_RESTORE = "Another copy of the source database took over soon after a restore, and may be a later backup.";

/** Another copy of the database has all that the stream has read. These are the tables for which that is not enough. */
export function gapsOfOtherCopy(
  { tables, from }: Inspection,
  state: CaptureState | undefined,
  reports: Map<string, Report>,
): Inspection["gaps"] {
  const ids = tables.map(({ table }) => table.id);
  // A later backup brings back changes that logs drop as repeats, although the load after the first restore undid them.
  // The position's time cannot rule that out, since Change Tracking does not always tell when a commit was.
  let dropsRepeats = [...reports.values()].some(({ reached }) => reached && from.commit < reached.commit);
  MUTATION: if (without("later-backup-loads-again")) dropsRepeats = false;
  if (dropsRepeats) return ids.map((table) => ({ table, reason: AFTER_RESTORE }));

  MUTATION: if (without("other-copy-loads-again")) return [];
  // A load reads rows that are newer than the stream, and nothing shows that another copy has those.
  const begun = new Set(
    state?.loads.flatMap(({ pending, fenced }) => [pending[0], ...fenced.flatMap(({ tables }) => tables)]),
  );
  return ids.filter((id) => begun.has(id)).map((table) => ({ table, reason: DURING_LOAD }));
}
