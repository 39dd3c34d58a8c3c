/** The overview, and the screens of queues, schedules, topics, workers, activity and endpoints. */
import assert from 'node:assert/strict';

import {
  BIG,
  HOSTILE,
  OWNER,
  PAYLOAD,
  census,
  disableEndpoint,
  hostile,
  makeJob,
  makeJobs,
  makeQueue,
  sql,
  stateOf,
  until,
  value,
} from './database.mjs';
import { scenario, setUp } from './harness.mjs';

setUp();

scenario('each screen says so when there is nothing to show', async (visit) => {
  for (const [path, text, query] of [
    ['', 'No queue that this role may read'],
    ['queues', 'No queue that this role may read'],
    ['queue', 'No such queue', { name: HOSTILE }],
    ['jobs', 'There are no jobs'],
    ['job', 'No such job', { id: '1' }],
    ['job', 'No such job', { id: '9223372036854775808' }],
    ['errors', 'No failure in the last 24 hours'],
    ['schedules', 'No schedules'],
    ['topics', 'No topics'],
    ['endpoints', 'No endpoints'],
    ['endpoint', 'No such endpoint', { queue: HOSTILE, tenant: HOSTILE }],
    ['workers', 'No job is running'],
    ['activity', 'Nothing is recorded yet'],
    ['constructor', 'The console has no such screen'],
  ]) {
    // A screen asks for all of its parts at once, and those of a missing queue are refused.
    visit.tolerated = query ? [400] : visit.tolerated;
    await visit.open(path, query);
    await visit.sees(text);
  }
});

scenario('the overview names a failing queue, and puts it first', async (visit) => {
  const calm = await makeQueue('a calm one');

  await makeJobs(calm, 'ready', 3);
  await visit.open('');
  await visit.sees('All is well');

  const failing = await makeQueue('z failing');

  await makeJobs(failing, 'retrying', 200);
  await visit.page.reload();
  await visit.sees('Jobs are failing');
  await visit.sees(hostile('error'), visit.card('Failing now'));
  await visit.sees('200', visit.page.getByRole('link', { name: /^Retrying/ }));
  assert.deepEqual(
    await visit.card('Queues, by need of attention').locator('.name').allTextContents(),
    [failing, calm],
  );

  await visit.follow('See why');
  assert.equal(await visit.page.locator('h1').textContent(), failing);
  await visit.sees(hostile('error'), visit.page.getByRole('region', { name: 'Explanation' }));
});

scenario('queues are searched, sorted and paged', async (visit) => {
  await sql(`SELECT create_queue(format('Listed %s', n)) FROM generate_series(10, 69) n`);
  await makeJobs('Listed 42', 'ready', 2);

  const names = () => visit.main.locator('.name').allTextContents();

  await visit.open('queues');
  await visit.search({ 'Name contains': ' LISTED ' });
  await visit.follow('Ready');
  assert.equal((await names())[0], 'Listed 42');
  await visit.follow('Queue');
  await visit.follow('Next');
  await visit.sees('51–60 of 60');
  assert.equal((await names())[0], 'Listed 60');
});

scenario(
  'a queue is paused, resumed, given limits and a job, and activity tells who did it',
  async (visit) => {
    const name = await makeQueue('steered', 'max_concurrency => 5, rate_limit => 7');

    await visit.open('queue', { name });
    await visit.press('Pause');
    await visit.fill({ 'For how long': '30' }, visit.dialog);
    await visit.press('Pause', visit.dialog);
    await visit.sees('needs a unit', visit.dialog);
    await visit.confirm('Pause', { 'For how long': '2 hours', Reason: hostile('why') });
    assert.equal(
      await value(
        `SELECT paused_until - now() BETWEEN '119 min' AND '2 hours' FROM queues WHERE name = $1`,
        name,
      ),
      true,
    );
    await visit.sees(hostile('why'), visit.page.getByRole('region', { name: 'Explanation' }));
    await visit.press('Resume queue');
    await until('SELECT NOT paused FROM queues WHERE name = $1', name);

    await visit.press('Change limits');
    await visit.dialog.waitFor();
    await sql('SELECT alter_queue($1, max_attempts => 3)', name);
    await visit.confirm('Save', { 'Jobs at once': '', 'Largest backlog': BIG, Timeout: '90 s' });
    assert.deepEqual(
      await sql(
        'SELECT max_concurrency, max_backlog, rate_limit, timeout::text, max_attempts FROM queues WHERE name = $1',
        name,
      ),
      [
        {
          max_concurrency: null,
          max_backlog: BIG,
          rate_limit: 7,
          timeout: '00:01:30',
          max_attempts: 3,
        },
      ],
    );
    await visit.sees(BIG, visit.card('Options'));
    await visit.sees('1 min 30 s', visit.card('Options'));

    await visit.press('Enqueue');
    await visit.confirm('Enqueue', { Payload: PAYLOAD, Key: hostile('key'), Delay: '1 h' });
    assert.equal(
      await value(
        `SELECT payload = $2 AND key = $3 AND state = 'scheduled' FROM jobs WHERE queue = $1`,
        name,
        PAYLOAD,
        hostile('key'),
      ),
      true,
    );

    await visit.follow('All activity');
    await visit.search({ Role: OWNER });
    await visit.sees(OWNER, visit.row(`max_backlognone→${BIG}`));
    await visit.sees(hostile('why'), visit.row('Queue paused'));
  },
);

scenario('activity is paged without losing a change', async (visit) => {
  const queue = await makeQueue('busy');

  await sql('SELECT alter_queue($1, rate_limit => n) FROM generate_series(1, 60) n', queue);
  await visit.open('activity', { queue });

  const limits = await visit.main.locator('ins').allTextContents();

  await visit.follow('Older');
  limits.push(...(await visit.main.locator('ins').allTextContents()));
  assert.deepEqual(
    limits.map(Number).reverse(),
    Array.from({ length: 60 }, (_, i) => i + 1),
  );
});

scenario('tenants are paused, resumed and given limits, and a breaker is closed', async (visit) => {
  const name = await makeQueue(
    'shared',
    `breaker_failures => 2, breaker_wait => fixed_backoff('1 hour')`,
  );
  const [sick, well] = [hostile('sick'), hostile('well')];
  const heldBy = (tenant) =>
    value('SELECT held_by FROM tenant_stats WHERE queue = $1 AND tenant = $2', name, tenant);

  await makeJobs(name, 'retrying', 2, { tenant: sick });
  await makeJobs(name, 'ready', 4, { tenant: well });
  await visit.open('activity', { queue: name, show: 'events' });
  await visit.sees(sick, visit.row('Breaker opened'));

  await visit.open('queue', { name });

  const row = (tenant) => visit.row(tenant, visit.card('Tenants'));

  await visit.sees('Breaker open', row(sick));
  await visit.press('Close breaker', row(sick));
  await visit.button('Pause', row(sick)).waitFor();
  assert.notEqual(await heldBy(sick), 'breaker');

  await visit.press('Pause', row(well));
  await visit.confirm('Pause');
  assert.equal(await heldBy(well), 'paused');
  await visit.press('Resume', row(well));
  await visit.press('Limits', row(well));
  await visit.confirm('Save', { Weight: '3', 'Largest backlog': BIG });
  await visit.sees(`weight 3, backlog ${BIG}`, row(well));
  assert.equal(await heldBy(well), null);
});

scenario('a large queue counts its tenants only when asked, and says so', async (visit) => {
  const name = await makeQueue('large');

  await makeJobs(name, 'ready', 100001, { tenant: 'quiet', payload: '{}', key: null });
  await sql(`SELECT pause_queue($1, tenant => 'stopped')`, name);
  await visit.open('queue', { name });
  assert.deepEqual(await visit.card('Tenants').locator('.name').allTextContents(), ['stopped']);
  await visit.follow('Count the jobs of every tenant');
  await visit.sees('100,001', visit.row('quiet'));
});

scenario(
  'a schedule shows its ticks in local time, and is run, paused and resumed',
  async (visit) => {
    const queue = await makeQueue('ticking');
    const name = hostile('yearly');

    await sql(`SELECT schedule($1, '0 0 1 7 *', $2, $3)`, name, queue, PAYLOAD);
    await visit.open('schedules');
    await visit.sees(/1 Jul \d{4}, 05:45:00/, visit.row(name));
    await visit.press('Ticks');
    await visit.sees(BIG, visit.dialog);
    assert.equal(await visit.dialog.getByText('05:45:00').count(), 5);
    await visit.page.keyboard.press('Escape');

    await visit.button('Run now').dblclick();
    await visit.sees('Ready', visit.row(name));
    await visit.press('Pause');
    await visit.confirm('Pause');
    assert.equal(await value('SELECT paused FROM schedules WHERE name = $1', name), true);
    await visit.press('Resume');
    await until('SELECT NOT paused FROM schedules WHERE name = $1', name);
    assert.deepEqual(await census(queue), { ready: 1 }, 'a double click runs it once');
  },
);

scenario('a topic lists who subscribes, by name or by pattern', async (visit) => {
  const [exact, wide] = [await makeQueue('exact'), await makeQueue('wide')];
  const topic = hostile('order.');

  await sql(`SELECT create_topic($1), create_topic('orderX'), create_topic('order_')`, topic);
  await sql(
    `SELECT subscribe($1, $3, filter => '$.n > ${BIG}'), subscribe($2, 'order.*', $4), subscribe($2, 'order_')`,
    exact,
    wide,
    topic,
    hostile('eu'),
  );
  await visit.open('topics');

  const row = (name) =>
    visit.main.locator('tbody tr', {
      has: visit.page.locator('strong').getByText(name, { exact: true }),
    });

  assert.deepEqual(await row(topic).getByRole('link').allTextContents(), [exact, wide]);
  await visit.sees(BIG, row(topic));
  await visit.sees(hostile('eu'), row(topic));
  assert.equal(await row('orderX').getByRole('link').count(), 0);
});

scenario('workers shows what runs in a worker or a consumer, and aborts it', async (visit) => {
  const leased = await makeJob(await makeQueue('leased'), 'running');
  const hanging = await makeJob(await makeQueue('hanging', `handler => 'hang'`), 'ready');

  await until(`SELECT state = 'running' FROM jobs WHERE id = $1`, hanging);
  await visit.open('workers');
  await visit.sees(hostile('host'), visit.row(leased));
  await visit.sees(OWNER, visit.row(hanging, visit.card('Background workers')));
  await visit.press('Abort', visit.row(hanging));
  await visit.confirm('Abort attempt', { Reason: hostile('stuck') });
  await until(`SELECT state = 'retrying' FROM jobs WHERE id = $1`, hanging);
  assert.equal(await stateOf(leased), 'running');
});

scenario('an endpoint is added, shows its deliveries, and sends one again', async (visit) => {
  const queue = await makeQueue('hooks');
  const tenant = hostile('customer');
  const stored = async () => (await sql('SELECT * FROM relay_endpoint($1, $2)', queue, tenant))[0];
  const takeSecret = async () => {
    const secret = await visit.dialog.getByLabel('Secret', { exact: true }).inputValue();

    await visit.press('Close', visit.dialog);
    return secret;
  };

  await visit.open('endpoints');
  await visit.press('Add endpoint');
  await visit.confirm('Save', {
    Queue: queue,
    Tenant: tenant,
    URL: 'https://user:hidden@hooks.example/a?b=%3Cimg%3E',
  });

  const first = await takeSecret();

  assert.equal((await stored()).secrets, first);

  await visit.press('Add endpoint');
  await visit.fill(
    { Queue: queue, Tenant: tenant, URL: 'https://elsewhere.example/' },
    visit.dialog,
  );
  await visit.press('Save', visit.dialog);
  await visit.sees('Open it to change its URL', visit.dialog);
  await visit.press('Close', visit.dialog);

  const done = await makeJob(queue, 'done', { tenant });
  const dead = await makeJob(queue, 'dead', { tenant });

  await disableEndpoint(queue, tenant);
  await visit.follow('Disabled');
  await visit.sees('HTTP 410', visit.row(tenant));
  await visit.follow(tenant);
  assert.doesNotMatch(await visit.main.textContent(), /hidden|whsec_/);
  await visit.sees('200 in 12 ms', visit.row(done));

  await visit.press('Enable');
  await until(`SELECT state <> 'disabled' FROM endpoints WHERE queue = $1`, queue);
  assert.match(
    (await stored()).url,
    /user:hidden@/,
    'enabling keeps the password that the view masks',
  );

  await visit.press('Send again', visit.row(dead));
  await visit.sees('Ready', visit.row(dead));
  await visit.press('Send again', visit.row(done));
  await visit.confirm('Send again');
  assert.deepEqual(await census(queue), { done: 1, ready: 2 });

  await visit.press('Rotate secret');
  await visit.confirm('Rotate secret');
  assert.deepEqual([await takeSecret(), first], (await stored()).secrets.split(/\s/));

  await visit.press('Change URL');
  await visit.confirm('Save', { URL: 'https://new.example/' });
  await visit.sees('https://new.example/');
  await visit.press('Delete');
  await visit.confirm('Delete endpoint');
  await visit.sees('No endpoints');
});

scenario('from a customer’s name to why its deliveries wait', async (visit) => {
  const queue = await makeQueue(
    'held',
    `breaker_failures => 2, breaker_wait => fixed_backoff('1 hour')`,
  );
  const tenant = hostile('down');

  await sql(`SELECT set_endpoint($1, $2, 'https://down.example/')`, queue, tenant);

  const ids = await makeJobs(queue, 'ready', 3, { tenant });

  await sql(`SELECT nack(receipt, 'it broke', code => 'HT500') FROM receive($1, 2)`, queue);
  await visit.open('jobs', { key: tenant });
  await visit.follow('Look for a tenant of that name');
  assert.deepEqual((await visit.ids()).sort(), ids);

  await visit.open('endpoint', { queue, tenant });
  await visit.sees('HTTP 500', visit.row(ids[0]));
  await visit.sees('Its breaker is open');
  await visit.press('Close breaker');
  await until(
    `SELECT count(*) = 0 FROM held_tenants WHERE queue = $1 AND held_by = 'breaker'`,
    queue,
  );
});
