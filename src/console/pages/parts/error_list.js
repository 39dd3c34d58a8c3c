/** Groups of errors, and what can be done to the jobs of each. */
import { VERBS, bulk } from '../actions/bulk.js';
import { h } from '../core/dom.js';
import { href } from '../core/route.js';
import { button } from './button.js';
import { ago, amount, queueLink } from './labels.js';
import { table } from './table.js';

/**
 * The errors that found no room in a queue's groups share a row, which has no pattern.
 *
 * @typedef {object} ErrorGroup
 * @property {string} queue
 * @property {string | null} sqlstate
 * @property {string | null} pattern
 * @property {string} message the latest
 * @property {number} failures
 * @property {number} jobs
 * @property {number} deaths
 * @property {string} first_at
 * @property {string} last_at
 */

/** @param {ErrorGroup} group */
function filterOf({ queue, sqlstate, pattern }) {
  return pattern ? { queue, sqlstate: sqlstate ?? undefined, pattern } : undefined;
}

/** @param {ErrorGroup} group */
function description(group) {
  const filter = filterOf(group);

  return [
    filter
      ? h('a.message', { href: href('jobs', filter), title: group.pattern }, group.message)
      : h('span.message', group.message || '(no message)'),
    h('p.below', queueLink(group.queue), group.sqlstate && h('code', group.sqlstate)),
  ];
}

/** @param {ErrorGroup} group */
function buttons(group) {
  const filter = filterOf(group);

  return (
    filter &&
    h(
      'div.actions',
      group.deaths > 0 && button(bulk(VERBS.redrive, filter), 'small'),
      group.failures > group.deaths && button(bulk(VERBS.retry, filter), 'small'),
    )
  );
}

/**
 * @param {ErrorGroup[]} groups
 * @param {boolean} whole whether it is the screen of errors, and not a part of another
 */
export function errorTable(groups, whole) {
  const by = (/** @type {string} */ sort) => (whole ? sort : undefined);

  return table(groups, (group) => JSON.stringify([group.queue, group.sqlstate, group.pattern]), [
    { label: 'Error', look: 'main', cell: description },
    { label: 'Failures', look: 'number', sort: by(''), cell: (group) => amount(group.failures) },
    whole && { label: 'Jobs', look: 'number minor', cell: (group) => amount(group.jobs) },
    {
      label: 'Deaths',
      look: 'number',
      sort: by('deaths'),
      cell: (group) => amount(group.deaths, undefined, 'bad'),
    },
    whole && {
      label: 'First seen',
      look: 'number',
      sort: by('first'),
      cell: (group) => ago(group.first_at),
    },
    { label: 'Last seen', look: 'number', sort: by('last'), cell: (group) => ago(group.last_at) },
    whole && { label: 'Actions', look: 'buttons', cell: buttons },
  ]);
}
