/**
 * A console and a browser for one file of tests.
 *
 * Whatever else a test checks, it fails if its page throws, breaks the content
 * security policy, makes an element of hostile text, or gets a refusal that the
 * test has not said it expects.
 */
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { after, before, test } from 'node:test';

import { launch } from './chromium.mjs';
import { DATABASE, OWNER, PASSWORD, PATIENCE, createDatabase, disconnect } from './database.mjs';

let browser;
let server;
let lines;
let origin;
let unusedAddress;

const contexts = new Map();

async function nextLine() {
  return (await lines.next()).value.replace(/^open /, '');
}

/** An address that signs in once.  The console prints another after each use. */
export async function tokenAddress() {
  const address = unusedAddress ?? (await nextLine());

  unusedAddress = undefined;
  return address;
}

/** Starts everything before the file's first test, and then calls "fill". */
export function setUp(fill) {
  before(async () => {
    [browser] = await Promise.all([launch(), createDatabase()]);
    server = spawn(
      'build/console/retry_queue_console',
      ['--database', 'user=postgres', '--listen', '127.0.0.1:0'],
      {
        env: { ...process.env, PGDATABASE: DATABASE },
        stdio: ['ignore', 'pipe', 'inherit'],
      },
    );
    lines = createInterface(server.stdout)[Symbol.asyncIterator]();
    unusedAddress = await nextLine();
    origin = new URL(unusedAddress).origin;
    await fill?.();
  });
  after(async () => {
    await browser.close();
    server.kill();
    await Promise.all([once(server, 'exit'), disconnect()]);
  });
}

export function address(path, query = {}) {
  return `${origin}/#/${path}?${new URLSearchParams(query)}`;
}

async function newContext(user) {
  const context = await browser.newContext({
    locale: 'en-GB',
    timezoneId: 'Asia/Kathmandu',
    viewport: { width: 1360, height: 900 },
  });

  context.setDefaultTimeout(PATIENCE);
  await context.addInitScript(() => {
    // The page hears of a new address a moment after it has it, and draws in that same task.
    window.heardHash = location.hash;
    addEventListener('hashchange', () => (window.heardHash = location.hash));
  });
  if (user !== null) {
    const answer = await context.request.post(`${origin}/session`, {
      data: { user, password: PASSWORD },
    });

    assert.equal(answer.status(), 200);
    await context.addInitScript(
      (secret) => localStorage.setItem('retry_queue.session', secret),
      (await answer.json()).session,
    );
  }
  return context;
}

/** What a test does to a page, in the words of someone who sees it. */
class Visit {
  /** The statuses of the refusals that the test expects. */
  tolerated = [];
  faults = [];

  constructor(page) {
    this.page = page;
    this.main = page.getByRole('main');
    this.dialog = page.getByRole('dialog');

    page.on('pageerror', (error) => this.faults.push(error.stack));
    page.on('console', (message) => {
      if (message.type() === 'error' && !message.text().startsWith('Failed to load resource'))
        this.faults.push(message.text());
    });
    page.on('response', async (response) => {
      const path = new URL(response.url()).pathname;

      if (response.ok() && path.startsWith('/api/'))
        appendFileSync(process.env.STATEMENTS_RUN, `${path.slice(5)}\n`);
      if (response.status() >= 400 && !this.tolerated.includes(response.status())) {
        const n = this.faults.push(`${response.status()} for ${path}`);

        this.faults[n - 1] += await response.text().catch(() => '');
      }
    });
  }

  /** Goes to a screen, and waits until all of it has loaded. */
  async open(path, query) {
    await this.page.goto(address(path, query));
    await this.settled();
  }

  async settled() {
    await this.page.waitForFunction(
      () =>
        window.heardHash === location.hash &&
        document.querySelector('h1') &&
        !document.querySelector('.loading'),
    );
  }

  /** Waits until a text is shown. */
  sees(text, within = this.page) {
    return within.getByText(text).filter({ visible: true }).first().waitFor();
  }

  button(name, within = this.main) {
    return within.getByRole('button', { name, exact: true });
  }

  press(name, within) {
    return this.button(name, within).first().click();
  }

  async follow(name, within = this.main) {
    await within
      .getByRole('link', { name, exact: typeof name === 'string' })
      .first()
      .click();
    await this.settled();
  }

  card(title) {
    return this.page.locator('.card', {
      has: this.page.getByRole('heading', { name: title, exact: true }),
    });
  }

  row(text, within = this.main) {
    return within.locator('tbody tr', { hasText: text });
  }

  async fill(fields, within) {
    for (const [label, text] of Object.entries(fields))
      await within.getByLabel(label, { exact: true }).fill(text);
  }

  /** Fills in the open dialog and confirms it, and waits until it has gone. */
  async confirm(name, fields = {}) {
    await this.button(name, this.dialog).waitFor();

    const dialog = await this.dialog.elementHandle();

    await this.fill(fields, this.dialog);
    await this.press(name, this.dialog);
    await dialog.waitForElementState('hidden');
  }

  async search(fields) {
    await this.fill(fields, this.main);
    await this.press('Search');
    await this.settled();
  }

  /** The ids of the jobs that are listed. */
  async ids() {
    return (await this.main.locator('tbody .id').allTextContents()).map((text) => text.slice(1));
  }
}

/**
 * A test with a page of its own, signed in as "user", or with null not at all.
 */
export function scenario(name, body, { user = OWNER } = {}) {
  test(name, async () => {
    const context = contexts.get(user) ?? (await newContext(user));
    const visit = new Visit(await context.newPage());

    if (user !== null) contexts.set(user, context);
    try {
      await body(visit);
      assert.equal(
        await visit.page.locator('img[src=x], [onerror], [style]:not(canvas)').count(),
        0,
      );
      assert.deepEqual(visit.faults, []);
    } catch (error) {
      const picture = `${process.env.TMPDIR}/${name.replace(/\W+/g, '_')}.png`;

      await visit.page.screenshot({ path: picture, fullPage: true });
      throw new Error([error.stack, ...visit.faults, `The page is in ${picture}`].join('\n'), {
        cause: error,
      });
    } finally {
      await (user === null ? context : visit.page).close();
    }
  });
}
