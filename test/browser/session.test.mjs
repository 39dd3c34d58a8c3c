/** Signing in and out, live updates, the keyboard, and what the page does when the server fails it. */
import assert from 'node:assert/strict';

import {
  DATABASE,
  OWNER,
  PASSWORD,
  hostile,
  makeJob,
  makeJobs,
  makeQueue,
  value,
} from './database.mjs';
import { address, scenario, setUp, tokenAddress } from './harness.mjs';

let queue;

setUp(async () => {
  queue = await makeQueue('mail');
  await makeJobs(queue, 'ready', 2);
});

scenario(
  'nothing is shown until a role signs in, and nothing once it has signed out',
  async (visit) => {
    visit.tolerated = [401];
    await visit.open('queue', { name: queue });
    assert.doesNotMatch(await visit.page.locator('body').textContent(), /mail/);

    // The server trusts this role without a password, which must not count.
    for (const Role of [OWNER, 'postgres']) {
      await visit.fill({ Role, Password: 'wrong' }, visit.main);
      await visit.press('Sign in');
      await visit.page.getByRole('alert').waitFor();
    }

    await visit.fill({ Role: `${OWNER} `, Password: PASSWORD }, visit.main);
    await visit.page.keyboard.press('Enter');
    await visit.page.getByRole('heading', { name: queue }).waitFor();
    await visit.sees(DATABASE);

    const otherTab = await visit.page.context().newPage();

    await otherTab.goto(address('queues'));
    await visit.sees(queue, otherTab.getByRole('main'));
    await visit.press('Sign out', visit.page);
    for (const page of [visit.page, otherTab]) {
      await page.getByRole('heading', { name: 'Sign in' }).waitFor();
      assert.doesNotMatch(await page.locator('body').textContent(), /mail/);
    }
  },
  { user: null },
);

scenario(
  'the printed address signs in and loses its token, and an ended session leads back to the form',
  async (visit) => {
    visit.tolerated = [401];
    await visit.page.goto(await tokenAddress());
    await visit.sees('postgres');
    assert.doesNotMatch(visit.page.url(), /token/);

    await visit.page.evaluate(() =>
      fetch('session', {
        method: 'DELETE',
        headers: { Authorization: `Bearer ${localStorage.getItem('retry_queue.session')}` },
      }),
    );
    await visit.sees('Your session has ended');
  },
  { user: null },
);

scenario('a live update keeps the focus and what was typed', async (visit) => {
  await visit.open('jobs', { queue });

  const field = visit.page.getByLabel('Key', { exact: true });

  await field.pressSequentially('half a ke');
  await visit.sees(await makeJob(queue, 'ready'));
  await visit.page.keyboard.type('y');
  assert.equal(await field.inputValue(), 'half a key');
});

scenario(
  'updates stop in a hidden tab, when paused, and while text or jobs are selected',
  async (visit) => {
    const { page } = visit;

    await page.clock.install();
    await page.addInitScript(() => {
      const original = fetch;

      Object.assign(window, { searches: 0, waiting: 0 });
      window.fetch = async (path, options) => {
        if (path === 'api/find_jobs') window.searches++;
        window.waiting++;
        try {
          const response = await original(path, options);
          const body = await response.json();

          return Object.assign(response, { json: async () => body });
        } finally {
          window.waiting--;
        }
      };
    });
    await page.goto(await tokenAddress());
    await visit.sees('postgres');
    await visit.open('jobs', { queue });

    const refreshes = async () => {
      // Both in one look, since a refresh may begin at any time.
      const quiet = await page.waitForFunction(() => window.waiting === 0 && [window.searches]);
      const [before] = await quiet.jsonValue();

      await page.clock.fastForward(120000);
      return (await page.evaluate(() => window.searches)) > before;
    };
    const hide = (hidden) =>
      page.evaluate(
        (value) => Object.defineProperty(document, 'hidden', { value, configurable: true }),
        hidden,
      );
    const toggleLive = () => page.locator('.live').click();
    const toggleJob = () =>
      page
        .getByLabel(/^Select job/)
        .first()
        .click();

    for (const [why, stop, start] of [
      ['hidden', () => hide(true), () => hide(false)],
      ['paused', toggleLive, toggleLive],
      [
        'text selected',
        () => page.locator('.preview').first().selectText(),
        () => page.evaluate(() => getSelection().empty()),
      ],
      ['job selected', toggleJob, toggleJob],
    ]) {
      await stop();
      assert.equal(await refreshes(), false, why);
      await start();
      await page.clock.fastForward(1000);
      assert.equal(await refreshes(), true, `no longer ${why}`);
    }
  },
  { user: null },
);

scenario(
  'a screen shows that it is loading, that it has failed, and that it is out of date',
  async (visit) => {
    let answer;
    const held = new Promise((resolve) => (answer = resolve));

    await visit.page.route('**/api/queues', (route) => answer(route));
    await Promise.all([
      visit.page.waitForRequest('**/api/queues'),
      visit.page.goto(address('queues')),
    ]);
    await visit.page.getByRole('heading', { name: 'Queues' }).waitFor();
    await visit.main.getByText('Loading').waitFor({ state: 'attached' });

    answer = (route) => route.abort();
    await (await held).abort();
    await visit.sees('The console does not answer');

    answer = (route) => route.continue();
    await visit.sees(queue, visit.main);

    answer = (route) => route.abort();
    await visit.sees('This page is out of date');
    await visit.sees(queue, visit.main);
  },
);

scenario('a missing library is named, and the rest of the screen works', async (visit) => {
  const first = await makeJob(queue, 'ready');
  const id = await value('SELECT enqueue($1, after => $2)', queue, [first]);

  await visit.page.route('**/lib/dagre.js', (route) => route.abort());
  await visit.open('job', { id });
  await visit.sees('Install the package node-dagre-layout');
  await visit.sees('Enqueued', visit.card('Timeline'));
});

scenario('the keyboard alone finds a job and cancels it', async (visit) => {
  const { keyboard } = visit.page;
  const id = await makeJob(queue, 'ready', { key: hostile('by keyboard') });
  const focused = () => visit.page.evaluate(() => document.activeElement.textContent);
  const tabTo = async (text) => {
    for (let presses = 0; (await focused()) !== text; presses++) {
      assert.ok(presses < 40, `Tab never reaches ${text}`);
      await keyboard.press('Tab');
    }
  };
  const jump = async (text) => {
    await keyboard.press('/');
    await keyboard.insertText(text);
    await keyboard.press('Enter');
    await visit.settled();
  };

  await visit.open('');
  await jump(queue.toUpperCase());
  assert.equal(await visit.page.locator('h1').textContent(), queue);
  await jump(hostile('by keyboard'));
  assert.deepEqual(await visit.ids(), [id]);
  await jump(` #${id} `);

  await tabTo('Cancel');
  await keyboard.press('Enter');
  await keyboard.press('Escape');
  assert.equal(await focused(), 'Cancel', 'a dialog gives the focus back');
  await keyboard.press('Enter');
  await keyboard.type('a reason');
  await keyboard.press('Enter');
  await visit.sees(`Job ${id} is cancelled.`);
});
