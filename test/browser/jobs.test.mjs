/** The screens of jobs, of one job and of errors, and all that they can do. */
import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';

import {
  BIG,
  HOSTILE,
  OWNER,
  PAYLOAD,
  census,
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

scenario('each filter narrows the jobs, and is kept in the address', async (visit) => {
  const queue = await makeQueue('filters');
  const [plain] = await makeJobs(queue, 'dead', 1, {
    key: 'plain',
    payload: '{"n": 9007199254740992}',
    error: 'errorXY',
  });
  const marked = await makeJob(queue, 'dead', { tenant: hostile('tenant') });
  const ready = await makeJob(queue, 'ready', { key: 'plain', payload: '{}' });

  await visit.open('jobs');
  await visit.search({ Queue: ` ${queue} ` });
  assert.deepEqual(await visit.ids(), [ready, marked, plain]);
  await visit.follow(/^Dead/);
  assert.deepEqual(await visit.ids(), [marked, plain]);

  await visit.page.getByText('Payload and time').click();
  for (const [label, text] of [
    ['Key', hostile('key')],
    ['Tenant', hostile('tenant')],
    ['Error contains', '%_'],
    ['Payload contains', `{"n": ${BIG}}`],
  ]) {
    await visit.search({ [label]: text });
    assert.deepEqual(await visit.ids(), [marked], label);
    await visit.page.reload();
    await visit.settled();
    assert.equal(await visit.page.getByLabel(label, { exact: true }).inputValue(), text);
    await visit.page.goBack();
    await visit.settled();
    assert.deepEqual(await visit.ids(), [marked, plain]);
    await visit.main.locator('details').evaluate((details) => (details.open = true));
  }

  await visit.search({ 'Last changed until': '2001-02-03T05:45' });
  assert.match(visit.page.url(), /until=2001-02-03T00%3A00%3A00/, 'a local time is sent as UTC');
  await visit.sees('No job matches');

  visit.tolerated = [400];
  await visit.search({ 'Payload contains': '{broken' });
  await visit.sees('invalid input syntax for type json');
});

scenario('pages of jobs follow one another in both directions', async (visit) => {
  const queue = await makeQueue('pages');
  const ids = await makeJobs(queue, 'ready', 110);

  await visit.open('jobs', { queue, state: 'ready' });
  for (const [link, from] of [
    ['Next', 50],
    ['Next', 100],
    ['Previous', 50],
    ['Previous', 0],
    ['Next', 50],
    ['First', 0],
  ]) {
    await visit.follow(link);
    assert.deepEqual(await visit.ids(), ids.slice(from, from + 50));
    assert.equal(await visit.page.getByRole('link', { name: 'Next' }).isEnabled(), from < 100);
    assert.equal(await visit.page.getByRole('link', { name: 'Previous' }).isEnabled(), from > 0);
  }
  await visit.follow('Due or ended');
  assert.deepEqual(await visit.ids(), ids.slice(60).reverse());
});

scenario(
  'a search that stops short says how far it looked, and never that there is none',
  async (visit) => {
    const queue = await makeQueue('haystack');
    const needle = await makeJob(queue, 'ready');

    await makeJobs(queue, 'ready', 60000, { payload: '{}', key: null });

    // The server gets so little time that it cannot finish, until the test lets it.
    let timeout = '1 ms';
    await visit.page.route('**/api/find_jobs', (route) =>
      route.continue({ postData: { ...route.request().postDataJSON(), timeout } }),
    );

    await visit.open('jobs', { queue, payload: PAYLOAD });
    await visit.sees(
      /The search is not finished\. It has found 0 jobs so far, looking back to \d+ \w+ \d{4}/,
    );
    assert.equal(await visit.page.getByText(/No job|no jobs/).count(), 0);

    timeout = '10 ms';
    await visit.press('Keep looking');
    await visit.page.locator('.shortfall').waitFor({ state: 'detached' });
    await visit.settled();
    assert.deepEqual(await visit.ids(), [needle]);

    await visit.open('jobs', { queue, payload: PAYLOAD, state: 'ready' });
    await visit.press('Cancel');
    await visit.confirm('Cancel 1 job');
    assert.deepEqual(await census(queue), { ready: 60000, cancelled: 1 });
    await sql('SELECT drop_queue($1, force => true)', queue);
    visit.tolerated = [400];
  },
);

scenario(
  'an action on all that match takes the jobs that were counted, and no other',
  async (visit) => {
    const queue = await makeQueue('counted');
    const counted = await makeJobs(queue, 'dead', 70, { tenant: 'a' });

    await makeJobs(queue, 'dead', 2, { tenant: 'b' });
    await visit.open('jobs', { queue, state: 'dead', tenant: 'a' });
    await visit.press('Delete');
    await visit.sees('Delete 70 jobs?');

    const late = await makeJobs(queue, 'dead', 3, { tenant: 'a' });

    await sql('SELECT redrive_job($1)', counted[0]);
    await visit.confirm('Delete 70 jobs', { Reason: hostile('why') });
    await visit.sees('Deleted 69 jobs. Passed over 1 that no longer qualified.');
    assert.deepEqual(
      await value(
        `SELECT array_agg(id ORDER BY id) FROM jobs WHERE queue = $1 AND tenant = 'a'`,
        queue,
      ),
      [counted[0], ...late],
    );
    assert.deepEqual(await census(queue), { dead: 5, ready: 1 });
  },
);

scenario(
  'an action on all that match heeds a filter that was typed and not searched by',
  async (visit) => {
    const queue = await makeQueue('typed');

    await makeJobs(queue, 'ready', 3);
    await makeJob(queue, 'ready', { key: 'only' });
    await visit.open('jobs', { queue, state: 'ready' });
    await visit.fill({ Key: 'only', Queue: `${queue} ` }, visit.main);
    await visit.press('Delete');
    await visit.sees('choose the action again');
    await visit.settled();
    await visit.press('Delete');
    await visit.sees(/with the key .+only/, visit.dialog);
    await visit.confirm('Delete 1 job');
    assert.deepEqual(await census(queue), { ready: 3 });
  },
);

scenario('an action on more jobs than one request holds takes them all', async (visit) => {
  const queue = await makeQueue('many');

  await makeJobs(queue, 'ready', 20001, { payload: '{}', key: null });
  await visit.open('jobs', { queue });
  await visit.press('Act on all that match…');
  await visit.press('Delete');
  await visit.confirm('Delete 20,001 jobs');
  await visit.sees('Deleted 20,001 jobs.');
  assert.deepEqual(await census(queue), {});
});

scenario('each action on a selection takes the selected jobs that it applies to', async (visit) => {
  const queue = await makeQueue('selection');
  const bystander = await makeJob(queue, 'dead');

  for (const [verb, state, outcome] of [
    ['Replay', 'done', 'done'],
    ['Redrive', 'dead', 'ready'],
    ['Retry', 'retrying', 'retrying'],
    ['Start', 'scheduled', 'ready'],
    ['Resume', 'paused', 'ready'],
    ['Pause', 'ready', 'paused'],
    ['Cancel', 'ready', 'cancelled'],
  ]) {
    await sql(`SELECT purge($1, 'ready'), purge($1, 'retrying')`, queue);

    const [chosen, spared] = await makeJobs(queue, state, 2, { key: verb });

    await visit.open('jobs', { queue, key: verb });
    await visit.page.getByLabel(`Select job ${chosen}`).check();
    await visit.press(verb);
    await visit.confirm(`${verb} 1 job`);
    assert.deepEqual([await stateOf(chosen), await stateOf(spared)], [outcome, state], verb);
    if (verb === 'Replay') assert.equal((await census(queue)).ready, 1);
    if (verb === 'Retry')
      assert.deepEqual(
        await value(
          `SELECT array_agg(id) FROM jobs WHERE id IN ($1, $2) AND run_at <= now()`,
          chosen,
          spared,
        ),
        [chosen],
      );
  }

  await visit.open('jobs', { queue, key: 'Cancel' });
  await visit.page.getByLabel('Select this page').check();
  await visit.press('Pause');
  await visit.sees('Left out for their state: 1 job.');
  assert.equal(await stateOf(bystander), 'dead');
});

scenario('errors are grouped, and a group is redriven with a spread', async (visit) => {
  const queue = await makeQueue('groups');
  const group = await makeJobs(queue, 'dead', 12, { error: `timed out ${HOSTILE} for request` });

  await makeJobs(queue, 'dead', 2, { error: `timed out ${HOSTILE} for request, and worse` });
  await visit.open('errors', { queue });
  assert.equal(await visit.main.locator('tbody tr').count(), 2);

  const row = visit.row(`${HOSTILE} for request 12`);

  assert.equal(await row.locator('[data-label=Failures]').textContent(), '12');
  assert.equal(await row.locator('time').count(), 2, 'first and last seen');
  await visit.follow(/^timed out/, row);
  assert.deepEqual((await visit.ids()).sort(), group);

  await visit.page.goBack();
  await visit.press('Redrive', row);
  await visit.confirm('Redrive 12 jobs', { 'Spread over': '2 hours' });
  assert.equal((await census(queue)).dead, 2);
  assert.equal(
    await value(
      `SELECT count(DISTINCT run_at) = 12 AND max(run_at) - min(run_at) BETWEEN '100 min' AND '2 hours' FROM jobs WHERE id = ANY($1)`,
      group,
    ),
    true,
  );
});

scenario(
  'a dead job shows its attempts, and is edited and redriven with its numbers intact',
  async (visit) => {
    const queue = await makeQueue('edit');
    const id = await makeJob(queue, 'dead');

    await visit.open('job', { id });
    await visit.sees(`Job ${id}`);
    await visit.sees(BIG, visit.card('Payload'));
    for (const text of ['Attempt 1 failed, and the job died', hostile('error'), hostile('host')])
      await visit.sees(text, visit.card('Timeline'));

    const enqueued = await value(
      `SELECT to_char(enqueued_at AT TIME ZONE 'Asia/Kathmandu', 'HH24:MI:SS') FROM jobs WHERE id = $1`,
      id,
    );

    await visit.sees(enqueued, visit.card('Details'));

    await visit.press('Edit and redrive');

    const editor = visit.dialog.getByLabel('Payload');
    const edited = (await editor.inputValue()).replace('{', '{"exact": 0.1000000000000000000001,');

    visit.tolerated = [400];
    await editor.fill(`${edited} oops`);
    await visit.press('Redrive', visit.dialog);
    await visit.sees('invalid input syntax for type json', visit.dialog);
    assert.equal(
      await editor.inputValue(),
      `${edited} oops`,
      'a refusal loses nothing that was typed',
    );

    await visit.confirm('Redrive', { Payload: edited, Reason: hostile('fixed') });
    assert.equal(
      await value(
        `SELECT payload = $2::jsonb || '{"exact": 0.1000000000000000000001}' FROM jobs WHERE id = $1`,
        id,
        PAYLOAD,
      ),
      true,
    );
    for (const text of ['Redriven', OWNER, hostile('fixed')])
      await visit.sees(text, visit.card('Timeline'));
  },
);

scenario(
  'a job is paused, resumed, rescheduled, run now, cancelled and replayed',
  async (visit) => {
    const queue = await makeQueue('steer');
    const id = await makeJob(queue, 'scheduled');
    const heading = visit.page.locator('.heading');
    const becomes = (state) => visit.sees(state, heading.locator('.badge'));

    await visit.open('job', { id });
    await visit.press('Pause');
    await becomes('Paused');
    await visit.press('Resume', heading);
    await becomes('Scheduled');

    await visit.press('Reschedule');
    await visit.confirm('Reschedule', { 'Run at': '2100-01-01T05:45', Priority: '7' });
    assert.equal(
      await value(
        `SELECT run_at = '2100-01-01 00:00Z' AND priority = 7 FROM jobs WHERE id = $1`,
        id,
      ),
      true,
    );

    await visit.press('Run now', heading);
    await becomes('Ready');
    await visit.press('Cancel', heading);
    await visit.confirm('Cancel job');
    await becomes('Cancelled');

    await visit.press('Replay', heading);
    await visit.confirm('Replay');
    await visit.follow(/^#/, visit.page.locator('.toast'));
    await becomes('Ready');
    assert.equal(
      await value(
        `SELECT payload = $2 FROM jobs WHERE queue = $1 AND state = 'ready'`,
        queue,
        PAYLOAD,
      ),
      true,
    );
  },
);

scenario('the button of an explanation mends what it names', async (visit) => {
  const queue = await makeQueue('fixes');
  const explanation = visit.page.getByRole('region', { name: 'Explanation' });
  const tenant = hostile('tenant');

  const waiter = await makeJob(queue, 'running');

  await visit.open('job', { id: waiter });
  await visit.press('Abort', explanation);
  await visit.confirm('Abort attempt');
  await until(`SELECT state = 'retrying' FROM jobs WHERE id = $1`, waiter);
  await visit.press('Run now', explanation);
  await until('SELECT run_at <= now() FROM jobs WHERE id = $1', waiter);

  await sql(
    `SELECT suspend(signal => $2, receipt => receipt) FROM receive($1)`,
    queue,
    hostile('go'),
  );
  await visit.press('Send signal', explanation);
  await visit.confirm('Send signal', { Payload: PAYLOAD });
  assert.equal(await value('SELECT signal = $2 FROM receive($1)', queue, PAYLOAD), true);

  const id = await makeJob(queue, 'ready', { tenant });

  await sql('SELECT pause_queue($1, tenant => $2, reason => $3)', queue, tenant, hostile('unpaid'));
  await visit.open('job', { id });
  await visit.sees(hostile('unpaid'), explanation);
  await visit.press('Resume tenant', explanation);
  await until('SELECT count(*) = 0 FROM tenants WHERE queue = $1', queue);
});

scenario(
  'a workflow is a graph, and its root cause is redriven from the job that waits',
  async (visit) => {
    const queue = await makeQueue('workflow');
    const done = await makeJob(queue, 'done');
    const dead = await makeJob(queue, 'dead');
    const middle = await value('SELECT enqueue($1, after => $2)', queue, [done, dead]);
    const last = await value('SELECT enqueue($1, after => $2)', queue, [middle]);

    await visit.open('job', { id: last });

    const graph = visit.card('Workflow');
    const left = async (id) =>
      (await graph.getByRole('link', { name: `Job ${id}` }).boundingBox()).x;

    assert.equal(await graph.locator('.edge').count(), 3);
    assert.ok(
      (await left(dead)) < (await left(middle)) && (await left(middle)) < (await left(last)),
    );

    await visit.press(`Redrive: job ${dead}`);
    await until(`SELECT state = 'ready' FROM jobs WHERE id = $1`, dead);
    await visit.follow(new RegExp(`^Job ${done}`), graph);
    await visit.sees('"status": 200', visit.card('Result'));
  },
);

scenario('the fix for a root cause in another queue acts on that queue', async (visit) => {
  const [first, second] = [await makeQueue('first'), await makeQueue('second')];
  const id = await value('SELECT enqueue($1, after => $2)', second, [
    await makeJob(first, 'ready'),
  ]);

  await sql('SELECT pause_queue($1), pause_queue($2)', first, second);
  await visit.open('job', { id });
  await visit.press('Resume queue');
  await until('SELECT NOT paused FROM queues WHERE name = $1', first);
  assert.equal(await value('SELECT paused FROM queues WHERE name = $1', second), true);
});

scenario('a large payload is shown in part, and downloaded whole', async (visit) => {
  const queue = await makeQueue('large');
  const payload = `{"a": "${'x'.repeat(2000000)}", "z": ${BIG}}`;
  const id = await makeJob(queue, 'dead', { payload });

  await visit.open('job', { id });
  await visit.sees('These are the first 20,000 of 2,000,032 characters.');

  const [download] = await Promise.all([
    visit.page.waitForEvent('download'),
    visit.press('Download'),
  ]);

  assert.equal(await readFile(await download.path(), 'utf8'), payload);

  await visit.press('Edit and redrive');
  await visit.sees('The payload stays as it is');
  await visit.confirm('Redrive');
  assert.equal(
    await value(`SELECT state = 'ready' AND payload = $2 FROM jobs WHERE id = $1`, id, payload),
    true,
  );
});
