import { createHash } from "node:crypto";
import type { ServiceBusMessage } from "@azure/service-bus";
import pMap from "p-map";
import { hasCode } from "../../model/problems.ts";
import type { Search, SearchStep } from "../erase.ts";
import { identityOf } from "../sinks/identity.ts";
import { isRow, keyOf, type SinkRecord, tagOf } from "../sinks/records.ts";
import type { Claims } from "./claims.ts";
import { type Envelope, eventTypes } from "./envelope.ts";
import type { Sender, SendOptions } from "./event-sink.ts";
import type { ServiceBusEntity } from "./service-bus-entity.ts";
import type { ServiceBusOrder } from "./service-bus-order.ts";

const SESSIONS_AT_ONCE = 8;
/** The Standard tier takes 1,000 messages a second, less what its receivers and a topic's filters use. */
const BATCH = { first: 100, most: 5_000, growth: 1.1 };

export interface ServiceBusRoute {
  source: string;
  entity: ServiceBusEntity;
  envelope: Envelope;
  claims: Claims;
  order: ServiceBusOrder;
}

/** One message for each event. A key always has the same session, and a marker goes to every session of its table. */
export class ServiceBusEvents implements Sender {
  /** It grows while sends pass and halves when one is throttled, so it comes to fit what the namespace allows. */
  batch = BATCH.first;
  readonly #route: ServiceBusRoute;
  /** The sessions that a record has reached, which a retry of its step leaves out. */
  readonly #reached = new WeakMap<SinkRecord, number[]>();

  constructor(route: ServiceBusRoute) {
    this.#route = route;
  }

  async send(records: SinkRecord[], { replay, sessions = 1 }: SendOptions): Promise<number> {
    await this.#route.order.check();
    const bySession = new Map<string, SessionRecords>();
    for (const record of records) {
      for (const number of sessionsOf(record, sessions)) {
        if (this.#reached.get(record)?.includes(number)) continue;
        const name = `${number} ${record.feed.id}`;
        const ofSession = bySession.get(name) ?? { feed: record.feed.id, number, records: [] };
        ofSession.records.push(record);
        bySession.set(name, ofSession);
      }
    }
    // All must have ended before a failure is reported, or a late message could overtake the retry's.
    await pMap(bySession.values(), (ofSession) => this.#sendSession(ofSession, replay), {
      concurrency: SESSIONS_AT_ONCE,
      stopOnError: false,
    }).catch(({ errors: [error] }: AggregateError) => {
      if (hasCode(error, "busy")) this.batch = Math.ceil(records.length / 2);
      throw error;
    });
    if (records.length === this.batch) this.batch = Math.min(Math.ceil(this.batch * BATCH.growth), BATCH.most);
    return records.length;
  }

  /** Opening the link checks that the entity is there and that the identity may send. */
  async probe(): Promise<void> {
    await this.#route.entity.newBatch();
    await this.#route.order.check();
  }

  chooseSessions(inUse: number | undefined): Promise<number> {
    return this.#route.order.chooseSessions(inUse);
  }

  erase(search: Search): AsyncIterable<SearchStep> {
    return this.#route.claims.erase(search);
  }

  async #sendSession({ feed, number, records }: SessionRecords, replay: number | undefined): Promise<void> {
    const { source, entity, envelope, claims } = this.#route;
    const sessionId = `${source}-${tagOf(source, feed)}-${number}`;
    const messageOf = ({ id, op }: SinkRecord, body: Buffer): ServiceBusMessage => ({
      sessionId,
      // Duplicate detection drops a repeat by this, and must not drop a replay or another session's marker.
      messageId: replay === undefined ? `${id}-${number}` : `${id}-${number}-${replay}`,
      subject: eventTypes[op],
      contentType: envelope.contentType,
      applicationProperties: { source, table: feed, ...(replay !== undefined && { replay }) },
      body,
    });

    let batch = await entity.newBatch();
    let batched: SinkRecord[] = [];
    const send = async () => {
      await entity.send(batch);
      for (const record of batched) this.#reached.set(record, [...(this.#reached.get(record) ?? []), number]);
      batched = [];
    };
    for (const record of records) {
      const json = envelope.bytesOf(record);
      if (json === undefined) continue;
      const message = messageOf(record, json);
      let isAdded = batch.tryAddMessage(message);
      if (!isAdded && batch.count > 0) {
        await send();
        batch = await entity.newBatch();
        isAdded = batch.tryAddMessage(message);
      }
      isAdded ||= isRow(record) && batch.tryAddMessage(messageOf(record, await claims.checkIn(record, json, envelope)));
      if (!isAdded) throw new Error("A message without its row fits in an empty batch.");
      batched.push(record);
    }
    if (batch.count > 0) await send();
  }
}

function sessionsOf(record: SinkRecord, sessions: number): number[] {
  if (sessions === 1) return [0];
  if (!isRow(record)) return Array.from({ length: sessions }, (_, number) => number);
  const digest = createHash("sha256").update(identityOf(record) ?? JSON.stringify(keyOf(record)));
  return [digest.digest().readUInt32BE() % sessions];
}

interface SessionRecords {
  feed: string;
  number: number;
  records: SinkRecord[];
}
