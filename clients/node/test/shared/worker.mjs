// The worker of test/clients/behaviours.py.  Each job's payload lists the steps that its handler takes.
import { once } from 'node:events';
import { existsSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { context, trace } from '@opentelemetry/api';
import { Worker } from 'retry-queue';

import './tracing.mjs';

function report(event, job, more) {
  // process.stdout would keep lines back while the pipe is full, and a frozen worker with them.
  writeSync(1, `${JSON.stringify({ event, id: job.id, ...more })}\n`);
}

function circular() {
  const value = {};

  value.self = value;
  return value;
}

function raise(message) {
  throw new Error(message);
}

const ODD_RESULTS = { not_json: circular, nul: () => 'a\0b', huge: () => 'x'.repeat(17 << 20) };
const ODD_MESSAGES = { nul: 'a\0b', surrogate: 'a\ud800b', huge: 'x'.repeat(1 << 20) };

// What one of these gives is the job's result.
const RETURNING = {
  return: (job, value) => value,
  echo: (job) => job.payload,
  return_odd: (job, kind) => ODD_RESULTS[kind](),
  outcomes: async (job) => (await job.outcomes()).map((outcome) => outcome.result),
};

const STEPS = {
  raise: (job, message) => raise(message),
  raise_odd: (job, kind) => raise(ODD_MESSAGES[kind]),
  sql: (job, text, client) => client.query(text),
  try_sql: (job, text, client) => client.query(text).catch(() => {}),
  async gate(job, path) {
    while (!existsSync(path)) await sleep(10);
  },
  block(job, path) {
    while (!existsSync(path)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  },
  async await_abort(job) {
    if (!job.abortSignal.aborted) await once(job.abortSignal, 'abort');
    report('aborted', job);
    job.abortSignal.throwIfAborted();
  },
  give_up: (job, reason) => job.giveUp(reason),
  retry_in: (job, seconds) => job.retryIn(seconds * 1000),
  snooze: (job, seconds) => job.snooze(seconds * 1000),
  suspend: (job, until) => job.suspend({ ...until, timeout: until.timeout && until.timeout * 1000 }),
  checkpoint: (job, value) => job.saveCheckpoint(value),
  sleep: (job, seconds) => sleep(seconds * 1000),
  mark: (job) => report('mark', job),
};

let running = 0;

async function handle(job, client) {
  const again = job.attempt > 1 || job.wokenBy !== null;
  const span = trace.getSpanContext(context.active());

  report('start', job, {
    queue: job.queue,
    attempt: job.attempt,
    payload_json: job.payloadJson,
    headers: job.headers,
    checkpoint: job.checkpoint,
    woken_by: job.wokenBy,
    signal: job.signal,
    settings: job.settings,
    running: ++running,
    trace_id: span && trace.isSpanContextValid(span) ? span.traceId : null,
  });
  try {
    for (const [name, argument] of (again ? job.payload?.later : undefined) ?? job.payload?.steps ?? []) {
      if (name in RETURNING) return RETURNING[name](job, argument);
      await STEPS[name](job, argument, client);
    }
  } finally {
    running--;
  }
}

export default new Worker()
  .handler('a', handle)
  .handler('b', handle)
  .handler('tx', { transactional: true }, handle);
