/** Starts the Chromium that is on PATH, or that CHROMIUM names, with no traffic of its own. */
import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

export function launch() {
  const executablePath =
    process.env.CHROMIUM ??
    execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();

  return chromium.launch({
    executablePath,
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });
}
