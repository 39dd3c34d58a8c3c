// Usage: node library.mjs PACKAGE JOB SETTINGS
//
// Runs one handler under a library's worker, with SETTINGS as JSON.  JOB is "empty", "1 ms" or
// "timed".  Prints "ready" once the library's schema exists, and starts on a line of input.  Then
// prints how many jobs have run, at each 500.  At end of input it stops, and prints its totals.
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

// The peers are found by NODE_PATH, which import does not read.
const require = createRequire(import.meta.url);
const [name, kind, settingsJson] = process.argv.slice(2);
const settings = JSON.parse(settingsJson);
const totals = { jobs: 0, sum: 0, waits: [] };

async function handle({ n, sent }) {
  if (kind === 'timed') totals.waits.push(Number(process.hrtime.bigint()) / 1e6 - sent);
  if (kind === '1 ms') await sleep(1);
  totals.sum += n;
  if (++totals.jobs % 500 === 0) console.log(totals.jobs);
}

async function retryQueue() {
  const { Worker } = await import('../../../clients/node/dist/index.js');
  const logger = { ...console, info() {} };
  const worker = new Worker({ ...settings, logger }).handler('q0', (job) => handle(job.payload));

  return { start: () => void worker.run(), stop: () => worker.stop() };
}

async function graphileWorker() {
  const { Logger, run, runMigrations } = require('graphile-worker');
  const options = {
    connectionString: `postgres:///${process.env.PGDATABASE}`,
    logger: new Logger(() => (level, message) => level === 'error' && console.error(message)),
  };
  let runner;

  await runMigrations(options);
  return {
    async start() {
      runner = await run({ ...options, taskList: { handle }, preset: { worker: settings } });
    },
    stop: () => runner.stop(),
  };
}

async function pgBoss() {
  const { PgBoss } = require('pg-boss');
  const boss = new PgBoss({ database: process.env.PGDATABASE });
  const handleBatch = (jobs) => Promise.all(jobs.map((job) => handle(job.data))).then(() => {});

  await boss.start();
  await boss.createQueue('q0');
  return { start: () => boss.work('q0', settings, handleBatch), stop: () => boss.stop() };
}

const library = await { 'retry-queue': retryQueue, 'graphile-worker': graphileWorker, 'pg-boss': pgBoss }[name]();

console.log('ready');
for await (const line of createInterface({ input: process.stdin })) if (line === 'go') await library.start();
await library.stop();
console.log(JSON.stringify(totals));
