/** One of a worker's own connections, which is made again whenever it has failed. */
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

import pg from 'pg';

import { type Logger, explain } from './log.js';
import { isTransient } from './sql.js';

const CONNECT_TIMEOUT = 10_000;
const ANSWER_TIMEOUT = 30_000;
const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 5000;
const CANCEL_REQUEST_CODE = 80877102;

const AS_TEXT = { getTypeParser: () => (text: string) => text };

/** A connection could not be made.  Whatever the cause, that says nothing about the statement. */
export class Unreachable extends Error {}

export function ignore(): void {
  // For errors that are reported by another route, or that change nothing.
}

export function clientConfig(database: string | pg.ClientConfig | undefined): pg.ClientConfig {
  return {
    fallback_application_name: 'retry-queue',
    connectionTimeoutMillis: CONNECT_TIMEOUT,
    keepAlive: true,
    ...(typeof database === 'string' ? { connectionString: database } : database),
  };
}

/** Asks the server to cancel the client's statement.  pg has no call for this, short of its internals. */
export function cancelStatement(client: pg.Client): void {
  const { processID, secretKey } = client as unknown as { processID: number; secretKey: number };
  const request = Buffer.alloc(16);
  const socket = client.host.startsWith('/')
    ? net.connect(`${client.host}/.s.PGSQL.${client.port}`)
    : net.connect(client.port, client.host);

  [request.length, CANCEL_REQUEST_CODE, processID, secretKey].forEach((word, i) => request.writeInt32BE(word, 4 * i));

  // The other side closes the socket.  PgBouncer drops a request whose sender has gone.
  socket.on('error', ignore).setTimeout(CONNECT_TIMEOUT, () => socket.destroy());
  socket.unref().resume().write(request);
}

/**
 * Sends statements as one transaction, and has the server send what it can before it
 * runs each and before it commits.  So the answer is parsed while the server is busy.
 */
function submitEagerly(connection: pg.Connection, statements: string[]): void {
  connection.stream.cork();
  for (const text of statements) {
    connection.parse({ name: '', text, types: [] }, true);
    connection.bind({}, true);
    connection.describe({ type: 'P' }, true);
    connection.flush();
    connection.execute({}, true);
  }
  connection.flush();
  connection.sync();
  connection.stream.uncork();
}

export class Link {
  #client: pg.Client | undefined;
  #connected = false;
  #closed = false;
  #turn: Promise<unknown> = Promise.resolve();
  #pause = 0;
  readonly #config: pg.ClientConfig;
  readonly #log: Logger;

  constructor(config: pg.ClientConfig, log: Logger) {
    this.#config = config;
    this.#log = log;
  }

  /**
   * Runs a statement, after those that came before it.  Values come back as text.  Given
   * onRow, rows go there as arrays when they arrive, which is before the server commits.
   * An array of statements takes no values.
   */
  query(text: string | string[], values: unknown[], onRow?: (row: unknown) => void): Promise<pg.QueryResult> {
    const result = this.#turn.then(() => this.#send(text, values, onRow));

    this.#turn = result.catch(ignore);
    return result;
  }

  async #send(text: string | string[], values: unknown[], onRow?: (row: unknown) => void): Promise<pg.QueryResult> {
    try {
      const client = this.#client ?? (await this.#connect());
      const config = { text: text.toString(), values, types: AS_TEXT, rowMode: onRow && 'array' };
      const result = await new Promise<pg.QueryResult>((resolve, reject) => {
        const query = new pg.Query(config, (error, answer) => (error ? reject(error) : resolve(answer)));

        if (Array.isArray(text)) query.submit = (connection) => submitEagerly(connection, text);
        // pg collects the rows all the same, and to keep them alive costs a tenth of a worker's speed.
        if (onRow) query.on('row', onRow).on('row', (_row, collected) => void collected?.rows.pop());
        client.query(query);
      });

      if (this.#pause > 0) this.#log.info('the database answers again');
      this.#pause = 0;
      return result;
    } catch (error) {
      // A new connection may also reach the new primary, where this one has become a standby.
      if (isTransient(error)) this.#disconnect();
      throw error;
    }
  }

  async #connect(): Promise<pg.Client> {
    if (this.#closed) throw new Error('the worker has stopped');

    const client = new pg.Client({ ...this.#config, query_timeout: ANSWER_TIMEOUT });

    this.#client = client;
    client.on('error', () => {
      if (this.#client === client) this.#disconnect();
    });
    client.on('notice', (notice) => {
      if (notice.code?.startsWith('01')) this.#log.warn(explain(notice));
    });
    await client.connect().catch((cause: unknown) => {
      throw new Unreachable(explain(cause), { cause });
    });
    this.#connected = true;
    return client;
  }

  #disconnect(): void {
    const client = this.#client;

    // A goodbye would wait for a server that may never answer.
    if (this.#connected) client?.end().catch(ignore);
    client?.connection.stream.destroy();
    this.#client = undefined;
    this.#connected = false;
  }

  /** Reports a failure, and waits longer after each one in a row. */
  async pauseAfter(error: unknown, until: AbortSignal): Promise<void> {
    if (until.aborted) return;
    this.#pause = Math.min(Math.max(2 * this.#pause, FIRST_PAUSE), LONGEST_PAUSE);
    this.#log.warn(`a call to the database failed, and will be tried again: ${explain(error)}`);
    await sleep(this.#pause * (1 - Math.random() / 4), undefined, { signal: until }).catch(ignore);
  }

  /** Has the statement under way fail or return, so that its outcome is known. */
  interrupt(): void {
    if (this.#client !== undefined && this.#connected) cancelStatement(this.#client);
    else this.close();
  }

  close(): void {
    this.#closed = true;
    this.#disconnect();
  }
}
