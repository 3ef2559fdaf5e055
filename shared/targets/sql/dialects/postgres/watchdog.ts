import { randomUUID } from "node:crypto";
import { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import copyStreams from "pg-copy-streams";

/** How long a statement may go without a byte before the server is asked about it. */
const SILENCE_MS = 30_000;

/** A server that does not track statements cannot deny that it has this one. */
const FIND_STATEMENT = `SELECT FROM pg_stat_activity
  WHERE (starts_with(query, $1) AND state NOT LIKE 'idle%') OR current_setting('track_activities') = 'off' LIMIT 1`;

export interface Send {
  (text: string, values?: unknown[]): Promise<pg.QueryArrayResult>;
  /** Runs a COPY FROM STDIN. */
  copy(text: string, rows: Iterable<Buffer>): Promise<void>;
}

/**
 * Sends a client's statements, and cuts its connection if the server has lost one, as after a failover that drops
 * packets. A plain deadline would not do: a large unit that passes it once would pass it on every try.
 */
export function watched(client: pg.Client, config: pg.ClientConfig, silenceMs = SILENCE_MS): Send {
  const socket = client.connection.stream as Socket;
  const watch = async <Result>(text: string, run: (marked: string) => Promise<Result>) => {
    // Behind PgBouncer, only its text tells which server process has a statement.
    const mark = `/* ${randomUUID()} */`;
    let isAnswered = false;
    const check = async () => {
      const { bytesRead } = socket;
      const isLost = await hasLost(config, mark);
      if (isAnswered) return;
      if (!isLost || socket.bytesRead > bytesRead) socket.setTimeout(silenceMs, check);
      else socket.destroy(Object.assign(new Error("The server went silent."), { code: "ETIMEDOUT" }));
    };
    socket.setTimeout(silenceMs, check);
    try {
      return await run(`${mark} ${text}`);
    } finally {
      isAnswered = true;
      socket.setTimeout(0, check);
    }
  };
  const send = (text: string, values?: unknown[]) =>
    watch(text, (marked) => client.query({ text: marked, values, rowMode: "array" }));
  const copy = (text: string, rows: Iterable<Buffer>) =>
    watch(text, (marked) => pipeline(rows, client.query(copyStreams.from(marked))));
  return Object.assign(send, { copy });
}

/** Asks on a new connection. A server that is reached but too busy to tell is given more time. */
async function hasLost(config: pg.ClientConfig, mark: string): Promise<boolean> {
  let isReached = false;
  const socket = new Socket().once("connect", () => {
    isReached = true;
  });
  const probe = new pg.Client({ ...config, stream: () => socket, query_timeout: config.connectionTimeoutMillis });
  try {
    await probe.on("error", () => {}).connect();
    return (await probe.query(FIND_STATEMENT, [mark])).rowCount === 0;
  } catch {
    return !isReached;
  } finally {
    await probe.end();
  }
}
