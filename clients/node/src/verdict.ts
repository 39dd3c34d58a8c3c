/** What a worker says about a lease, and how that is sent to retry_queue.settle. */
import { inspect } from 'node:util';

import { explain } from './log.js';
import { isError, sqlstate } from './sql.js';

/** One element of each of settle's arrays.  The result is JSON, and the delay an interval. */
export interface Verdict {
  action: 'ack' | 'nack' | 'give_up' | 'pause_tenant' | 'release' | 'put_back' | 'snooze' | 'extend' | 'check';
  result?: string | undefined;
  error?: string | undefined;
  code?: string | undefined;
  delay?: string | undefined;
  trace?: string | undefined;
  /** It stands in for one that the server refused. */
  amended?: boolean;
}

export interface Settlement {
  job: { receipt: string };
  verdict: Verdict;
}

export const ACK: Verdict = { action: 'ack' };

export const SETTLE_PARAMETERS = '$1, $2, $3, $4, $5, $6, $7';

const FIELDS = ['action', 'result', 'error', 'code', 'delay', 'trace'] as const;
const MAX_TEXT = 8192;
const MAX_CAUSES = 8;

export function settleArguments(settlements: readonly Settlement[]): unknown[] {
  // Receipts need no quoting, and a plain ack nothing but its receipt.
  const others = settlements.filter(({ verdict }) => verdict !== ACK);

  return [
    `{${settlements.map(({ job }) => job.receipt).join()}}`,
    ...FIELDS.map((field) =>
      others.some(({ verdict }) => verdict[field] !== undefined)
        ? settlements.map(({ verdict }) => verdict[field] ?? null)
        : null,
    ),
  ];
}

/** Text that the server can store, which rules out NUL and half a surrogate pair. */
export function storable(text: string): string {
  return text
    .slice(0, MAX_TEXT)
    .replace(/[\0\p{Surrogate}]/gu, (character) => JSON.stringify(character).slice(1, -1));
}

/** Anything can be thrown, and anything assigned to an error's properties. */
function asText(value: unknown): string {
  return typeof value === 'string' ? value : inspect(value);
}

/** A stack begins with the message, which must leave room for the frames. */
function shortStack(error: Error, room: number): string {
  return asText(error.stack)
    .replace(asText(error.message), (message) => message.slice(0, room / 4))
    .slice(0, room);
}

/** A database error, even a wrapped one, gives the nack its code. */
function describe(thrown: unknown): Verdict {
  const chain: Error[] = [];

  for (let link = thrown; isError(link) && chain.length < MAX_CAUSES; link = link.cause) chain.push(link);
  if (chain[0] === undefined) return { action: 'nack', error: storable(asText(thrown)) };

  // Only stacks go into the trace: an error's other properties may hold a request with its secrets.
  return {
    action: 'nack',
    error: storable(`${asText(chain[0].name)}: ${asText(chain[0].message)}`),
    code: chain.map(sqlstate).find(Boolean),
    trace: storable(chain.map((error) => shortStack(error, MAX_TEXT / chain.length)).join('\nCaused by: ')),
  };
}

/** The nack for whatever a handler threw, even if to look at that throws in its turn. */
export function failure(thrown: unknown): Verdict {
  try {
    return describe(thrown);
  } catch {
    return { action: 'nack', error: 'the handler threw something that cannot be shown' };
  }
}

/**
 * What to send in place of a verdict that the server has refused, if anything.
 * Work that is done must not run again for the sake of its result.
 */
export function amend(verdict: Verdict, refusal: unknown): Verdict | undefined {
  const { action } = verdict;

  if (verdict.amended || action === 'extend' || action === 'check') return undefined;
  if (action === 'ack') return { action, amended: true };
  return { action: action === 'give_up' ? action : 'nack', error: storable(explain(refusal)), amended: true };
}
