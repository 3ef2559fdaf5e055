import { createServer } from "node:http";
import { createServer as createTcpServer } from "node:net";
import { expect } from "vitest";
import { listenOnLoopback } from "../../sandbox/loopback.ts";
import { addOrders } from "../../shared/control/operations/orders.ts";
import { Webhook } from "../../shared/targets/events/webhook.ts";
import { range, test } from "../support/rig.ts";
import { newSecret } from "./destinations.ts";
import { codeBlock } from "./docs.ts";
import { applyNow, captureRows, SINK, startedWebhook, story } from "./steps.ts";

const inserts = (first: number, last: number) => `INSERT t VALUES ${range(first, last).map((id) => `(${id}, 'a')`)}`;

export function webhookTests(): void {
  test("retries or blocks by the answer, heeds Retry-After, and follows no redirect", async ({ rig }) => {
    const receiver = await startedWebhook(rig, { timeout: "2s" });
    await captureRows(rig, inserts(1, 2), 2);
    const after = async (...answer) => {
      receiver.answer = () => (answer.length > 0 ? answer : undefined);
      const { state, problem, retryAt } = await applyNow(rig);
      return { state, code: problem.code, waitMinutes: Math.round((retryAt - Date.now()) / 600_000) * 10 };
    };
    const inTwenty = new Date(Date.now() + 1_200_000).toUTCString();
    expect(await after(429, { "retry-after": "600" })).toEqual({ state: "retrying", code: "busy", waitMinutes: 10 });
    expect(await after(503, { "retry-after": inTwenty })).toMatchObject({ state: "retrying", waitMinutes: 20 });
    expect(await after(500, { "retry-after": "99999999" })).toMatchObject({ state: "retrying", waitMinutes: 60 });
    expect(await after()).toEqual({ state: "retrying", code: "unreachable", waitMinutes: 0 });
    for (const status of [307, 400, 401, 410, 413]) {
      expect(await after(status, { location: "/elsewhere" })).toMatchObject({
        state: "blocked",
        code: "webhook_refused",
      });
    }
    expect(new Set(receiver.requests.map(({ url, headers }) => url + headers["webhook-id"])).size).toBe(1);
    expect(JSON.stringify(rig.logs)).not.toMatch(/hush|whsec_/);
  });

  test("gets a large transaction through in one try to a receiver that fails every third request", async ({ rig }) => {
    const receiver = await startedWebhook(rig, { batch: 2 });
    rig.settings.HOOK_SECRET = `${newSecret()} ${rig.settings.HOOK_SECRET}`;
    await captureRows(rig, inserts(1, 11), 11);
    receiver.answer = () => [receiver.requests.length % 3 === 0 ? 503 : 200];
    expect(await applyNow(rig)).toBeUndefined();
    expect(story(await receiver.arrivals())).toEqual(range(1, 11).map((id) => `insert ${id},a`));
  });

  test.for([
    ["a switch of protocols", "101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket"],
    ["a status below 200", "101 Switching Protocols"],
  ])("does not take %s for a delivery, nor wait for ever", async ([, answer], { rig }) => {
    const receiver = await startedWebhook(rig, { timeout: "1s" });
    await captureRows(rig, inserts(1, 1), 1);
    receiver.answer = ({ socket }) => void socket.write(`HTTP/1.1 ${answer}\r\n\r\n`);
    expect(await applyNow(rig)).toMatchObject({ state: "retrying", problem: { code: "unreachable" } });
  });

  test("outlives a receiver that refuses a large body and hangs up before its end", async ({ rig }) => {
    const server = createServer(({ socket }, response) => response.writeHead(413).end("no", () => socket.destroy()));
    const url = new URL(`http://127.0.0.1:${await listenOnLoopback(server)}`);
    rig.defer(() => server.close());
    const envelope = { bytesOf: () => Buffer.alloc(6_000_000, "1"), batchContentType: "application/json" };
    const webhook = new Webhook({ url, keys: [Buffer.alloc(32)], timeout: 5_000 }, envelope);
    for (const _ of range(1, 15)) await expect(webhook.send([{}], {})).rejects.toThrow(/413|cannot be reached/);
  });

  test("gives up at its timeout on a receiver that never finishes the TLS handshake", { timeout: 8_000 }, async ({
    rig,
  }) => {
    const server = createTcpServer((socket) => socket.resume());
    const url = new URL(`https://127.0.0.1:${await listenOnLoopback(server)}`);
    rig.defer(() => server.close());
    const webhook = new Webhook(
      { url, keys: [Buffer.alloc(32)], timeout: 500 },
      { batchContentType: "application/json" },
    );
    await expect(webhook.probe()).rejects.toThrow("no whole answer came in time");
  });

  test("uses its connections again, and states the length of each request", async ({ rig }) => {
    const receiver = await startedWebhook(rig, { batch: 1 });
    await captureRows(rig, inserts(1, 5), 5);
    expect(await applyNow(rig)).toBeUndefined();
    const sent = receiver.requests.slice(-5);
    expect(new Set(sent.map(({ socket }) => socket)).size).toBeLessThanOrEqual(2);
    expect(sent.map(({ headers }) => Number(headers["content-length"]))).toEqual(sent.map(({ body }) => body.length));
  });

  test("keeps a body small, and leaves out of `before` what the source did not record", async ({ rig }) => {
    const receiver = await startedWebhook(rig);
    await rig.source.run("CREATE TABLE u (id int PRIMARY KEY, n int, v varchar(max))");
    await rig.source.enableCdc("u");
    await rig.sync();
    const rows = range(1, 12).map((id) => `(${id}, 0, REPLICATE(CONVERT(varchar(max), 'x'), 60000))`);
    await captureRows(rig, [`INSERT u VALUES ${rows}`, "UPDATE u SET n = 1 WHERE id = 1"], 13);
    await applyNow(rig);
    expect(Math.max(...receiver.requests.map(({ body }) => body.length))).toBeLessThanOrEqual(512 * 1024);
    const events = receiver.requests.flatMap(({ body }) => JSON.parse(body));
    expect(events).toHaveLength(13);
    const example = JSON.parse(codeBlock("json"));
    const { data, ...attributes } = events.at(-1);
    expect(Object.keys(events.at(-1))).toEqual(Object.keys(example));
    expect(attributes).toMatchObject({ source: "/tailrace/shop", subject: "dbo.u", type: example.type });
    expect(attributes.id.replace(/\w/g, "0")).toBe(example.id.replace(/\w/g, "0"));
    expect(data).toEqual({
      ...{ schema: "dbo", table: "u", key: { id: "1" }, changed: ["n"] },
      before: { id: "1", n: "0" },
      after: { id: "1", n: "1", v: "x".repeat(60_000) },
      transaction: expect.stringMatching(/^[0-9A-F]{20}$/),
    });
  });

  test("can have one refused row skipped, and be sent the journal again from an entry or a time", async ({ rig }) => {
    const receiver = await startedWebhook(rig, { batch: 1 });
    receiver.answer = ({ body }) => [body.includes('"id":"2"') ? 422 : 200];
    await captureRows(rig, inserts(1, 3), 3);
    expect((await applyNow(rig)).problem).toMatchObject({ code: "row_refused", table: "dbo.t", key: ["2"] });
    expect(await rig.cli("skip", "--yes")).toMatchObject({ code: 0 });
    expect(await applyNow(rig)).toBeUndefined();
    const between = new Date().toISOString();
    await captureRows(rig, inserts(4, 4), 1);
    await applyNow(rig);
    const firsts = await receiver.arrivals();
    const known = new Set(receiver.requests.map(({ headers }) => headers["webhook-id"]));

    const replayed = async (...options: string[]) => {
      receiver.requests.length = 0;
      expect(await rig.cli("replay", SINK, "--yes", ...options)).toMatchObject({ code: 0 });
      expect(await applyNow(rig)).toBeUndefined();
      for (const { headers } of receiver.requests) {
        expect([known.has(headers["webhook-id"]), "tailrace-replay" in headers]).toEqual([false, true]);
      }
      return receiver.arrivals();
    };
    expect(await replayed("--from", between)).toEqual(firsts.slice(-1));
    expect(await replayed("--from", "1")).toEqual(firsts.slice(-3));

    // Pruning deletes an entry before the checkpoint shows it.
    const { checkpoint } = await rig.runtime.state.read("shop");
    await rig.runtime.openJournal("shop", checkpoint.value.journal).remove(1);
    await addOrders(rig.runtime, rig.runtime.config.sources[0], [{ kind: "replay", target: SINK, fromEntry: 1 }]);
    expect(await applyNow(rig)).toMatchObject({ state: "retrying" });

    rig.configure();
    const refused = await rig.cli("replay", "reporting", "--yes");
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("tailrace reload --target reporting") });
  });
}
