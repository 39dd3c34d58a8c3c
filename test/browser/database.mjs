/**
 * A database for one file of tests, and ways to put jobs into each state.
 *
 * Every name, key, message and payload holds HOSTILE, and every job's id is above 2^53.
 * Most queues have no handler, so that their jobs stay as a test leaves them.
 */
import { setTimeout } from 'node:timers/promises';
import pg from 'pg';

export const HOSTILE = `<img src=x onerror=alert(1)>'"&\\%_#?\u202e☃`;
export const BIG = '9007199254740993';
export const PAYLOAD = `{"n": ${BIG}, ${JSON.stringify(HOSTILE)}: ${JSON.stringify(HOSTILE)}}`;
export const PASSWORD = ` pass${HOSTILE}`;
export const PATIENCE = 60000;

export const hostile = (name) => `${name}${HOSTILE}`;

export const DATABASE = hostile(`d${process.pid}`);
export const OWNER = hostile(`owner${process.pid}`);
export const READER = hostile(`reader${process.pid}`);

const { escapeIdentifier: identifier, escapeLiteral: literal } = pg;

/** Connected as a superuser, and as OWNER. */
export const admin = new pg.Client({ database: DATABASE });
const owner = new pg.Client({ database: DATABASE, options: '-c search_path=public,retry_queue' });

export async function createDatabase() {
  const first = new pg.Client();

  await first.connect();
  await first.query(`CREATE DATABASE ${identifier(DATABASE)}`);
  for (const role of [OWNER, READER]) {
    await first.query(`CREATE ROLE ${identifier(role)} LOGIN PASSWORD ${literal(PASSWORD)}`);
  }
  await first.end();

  await admin.connect();
  await admin.query(`
    CREATE EXTENSION retry_queue;
    SELECT setval('retry_queue.job_id', ${BIG});
    GRANT EXECUTE ON FUNCTION retry_queue.create_queue, retry_queue.create_topic TO ${identifier(OWNER)};
    CREATE FUNCTION hang(payload jsonb) RETURNS void LANGUAGE sql AS 'SELECT pg_sleep(120)'`);
  await owner.connect();
  await owner.query(`SET ROLE ${identifier(OWNER)}`);
}

export async function disconnect() {
  await Promise.all([admin.end(), owner.end()]);
}

export async function sql(text, ...values) {
  return (await owner.query(text, values)).rows;
}

/** The first column of the first row. */
export async function value(text, ...values) {
  return Object.values((await sql(text, ...values))[0] ?? {})[0];
}

/** Waits until a query returns true. */
export async function until(text, ...values) {
  for (
    const deadline = Date.now() + PATIENCE;
    !(await value(text, ...values));
    await setTimeout(25)
  ) {
    if (Date.now() > deadline) throw new Error(`never true: ${text}`);
  }
}

/** Makes a queue that READER may read, and returns its name.  A failed job waits an hour. */
export async function makeQueue(name, options = '') {
  const queue = hostile(name);

  await sql(
    `SELECT create_queue($1, backoff => fixed_backoff('1 hour') ${options && `, ${options}`})`,
    queue,
  );
  await sql(`SELECT grant_queue($1, $2, 'read')`, queue, READER);
  return queue;
}

const AFTER_RECEIVING = {
  running: 'SELECT $1::text[], $2::text',
  done: `SELECT ack(r, jsonb_build_object('status', 200, 'duration_ms', 12, 'said', $2::text)) FROM unnest($1::text[]) r`,
  retrying: 'SELECT nack(r, $2 || n) FROM unnest($1::text[]) WITH ORDINALITY t (r, n)',
  dead: 'SELECT nack(r, $2 || n, give_up => true) FROM unnest($1::text[]) WITH ORDINALITY t (r, n)',
};

/** Makes jobs in a state, ahead of any that are ready, and returns their ids. */
export async function makeJobs(
  queue,
  state,
  count = 1,
  { payload = PAYLOAD, key = hostile('key'), tenant = null, error = hostile('error') } = {},
) {
  const attempted = state in AFTER_RECEIVING;
  const ids = await value(
    `SELECT enqueue_batch($1, array_fill($2::jsonb, ARRAY[$3::int]), keys => array_fill($4::text, ARRAY[$3]),
                          tenants => array_fill($5::text, ARRAY[$3]), delay => $6, priority => $7)`,
    queue,
    payload,
    count,
    key,
    tenant,
    state === 'scheduled' ? '1 day' : null,
    attempted ? 9 : null,
  );

  if (attempted) {
    const receipts = await value(
      `SELECT array_agg(receipt) FROM receive($1, $2, '1 hour', consumer => $3)`,
      queue,
      count,
      hostile('host'),
    );

    await sql(AFTER_RECEIVING[state], receipts, `${error} `);
  }
  if (state === 'paused')
    await sql('SELECT pause_job(unnest($1::bigint[]), $2)', ids, hostile('reason'));
  if (state === 'cancelled')
    await sql('SELECT cancel(unnest($1::bigint[]), $2)', ids, hostile('reason'));
  return ids;
}

export async function makeJob(queue, state, options) {
  return (await makeJobs(queue, state, 1, options))[0];
}

export function stateOf(id) {
  return value('SELECT state FROM jobs WHERE id = $1', id);
}

/** The number of a queue's jobs in each state. */
export function census(queue) {
  return value(
    `SELECT coalesce(json_object_agg(state, n), '{}')
       FROM (SELECT state, count(*) AS n FROM jobs WHERE queue = $1 GROUP BY state) s`,
    queue,
  );
}

/** Does to an endpoint what the relay does when it is answered with 410. */
export function disableEndpoint(queue, tenant) {
  return sql(
    `SELECT relay_note_failure($1, $2, version, 'HT410') FROM relay_endpoint($1, $2)`,
    queue,
    tenant,
  );
}
