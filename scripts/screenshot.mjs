/** Starts the demo's shop, waits until its troubles show, and saves its overview as the PNG that is named. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';

import { launch } from '../test/browser/chromium.mjs';

const demo = spawn(`${import.meta.dirname}/demo`, ['--console', '--listen', '127.0.0.1:0'], {
  detached: true,
  stdio: ['ignore', 'pipe', 'inherit'],
});
const ended = once(demo, 'exit');

async function printedAddress() {
  for await (const line of createInterface(demo.stdout)) {
    if (line.startsWith('open ')) return line.slice('open '.length);
  }
  throw new Error('the demo ended without printing an address');
}

const address = await printedAddress();
const browser = await launch();

try {
  const page = await browser.newPage({ viewport: { width: 1360, height: 960 }, locale: 'en-US' });

  page.setDefaultTimeout(120000);
  await page.goto(address);
  await page.getByText('Jobs are failing').waitFor();
  // The rates are averages, which take a minute to get over the shop's opening.
  await page.getByText(/oldest due for [\d.]+ min/).waitFor();
  await page.locator('canvas').nth(1).waitFor();
  await writeFile(process.argv[2], await page.screenshot());
} finally {
  await browser.close();
  process.kill(-demo.pid, 'SIGINT');
  await ended;
}
