import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { ServiceBusAdministrationClient, ServiceBusClient } from "@azure/service-bus";
import { BlobServiceClient } from "@azure/storage-blob";
import { DuckDBInstance } from "@duckdb/node-api";
import { HTTP } from "cloudevents";
import { Webhook } from "standardwebhooks";
import { findTables } from "../../cli/commands/views.ts";
import { listenOnLoopback } from "../../sandbox/loopback.ts";
import { Namespace } from "../../sandbox/servicebus/entities.ts";
import { startServiceBus } from "../../sandbox/servicebus/server.ts";
import { viewsScript } from "../../shared/targets/lake/views.ts";
import { tableQuery } from "./delta-reader.ts";

/** A record as any sink's reader sees it. `row` holds the new values or a delete's last ones, as text. */
export interface Arrival {
  id: string;
  table: string;
  op: string;
  row?: Record<string, string | null>;
  note?: string;
}

/** The far end of a sink, read with something that is not Tailrace's. */
export interface Destination {
  config: object;
  /** All that has arrived, repeats too: events in the order of arrival, and a lake's records in that of their ids. */
  arrivals(): Promise<Arrival[]>;
  /** Makes it refuse all until the result is called. */
  refuse(): Promise<() => unknown>;
}

export const newSecret = () => `whsec_${randomBytes(32).toString("base64")}`;

export async function lake(rig) {
  const name = `lake-${randomBytes(4).toString("hex")}`;
  const connection = rig.settings.AzureWebJobsStorage;
  rig.settings.LAKE = connection;
  const container = BlobServiceClient.fromConnectionString(connection).getContainerClient(name);
  rig.defer(() => container.deleteIfExists());
  const instance = await DuckDBInstance.create(":memory:", { threads: "1", autoinstall_known_extensions: "false" });
  const duck = await instance.connect();
  rig.defer(() => instance.closeSync());

  const blobs = async () =>
    (await container.exists()) ? (await Array.fromAsync(container.listBlobsFlat())).map((blob) => blob.name) : [];
  const files = async () => (await blobs()).filter((file) => /=.*\.parquet$/.test(file));
  /** Copies the container to disk. */
  const download = async () => {
    const folder = join(rig.folder, randomBytes(4).toString("hex"));
    const copy = async (file) => {
      mkdirSync(dirname(join(folder, file)), { recursive: true });
      writeFileSync(
        join(folder, file),
        await buffer((await container.getBlobClient(file).download()).readableStreamBody),
      );
    };
    await Promise.all((await blobs()).map(copy));
    return folder;
  };
  /** `az://raw/` stands for the container. */
  const query = async (sql: string, copy?: string) => {
    const folder = copy ?? (await download());
    const local = sql
      .replace(/delta_scan\('az:\/\/[^/]+\/(.*?)'\)/g, (_, path) => tableQuery(join(folder, path)))
      .replaceAll("az://raw/", `${folder}/`);
    return (await duck.runAndReadAll(local)).getRowObjectsJson();
  };
  return {
    config: { type: "lake", connection: "LAKE", container: name, path: "shop" },
    container,
    files,
    download,
    query,
    /** By the view that `tailrace views` prints, without its companions. */
    async current(table = "dbo.t") {
      const target = rig.runtime.config.targets.find((one) => one.container === name);
      const { tables } = await findTables(rig.runtime, target.name);
      const rows = await query(`${viewsScript("duckdb", tables)} FROM ${table} ORDER BY ALL`);
      return rows.map((row) =>
        Object.entries(row).flatMap(([name, value]) => (name.startsWith("_tr_") ? [] : [value])),
      );
    },
    /** What the tables' logs have. A lake with no logs has all its files. */
    async arrivals(): Promise<Arrival[]> {
      const arrivals = [];
      const copy = await download();
      for (const folder of new Set((await files()).map((file) => dirname(dirname(file))))) {
        const table = folder.split("/").slice(1).join(".");
        const from = existsSync(join(copy, folder, "_delta_log"))
          ? `delta_scan('az://raw/${folder}')`
          : `read_parquet('az://raw/${folder}/*/*.parquet', union_by_name = true, hive_partitioning = false)`;
        for (const record of await query(`FROM ${from}`, copy)) {
          const { _tr_id: id, _tr_op: op, _tr_note: note } = record;
          const values = Object.entries(record).filter(([column]) => !column.startsWith("_tr_"));
          const row = Object.fromEntries(values.map(([column, value]) => [column, value === null ? null : `${value}`]));
          arrivals.push({ id, table, op, ...(note ? { note } : { row }) });
        }
      }
      return arrivals.sort((a, b) => a.id.localeCompare(b.id));
    },
    async refuse() {
      rig.settings.LAKE = connection.replace(/AccountKey=[^;]+/, `AccountKey=${randomBytes(64).toString("base64")}`);
      return () => Object.assign(rig.settings, { LAKE: connection });
    },
  };
}

const OPS = { inserted: "insert", updated: "update", deleted: "delete", loaded: "load" };

export function arrivalOf(event): Arrival {
  event.validate();
  const { id, subject: table, type, data } = event;
  const [, kind, what] = type.split(".");
  if (kind === "row") return { id, table, op: OPS[what], row: data.after ?? data.before };
  return { id, table, op: what ? `load-${what}` : kind, note: data.load ?? data.reason };
}

export async function webhook(rig) {
  const secret = newSecret();
  const receiver = {
    config: { type: "webhook", connection: "HOOK", secret: "HOOK_SECRET" },
    /** Those with a good signature. `status` is set once one is answered. */
    requests: [],
    /** Gives the status and headers for a request, or nothing to leave it waiting. */
    answer: (_request): [number, object?] | undefined => [204],
    accepted: () => receiver.requests.filter(({ status }) => status < 300),
    arrivals: async () => receiver.accepted().flatMap((request) => HTTP.toEvent(request).map(arrivalOf)),
    async refuse() {
      receiver.answer = () => [404];
      return () => Object.assign(receiver, { answer: () => [204] });
    },
  };
  const server = createServer(async (incoming, response) => {
    const { url, headers: sent, socket } = incoming;
    const request = { url, headers: sent, socket, body: await text(incoming) };
    try {
      new Webhook(secret).verify(request.body, request.headers);
    } catch {
      return response.writeHead(401).end();
    }
    receiver.requests.push(request);
    const [status, headers] = (await receiver.answer(request)) ?? [];
    Object.assign(request, { status });
    if (status) response.writeHead(status, headers).end();
  });
  const port = await listenOnLoopback(server);
  rig.defer(() => server.close().closeAllConnections());
  Object.assign(rig.settings, { HOOK: `http://127.0.0.1:${port}/events?code=hush`, HOOK_SECRET: secret });
  return receiver;
}

export async function serviceBus(rig, { requiresSession = true, ...options } = {}) {
  const namespace = new Namespace();
  const [bus, empty] = [await startServiceBus({ namespace }), await startServiceBus()];
  rig.defer(() => Promise.all([bus.stop(), empty.stop()]));
  rig.settings.FIRM_BUS = bus.connectionString;
  const admin = new ServiceBusAdministrationClient(bus.connectionString);
  await admin.createQueue("orders", { requiresSession, ...options });
  const client = new ServiceBusClient(bus.connectionString);
  rig.defer(() => client.close());

  const taken = [];
  const messages = async () => {
    for (;;) {
      // The SDK takes `receiveMode` out of the object that it is given.
      const how = { receiveMode: "receiveAndDelete", skipParsingBodyAsJson: true } as const;
      const { activeMessageCount: left } = await admin.getQueueRuntimeProperties("orders");
      if (left === 0) return taken;
      const receiver = requiresSession
        ? await client.acceptNextSession("orders", how)
        : client.createReceiver("orders", how);
      for (const message of await receiver.receiveMessages(left, { maxWaitTimeInMs: 300 }))
        taken.push({ ...message, body: `${message.body}` });
      await receiver.close();
    }
  };
  const eventOf = ({ contentType, body }) => HTTP.toEvent({ headers: { "content-type": contentType }, body });
  return {
    config: { type: "servicebus", connection: "FIRM_BUS", queue: "orders" },
    namespace,
    admin,
    messages,
    eventOf,
    arrivals: async () => (await messages()).map(eventOf).map(arrivalOf),
    async refuse() {
      rig.settings.FIRM_BUS = empty.connectionString;
      return () => Object.assign(rig.settings, { FIRM_BUS: bus.connectionString });
    },
  };
}
