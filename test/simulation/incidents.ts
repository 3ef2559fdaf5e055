import { presentBreaks, reportedBreaks } from "../../shared/control/operations/breaks.ts";
import type { Controls } from "../../shared/state/state.ts";
import type { Choices } from "./configs.ts";
import { converted } from "./database.ts";
import { present } from "./present.ts";
import type { Caller } from "./worker.ts";
import type { World } from "./world.ts";

const PAGED_AGAIN_MS = 180_000;

/** As a focus, it has tables split, written to without pause, and read slowly from a replica that lags. */
export const SPLIT_LOADS = "busy table reloaded";

const anyTarget = ({ random, deployment, postgres }: World) =>
  present(
    postgres && random.chance(0.7)
      ? deployment.targets.get("warehouse")
      : random.pick([...deployment.targets.values()]),
  );
const anyTable = ({ random, server }: World) => present(random.pick<{ name: string }>(server.tables())).name;
const redeploy = (world: World, change: Partial<Choices>) =>
  world.deployment.deploy(change, world.random.pick([0, 5_000, 15_000]));

function forAWhile<Flag extends string>(world: World, thing: Record<NoInfer<Flag>, boolean>, flag: Flag) {
  thing[flag] = true;
  world.later(() => {
    thing[flag] = false;
  });
}

function pauseForAWhile(world: World, pause: Controls["pauses"][number]) {
  world.storage.control(({ pauses }) => ({ pauses: [...pauses, pause] }));
  world.later(() => world.storage.control(() => ({ pauses: [] })));
}

/** These breaks are the only incidents that wait for a person, whose command looks at the source and meets no fault. */
function reloadLater(world: World, tables?: string[]) {
  const { storage, server, deployment } = world;
  const worker: Caller = { startedAt: Number.POSITIVE_INFINITY, step: async (_label, effect) => effect() };
  async function reload(): Promise<void> {
    // The command refuses until something has been captured.
    if (!storage.checkpoint?.value.head) return reloadLater(world, tables);
    const scope = {
      source: deployment.config.source,
      stored: await storage.stateFor(worker).read("shop"),
      targets: [],
    };
    const source = server.openSource({ worker }, { tables: scope.source.tables });
    const unreported = await presentBreaks(source, () => storage.journalFor(worker), scope);
    const breaks = [...reportedBreaks(scope.stored), ...unreported].filter(
      ({ table = "" }) => !tables || tables.includes(table),
    );
    // Nobody is paged where nothing stops, and a reload would mend what Tailrace has overlooked.
    if (breaks.length === 0) return;
    storage.order({ kind: "reload", tables, takeOver: false, accepts: breaks.flatMap(({ mark }) => mark ?? []) });
  }
  world.later(() => reload().catch(world.fail));
  // A tick that was under way, or a rollback, can bring a break that the command did not find. It pages again.
  world.time.after(PAGED_AGAIN_MS, () => reportedBreaks(storage).length > 0 && reload().catch(world.fail));
}

/** Makes a second capture instance, and later drops the first, whether or not it has been drained. */
function rotate(world: World, name: string) {
  const { server } = world;
  if (server.kind !== "cdc") return;
  const [first, second] = server.instancesOf(name);
  if (!first) return;
  if (second) server.disable(first.id);
  server.enable(name);
  const { id } = second ?? first;
  world.later(() => server.instancesOf(name).length > 1 && server.disable(id));
}

/** Gives the function that restores the source to this moment. */
function backUpSource(world: World) {
  const { database, server, time, random } = world;
  const restores = [database.backUp(), server.backUp()];
  return () => {
    for (const restore of restores) restore();
    server.restoredAt = time.now;
    server.showsHistory = random.chance(0.5);
    reloadLater(world);
    // The backup may be from between a migration and its rotation.
    world.later(() => server.tables().map(({ name }) => rotate(world, name)));
  };
}

/** What can happen to a deployment, apart from faults in single calls. Each undoes itself, if it needs undoing. */
export const incidents: Record<string, (world: World) => void> = {
  "target down": (world) => forAWhile(world, anyTarget(world), "down"),
  "topic full": (world) => forAWhile(world, world.broker, "full"),
  "capture job stopped": (world) => world.server.kind === "cdc" && forAWhile(world, world.server, "jobStopped"),
  cleanup: ({ server }) => server.cleanUp(),

  "target added": (world) => redeploy(world, { withLate: true }),
  "target removed or put back": (world) => redeploy(world, { withWarehouse: !world.deployment.choices.withWarehouse }),
  "table removed or put back": (world) => redeploy(world, { withItem: !world.deployment.choices.withItem }),
  "filter changed": (world) => redeploy(world, { threshold: world.random.pick([300_000, 500_000, 800_000]) }),

  reload(world) {
    const { random, storage } = world;
    const target = random.pick([undefined, anyTarget(world).name]);
    storage.order({
      kind: "reload",
      target,
      tables: random.pick([undefined, [`dbo.${anyTable(world)}`]]),
      takeOver: false,
    });
  },
  [SPLIT_LOADS]({ storage, workload }) {
    const isLoading = [...storage.reports.values()].some(({ value }) => value.requests.length > 0);
    if (!isLoading) storage.order({ kind: "reload", takeOver: false });
    workload.transaction();
  },
  repair(world) {
    const keys = Array.from({ length: 5 }, () => [String(world.random.between(1, 28))]);
    const target = anyTarget(world);
    target.spoil?.(keys);
    const repairs = ["dbo.item", "soft.item", "history.item"].map((feed) => ({ feed, keys }));
    world.storage.order({ kind: "repair", target: target.name, repairs });
  },
  replay({ deployment, storage, random }) {
    const from = random.pick([...storage.entries.values()])?.header;
    if (deployment.choices.sink === "hook" && from) {
      storage.order({ kind: "replay", target: "hook", fromEntry: from.boundary + 1 });
    }
  },
  "source paused": (world) => pauseForAWhile(world, {}),
  "target paused": (world) => pauseForAWhile(world, { target: anyTarget(world).name }),
  "table paused": (world) => pauseForAWhile(world, { target: anyTarget(world).name, feed: "dbo.item" }),

  "target restored": (world) => world.later(anyTarget(world).backUp()),
  "storage rolled back"(world) {
    const { storage, deployment, time } = world;
    const rollBack = storage.backUp();
    world.later(() => {
      const { sink } = deployment.choices;
      if (!rollBack() || !sink) return;
      storage.rolledBackAt = time.now;
      deployment.targets.get(sink)?.afterRollBack?.();
    });
  },

  "source restored"(world) {
    const restore = backUpSource(world);
    world.later(() => {
      const swapBack = backUpSource(world);
      restore();
      // An operator may find that the backup was too old, often only after the reload.
      if (world.random.chance(0.3)) world.later(() => world.later(swapBack));
    });
  },
  "table made again"(world) {
    const { database, server } = world;
    if (server.kind === "cdc") for (const { id } of server.instancesOf("item")) server.disable(id);
    database.create("item", ["id", "v"]);
    server.enable("item");
    reloadLater(world, ["dbo.item"]);
  },
  "capture switched off and on"(world) {
    const { server } = world;
    if (server.kind !== "cdc") return server.truncate("item");
    const name = anyTable(world);
    for (const { id } of server.instancesOf(name)) server.disable(id);
    server.enable(name);
  },
  "column added"(world) {
    const { database, random } = world;
    const table = database.table(anyTable(world));
    const id = database.newId();
    const name = `v${id}`;
    database.alter(() => {
      table.columns = [...table.columns, { id, name }];
      if (random.chance(0.5)) for (const row of table.rows.values()) table.rows.set(row.id, { ...row, [name]: "7" });
    });
    world.later(() => rotate(world, table.name));
  },
  "column dropped"(world) {
    const { database } = world;
    const table = [...database.tables.values()].find(({ columns }) => /^v\d/.test(columns.at(-1)?.name ?? ""));
    if (!table) return;
    const commit = database.alter(() => {
      table.columns = table.columns.slice(0, -1);
    });
    commit.dropsFrom = table.objectId;
  },
  /** By a rebuild, or by a switch after a DELETE. The catalog shows the same for both. */
  "partition replaced"({ database, server, random, time }) {
    if (server.kind !== "cdc") return;
    const rows = database.rows("item");
    const isSwitch = random.chance(0.7);
    if (isSwitch) database.transact(() => rows.map((row) => database.delete("item", row)));
    database.rewrite(isSwitch ? rows.map(converted) : rows, (table) => {
      table.partition = database.newId();
      table.replacedAt = time.now;
    });
  },
  /** CDC shows a conversion that was undone in its history of DDL. Change Tracking shows only a new definition. */
  "column converted"({ database, server }) {
    const commit = database.rewrite(database.rows("item").map(converted), (table) => {
      if (server.kind === "cdc") return;
      const collation = `collation${database.newId()}`;
      table.columns = table.columns.map((column) => (column.name === "v" ? { ...column, collation } : column));
    });
    commit.converts = database.table("item").objectId;
  },
  "instance rotated": (world) => rotate(world, anyTable(world)),
};
