import { isSqlTarget } from "../../shared/config/config.ts";
import { addOrders } from "../../shared/control/operations/orders.ts";
import { nothingToDo, resolveScope, type Scope } from "../../shared/control/operations/scope.ts";
import { planRepairs, type RepairPlan } from "../../shared/control/verify/repairs.ts";
import { DEFAULT_LIMITS, type Limits } from "../../shared/control/verify/sides.ts";
import { type PairRequest, type PairResult, verifyPair } from "../../shared/control/verify/verify-pair.ts";
import { confirm } from "../confirm.ts";
import { type Deployment, withDeployment } from "../deployment.ts";
import { listed, type OperationOptions } from "../operations/operation.ts";
import { createProgress } from "../progress.ts";
import { durationOption } from "../setup/durations.ts";
import { describeLeft, describeRepairs, isClean, reportJson, reportText } from "../verify/report.ts";
import { bar, count, jsonText, printable, subjectOf } from "../wording.ts";

interface Options extends OperationOptions {
  repair?: boolean;
  json?: boolean;
  wait?: string;
}

/** Someone waits for the command, so it takes more of each server than the scheduled check does. */
const RANGES_AT_ONCE = 2;

export async function verify(name: string | undefined, options: Options): Promise<void> {
  const waitMs = options.wait ? durationOption("--wait", options.wait, "1s", "1d") : DEFAULT_LIMITS.waitMs;
  const say = (lines: string[]) => options.json || lines.length === 0 || console.log(lines.map(printable).join("\n"));
  const work = async (deployment: Deployment) => {
    const scope = await resolveScope(deployment, name, options);
    const pairs = await verifyAll(
      deployment,
      requestsOf(scope, { ...DEFAULT_LIMITS, rangesAtOnce: RANGES_AT_ONCE, waitMs }),
    );
    const plan = planRepairs(pairs);
    say([...reportText(pairs).split("\n"), ...describeLeft(plan)]);
    if (plan.repairs.length > 0 && options.repair) {
      await orderRepairs(deployment, plan, options);
      say(["The repair is ordered, and begins with the next tick. Another `tailrace verify` waits for it."]);
    } else if (plan.repairs.length > 0) say(["`tailrace verify --repair` reads these rows from the source again."]);
    if (options.json) console.log(jsonText(reportJson(pairs, options.repair ? plan : undefined), 2));
    if (!isClean(pairs)) process.exitCode = 1;
  };
  await withDeployment(options, work, { connections: true });
}

function requestsOf({ level, sources }: Scope, limits: Limits): PairRequest[] {
  const requests = sources.flatMap(({ source, targets }) =>
    targets.flatMap(({ target, feeds }) => {
      const only = level === "table" ? feeds.map(({ id }) => id) : undefined;
      return isSqlTarget(target) ? { source, target, only, limits } : [];
    }),
  );
  if (requests.length > 0) return requests;
  throw nothingToDo(
    "There is no SQL target here to compare.",
    "Only a database can be read back. Name a postgres or sqlserver target.",
  );
}

export async function verifyAll(deployment: Deployment, requests: PairRequest[]): Promise<PairResult[]> {
  const progress = createProgress();
  const pairs: PairResult[] = [];
  try {
    for (const request of requests) {
      const subject = subjectOf({ source: request.source.name, target: request.target.name });
      let [done, total] = [0, 0];
      const show = (what: string) => progress.update(`${subject} ${bar(done, Math.max(done, total))} ${what}`);
      const watcher: PairRequest["watcher"] = {
        estimated(rows) {
          total = rows;
        },
        scanned({ table }, rows) {
          done += rows;
          show(`${count(done, "row")}, at ${printable(table)}`);
        },
        rechecking: (rows) => show(`looking again at ${count(rows, "row")}`),
      };
      pairs.push(await verifyPair(deployment, { ...request, watcher }));
    }
  } finally {
    progress.done();
  }
  return pairs;
}

async function orderRepairs(deployment: Deployment, plan: RepairPlan, options: Options): Promise<void> {
  const warning = "Rows that differ are overwritten, and rows that the source does not have are removed.";
  await confirm(["This reads from the source again:", ...listed(describeRepairs(plan)), warning].join("\n"), options);
  for (const source of deployment.config.sources) {
    const own = plan.repairs.filter((repair) => repair.source === source.name);
    const orders = [...new Set(own.map(({ target }) => target))].map((target) => ({
      kind: "repair" as const,
      target,
      repairs: own.filter((repair) => repair.target === target).map(({ table, keys }) => ({ feed: table, keys })),
    }));
    if (orders.length > 0) await addOrders(deployment, source, orders);
  }
}
