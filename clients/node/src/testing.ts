/** Running jobs in a test's own transaction, with no worker process and no commit. */
import type { ClientBase } from 'pg';

import { type Registration, type Transaction, applySettings, reportFailure, runPlain, runTransactional, settleWithin }
  from './attempt.js';
import { COLUMNS, LeasedJob, type Row } from './job.js';
import { ignore } from './link.js';
import { call } from './sql.js';
import type { Worker } from './worker.js';

export interface RunDueOptions {
  queues?: readonly string[];
  maxJobs?: number;
  /** Whether a handler's exception is thrown, once it has failed its attempt: true. */
  throwErrors?: boolean;
}

/** More attempts than this are taken for a job that is always due again. */
const MAX_JOBS = 10_000;

const ROW = `to_json(ARRAY[${COLUMNS.map((column) => `(${column})::text`).join(', ')}])`;

async function savepoint(client: ClientBase): Promise<Transaction> {
  await client.query('SAVEPOINT retry_queue_job');
  return {
    client,
    // A test never commits, so this is the only check that its deferred constraints get.
    commit: () =>
      client.query(`SAVEPOINT retry_queue_check; SET CONSTRAINTS ALL IMMEDIATE;
                    ROLLBACK TO retry_queue_check; RELEASE retry_queue_job`),
    rollback: () => client.query('ROLLBACK TO retry_queue_job; RELEASE retry_queue_job').catch(ignore),
  };
}

/**
 * Runs the worker's due jobs, one at a time, until none is due, and returns the number
 * of attempts.  The client's uncommitted jobs are among them, and so are those that
 * handlers enqueue on it.  A transactional handler gets this client, under a savepoint.
 */
export async function runDue(
  worker: Worker,
  client: ClientBase,
  { queues: only, maxJobs, throwErrors = true }: RunDueOptions = {},
): Promise<number> {
  const [{ queues, log }, handlers] = worker.resolve({ queues: only });
  let attempts = 0;

  if ((client as Partial<ClientBase>).getTransactionStatus?.() !== 'T')
    throw new Error('runDue needs a pg client that is in a transaction; call BEGIN on it first');

  for (; attempts < (maxJobs ?? Infinity); attempts++) {
    // Nothing renews the lease, and the test may be stopped in a debugger.
    const [row] = await call<Row>(client, 'receive_any', { queues, lease: '1 day' }, ROW);

    if (row === undefined) break;
    if (maxJobs === undefined && attempts === MAX_JOBS)
      throw new Error(`jobs are still due after ${MAX_JOBS} attempts; pass maxJobs`);

    const job = new LeasedJob(row, performance.now());
    const registration = handlers.get(job.queue) as Registration;

    job.connection = client;

    // A savepoint that is released keeps its settings, so the test's own are put back.
    const former = registration.transactional ? await applySettings(client, job.settings ?? {}) : null;
    const verdict = registration.transactional
      ? await runTransactional(job, registration.handler, await savepoint(client), log)
      : await runPlain(job, registration.handler, log);

    await applySettings(client, former);
    if (verdict !== undefined) {
      reportFailure(job, verdict, log);
      await settleWithin(client, job, verdict, log);
    }
    if (throwErrors && job.thrown !== undefined) throw job.thrown.error;
  }
  return attempts;
}
