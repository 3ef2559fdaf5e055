// A module that misbehaves, with no server.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { judge } from "../../shared/model/failure.ts";
import { OwnTarget } from "../../shared/targets/own/own-target.ts";
import { folderWith } from "./support.ts";

const CONNECTION = "redis://app:p%40ssw0rd@127.0.0.1:1/0";

async function load(code, timeout = 5_000) {
  const folder = folderWith({ "m.ts": code });
  const target = await OwnTarget.load(
    { type: "./m.ts", folder, options: { log: join(folder, "log") }, batch: 9, timeout },
    CONNECTION,
  );
  onTestFinished(() => target.close());
  const sender = target.sender({ bytesOf: (record) => Buffer.from(JSON.stringify(record)) });
  const send = (id) => sender.send([{ id, note: "a row's value" }], {}).catch((error) => judge(error, 0));
  return { target, send, log: () => readFileSync(join(folder, "log"), "utf8") };
}
const sending = (body) => `export default { open: ({ connection }) => ({ async send(events) { ${body} } }) };`;

test.each([
  [sending("throw new TypeError(connection + events[0].note);"), "threw TypeError at m.ts:1 in `send`."],
  [
    sending('throw Object.assign(new Error(), { code: "ECONNRESET" });'),
    "threw Error (ECONNRESET) at m.ts:1 in `send`.",
  ],
  [
    sending("await new Promise(() => setTimeout(() => { throw new Error(connection); }));"),
    "threw Error at m.ts:1 in `send`.",
  ],
  [sending("process.exit(1);"), "was ended in `send`."],
  [
    'export default { open({ connection }) { throw new Error("No " + connection + " as " + decodeURIComponent(new URL(connection).password)); } };',
    'threw Error at m.ts:1: "No … as …" in `open`.',
  ],
])("what goes wrong is tried again, and told without the connection or the rows: %s", async (code, fault) => {
  const { send } = await load(code);
  expect(await send("1")).toMatchObject({
    state: "retrying",
    problem: { code: "module_failed", message: `The target ./m.ts ${fault}` },
  });
});

test.each([
  [sending("for (;;);"), "send"],
  ["export default { open: () => new Promise(() => {}) };", "open"],
])("a call that never answers is given up: %s", async (code, call) => {
  const { send } = await load(code, 300);
  expect((await send("1")).problem.message).toBe(`The target ./m.ts did not answer in 300ms in \`${call}\`.`);
});

test("a send that was given up writes nothing later, and a close that hangs holds nothing up", async () => {
  const { target, send, log } = await load(
    `import { appendFileSync } from "node:fs";
    export default { open: ({ options }) => ({
      async send([{ id }]) {
        if (id === "slow") await new Promise((done) => setInterval(() => existsNow(options.log) && done(), 5));
        appendFileSync(options.log, id);
      },
      close: () => new Promise(() => {}),
    }) };
    const existsNow = require("node:fs").existsSync;`,
    300,
  );
  expect((await send("slow")).state).toBe("retrying");
  expect(await send("next")).toBe(1);
  await sleep(30);
  await target.close();
  expect(log()).toBe("next");
});

test("a module that never finishes loading is given up", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const loading = load("await new Promise(() => {}); export default { open() {} };");
  vi.advanceTimersByTime(5_000);
  await expect(loading).rejects.toThrow("The target ./m.ts did not answer in 5s as it was loaded.");
});
