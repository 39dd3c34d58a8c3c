/**
 * All that a worker says to the database.
 *
 * One connection settles jobs and receives the next in the same statement.  That
 * statement has written, so it cannot wait for jobs; a second connection does.
 * A third is made for handlers' own calls, which may wait for a lock, and transactional
 * handlers get theirs from a pool.  Nothing outlives a transaction on any of them,
 * so they may all go through PgBouncer.
 */
import { hostname } from 'node:os';

import pg from 'pg';

import type { Transaction } from './attempt.js';
import { COLUMNS, LeasedJob, type Row } from './job.js';
import { Link, cancelStatement, ignore } from './link.js';
import type { Logger } from './log.js';
import { type Connection, interval, isTransient, sqlstate } from './sql.js';
import { SETTLE_PARAMETERS, type Settlement, settleArguments } from './verdict.js';

export interface Settings {
  config: pg.ClientConfig;
  queues: string[];
  concurrency: number | undefined;
  lease: number;
  grace: number;
  log: Logger;
}

export interface Answer {
  /** By receipt: 'aborted', 'lost' or 'locked'. */
  unsettled: Map<string, string>;
  jobs: LeasedJob[];
}

/** Shorter than a link waits for an answer. */
const WAIT = '20 s';
const QUERY_CANCELED = '57014';

// DISCARD ALL, except that prepared statements stay.  It goes in one string with the end
// of the transaction, so that PgBouncer runs it in the same session.
const RESET = `CLOSE ALL; RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; UNLISTEN *;
  SELECT pg_catalog.pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES`;

const SETTLE = `retry_queue.settle(${SETTLE_PARAMETERS}, skip_locked => true)`;

// A row of settle has no job id, and its reason where a job has its queue.
const SETTLE_ONLY = `SELECT receipt, reason FROM ${SETTLE}`;
const SETTLE_AND_RECEIVE = `
  SELECT receipt, reason${', NULL'.repeat(COLUMNS.length - 2)} FROM ${SETTLE}
  UNION ALL
  SELECT ${COLUMNS.join(', ')} FROM retry_queue.receive_any($8, $9, $10, NULL, $11)`;

export class Server {
  readonly main: Link;
  readonly waiter: Link;
  readonly #calls: Link;
  readonly #pool: pg.Pool;
  readonly #queues: string[];
  readonly #lease: string;
  readonly #consumer = `${hostname()}:${process.pid}`;

  constructor({ config, queues, lease, log }: Settings, transactions: number) {
    this.main = new Link(config, log);
    this.waiter = new Link(config, log);
    this.#calls = new Link(config, log);
    this.#queues = queues;
    this.#lease = interval(lease);

    // A connection that fails also fails its next statement, and the pool drops it.
    this.#pool = new pg.Pool({ ...config, max: transactions });
    this.#pool.on('error', ignore).on('connect', (client) => client.on('error', ignore));
  }

  /** Fails, with the server's reason, unless every queue can be received from. */
  async checkQueues(): Promise<void> {
    await this.main.query('SELECT FROM unnest($1::text[]) q, retry_queue.receive_any(ARRAY[q], 0)', [this.#queues]);
  }

  async exchange(settlements: readonly Settlement[], wanted: number): Promise<Answer> {
    const values = settleArguments(settlements);
    const askedAt = performance.now();
    const answer: Answer = { unsettled: new Map(), jobs: [] };

    if (wanted > 0) values.push(this.#queues, wanted, this.#lease, this.#consumer);
    await this.main.query(wanted > 0 ? SETTLE_AND_RECEIVE : SETTLE_ONLY, values, (received) => {
      const row = received as Row;

      if (row[2]) answer.jobs.push(new LeasedJob(row, askedAt));
      else answer.unsettled.set(row[0], row[1]);
    });
    return answer;
  }

  /** Waits for jobs.  It may return none. */
  async wait(wanted: number): Promise<LeasedJob[]> {
    const askedAt = performance.now();
    const queues = this.#queues.map(pg.escapeLiteral).join(', ');
    const rest = [this.#lease, WAIT, this.#consumer].map(pg.escapeLiteral).join(', ');
    const statements = [
      "SET transaction_isolation = 'read committed'", // which a wait needs, whatever the default is
      `SELECT ${COLUMNS.join(', ')} FROM retry_queue.receive_any(ARRAY[${queues}], ${wanted}, ${rest})`,
    ];

    try {
      const jobs: LeasedJob[] = [];

      await this.waiter.query(statements, [], (row) => jobs.push(new LeasedJob(row as Row, askedAt)));
      return jobs;
    } catch (error) {
      // By our own stop, or by the role's statement_timeout.
      if (sqlstate(error) === QUERY_CANCELED) return [];
      throw error;
    }
  }

  /** Where a plain handler's calls go.  They are tried again for as long as the lease may last. */
  connectionFor(job: LeasedJob): Connection {
    return {
      query: async (text, values) => {
        for (;;) {
          try {
            return await this.#calls.query(text, values);
          } catch (error) {
            if (!isTransient(error) || job.aborted || performance.now() > job.leaseEnd) throw error;
            await this.#calls.pauseAfter(error, job.abortSignal);
          }
        }
      },
    };
  }

  /** Begins the transaction of a job, and sets its "abandon". */
  async begin(job: LeasedJob): Promise<Transaction> {
    const client = await this.#pool.connect();
    const release = (broken: boolean): void => {
      if (job.abandon !== undefined) client.release(broken);
      job.abandon = undefined;
    };
    const run = async (statement: string): Promise<void> => {
      try {
        await client.query(statement);
      } catch (error) {
        release(true);
        throw error;
      }
    };
    const end = async (statement: string): Promise<void> => {
      if (job.abandon === undefined) throw new Error('the transaction was abandoned');
      await run(`${statement}; ${RESET}`);
      release(false);
    };

    job.abandon = () => {
      // A backend that is busy with a statement would not notice the connection close.
      cancelStatement(client);
      release(true);
    };
    await run('BEGIN');
    return { client, commit: () => end('COMMIT'), rollback: () => end('ROLLBACK').catch(ignore) };
  }

  close(): void {
    this.main.close();
    this.waiter.close();
    this.#calls.close();
    this.#pool.end().catch(ignore);
  }
}
