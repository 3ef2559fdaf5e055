import { createHash, createHmac } from "node:crypto";
import { Agent, request } from "undici";
import { accessFailure } from "../../azure/access-failures.ts";
import { ReplicationError } from "../../model/problems.ts";
import { isRow, keyOf, type SinkRecord } from "../sinks/records.ts";
import type { Envelope } from "./envelope.ts";
import type { Sender, SendOptions } from "./event-sink.ts";
import { jsonArray } from "./json.ts";
import type { Endpoint } from "./webhook-endpoint.ts";

/** An event that is larger goes alone. */
const BODY_BYTES = 512 * 1024;
const LONGEST_WAIT_MS = 60 * 60_000;

/** Posts batches one at a time, signed to Standard Webhooks. */
export class Webhook implements Sender {
  readonly batch: number;
  readonly #endpoint: Endpoint;
  readonly #envelope: Envelope;
  readonly #dispatcher: Agent;

  constructor(endpoint: Endpoint, envelope: Envelope) {
    this.batch = endpoint.batch;
    this.#endpoint = endpoint;
    this.#envelope = envelope;
    this.#dispatcher = new Agent({ connectTimeout: endpoint.timeout, headersTimeout: endpoint.timeout });
  }

  /** One request. */
  async send(records: SinkRecord[], { replay }: SendOptions): Promise<number> {
    const events: Encoded[] = [];
    let [bytes, taken] = [0, 0];
    for (const record of records) {
      const json = this.#envelope.bytesOf(record);
      if (json !== undefined) {
        bytes += json.length + 1;
        if (events.length > 0 && bytes >= BODY_BYTES) break;
        events.push({ record, json });
      }
      taken++;
    }
    if (events.length > 0) await this.#post(events, replay);
    return taken;
  }

  probe(): Promise<void> {
    return this.#post([]);
  }

  async #post(events: Encoded[], replay?: number): Promise<void> {
    const { url, keys, timeout, connection } = this.#endpoint;
    const body = jsonArray(events.map(({ json }) => json));
    // Receivers drop a message whose id they know, so it names the exact content, and a replay has its own.
    const digest = createHash("sha256").update(body).digest("hex").slice(0, 32);
    const id = replay === undefined ? `msg_${digest}` : `msg_${digest}_${replay}`;
    const timestamp = String(Math.floor(Date.now() / 1000));
    const sign = (key: Buffer) => createHmac("sha256", key).update(`${id}.${timestamp}.`).update(body).digest("base64");
    const headers = {
      accept: "*/*",
      "content-type": this.#envelope.batchContentType,
      "user-agent": "Tailrace",
      "webhook-id": id,
      "webhook-timestamp": timestamp,
      "webhook-signature": keys.map((key) => `v1,${sign(key)}`).join(" "),
      ...(replay !== undefined && { "tailrace-replay": String(replay) }),
    };

    const signal = AbortSignal.timeout(timeout);
    const response = await request(url, { method: "POST", headers, body, signal, dispatcher: this.#dispatcher }).catch(
      (error) => {
        throw accessFailure(signal.aborted ? { name: "AbortError" } : error, "The webhook", connection);
      },
    );
    // Its body may quote rows, and may never end, so it is dropped and not waited for.
    void response.body.dump();
    const { statusCode: status, headers: answered } = response;
    if (status >= 300) throw this.#failure(status, String(answered["retry-after"]), events);
  }

  #failure(status: number, retryAfter: string, [first, second]: Encoded[]): ReplicationError {
    const { connection, secret } = this.#endpoint;
    const answer = { message: `The webhook answered ${status}.`, waitMs: waitOf(retryAfter) };
    const refused = (cure: string) => new ReplicationError("webhook_refused", { ...answer, cure });
    if (status >= 500 || [408, 409, 425, 429].includes(status)) {
      return new ReplicationError("busy", {
        ...answer,
        cure: "It is tried again. If it lasts, see the receiver's log.",
      });
    }
    if (status < 400) return refused(`Redirects are not followed. Put the final URL in ${connection}.`);
    if (status === 401 || status === 403) {
      return refused(`Check that the receiver has the secret in ${secret}, and any key in the URL of ${connection}.`);
    }
    if (status === 410) return refused("The receiver wants no more events. Take the target out of the config.");
    if (![400, 413, 422].includes(status)) return refused(`Check that the URL in ${connection} takes a POST of JSON.`);

    const record = second ? undefined : first?.record;
    if (!record || !isRow(record) || record.feed.key.length === 0) {
      return refused(
        status === 413
          ? "Let the receiver take larger bodies."
          : `See the receiver's log, and check that it has the secret in ${secret}. To find one event that it refuses, set \`batch: 1\`.`,
      );
    }
    return new ReplicationError("row_refused", {
      message: `The webhook answered ${status} to an event of ${record.feed.id}.`,
      cure: `See the receiver's log, and check that it has the secret in ${secret}. If it cannot take this row, run \`tailrace skip\`.`,
      table: record.feed.id,
      key: keyOf(record),
      entry: record.place.entry,
    });
  }
}

interface Encoded {
  record: SinkRecord;
  json: Buffer;
}

/** `Retry-After` holds seconds or a date. */
function waitOf(header: string): number | undefined {
  const waitMs = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return waitMs > 0 ? Math.min(waitMs, LONGEST_WAIT_MS) : undefined;
}
