/** A leased job: what its handler sees, and what the handler has asked for. */
import { type Connection, type Duration, type JobId, call, interval, toJson } from './sql.js';
import { type Verdict, storable } from './verdict.js';

/** The job goes on at the first of these. */
export interface Suspension {
  /** All of these have ended, however. */
  jobs?: readonly JobId[];
  /** The signal of this name comes. */
  signal?: string;
  timeout?: Duration;
}

/** What became of a job that this one has waited for. */
export interface Outcome {
  id: string;
  key: string | null;
  state: string;
  result: unknown;
  error: string | null;
}

export interface Job<Payload = unknown> {
  readonly id: string;
  readonly queue: string;
  readonly payload: Payload;
  /** The payload as text, for numbers that a double would round. */
  readonly payloadJson: string;
  readonly headers: Record<string, unknown>;
  /** From 1. */
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly lastError: string | null;
  readonly priority: number;
  readonly key: string | null;
  readonly orderingKey: string | null;
  readonly tenant: string | null;
  readonly messageId: string | null;
  readonly topic: string | null;
  readonly resource: string | null;
  readonly enqueuedAt: Date;
  /** The last checkpoint that was saved, or null. */
  readonly checkpoint: unknown;
  readonly wokenBy: 'jobs' | 'signal' | 'timeout' | null;
  /** The payload of the signal that woke the job, or null. */
  readonly signal: unknown;
  /** The settings that it carries, by name, or null if it carries none. */
  readonly settings: Record<string, string> | null;
  /** Fires when the job is aborted, its lease is lost, its timeout passes or the worker's grace ends. */
  readonly abortSignal: AbortSignal;

  /** Throws, and makes the job dead. */
  giveUp(reason?: string): never;
  /** Throws, and fails the attempt with this delay in place of the backoff. */
  retryIn(delay: Duration, options?: { reason?: string; pauseTenant?: boolean }): never;
  /** Once the handler has returned, the job runs again after the delay, with fresh attempts. */
  snooze(delay: Duration): void;
  /** Once the handler has returned, the job waits, and then runs again with fresh attempts. */
  suspend(until: Suspension): void;
  /** Stores a value for later runs: at once or, in a transactional handler, with its writes. */
  saveCheckpoint(value: unknown): Promise<void>;
  outcomes(): Promise<Outcome[]>;
}

/**
 * The columns that are read from receive_any, each as text.  Times are in seconds,
 * so that no setting changes their form, and a lease's end counts from the start
 * of the statement, so that the two machines' clocks need not agree.
 */
export const COLUMNS = [
  'receipt', 'queue', 'job_id', 'attempt', 'max_attempts', 'payload', 'headers',
  "date_part('epoch', timeout)", "date_part('epoch', lease_until - statement_timestamp())",
  "date_part('epoch', enqueued_at)", 'priority', 'last_error', 'key', 'ordering_key', 'tenant',
  'message_id', 'topic', 'resource', 'checkpoint', 'woken_by', 'signal', 'settings',
];

type Text = string | null;

export type Row = [
  receipt: string, queue: string, id: string, attempt: string, maxAttempts: string, payload: string, headers: Text,
  timeout: string, leaseEnd: string, enqueuedAt: string, priority: string, lastError: Text, key: Text,
  orderingKey: Text, tenant: Text, messageId: Text, topic: Text, resource: Text, checkpoint: Text,
  wokenBy: Job['wokenBy'], signal: Text, settings: Text,
];

function parse(json: Text): unknown {
  return json === null ? null : JSON.parse(json);
}

export class LeasedJob implements Job {
  readonly id: string;
  readonly queue: string;
  readonly payload: unknown;
  readonly payloadJson: string;
  readonly headers: Record<string, unknown>;
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly lastError: Text;
  readonly priority: number;
  readonly key: Text;
  readonly orderingKey: Text;
  readonly tenant: Text;
  readonly messageId: Text;
  readonly topic: Text;
  readonly resource: Text;
  checkpoint: unknown;
  readonly wokenBy: Job['wokenBy'];
  readonly signal: unknown;
  readonly settings: Job['settings'];

  readonly receipt: string;
  readonly timeout: number;

  /** By performance.now().  The lease lasts at least until leaseEnd. */
  leaseEnd: number;
  receivedAt = 0;
  startedAt = 0;

  /** Where the job's own calls go while it runs. */
  connection: Connection | undefined;
  inTransaction = false;

  /** Its own verdict is on the way to the server, so a stale receipt is no news. */
  ending = false;

  /** Set by giveUp and retryIn, so that catching what they throw does not undo them. */
  failure: Verdict | undefined;
  /** What else failed the attempt, for the test helper. */
  thrown: { error: unknown } | undefined;
  /** How the step ends if the handler returns: a snooze, or the arguments of suspend.  The last call counts. */
  snoozeFor: string | undefined;
  suspension: Record<string, unknown> | undefined;
  /** Writing a checkpoint locks the job's row, which would keep its lease from being renewed. */
  heldCheckpoint: string | undefined;

  /** Undoes the handler's transaction, if it has one, without waiting for the handler. */
  abandon: (() => void) | undefined;

  // Few handlers look at the signal or the date, and they cost more than all the rest.
  readonly #enqueuedAt: string;
  #controller: AbortController | undefined;

  /** "askedAt" is when the statement that returned the row was sent. */
  constructor(row: Row, askedAt: number) {
    this.receipt = row[0];
    this.queue = row[1];
    this.id = row[2];
    this.attempt = Number(row[3]);
    this.maxAttempts = Number(row[4]);
    this.payloadJson = row[5];
    this.payload = parse(row[5]);
    this.headers = (parse(row[6]) ?? {}) as Record<string, unknown>;
    this.timeout = Number(row[7]) * 1000;
    this.leaseEnd = askedAt + Number(row[8]) * 1000;
    this.#enqueuedAt = row[9];
    this.priority = Number(row[10]);
    this.lastError = row[11];
    this.key = row[12];
    this.orderingKey = row[13];
    this.tenant = row[14];
    this.messageId = row[15];
    this.topic = row[16];
    this.resource = row[17];
    this.checkpoint = parse(row[18]);
    this.wokenBy = row[19];
    this.signal = parse(row[20]);
    this.settings = parse(row[21]) as Job['settings'];
  }

  toString(): string {
    return `job ${this.id} of queue ${JSON.stringify(this.queue)}`;
  }

  get enqueuedAt(): Date {
    return new Date(Number(this.#enqueuedAt) * 1000);
  }

  get abortSignal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  get aborted(): boolean {
    return this.#controller?.signal.aborted ?? false;
  }

  abort(reason: string, name = 'AbortError'): void {
    (this.#controller ??= new AbortController()).abort(new DOMException(reason, name));
  }

  giveUp(reason = 'the handler gave up'): never {
    this.#fail({ action: 'give_up', code: 'RQ001' }, reason);
  }

  retryIn(delay: Duration, options: { reason?: string; pauseTenant?: boolean } = {}): never {
    const reason = options.reason ?? 'the handler asked for a retry';

    this.#fail({ action: options.pauseTenant ? 'pause_tenant' : 'nack', code: 'RQ002', delay: interval(delay) }, reason);
  }

  #fail(verdict: Verdict, reason: unknown): never {
    this.failure = { ...verdict, error: storable(String(reason)) };
    throw new Error(String(reason));
  }

  snooze(delay: Duration): void {
    this.snoozeFor = interval(delay);
    this.suspension = undefined;
  }

  suspend({ jobs, signal, timeout, ...rest }: Suspension): void {
    const [unknown] = Object.keys(rest);

    if (unknown !== undefined) throw new TypeError(`unknown option "${unknown}"; there are: jobs, signal, timeout`);
    this.suspension = { jobs, signal, timeout: interval(timeout) };
  }

  async saveCheckpoint(value: unknown): Promise<void> {
    const json = toJson(value);

    if (this.inTransaction) this.heldCheckpoint = json;
    else await this.call('checkpoint', { value: json });
    this.checkpoint = value;
  }

  async outcomes(): Promise<Outcome[]> {
    const fields = "'id', r.job_id::text, 'key', r.key, 'state', r.state, 'result', r.result, 'error', r.error";

    return this.call('outcomes', {}, `json_build_object(${fields})`);
  }

  /** Calls a function that takes the receipt. */
  async call<Value>(name: string, args: Record<string, unknown>, expression = 'NULL'): Promise<Value[]> {
    if (this.connection === undefined) throw new Error(`${this.toString()} is not running`);
    return call(this.connection, name, { ...args, receipt: this.receipt }, expression);
  }
}
