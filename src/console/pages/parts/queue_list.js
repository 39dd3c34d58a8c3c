/** Queues with their figures, and the totals over them. */
import { h } from '../core/dom.js';
import { count, duration, rate } from '../core/format.js';
import { read } from '../core/live.js';
import { href } from '../core/route.js';
import { empty, tile, when } from './frame.js';
import { amount, span, troubleBadges } from './labels.js';
import { table } from './table.js';

/**
 * @typedef {'ready' | 'running' | 'scheduled' | 'retrying' | 'blocked' | 'suspended' | 'paused' | 'dead'} Backlog
 * @typedef {Record<Backlog | 'oldest_due_age' | `${'enqueued' | 'done' | 'failed'}_per_second`, number | null>} Figures
 * @typedef {Figures & { name: string, troubles: string[] }} QueueRow
 * @typedef {Figures & { queues: number, counting: boolean }} Totals
 */

/**
 * @param {string} [queue]
 * @returns {import('../core/live.js').Source<Totals>}
 */
export function totals(queue) {
  return read('totals', { queue });
}

/** @param {string} [queue] left out, all queues */
export function figureTiles(queue) {
  return when(totals(queue), (figures) => {
    /**
     * @param {Backlog} state
     * @param {string} label
     * @param {string} note
     * @param {string} [tone]
     */
    const backlog = (state, label, note, tone) =>
      tile({
        label,
        value: figures.counting ? 'Counting' : count(figures[state] ?? 0),
        note: figures.counting ? 'after a restart' : note,
        href: href('jobs', { queue, state }),
        tone: Boolean(figures[state]) && tone,
      });
    const [done, failed] = [figures.done_per_second ?? 0, figures.failed_per_second ?? 0];
    const failing = rate(failed) !== '0';

    return h(
      'div.tiles',
      tile({
        label: 'Done a second',
        value: rate(done),
        note: `${rate(figures.enqueued_per_second ?? 0)} enqueued`,
        href: href('jobs', { queue, state: 'done' }),
      }),
      tile({
        label: 'Failed a second',
        value: rate(failed),
        note: failing
          ? `${count(Math.ceil((100 * failed) / (failed + done)))}% of attempts`
          : 'in the last minute',
        href: href('errors', { queue }),
        tone: failing && 'bad',
      }),
      backlog(
        'ready',
        'Ready',
        figures.oldest_due_age
          ? `oldest due for ${duration(figures.oldest_due_age)}`
          : 'due to start',
      ),
      backlog('running', 'Running', `${count(figures.scheduled ?? 0)} scheduled for later`),
      backlog('retrying', 'Retrying', 'await another attempt', 'warn'),
      backlog('dead', 'Dead', 'failed for good', 'bad'),
    );
  });
}

export function noQueues() {
  return empty('queues', 'No queue that this role may read', [
    'Make one with ',
    h('code', 'retry_queue.create_queue'),
    ', or ask a queue’s owner for the privilege “read”.',
  ]);
}

/**
 * @param {QueueRow[]} rows
 * @param {boolean} sortable
 */
export function queueTable(rows, sortable) {
  const by = (/** @type {string} */ sort) => (sortable ? sort : undefined);

  /**
   * @param {Backlog} state
   * @param {string} label
   * @param {import('./labels.js').Tone} [tone]
   * @returns {import('./table.js').Column<QueueRow>}
   */
  const backlog = (state, label, tone) => ({
    label,
    look: 'number',
    sort: by(state),
    cell: (queue) => amount(queue[state], href('jobs', { queue: queue.name, state }), tone),
  });
  const perSecond = (/** @type {number | null} */ n) =>
    h('span', { class: rate(n ?? 0) === '0' && 'nothing' }, rate(n ?? 0));

  return table(rows, (queue) => queue.name, [
    {
      label: 'Queue',
      look: 'main',
      sort: by('name'),
      cell: ({ name }) => h('a.name', { href: href('queue', { name }) }, name),
    },
    {
      label: 'Status',
      look: 'lead',
      sort: by(''),
      cell: (queue) => troubleBadges(queue.troubles, queue.dead),
    },
    backlog('ready', 'Ready'),
    backlog('running', 'Running'),
    backlog('retrying', 'Retrying', 'warn'),
    backlog('dead', 'Dead', 'bad'),
    {
      label: 'Done/s',
      look: 'number',
      sort: by('done'),
      cell: (queue) => perSecond(queue.done_per_second),
    },
    {
      label: 'Failed/s',
      look: 'number minor',
      sort: by('failed'),
      cell: (queue) => perSecond(queue.failed_per_second),
    },
    {
      label: 'Oldest due',
      look: 'number minor',
      sort: by('age'),
      cell: (queue) => span(queue.oldest_due_age),
    },
  ]);
}
