#!/usr/bin/env node
/** The command that runs the worker which a module exports. */
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';

import { explain } from './log.js';
import type { Worker } from './worker.js';

const USAGE = `Usage: retry-queue MODULE [OPTION]...

Runs the Worker that MODULE exports, until SIGTERM or SIGINT.  A second signal ends the grace.

  --database URL    default: DATABASE_URL, and failing that the PG* variables
  --queue NAME      only this queue; may be repeated
  --concurrency N   how many jobs run at once (10, and up to 500 that only wait briefly)
  --lease SECONDS   how long a dead worker's jobs wait for another (30)
  --grace SECONDS   how long running jobs get to finish at a stop (25)
  --help`;

function fail(message: string, status: number): never {
  console.error(`retry-queue: ${message}`);
  process.exit(status);
}

function readArguments() {
  const text = { type: 'string' } as const;
  const options = {
    database: text,
    queue: { ...text, multiple: true },
    concurrency: text,
    lease: text,
    grace: text,
    help: { type: 'boolean', short: 'h' },
  } as const;

  try {
    return parseArgs({ options, allowPositionals: true });
  } catch (error) {
    fail(`${explain(error)}\n\n${USAGE}`, 2);
  }
}

function readNumber(option: string, text: string | undefined, scale: number): number | undefined {
  if (text === undefined) return undefined;
  if (!/^\s*(\d+\.?\d*|\.\d+)\s*$/.test(text)) fail(`--${option} takes a number with no unit, not "${text}"`, 2);
  return Number(text) * scale;
}

/** The module may have a copy of this library of its own, so instanceof would not do. */
function isWorker(value: unknown): value is Worker {
  return ['handler', 'run', 'stop'].every((method) => typeof Reflect.get(Object(value) as object, method) === 'function');
}

function locate(name: string): string {
  const path = resolve(name);

  try {
    return createRequire(path).resolve(path);
  } catch {
    if (existsSync(`${path}.mjs`)) return `${path}.mjs`;
    fail(`there is no module "${path}"`, 1);
  }
}

/** An error in the module itself is left to Node, which shows where it is. */
async function load(name: string): Promise<Worker> {
  const exported = (await import(pathToFileURL(locate(name)).href)) as Record<string, unknown>;

  if (isWorker(exported.default)) return exported.default;

  // The default export of a CommonJS module is the object of its exports.
  const values = Object.values({ ...(Object(exported.default) as object), ...exported });
  const [worker, ...others] = new Set(values.filter(isWorker));

  if (worker === undefined || others.length > 0)
    fail(`"${name}" must export one Worker, as in: export default worker`, 1);
  return worker;
}

const { values, positionals } = readArguments();

if (values.help) {
  console.log(USAGE);
  process.exit(0);
}
if (positionals.length !== 1) fail(`name one module\n\n${USAGE}`, 2);

const options = {
  database: values.database,
  queues: values.queue,
  concurrency: readNumber('concurrency', values.concurrency, 1),
  lease: readNumber('lease', values.lease, 1000),
  grace: readNumber('grace', values.grace, 1000),
};
let worker: Worker | undefined = undefined;
let first: { signal: string; at: number } | undefined;

for (const signal of ['SIGTERM', 'SIGINT']) {
  process.on(signal, () => {
    if (worker === undefined) process.exit(0);

    // Under npx, a signal to the process group arrives twice, since npm passes its own on.
    first ??= { signal, at: performance.now() };
    void worker.stop(signal === first.signal && performance.now() - first.at < 500 ? {} : { grace: 0 });
  });
}

worker = await load(positionals[0] as string);
await worker.run(options).catch((error: unknown) => fail(explain(error), 1));

// An abandoned handler, or the application's own pool, would keep the process alive.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
process.exit(0);
