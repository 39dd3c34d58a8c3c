/** Every screen at once: with axe-core in both themes, at a phone's width, and as a role that may only read. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';

import axe from 'axe-core';

import {
  READER,
  admin,
  disableEndpoint,
  hostile,
  makeJob,
  makeJobs,
  makeQueue,
  sql,
  value,
} from './database.mjs';
import { scenario, setUp } from './harness.mjs';
import { statements } from './statements.mjs';

const tenant = hostile('tenant');
const schedule = hostile('schedule');
const jobs = {};
let queue;
let hooks;
let screens;

setUp(async () => {
  queue = await makeQueue('mail', 'breaker_failures => 500');
  hooks = await makeQueue('hooks');
  await sql(
    `SELECT set_endpoint($1, $2, 'https://hooks.example/${'long/'.repeat(50)}')`,
    hooks,
    tenant,
  );
  for (const state of ['done', 'dead', 'retrying']) await makeJob(hooks, state, { tenant });
  await disableEndpoint(hooks, tenant);

  for (const state of [
    'done',
    'dead',
    'retrying',
    'running',
    'scheduled',
    'paused',
    'cancelled',
    'ready',
  ]) {
    jobs[state] = await makeJob(queue, state, { tenant, key: hostile('k'.repeat(200)) });
  }
  await makeJobs(queue, 'dead', 3, { error: 'w'.repeat(900) });
  jobs.blocked = await value('SELECT enqueue($1, after => $2)', queue, [jobs.done, jobs.dead]);
  await sql(
    `SELECT schedule($1, '@yearly', $2), run_schedule($1), create_topic($3), subscribe($2, $3)`,
    schedule,
    queue,
    hostile('topic'),
  );
  await sql('SELECT pause_queue($1, reason => $2)', queue, hostile('reason'));
  await admin.query(readFileSync('scripts/demo_history.sql', 'utf8'));

  screens = [
    [''],
    ['queues'],
    ['queue', { name: queue }],
    ['jobs', { state: 'dead' }],
    ['job', { id: jobs.dead }],
    ['errors'],
    ['schedules'],
    ['topics'],
    ['endpoints'],
    ['endpoint', { queue: hooks, tenant }],
    ['workers'],
    ['activity'],
  ];
});

/** What axe-core finds, of any impact, and whether the page scrolls sideways. */
async function faultsOf({ page }, options) {
  if (!(await page.evaluate(() => 'axe' in window))) await page.evaluate(axe.source);
  return page.evaluate(async (options) => {
    const { violations } = await window.axe.run({ resultTypes: ['violations'], ...options });
    const { scrollWidth, clientWidth } = document.documentElement;

    return [
      ...violations.flatMap(({ id, nodes }) =>
        nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`),
      ),
      ...(scrollWidth > clientWidth ? ['the page is wider than the window'] : []),
    ];
  }, options);
}

/** Every rule in the light theme at a desktop's width, and in the dark one at a phone's. */
async function audit(visit, name) {
  for (const [colorScheme, width] of [
    ['light', 1360],
    ['dark', 360],
  ]) {
    await visit.page.setViewportSize({ width, height: 900 });
    await visit.page.emulateMedia({ colorScheme });
    await visit.page.locator(`html[data-theme=${colorScheme}]`).waitFor();
    assert.deepEqual(await faultsOf(visit), [], `${name}, ${colorScheme}`);
  }
}

scenario(
  'axe-core finds nothing on any screen, and none is too wide for a phone',
  async (visit) => {
    for (const [path, query] of screens) {
      await visit.open(path, query);
      await audit(visit, path);
    }

    await visit.open('job', { id: jobs.dead });
    await visit.press('Edit and redrive');
    await visit.dialog.waitFor();
    await audit(visit, 'a dialog');
  },
);

scenario(
  'axe-core finds nothing on the form for signing in',
  async (visit) => {
    await visit.open('');
    await audit(visit, 'sign-in');
  },
  { user: null },
);

scenario('the charts of a queue cover an hour to 30 days, and follow the theme', async (visit) => {
  const chart = () =>
    visit
      .card('Jobs a second')
      .locator('canvas')
      .evaluate((canvas) => {
        const { scales, data, options } = window.Chart.getChart(canvas);

        return {
          hours: (scales.x.max - scales.x.min) / 3600000,
          done: data.datasets[0],
          grid: options.scales.y.grid.color,
        };
      });

  await visit.open('queue', { name: queue });
  assert.equal(
    (await chart()).grid,
    await visit.card('Backlog').evaluate((card) => getComputedStyle(card).borderColor),
  );
  for (const [range, hours] of [
    ['30 d', 720],
    ['7 d', 168],
    ['24 h', 24],
    ['6 h', 6],
    ['1 h', 1],
  ]) {
    await visit.follow(range);
    assert.equal(await visit.main.getByRole('img').count(), 4);
    assert.ok(Math.abs((await chart()).hours / hours - 1) < 0.06, range);
  }

  const { done } = await chart();
  const stored = await value(
    `SELECT done / 60.0 FROM queue_chart($1) ORDER BY at OFFSET 30 LIMIT 1`,
    queue,
  );

  assert.ok(
    done.data.some((rate) => Math.abs(rate - stored) < 1e-9),
    'a rate is a count over its period',
  );

  await visit.press('Switch to the dark theme', visit.page);
  assert.notEqual((await chart()).done.borderColor, done.borderColor);
  await visit.press('Switch to the light theme', visit.page);
});

scenario(
  'a role that may only read sees every screen, with each action locked',
  async (visit) => {
    const locked = new Set();

    for (const [path, query] of [...screens, ...Object.values(jobs).map((id) => ['job', { id }])]) {
      await visit.open(path, query);
      assert.equal(
        await visit.main.locator('.problem, .empty:not(:has-text("No worker"))').count(),
        0,
        path,
      );

      const labels = (disabled) => visit.main.getByRole('button', { disabled }).allTextContents();

      assert.deepEqual(
        (await labels(false)).filter((label) => !['Search', 'Download', 'Ticks'].includes(label)),
        [],
        path,
      );
      for (const label of await labels(true)) locked.add(label);
    }
    for (const label of [
      'Pause',
      'Resume',
      'Change limits',
      'Enqueue',
      'Cancel',
      'Delete',
      'Run now',
      'Edit and redrive',
      'Redrive',
      'Replay',
      'Abort',
      'Send again',
      'Rotate secret',
    ]) {
      assert.ok(locked.has(label), label);
    }

    await visit.open('job', { id: jobs.dead });
    await visit.button('Edit and redrive').press('Enter');
    await visit.sees(`This needs the privilege “manage” on the queue “\u2068${queue}\u2069”.`);
    assert.equal(await visit.dialog.count(), 0);
  },
  { user: READER },
);

scenario(
  'a queue that the role may not read is not shown as empty and well',
  async (visit) => {
    const name = hostile('write only');

    await sql(`SELECT create_queue($1), grant_queue($1, $2, 'enqueue'), enqueue($1)`, name, READER);
    visit.tolerated = [403];
    await visit.open('queue', { name });
    await visit.sees('Its figures are not for this role to see');
    await visit.sees('lacks the privilege “read” on 1 queue');
    assert.equal(await visit.main.locator('.tile, .badge').count(), 0);
    assert.equal(await visit.button('Enqueue').isEnabled(), true);
  },
  { user: READER },
);

scenario(
  'the database refuses that role each statement that writes',
  async (visit) => {
    const writes = statements.filter(({ kind }) => kind === 'write').map(({ name }) => name);
    const args = {
      queue: hooks,
      tenant,
      name: schedule,
      key: 'k',
      id: jobs.dead,
      ids: `{${Object.values(jobs)}}`,
      state: 'dead',
      priority: 1,
      reset: [],
      url: 'https://a.example/',
      keep_old: '0',
    };
    const everything = () =>
      value(
        `SELECT (SELECT json_agg(j ORDER BY id) FROM jobs j)::text || (SELECT count(*) FROM changes)`,
      );
    const before = await everything();

    visit.tolerated = [403];
    await visit.open('');
    assert.ok(writes.length > 20);
    for (const name of writes) {
      const code = await visit.page.evaluate(
        async ([name, args]) =>
          (await import('./core/api.js')).call(name, args).then(
            () => 'allowed',
            (error) => error.code,
          ),
        [name, args],
      );

      assert.equal(code, '42501', name);
    }
    assert.equal(await everything(), before);
  },
  { user: READER },
);

// A condition that is not pushed below a view's security barrier gives the right answer, after reading every job.
test('no statement scans the jobs to find one', async () => {
  const args = JSON.stringify({ id: jobs.blocked, skip: 0, limit: 50 });
  const scans = (plan) => [
    ...(plan['Node Type'] === 'Foreign Scan' ? [plan] : []),
    ...(plan.Plans ?? []).flatMap(scans),
  ];

  for (const { name, text } of statements.filter(({ text }) => /retry_queue\.jobs\b/.test(text))) {
    const [{ Plan }] = await value(
      `EXPLAIN (ANALYZE, FORMAT JSON) ${text.replaceAll('$1', '$1::jsonb')}`,
      args,
    );
    const rows = scans(Plan).map(
      (scan) => scan['Actual Rows'] + (scan['Rows Removed by Filter'] ?? 0),
    );

    assert.ok(rows.length > 0 && Math.max(...rows) <= 1, `${name} reads ${rows} jobs at a time`);
  }
});
