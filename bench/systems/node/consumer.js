// Usage: node consumer.js PACKAGE DATABASE BACKLOG
//
// Installs the peer's schema and prints "ready".  Starts its workers on a line
// of input, prints "done" once BACKLOG jobs have run, and stops at end of input.
'use strict';

const readline = require('node:readline');
const { Pool } = require('pg');

const [peerName, database, backlogText] = process.argv.slice(2);
const backlog = Number(backlogText);
const handlerPool = new Pool({ database, max: 24 });

let handled = 0;
function count(jobs) {
  handled += jobs;
  if (handled === backlog) console.log('done');
}

async function graphileWorker() {
  const { Logger, run, runMigrations } = require('graphile-worker');
  const options = {
    connectionString: `postgres:///${database}`,
    logger: new Logger(() => (level, message) => {
      if (level === 'error') console.error(message);
    }),
  };
  // Batching raises throughput and adds latency, so it is on only for a backlog.
  const batching = { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  const handle = async (payload) => {
    await handlerPool.query({ name: 'handle', text: 'SELECT handle($1)', values: [payload] });
    count(1);
  };
  let runner;

  await runMigrations(options);
  return {
    async start() {
      runner = await run({
        ...options,
        taskList: { handle },
        preset: { worker: { concurrentJobs: 24, maxPoolSize: 25, ...(backlog ? batching : {}) } },
      });
    },
    stop: () => runner?.stop(),
  };
}

async function pgBoss() {
  const { PgBoss } = require('pg-boss');
  const boss = new PgBoss({ database });
  const options = {
    batchSize: 1000,
    localConcurrency: 2,
    burstWhenBatchFull: true,
    pollingIntervalSeconds: 0.5,
  };
  const handle = async (jobs) => {
    await handlerPool.query('SELECT count(handle(p)) FROM jsonb_array_elements($1) p', [
      JSON.stringify(jobs.map((job) => job.data)),
    ]);
    count(jobs.length);
  };

  await boss.start();
  await boss.createQueue('q0');
  return { start: () => boss.work('q0', options, handle), stop: () => boss.stop() };
}

async function main() {
  const peer = await { 'graphile-worker': graphileWorker, 'pg-boss': pgBoss }[peerName]();

  console.log('ready');
  for await (const line of readline.createInterface({ input: process.stdin })) {
    if (line === 'go') await peer.start();
  }
  await peer.stop();
  await handlerPool.end();
}

main();
