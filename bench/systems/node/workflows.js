// Usage: node workflows.js DATABASE WORKFLOWS STEPS
//
// Installs the schema of DBOS and prints "ready".  On a line of input it runs the
// workflows, whose steps each call the handler in a transaction, and ends.
'use strict';

const { once } = require('node:events');
const { DBOS } = require('@dbos-inc/dbos-sdk');
const { PostgresDataSource } = require('@dbos-inc/postgres-datasource');

const AT_ONCE = 64;

const database = process.argv[2];
const [workflows, steps] = process.argv.slice(3).map(Number);
const { PGHOST: host, PGUSER: user } = process.env;

const connection = { host, user, database, max: 20, onnotice: () => {} };
const source = new PostgresDataSource('app', connection);

const step = source.registerTransaction(
  async (n) => {
    await source.client`SELECT handle(jsonb_build_object('n', ${n}::bigint))`;
  },
  { name: 'step' },
);

const workflow = DBOS.registerWorkflow(
  async (number) => {
    for (let i = 0; i < steps; i++) await step(number * steps + i);
  },
  { name: 'workflow' },
);

async function main() {
  await PostgresDataSource.initializeDBOSSchema(connection);
  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: `postgresql://${user}@${encodeURIComponent(host)}/${database}`,
    systemDatabasePoolSize: 20,
    logLevel: 'error',
    runAdminServer: false,
  });
  await DBOS.launch();

  console.log('ready');
  await once(process.stdin, 'data');
  process.stdin.destroy();

  let next = 0;
  const runInTurn = async () => {
    while (next < workflows) await workflow(next++);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, runInTurn));
  await DBOS.shutdown();
}

main();
