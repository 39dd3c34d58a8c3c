// The producer of test/clients/behaviours.py.  It makes the call on each line of its input, and prints the answer.
import { createInterface } from 'node:readline';

import { ROOT_CONTEXT, context, propagation } from '@opentelemetry/api';
import pg from 'pg';
import * as library from 'retry-queue';
import { runDue } from 'retry-queue/testing';

import worker from './worker.mjs';

const client = new pg.Client();
let active = ROOT_CONTEXT;

function convert(name, value) {
  if (name === 'delay' || name === 'timeout') return value * 1000;
  return name.endsWith('_at') ? new Date(value) : value;
}

function native(options) {
  return Object.fromEntries(
    Object.entries(options ?? {}).map(([name, value]) => [
      name.replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
      convert(name, value),
    ]),
  );
}

const CALLS = {
  sql: (text) => client.query(text).then(() => null),
  enqueue: (queue, payload, options) => library.enqueue(client, queue, payload, native(options)),
  enqueue_batch: (queue, payloads, options) => library.enqueueBatch(client, queue, payloads, native(options)),
  async publish(topic, payload, options) {
    const { messageId, jobs } = await library.publish(client, topic, payload, native(options));

    return { message_id: messageId, jobs };
  },
  signal: (...args) => library.signal(client, ...args),
  cancel: (id) => library.cancel(client, id),
  wait_job: (id, seconds) => library.waitJob(client, id, { timeout: seconds * 1000 }),
  trace(traceparent) {
    active = propagation.extract(ROOT_CONTEXT, { traceparent });
    return null;
  },
  run_due: () => runDue(worker, client, { throwErrors: false }),
};

await client.connect();
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);

  try {
    console.log(JSON.stringify({ value: await context.with(active, () => CALLS[name](...args)) }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.code ?? error.message }));
  }
}
await client.end();
