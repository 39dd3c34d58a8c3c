/**
 * Opens each screen in Chromium to learn which requests it starts with.  Then, with the browser
 * closed, sends those together, as the page does, and times them until the last has been answered.
 */
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

import { launch } from '../../test/browser/chromium.mjs';

const BAR_MS = 200;
const ROUNDS = 9;

const psql = (query) => execFileSync('psql', ['-XAtc', query], { encoding: 'utf8' }).trim();

const SCREENS = [
  ['overview', ''],
  ['queues', 'queues'],
  ['queue, 6 million jobs', 'queue?name=big'],
  ['queue, 30 days', 'queue?name=big&range=30d'],
  ['queue, failing', 'queue?name=failing'],
  ['queue, 10,000 tenants', 'queue?name=hooks'],
  ['jobs', 'jobs'],
  ['jobs, dead', 'jobs?state=dead'],
  ['jobs, done', 'jobs?state=done'],
  ['jobs of a tenant', 'jobs?queue=big&state=ready&tenant=tenant+7'],
  ['jobs by key', 'jobs?key=last'],
  ['jobs by a payload that none has', 'jobs?payload={"order_id":0}'],
  [
    'job, 50 predecessors',
    `job?id=${psql("SELECT id FROM retry_queue.jobs WHERE queue = 'hooks' AND key = 'last'")}`,
  ],
  ['errors', 'errors'],
  ['schedules', 'schedules'],
  ['topics', 'topics'],
  ['endpoints', 'endpoints'],
  ['endpoint', 'endpoint?queue=hooks&tenant=tenant+7'],
  ['workers', 'workers'],
  ['activity', 'activity'],
];

/** A search that goes on from a cursor has drawn the screen already, so only its first call counts. */
async function learnRequests(address) {
  const browser = await launch();
  const page = await browser.newPage();
  const screens = [];

  await page.goto(address);
  await page.locator('.shell').waitFor();
  for (const [name, path] of SCREENS) {
    const requests = new Map();
    const note = (request) =>
      request.url().includes('/api/') &&
      !request.postDataJSON().cursor &&
      requests.set(request.url() + request.postData(), request);

    await page.goto('about:blank');
    page.on('request', note);
    await page.goto(new URL(`#/${path}`, address).href);
    await page.waitForFunction(
      () => document.querySelector('h1') && !document.querySelector('.loading'),
    );
    page.off('request', note);
    screens.push([
      name,
      [...requests.values()].map((request) => [
        request.url(),
        { method: 'POST', headers: request.headers(), body: request.postData() },
      ]),
    ]);
  }
  await browser.close();
  return screens;
}

/** Returns the time until the last answer, and which statement gave it. */
async function time(requests) {
  const start = performance.now();
  let last;

  await Promise.all(
    requests.map(async ([url, options]) => {
      const response = await fetch(url, options);
      const body = await response.text();

      if (!response.ok) throw new Error(`${url}: ${body}`);
      last = url.split('/').at(-1);
    }),
  );
  return { ms: performance.now() - start, last };
}

const server = spawn(
  'build/console/retry_queue_console',
  ['--database', 'user=support', '--listen', '127.0.0.1:0'],
  { stdio: ['ignore', 'pipe', 'inherit'] },
);

try {
  const [line] = await once(createInterface(server.stdout), 'line');
  const screens = await learnRequests(line.replace(/^open /, ''));

  console.log(
    `${psql('SELECT count(*) FROM retry_queue.queues')} queues, ${psql('SELECT sum(enqueued_total) FROM retry_queue.queue_stats')} jobs\n`,
  );
  console.log(
    '| screen | requests | median ms | slowest ms | last to answer |\n|---|---:|---:|---:|---|',
  );
  for (const [name, requests] of screens) {
    const rounds = [];

    while (rounds.length < ROUNDS) rounds.push(await time(requests));
    rounds.sort((a, b) => a.ms - b.ms);

    const median = rounds[(ROUNDS - 1) / 2];

    console.log(
      `| ${name} | ${requests.length} | ${median.ms.toFixed(0)} | ${rounds.at(-1).ms.toFixed(0)} | \`${median.last}\` |`,
    );
    if (median.ms >= BAR_MS) process.exitCode = 1;
  }
} finally {
  server.kill();
}
