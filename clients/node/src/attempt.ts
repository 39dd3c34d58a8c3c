/** One run of a handler, in a transaction or not.  Workers and the test helper share this. */
import type { ClientBase } from 'pg';

import type { Job, LeasedJob } from './job.js';
import { type Logger, explain } from './log.js';
import { type Connection, callOne, isTransient, toJson } from './sql.js';
import { inSpan } from './trace.js';
import { ACK, SETTLE_PARAMETERS, type Verdict, amend, failure, settleArguments } from './verdict.js';

/** What it returns, or resolves to, is the job's result. */
export type Handler<Payload = unknown> = (job: Job<Payload>) => unknown;

/** What it writes through the client commits with the job's ack, or not at all. */
export type TransactionalHandler<Payload = unknown> = (job: Job<Payload>, client: ClientBase) => unknown;

export type Registration =
  | { transactional: false; handler: Handler }
  | { transactional: true; handler: TransactionalHandler };

/** A transaction that has begun, or a savepoint. */
export interface Transaction {
  client: ClientBase;
  commit(): Promise<unknown>;
  /** Never fails. */
  rollback(): Promise<unknown>;
}

/** A handler that was told to stop may have returned with its work half done, while its lease is still good. */
function checkReturn(job: LeasedJob): void {
  if (job.aborted || job.failure !== undefined) throw new Error('the attempt has failed already');
}

function verdictOnError(job: LeasedJob, error: unknown): Verdict {
  if (job.aborted) return { action: 'nack', error: `the handler was told to stop: ${explain(job.abortSignal.reason)}` };
  if (job.failure !== undefined) return job.failure;
  job.thrown = { error };
  return failure(error);
}

/** The verdict on a handler that has returned without suspending its job. */
function verdictOn(job: LeasedJob, value: unknown, log: Logger): Verdict {
  if (job.snoozeFor !== undefined) return { action: 'snooze', delay: job.snoozeFor };
  if (value == null) return ACK;
  try {
    return { action: 'ack', result: toJson(value) };
  } catch (error) {
    log.warn(`${job.toString()} is done, but its result is not JSON: ${explain(error)}`);
    return ACK;
  }
}

/** Returns the verdict that is still to be sent, if any.  Never rejects. */
export async function runPlain(job: LeasedJob, handler: Handler, log: Logger): Promise<Verdict | undefined> {
  try {
    const value = await inSpan(job, () => handler(job));

    checkReturn(job);
    if (job.suspension === undefined) return verdictOn(job, value, log);
    job.ending = true;
    await job.call('suspend', job.suspension);
    return undefined;
  } catch (error) {
    return verdictOnError(job, error);
  }
}

/** Returns false if the receipt is stale. */
async function settleOne(connection: Connection, job: LeasedJob, verdict: Verdict): Promise<boolean> {
  const text = `SELECT FROM retry_queue.settle(${SETTLE_PARAMETERS})`;
  const { rows } = await connection.query(text, settleArguments([{ job, verdict }]));

  return rows.length === 0;
}

export function reportRefusal(job: LeasedJob, verdict: Verdict, refusal: unknown, log: Logger): void {
  const what = verdict.result === undefined ? verdict.action : 'result';

  log.warn(`the server refused the ${what} of ${job.toString()}: ${explain(refusal)}`);
}

/** Settles a job in an open transaction, which a refused verdict does not spoil. */
export async function settleWithin(
  connection: Connection,
  job: LeasedJob,
  verdict: Verdict,
  log: Logger,
): Promise<boolean> {
  await connection.query('SAVEPOINT retry_queue_settle', []);
  try {
    const current = await settleOne(connection, job, verdict);

    await connection.query('RELEASE retry_queue_settle', []);
    return current;
  } catch (error) {
    const amended = amend(verdict, error);

    if (isTransient(error) || amended === undefined) throw error;
    reportRefusal(job, verdict, error, log);
    await connection.query('ROLLBACK TO retry_queue_settle; RELEASE retry_queue_settle', []);
    return settleOne(connection, job, amended);
  }
}

/** Sets them until the transaction ends, and returns their former values. */
export async function applySettings(connection: Connection, settings: Job['settings']): Promise<Job['settings']> {
  return settings && callOne<Job['settings']>(connection, 'apply_settings', { settings: toJson(settings) });
}

/** As runPlain, but a success is settled in the transaction, and anything else rolls that back. */
export async function runTransactional(
  job: LeasedJob,
  handler: TransactionalHandler,
  transaction: Transaction,
  log: Logger,
): Promise<Verdict | undefined> {
  const { client } = transaction;

  job.connection = client;
  job.inTransaction = true;
  try {
    await applySettings(client, job.settings);

    const value = await inSpan(job, () => handler(job, client));

    checkReturn(job);
    if (client.getTransactionStatus() === 'I')
      throw new Error('the handler ended its transaction; leave COMMIT and ROLLBACK to the worker');
    job.ending = true;
    if (job.heldCheckpoint !== undefined) await job.call('checkpoint', { value: job.heldCheckpoint });

    if (job.suspension !== undefined) {
      await job.call('suspend', job.suspension);
    } else {
      const verdict = verdictOn(job, value, log);
      const settle = verdict.result === undefined ? settleOne : settleWithin;

      if (!(await settle(client, job, verdict, log))) throw new Error('the lease was lost before the commit');
    }
    await transaction.commit();
    return undefined;
  } catch (error) {
    // If it was only the answer to COMMIT that got lost, this nack is stale and does nothing.
    await transaction.rollback();
    return verdictOnError(job, error);
  }
}

export function reportFailure(job: LeasedJob, { error, trace }: Verdict, log: Logger): void {
  if (error === undefined) return;

  // An error's stack begins with the message that it had when it was made.
  const text = trace?.startsWith(error.slice(0, 200)) ? trace : [error, trace].filter(Boolean).join('\n');

  log.error(`${job.toString()} failed in attempt ${job.attempt} of ${job.maxAttempts}: ${text}`);
}
