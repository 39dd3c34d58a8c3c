// What is particular to Node, against the server of test/suites/node.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test, { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import pg from 'pg';
import { Worker, cancelByKey, enqueue, enqueueBatch, waitJob } from 'retry-queue';
import { runDue } from 'retry-queue/testing';

const PATIENCE = 60_000;
const WAITING = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Extension' AND application_name = 'retry-queue'";
const UNSHOWN = 'the handler threw something that cannot be shown';
const pool = new pg.Pool();
let queues = 0;

after(() => pool.end());

async function rows(text, ...values) {
  return (await pool.query({ text, values, rowMode: 'array' })).rows;
}

async function eventually(condition) {
  for (const start = Date.now(); !(await condition()); await sleep(10))
    assert.ok(Date.now() - start < PATIENCE, `gave up waiting for ${condition}`);
}

// The name needs quoting wherever it goes.
async function makeQueue(maxAttempts = 3) {
  const name = `q${++queues} "o'\\{,}$1?`;

  await rows("SELECT retry_queue.create_queue($1, max_attempts => $2, backoff => 'fixed(1h)')", name, maxAttempts);
  return name;
}

async function states(queue) {
  const query = "SELECT state || ' ' || attempts, count(*)::int FROM retry_queue.jobs WHERE queue = $1 GROUP BY 1";

  return Object.fromEntries(await rows(query, queue));
}

function makeWorker(options) {
  const lines = [];
  const note = (line) => lines.push(line);

  return Object.assign(new Worker({ logger: { info() {}, warn: note, error: note }, ...options }), { lines });
}

function start(t, worker) {
  const running = worker.run();

  t.after(() => Promise.all([worker.stop({ grace: 0 }), running]));
  return worker;
}

const ended = (id) => waitJob(pool, id, { timeout: PATIENCE });

test('ids stay whole, whatever type parsers the connection has', async () => {
  const queue = await makeQueue();
  const client = new pg.Client();

  await client.connect();
  client.setTypeParser(pg.types.builtins.INT8, Number);
  client.setTypeParser(pg.types.builtins.JSON, String);
  await client.query("SELECT setval('retry_queue.job_id', 9007199254740993, false)");
  assert.equal(await enqueue(client, queue, [], { key: 'k' }), '9007199254740993');
  assert.deepEqual(await cancelByKey(client, queue, 'k'), [{ id: '9007199254740993', outcome: 'cancelled' }]);
  await client.end();
});

test('a mistake in a call is named, and adds no job', async () => {
  const queue = await makeQueue();

  for (const [payload, options, message] of [
    [{}, { unique_key: 'k' }, /unknown option "unique_key".*uniqueKey/],
    [{}, { delay: '5000' }, /no unit/],
    [{}, { delay: NaN }, /interval/],
    [{}, { headers: ['x'] }, /headers must be an object/],
    [() => 1, {}, /no JSON form/],
  ])
    await assert.rejects(enqueue(pool, queue, payload, options), message);
  assert.deepEqual(await states(queue), {});

  const worker = () => new Worker().handler(queue, () => {});

  assert.throws(() => new Worker({ concurency: 1 }), /unknown option "concurency"/);
  assert.throws(() => worker().handler(queue, () => {}), /has a handler already/);
  assert.throws(() => worker().handler('b', { transaction: true }, () => {}), /transactional: true/);
  await assert.rejects(worker().run({ lease: 30 }), /lease must be .* ms, not 30/);
  await assert.rejects(worker().run({ concurrency: 1.5 }), /whole number/);
  await assert.rejects(runDue(worker(), pool), /in a transaction/);
});

test('a worker can run again after it has stopped, and be stopped before it has connected', async (t) => {
  const queue = await makeQueue();
  const worker = makeWorker().handler(queue, (job) => job.payload + 1);

  await Promise.all([worker.run(), worker.stop()]);
  start(t, worker);
  await eventually(async () => (await rows(WAITING)).length > 0);
  assert.deepEqual(await ended(await enqueue(pool, queue, 1)), { state: 'done', result: 2, error: null });
  assert.deepEqual(worker.lines, []);
});

test('whatever is thrown is a failure, and only a database error has a code', async (t) => {
  const queue = await makeQueue(1);
  const cause = await pool.query('SELECT 1 / 0').catch((error) => error);
  const cases = [
    [undefined, 'undefined', 'RQ006'],
    ['text\nretry-queue: forged', 'text\nretry-queue: forged', 'RQ006'],
    [Object.create(null), '[Object: null prototype] {}', 'RQ006'],
    [Object.assign(new Error('pipe'), { code: 'EPIPE' }), 'Error: pipe', 'RQ006'],
    [Object.defineProperty(new Error(), 'cause', { get: assert.fail }), UNSHOWN, 'RQ006'],
    [new Error('wrapped', { cause }), 'Error: wrapped', '22012'],
  ];
  const worker = start(t, makeWorker().handler(queue, (job) => Promise.reject(cases[job.payload][0])));

  for (const [n, [, message, code]] of cases.entries()) {
    const id = await enqueue(pool, queue, n);

    await ended(id);
    assert.deepEqual(await rows('SELECT message, sqlstate FROM retry_queue.job_events WHERE job_id = $1', id), [
      [message, code],
    ]);
  }
  assert.equal(worker.lines.join('\n').match(/^retry-queue: /gm).length, cases.length);
});

test('a catch does not undo giveUp, and a delay that the server refuses fails only its job', async (t) => {
  const queue = await makeQueue();
  const steps = [
    (job) => assert.throws(() => job.giveUp('never')),
    (job) => job.snooze('soon'),
    (job) => job.suspend({ jobs: [job.id] }),
    () => 'fine',
  ];

  await enqueueBatch(pool, queue, [0, 1, 2, 3]);
  start(t, makeWorker().handler(queue, (job) => steps[job.payload](job)));
  await eventually(async () => Object.keys(await states(queue)).every((state) => !/ready|running/.test(state)));
  assert.deepEqual(await states(queue), { 'dead 1': 1, 'retrying 1': 2, 'done 1': 1 });
});

test('a transactional handler that ends its own transaction has failed', async (t) => {
  const queue = await makeQueue(1);

  start(t, makeWorker().handler(queue, { transactional: true }, (job, client) => client.query('ROLLBACK')));
  assert.match((await ended(await enqueue(pool, queue))).error, /leave COMMIT and ROLLBACK to the worker/);
});

test('the event loop turns between handlers that block it', async (t) => {
  const queue = await makeQueue();
  let inARow = 0;
  let most = 0;

  await enqueueBatch(pool, queue, Array(6).fill(0));
  start(t, makeWorker().handler(queue, () => {
    most = Math.max(most, ++inARow);
    setImmediate(() => (inARow = 0));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60);
  }));
  await eventually(async () => (await states(queue))['done 1'] === 6);
  assert.ok(most <= 2, `${most} ran in one turn`);
});

test('quick jobs are received in batches, each job once', async (t) => {
  const queue = await makeQueue();
  const seen = [];
  const ids = await enqueueBatch(pool, queue, Array(5000).fill(0));

  start(t, makeWorker({ concurrency: 2 }).handler(queue, (job) => void seen.push(job.id)));
  await eventually(async () => (await states(queue))['done 1'] === ids.length);
  assert.deepEqual(seen.sort(), ids.sort());

  const [[largest]] = await rows(
    'SELECT count(*)::int FROM retry_queue.jobs WHERE queue = $1 GROUP BY started_at ORDER BY 1 DESC LIMIT 1', queue);

  assert.ok(largest > 20, `the largest batch had ${largest} jobs`);
});

test('the command takes a CommonJS module, and says what is wrong with another', () => {
  const directory = mkdtempSync(join(tmpdir(), 'modules'));
  const library = JSON.stringify(join(import.meta.dirname, '../dist/index.js'));
  const run = (...args) =>
    spawnSync(process.execPath, [join(import.meta.dirname, '../dist/cli.js'), ...args], { cwd: directory });

  writeFileSync(join(directory, 'old.cjs'), `exports.w = new (require(${library}).Worker)().handler('absent', () => {})`);
  writeFileSync(join(directory, 'none.mjs'), 'export default 1');
  for (const [args, status, message] of [
    [['old.cjs'], 1, /queue "absent" does not exist/],
    [['none'], 1, /must export one Worker/],
    [['missing.mjs'], 1, /there is no module/],
    [['old.cjs', '--lease', '30s'], 2, /--lease takes a number with no unit/],
    [[], 2, /Usage/],
  ]) {
    const result = run(...args);

    assert.match(String(result.stderr), message);
    assert.equal(result.status, status);
  }
});

test('what a handler returns after it was told to stop does not count', async (t) => {
  const queue = await makeQueue();
  const locker = await pool.connect();
  let run;

  // While its row is locked the lease stays good in the server, but the worker cannot tell.
  t.after(() => locker.release(true));
  await enqueue(pool, queue);
  start(t, makeWorker({ lease: 3000 }).handler(queue, async (job) => {
    await pool.query("SELECT retry_queue.extend_lease($1, '1h')", [job.receipt]);
    await locker.query('BEGIN');
    await locker.query('SELECT retry_queue.abort_job($1)', [job.id]);
    await eventually(() => job.abortSignal.aborted);
    await locker.query('ROLLBACK');
    run = job;
    return 'stopped half-way';
  }));
  await eventually(async () => run && !(await states(queue))['running 1']);
  assert.deepEqual(await states(queue), { 'retrying 1': 1 });
});

test('what a transactional handler sets does not reach the next job', async (t) => {
  const queue = await makeQueue(1);
  const ids = await enqueueBatch(pool, queue, [1, 2]);

  start(t, makeWorker({ concurrency: 1 }).handler(queue, { transactional: true }, async (job, client) => {
    const [seen] = (await client.query("SELECT pg_backend_pid() AS pid, current_setting('TimeZone') AS zone")).rows;

    await client.query("SET TimeZone = 'Asia/Tokyo'; CREATE TEMP TABLE scratch ()");
    return seen;
  }));
  assert.deepEqual(await ended(ids[1]), await ended(ids[0]));
});

test("runDue throws a handler's exception, but not its giveUp", async (t) => {
  const queue = await makeQueue();
  const client = await pool.connect();
  const worker = makeWorker().handler(queue, (job) => (job.payload ? assert.fail('mine') : job.giveUp()));

  t.after(() => client.release(true));
  await client.query('BEGIN');
  await enqueueBatch(client, queue, [0, 1, 1]);
  await assert.rejects(runDue(worker, client), { name: 'AssertionError', message: 'mine' });
  assert.equal(await runDue(worker, client, { throwErrors: false }), 1);
});

test("runDue gives a transactional handler its job's settings, and the test its own back", async (t) => {
  const queue = await makeQueue();
  const client = await pool.connect();
  const who = async () => (await client.query("SELECT current_setting('app.who') AS who")).rows[0].who;
  const seen = [];
  const worker = makeWorker().handler(queue, { transactional: true }, async () => void seen.push(await who()));

  t.after(() => client.release(true));
  await client.query("BEGIN; SET LOCAL app.who = 'producer'");
  await client.query("SELECT retry_queue.alter_queue($1, carry_settings => '{app.who}')", [queue]);
  await enqueue(client, queue);
  await client.query("SET LOCAL app.who = 'test'");
  await runDue(worker, client);
  assert.deepEqual([...seen, await who()], ['producer', 'test']);
});
