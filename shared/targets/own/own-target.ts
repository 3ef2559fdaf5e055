import ms from "ms";
import { ReplicationError } from "../../model/problems.ts";
import { badModule, type CompiledModule, compiled, mendCure, nameOf, type UserModule } from "../../modules/compile.ts";
import { describeThrown, quoteThrown } from "../../modules/thrown.ts";
import type { Envelope } from "../events/envelope.ts";
import type { Sender } from "../events/event-sink.ts";
import { jsonArray } from "../events/json.ts";
import { isRow, keyOf, type SinkRecord } from "../sinks/records.ts";
import { type Answer, type Call, ModuleThread } from "./thread.ts";

interface OwnConfig {
  /** The module's path. */
  type: string;
  folder?: string;
  options: Record<string, unknown>;
  batch: number;
  timeout: number;
}

/** Loading includes the start of a thread, which a `timeout` that suits `send` may not allow for. */
const LEAST_LOAD_MS = 3_000;
const LONGEST_CLOSE_MS = 5_000;

/** A user's module as a receiver of events. After a failure it is closed, and the next try loads and opens it afresh. */
export class OwnTarget {
  readonly #config: OwnConfig;
  readonly #connection: string;
  readonly #module: UserModule;
  readonly #script: CompiledModule;
  #loading: Promise<ModuleThread> | undefined;
  #opening: Promise<ModuleThread> | undefined;

  /** Throws unless the module compiles, loads and exports a target. It is opened when it is first needed. */
  static async load(config: OwnConfig, connection = ""): Promise<OwnTarget> {
    const target = new OwnTarget(config, connection);
    await target.#loaded();
    return target;
  }

  private constructor(config: OwnConfig, connection: string) {
    this.#config = config;
    this.#connection = connection;
    this.#module = { kind: "target", path: config.type, folder: config.folder ?? "" };
    this.#script = compiled(this.#module);
  }

  sender(envelope: Envelope): Sender {
    return {
      batch: this.#config.batch,
      probe: async () => void (await this.#opened()),
      send: async (records, { replay }) => {
        await this.#send(
          records,
          String(jsonArray(records.flatMap((record) => envelope.bytesOf(record) ?? []))),
          replay !== undefined,
        );
        return records.length;
      },
    };
  }

  /** All that was sent is safe by now, so a `close` that fails or hangs loses nothing. */
  async close(): Promise<void> {
    const loading = this.#loading;
    this.#loading = this.#opening = undefined;
    const thread = await loading?.catch(() => undefined);
    await thread?.call("close", Math.min(this.#config.timeout, LONGEST_CLOSE_MS));
    await thread?.end();
  }

  #loaded(): Promise<ModuleThread> {
    this.#loading ??= this.#load();
    return this.#loading;
  }

  #opened(): Promise<ModuleThread> {
    this.#opening ??= this.#open().catch(async (error) => {
      await this.close();
      throw error;
    });
    return this.#opening;
  }

  async #load(): Promise<ModuleThread> {
    const thread = new ModuleThread(this.#script.code);
    const timeout = Math.max(this.#config.timeout, LEAST_LOAD_MS);
    const answer = await thread.call("load", timeout);
    if (answer.value) return thread;
    await thread.end();
    if ("value" in answer) {
      const cure = mendCure("Write `export default defineTarget({ open: () => ({ send }) })`");
      throw badModule(this.#module, "does not export a target.", cure);
    }
    throw badModule(
      this.#module,
      `${this.#faultOf(answer, "load", timeout)} as it was loaded.`,
      mendCure("Correct it"),
    );
  }

  async #open(): Promise<ModuleThread> {
    const { options, timeout } = this.#config;
    const thread = await this.#loaded();
    const answer = await thread.call("open", timeout, { connection: this.#connection, options });
    if (answer.value) return thread;
    if (!("value" in answer)) throw this.#failure(answer, "open");
    throw badModule(this.#module, "gives no `send` from its `open`.", mendCure("Have `open` return `{ send }`"));
  }

  async #send(records: SinkRecord[], events: string, replay: boolean): Promise<void> {
    const opening = this.#opened();
    const answer = await (await opening).call("send", this.#config.timeout, { events, replay });
    if ("value" in answer) return;
    const refused = records.find(({ id }) => id === Object(answer.thrown).refused);
    if (refused && isRow(refused)) {
      const key = keyOf(refused);
      throw new ReplicationError("row_refused", {
        message: `The ${nameOf(this.#module)} refused an event of ${refused.feed.id}, with ${describeThrown(answer.thrown, this.#script, this.#connection)}.`,
        cure: `Have its destination take the row.${key.length > 0 ? " If it cannot, run `tailrace skip`." : ""}`,
        table: refused.feed.id,
        key,
        entry: refused.place.entry,
      });
    }
    // The thread ends before the next try, so that a late write cannot land on top of a newer one.
    if (this.#opening === opening) await this.close();
    else await (await opening).end();
    throw this.#failure(answer, "send");
  }

  #failure(answer: Answer, call: Call): ReplicationError {
    return new ReplicationError("module_failed", {
      message: `The ${nameOf(this.#module)} ${this.#faultOf(answer, call, this.#config.timeout)} in \`${call}\`.`,
      cure: "It is tried again. If it lasts, mend the destination or the module.",
    });
  }

  #faultOf({ fault, thrown }: Answer, call: Call, timeout: number): string {
    if (fault) return fault === "late" ? `did not answer in ${ms(timeout)}` : "was ended";
    // Once it has been sent events, its words may quote their rows.
    const describe = call === "send" ? describeThrown : quoteThrown;
    return `threw ${describe(thrown, this.#script, this.#connection)}`;
  }
}
