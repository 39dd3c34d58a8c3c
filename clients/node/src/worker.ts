/** Handlers for queues, and running them. */
import { Console } from 'node:console';

import type { ClientConfig } from 'pg';

import type { Handler, Registration, TransactionalHandler } from './attempt.js';
import { Engine } from './engine.js';
import { clientConfig } from './link.js';
import { type Logger, forLog } from './log.js';
import type { Settings } from './server.js';

export interface WorkerOptions {
  /** A URL, or pg's settings.  By default DATABASE_URL, and failing that the PG* variables. */
  database?: string | ClientConfig;
  /** By default all that have handlers. */
  queues?: readonly string[];
  /** How many jobs run at once.  By default 10, and up to 500 while they only wait briefly. */
  concurrency?: number;
  /** How long a dead worker's jobs wait for another, in milliseconds: 30,000. */
  lease?: number;
  /** How long running jobs get to finish when the worker stops, in milliseconds: 25,000. */
  grace?: number;
  /** By default lines go to standard error. */
  logger?: Logger;
}

const OPTIONS = ['database', 'queues', 'concurrency', 'lease', 'grace', 'logger'];
const DAY = 86_400_000;
const STANDARD_ERROR = new Console(process.stderr);

function inRange(name: string, value: number, least: number, most: number, unit = ''): number {
  if (typeof value !== 'number' || !(value >= least && value <= most) || (unit === '' && !Number.isInteger(value)))
    throw new RangeError(`${name} must be a ${unit ? '' : 'whole '}number from ${least} to ${most}${unit}, not ${value}`);
  return value;
}

function given(options: WorkerOptions): WorkerOptions {
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));

  if (unknown !== undefined) throw new TypeError(`unknown option "${unknown}"; there are: ${OPTIONS.join(', ')}`);
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value != null));
}

export class Worker {
  readonly #options: WorkerOptions;
  readonly #handlers = new Map<string, Registration>();
  #run: { engine: Engine; ended: Promise<void> } | undefined;

  constructor(options: WorkerOptions = {}) {
    this.#options = given(options);
  }

  /** Registers the function that runs a queue's jobs. */
  handler<Payload>(queue: string, handler: Handler<Payload>): this;
  handler<Payload>(queue: string, options: { transactional: true }, handler: TransactionalHandler<Payload>): this;
  handler(queue: string, ...rest: [Handler] | [{ transactional: boolean }, TransactionalHandler]): this {
    const [{ transactional, ...others }, handler] = rest.length === 1 ? [{ transactional: false }, rest[0]] : rest;

    if (typeof queue !== 'string' || typeof handler !== 'function' || Object.keys(others).length > 0)
      throw new TypeError('use handler(queue, function) or handler(queue, { transactional: true }, function)');
    if (this.#handlers.has(queue)) throw new Error(`queue "${queue}" has a handler already`);
    if (this.#run !== undefined) throw new Error('register handlers before the worker runs');
    this.#handlers.set(queue, { transactional, handler } as Registration);
    return this;
  }

  /**
   * Runs jobs until stop is called.  These options override the constructor's.  Rejects
   * if a queue or a right is missing at the start; a server that is down is waited for.
   */
  async run(options: WorkerOptions = {}): Promise<void> {
    if (this.#run !== undefined) throw new Error('the worker is running already');

    const engine = new Engine(...this.resolve(options));

    this.#run = { engine, ended: engine.run().finally(() => (this.#run = undefined)) };
    return this.#run.ended;
  }

  /** Takes no more jobs, lets running ones finish within the grace, and releases the rest uncharged. */
  async stop({ grace }: { grace?: number } = {}): Promise<void> {
    this.#run?.engine.stop(grace === undefined ? undefined : inRange('grace', grace, 0, DAY, ' ms'));
    await Promise.allSettled([this.#run?.ended]);
  }

  /** @internal The settings of a run, and its handlers. */
  resolve(overrides: WorkerOptions): [Settings, ReadonlyMap<string, Registration>] {
    const options = { ...this.#options, ...given(overrides) };
    const { concurrency, lease = 30_000, grace = 25_000, logger = STANDARD_ERROR } = options;
    const queues = [...new Set(options.queues ?? this.#handlers.keys())];
    const stray = queues.find((queue) => !this.#handlers.has(queue));

    if (stray !== undefined)
      throw new Error(`queue "${stray}" has no handler; these have: ${[...this.#handlers.keys()].join(', ')}`);
    if (queues.length === 0) throw new Error('the worker has no queue; call worker.handler(queue, function)');

    const settings = {
      config: clientConfig(options.database ?? process.env.DATABASE_URL?.trim()),
      queues,
      concurrency: concurrency === undefined ? undefined : inRange('concurrency', concurrency, 1, 100_000),
      lease: inRange('lease', lease, 100, DAY, ' ms'),
      grace: inRange('grace', grace, 0, DAY, ' ms'),
      log: {
        info: (message: string) => logger.info(`retry-queue: ${forLog(message)}`),
        warn: (message: string) => logger.warn(`retry-queue: ${forLog(message)}`),
        error: (message: string) => logger.error(`retry-queue: ${forLog(message)}`),
      },
    };

    return [settings, this.#handlers];
  }
}
