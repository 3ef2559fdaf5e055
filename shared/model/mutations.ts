// A statement labelled MUTATION takes one rule out of the product, to show that the simulation would notice its loss.
// It never runs outside a test, so read past it. The deployed bundle leaves out every such statement, and this file.

/** The rules that the promise rests on. */
export const RULES = [
  // Capture
  "abort-marker",
  "boundary-only-at-commit",
  "chunk-not-before-stream",
  "entry-ends-on-boundary",
  "entry-state-wins",
  "every-change-journalled",
  "later-backup-loads-again",
  "load-fence",
  "loser-drops-read-ahead",
  "other-copy-loads-again",
  "table-change-marker",
  "write-if-absent",
  // Split loads
  "lost-part-loads-again",
  "part-brought-up-to-date",
  "part-not-before-its-entry",
  // Tables with no key
  "cancelled-changes-touch",
  "copies-by-bytes",
  "count-awaits-capture",
  "count-fence",
  "counts-as-of-marker",
  "gap-ends-count",
  "keyless-columns-reload",
  "keyless-through-shadow",
  "new-count-new-marker",
  "part-counts-once",
  "recount-until-quiet",
  "scan-not-before-stream",
  // Sources
  "activity-on-reached-replica",
  "check-after-page",
  "page-on-reached-replica",
  "switch-after-delete",
  "switch-awaits-stream",
  "undone-conversion",
  "tracking-resume-extends",
  "tracking-window-boundary",
  // Apply
  "abort-ends-early-unit",
  "collation-reloads",
  "forget-removed-tables",
  "gap-fill",
  "load-identity",
  "load-request-id",
  "log-awaits-old-values",
  "parent-id",
  "shadow-for-constraints",
  "start-at-boundary",
  "start-marks-loading",
  "unit-ends-on-boundary",
  // SQL targets
  "compare-and-set",
  "history-skips-repeats",
  "reload-removes-missing",
  // Sinks
  "fabric-deletes-old-folder",
  "fabric-reload-replaces",
  "ids-outlast-restore",
  "lake-batch-once",
  "lake-files-chained",
  "lake-reserves-range",
  "lost-deletes-shown",
  "progress-only-when-delivered",
  "restore-noticed",
  "revived-rows-shown",
  "shifts-in-order",
  "stable-event-ids",
] as const;

export type Rule = (typeof RULES)[number];

let removed: Rule | undefined;

export function without(rule: Rule): boolean {
  return rule === removed;
}

/** Only tests call this. With no rule, it puts the last one back. */
export function removeRule(rule: Rule | undefined): void {
  removed = rule;
}
