/**
 * The queues that the role can see, what it may do with each, and the server's clock.
 *
 * The rights only decide which buttons are offered.  The database decides what happens.
 */
import { call } from './api.js';
import { quoted } from './format.js';
import { SELDOM, live, watch } from './live.js';

/** @typedef {'own' | 'manage' | 'read' | 'enqueue'} Privilege */
/** @typedef {{ name: string, privileges: string[], to_endpoints: boolean }} Listed */
/** @typedef {{ queues: Map<string, Listed>, skew: number }} Directory */

/** @type {Directory} */
let known = { queues: new Map(), skew: 0 };

/** @param {AbortSignal} signal */
async function load(signal) {
  /** @type {{ now: string, queues: Listed[] }} */
  const { now, queues } = await call('directory', {}, signal);

  return {
    queues: new Map(queues.map((queue) => [queue.name, queue])),
    skew: Date.parse(now) - Date.now(),
  };
}

/** Keeps the directory loaded.  The other functions answer from what this last saw. */
export function watchDirectory() {
  const source = watch('directory', load, SELDOM);

  known = source.data ?? { queues: new Map(), skew: 0 };
  return source;
}

export function queues() {
  return [...known.queues.values()];
}

/** @param {string} name */
export function isQueue(name) {
  return known.queues.has(name);
}

/**
 * @param {Privilege} privilege
 * @param {string} [queue] left out, any queue will do
 * @returns {boolean}
 */
export function may(privilege, queue) {
  if (queue === undefined) return queues().some(({ name }) => may(privilege, name));
  return known.queues.get(queue)?.privileges.includes(privilege) ?? false;
}

/**
 * @param {Privilege} privilege
 * @param {string} [queue]
 * @returns {string | undefined} why the role may not, if it may not
 */
export function lacks(privilege, queue) {
  const where = queue === undefined ? 'a queue' : `the queue ${quoted(queue)}`;

  if (may(privilege, queue)) return undefined;
  return privilege === 'own'
    ? `Only the owner of ${where} can do this.`
    : `This needs the privilege “${privilege}” on ${where}.`;
}

/** The server's time when data last came, so that a wrong clock in the browser does not show. */
export function now() {
  return live.asOf + known.skew;
}
