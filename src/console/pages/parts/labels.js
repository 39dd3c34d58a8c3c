/** The small things that every screen shows: states, times, counts, and links to queues and jobs. */
import { may, now } from '../core/directory.js';
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { href } from '../core/route.js';

/** @typedef {'good' | 'bad' | 'warn' | 'info' | 'violet' | 'neutral'} Tone */

/** @type {Record<string, Tone>} */
export const STATES = {
  running: 'violet',
  ready: 'info',
  scheduled: 'neutral',
  retrying: 'warn',
  blocked: 'neutral',
  suspended: 'neutral',
  paused: 'warn',
  dead: 'bad',
  done: 'good',
  cancelled: 'neutral',
  expired: 'neutral',
};

/** What holds or troubles a queue or a tenant.  @type {Record<string, [Tone, string]>} */
const TROUBLES = {
  failing: ['bad', 'Failing'],
  stalled: ['bad', 'Stalled'],
  breaker: ['bad', 'Breaker open'],
  bad_handler: ['bad', 'Handler broken'],
  inactive: ['bad', 'Inactive'],
  no_owner: ['bad', 'No owner'],
  cannot_connect: ['bad', 'Cannot connect'],
  endpoint_disabled: ['bad', 'Endpoint disabled'],
  dead: ['warn', 'Has dead jobs'],
  rate_limit: ['info', 'At rate limit'],
  max_concurrency: ['info', 'At concurrency limit'],
  worker_share: ['info', 'At worker limit'],
  recovering: ['info', 'Recovering'],
  standby: ['neutral', 'Standby'],
};

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return h('span.badge', { class: tone }, text);
}

/** @param {string} state */
export function stateBadge(state) {
  return badge(STATES[state] ?? 'neutral', format.words(state));
}

/**
 * @param {string[]} troubles
 * @param {number | null} [dead] jobs, with which a queue is not simply OK
 */
export function troubleBadges(troubles, dead) {
  const badges = (troubles.length === 0 && dead ? ['dead'] : troubles).map((cause) =>
    badge(...(TROUBLES[cause] ?? ['warn', format.words(cause)])),
  );

  return h('span.badges', badges.length > 0 ? badges : badge('good', 'OK'));
}

/** @param {string} state */
export function endpointBadge(state) {
  return badge(
    state === 'active' ? 'good' : state === 'failing' ? 'warn' : 'bad',
    format.words(state),
  );
}

/** @param {string} sqlstate of a failed delivery */
export function failureCode(sqlstate) {
  return sqlstate === 'HT001' ? 'no response' : sqlstate.replace(/^HT(?=[1-5])/, 'HTTP ');
}

export function nothing() {
  return h('span.nothing', '–');
}

/**
 * A time by its distance from now, with the local time on hover.
 *
 * @param {string | null} timestamp
 */
export function ago(timestamp) {
  if (timestamp === null) return nothing();

  const time = Date.parse(timestamp);
  const local = format.local(timestamp);

  if (Number.isNaN(time)) return local;
  return h('time', { datetime: timestamp, title: local }, format.relative(time, now()));
}

/** @param {string | null} timestamp */
export function localTime(timestamp) {
  if (timestamp === null || Number.isNaN(Date.parse(timestamp))) return ago(timestamp);
  return h(
    'time',
    { datetime: timestamp, title: format.relative(Date.parse(timestamp), now()) },
    format.local(timestamp),
  );
}

/**
 * A count, with zero made faint.  It is null while the server has yet to count.
 *
 * @param {number | null} n
 * @param {string} [address] of what was counted
 * @param {Tone} [tone]
 */
export function amount(n, address, tone) {
  if (n === null) return h('span.muted', 'counting');
  if (n === 0) return h('span.nothing', '0');
  return h(address ? 'a.amount' : 'span.amount', { href: address, class: tone }, format.count(n));
}

/** @param {number | null} seconds */
export function span(seconds) {
  return seconds === null ? nothing() : format.duration(seconds);
}

/** @param {string} name */
export function queueLink(name) {
  return may('read', name)
    ? h('a.name', { href: href('queue', { name }) }, name)
    : h('span.name', name);
}

/** @param {string} id */
export function jobLink(id) {
  return h('a.id', { href: href('job', { id }) }, `#${id}`);
}
