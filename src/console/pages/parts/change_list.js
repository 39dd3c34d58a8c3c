/** Who changed what, with old and new values. */
import { h } from '../core/dom.js';
import { interval, local, words } from '../core/format.js';
import { ago, localTime, nothing, queueLink } from './labels.js';
import { table } from './table.js';

/**
 * @typedef {{ name: string, old: string | null, new: string | null }} Value
 * @typedef {Record<'actor' | 'queue' | 'topic' | 'resource' | 'tenant' | 'schedule' | 'reason', string | null>
 *   & { at: string, event: string, values: Value[] }} Change
 */

/** More values than this, as of a queue that was made, are folded away. */
const UNFOLDED = 4;

/**
 * @param {Value} value
 * @param {boolean} altered whether the thing was there both before and after
 */
function difference({ name, old, new: now }, altered) {
  const show = (/** @type {string | null} */ text) => {
    if (text === null) return 'none';
    return name === 'paused_until' ? local(text).replace('never', '(no end)') : interval(text);
  };

  return h(
    'li',
    h('code', name),
    altered
      ? [h('del', show(old)), h('span.muted', '→'), h('ins', show(now))]
      : h('span', show(now ?? old)),
  );
}

/** @param {Change} change */
function description({ event, queue, topic, resource, tenant, schedule, reason, values }) {
  const list = h(
    'ul.differences',
    values.map((value) => difference(value, event.endsWith('_altered'))),
  );
  const others = Object.entries({
    topic,
    resource: resource === '*' ? null : resource,
    tenant,
    schedule,
  }).filter(([, name]) => name !== null);

  return [
    h(
      'p.change',
      h('strong', words(event)),
      queue !== null && queueLink(queue),
      others.map(([kind, name]) => h('span', h('span.muted', `${kind} `), h('bdi', name))),
    ),
    reason && h('p.reason', reason),
    values.length > UNFOLDED
      ? h('details', h('summary', `${values.length} values`), list)
      : values.length > 0 && list,
  ];
}

/**
 * @param {Change[]} changes
 * @param {boolean} exact whether to give each time in full
 */
export function changeTable(changes, exact) {
  return table(changes, (change) => `${change.at} ${change.event}`, [
    { label: 'What', look: 'main', cell: description },
    {
      label: 'Who',
      look: 'bare',
      cell: ({ actor }) => (actor === null ? nothing() : h('span.name', actor)),
    },
    { label: 'When', look: 'number bare', cell: ({ at }) => (exact ? localTime(at) : ago(at)) },
  ]);
}
