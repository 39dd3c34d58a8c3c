/**
 * The calls that an application makes on its own connection, and so in its own
 * transaction.  Options have their SQL names in camel case; the server checks them.
 */
import { type Connection, type Duration, type JobId, call, callOne, interval, toJson } from './sql.js';
import { withTraceContext } from './trace.js';

export interface JobOptions {
  delay?: Duration;
  runAt?: Date;
  /** 0 to 9, higher first. */
  priority?: number;
  key?: string;
  uniqueKey?: string;
  ifExists?: 'keep' | 'error' | 'replace' | 'coalesce';
  orderingKey?: string;
  tenant?: string;
  headers?: Record<string, unknown>;
  expiresAt?: Date;
  maxAttempts?: number;
  /** As text, such as 'exponential(1s, max_delay=1h)'. */
  backoff?: string;
  timeout?: Duration;
  /** The jobs that must be done first. */
  after?: readonly JobId[];
  ifFailed?: 'wait' | 'cancel' | 'run';
}

/** The arrays are parallel to the payloads. */
export interface BatchOptions extends Omit<JobOptions, 'key' | 'uniqueKey' | 'orderingKey' | 'tenant'> {
  keys?: readonly (string | null)[];
  uniqueKeys?: readonly (string | null)[];
  orderingKeys?: readonly (string | null)[];
  tenants?: readonly (string | null)[];
}

export interface PublishOptions extends JobOptions {
  resource?: string;
  messageId?: string;
}

export interface CancelOptions {
  reason?: string;
  /** Also cancel the jobs that it waits for. */
  cascade?: boolean;
}

export type CancelOutcome = 'cancelled' | 'running' | 'finished' | 'not_found';

export interface JobEnd<Result> {
  state: string;
  result: Result | null;
  error: string | null;
}

const SHARED = ['delay', 'runAt', 'priority', 'ifExists', 'headers', 'expiresAt', 'maxAttempts', 'backoff',
  'timeout', 'after', 'ifFailed'];
const JOB = [...SHARED, 'key', 'uniqueKey', 'orderingKey', 'tenant'];
const BATCH = [...SHARED, 'keys', 'uniqueKeys', 'orderingKeys', 'tenants'];
const PUBLISH = [...JOB, 'resource', 'messageId'];
const CANCEL = ['reason', 'cascade'];

function toArguments(options: object, known: string[]): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(options).map(([name, value]) => {
      if (!known.includes(name)) throw new TypeError(`unknown option "${name}"; there are: ${known.join(', ')}`);
      return [name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`), value];
    }),
  );
}

function jobArguments(options: JobOptions, known: string[]): Record<string, unknown> {
  if (options.headers != null && toJson(options.headers)[0] !== '{')
    throw new TypeError('headers must be an object');

  const headers = withTraceContext(options.headers);

  return {
    ...toArguments(options, known),
    delay: interval(options.delay),
    timeout: interval(options.timeout),
    headers: Object.keys(headers).length > 0 ? toJson(headers) : null,
  };
}

/** Adds a job, and returns its id. */
export async function enqueue(
  connection: Connection,
  queue: string,
  payload: unknown = {},
  options: JobOptions = {},
): Promise<string> {
  const args = { queue, payload: toJson(payload), ...jobArguments(options, JOB) };

  return callOne(connection, 'enqueue', args, 'to_json(r::text)');
}

/** Adds a job for each payload, and returns their ids in that order. */
export async function enqueueBatch(
  connection: Connection,
  queue: string,
  payloads: readonly unknown[],
  options: BatchOptions = {},
): Promise<string[]> {
  const args = { queue, payloads: payloads.map(toJson), ...jobArguments(options, BATCH) };

  return callOne(connection, 'enqueue_batch', args, 'to_json(r::text[])');
}

/** Adds a job to each queue that subscribes to the topic.  "jobs" is their number. */
export async function publish(
  connection: Connection,
  topic: string,
  payload: unknown = {},
  options: PublishOptions = {},
): Promise<{ messageId: string; jobs: number }> {
  const args = { topic, payload: toJson(payload), ...jobArguments(options, PUBLISH) };

  return callOne(connection, 'publish', args, "json_build_object('messageId', r.message_id, 'jobs', r.jobs)");
}

/** Sends a signal to each unfinished job of the queue with that key, and returns their number. */
export async function signal(
  connection: Connection,
  queue: string,
  key: string,
  name: string,
  payload: unknown = {},
): Promise<number> {
  return callOne(connection, 'signal', { queue, key, name, payload: toJson(payload) });
}

export async function cancel(connection: Connection, id: JobId, options: CancelOptions = {}): Promise<CancelOutcome> {
  return callOne(connection, 'cancel', { job_id: id, ...toArguments(options, CANCEL) });
}

/** Cancels each unfinished job of the queue with that key. */
export async function cancelByKey(
  connection: Connection,
  queue: string,
  key: string,
  options: CancelOptions = {},
): Promise<{ id: string; outcome: CancelOutcome }[]> {
  const args = { queue, key, ...toArguments(options, CANCEL) };

  return call(connection, 'cancel_by_key', args, "json_build_object('id', r.job_id::text, 'outcome', r.outcome)");
}

/** Waits until a committed job is finished or dead, or the timeout (30 s), and tells how it stands. */
export async function waitJob<Result = unknown>(
  connection: Connection,
  id: JobId,
  options: { timeout?: Duration } = {},
): Promise<JobEnd<Result>> {
  const args = { job_id: id, ...toArguments(options, ['timeout']), timeout: interval(options.timeout) };

  return callOne(connection, 'wait_job', args);
}
