/**
 * Records what the overview asks for in Chromium.  Then, with the browser closed, since it would
 * not share the server's processors, plays that back during every other slice of one long drain.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';
import pg from 'pg';

import { launch } from '../../test/browser/chromium.mjs';

const BAR = 0.97;
const SLICE_MS = 1000;

/** As long as the page takes to refresh everything on it once. */
const SLICES = 16;

async function record(address) {
  const browser = await launch();
  const page = await browser.newPage();
  const requests = [];

  await page.goto(address);
  await page.locator('.shell').waitFor();
  await page.locator('.loading').last().waitFor({ state: 'detached' });

  const start = performance.now();

  page.on('request', (request) => {
    if (request.url().includes('/api/'))
      requests.push({
        at: performance.now() - start,
        url: request.url(),
        options: { method: 'POST', headers: request.headers(), body: request.postData() },
      });
  });
  await setTimeout(SLICES * SLICE_MS);
  await browser.close();
  return requests;
}

async function play({ at, url, options }) {
  await setTimeout(at % SLICE_MS);

  const response = await fetch(url, options);
  const body = await response.text();

  if (!response.ok) throw new Error(`${url}: ${body}`);
}

async function progress(db) {
  const { rows } = await db.query(
    "SELECT done_total, ready FROM retry_queue.queue_stats WHERE queue = 'drain'",
  );

  return { done: Number(rows[0].done_total), ready: Number(rows[0].ready), at: performance.now() };
}

/** A slice lasts until its requests are answered, so that none is charged to the next. */
async function runSlice(db, requests, sum) {
  const before = await progress(db);

  await Promise.all([setTimeout(SLICE_MS), ...requests.map(play)]);

  const after = await progress(db);

  if (after.ready === 0) throw new Error('the backlog ran out; make it larger in load.sql');
  sum.jobs += after.done - before.done;
  sum.ms += after.at - before.at;
}

const server = spawn('build/console/retry_queue_console', ['--listen', '127.0.0.1:0'], {
  stdio: ['ignore', 'pipe', 'inherit'],
});
const db = new pg.Client();

try {
  const [line] = await once(createInterface(server.stdout), 'line');
  const requests = await record(line.replace(/^open /, ''));
  const open = { jobs: 0, ms: 0 };
  const closed = { jobs: 0, ms: 0 };

  // Node.js loads its HTTP client at the first request, which is no cost of the console's.
  await play({ ...requests[0], at: 0 });
  await db.connect();
  await db.query("SELECT retry_queue.resume_queue('drain')");
  await setTimeout(SLICE_MS);
  for (let slice = 0; slice < SLICES; slice++) {
    const turns = [
      [requests.filter(({ at }) => Math.floor(at / SLICE_MS) === slice), open],
      [[], closed],
    ];

    for (const turn of slice % 4 < 2 ? turns : turns.reverse()) await runSlice(db, ...turn);
  }
  await db.query("SELECT retry_queue.pause_queue('drain')");

  const [beside, alone] = [open, closed].map(({ jobs, ms }) => (1000 * jobs) / ms);

  console.log(
    `alone ${alone.toFixed(0)} jobs/s; beside ${requests.length} requests ` +
      `${beside.toFixed(0)} jobs/s; ${(beside / alone).toFixed(3)} of the rate`,
  );
  if (beside / alone < BAR) process.exitCode = 1;
} finally {
  server.kill();
  await db.end();
}
