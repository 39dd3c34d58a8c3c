/** The tenants of a queue: those that are held first, then by backlog. */
import { changeTenantLimits, pauseQueue, resumeQueue } from '../actions/queue.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { NEVER, OFTEN, read } from '../core/live.js';
import { href, hrefWith } from '../core/route.js';
import { button } from './button.js';
import { card, empty, when } from './frame.js';
import { ago, amount, nothing, span, troubleBadges } from './labels.js';
import { filterField, filters, footer, pager, paging, table } from './table.js';

/**
 * @typedef {Record<'waiting' | 'running' | 'dead' | 'oldest_due_age' | 'max_concurrency' | 'rate_limit', number | null>
 *   & Record<'held_by' | 'held_until' | 'max_backlog', string | null> & { tenant: string, weight: number }} Tenant
 * @typedef {import('./table.js').Page<Tenant> & { counted: boolean }} Tenants
 */

const PAGE_SIZE = 10;

/** @param {Tenant} tenant */
function limits({ weight, max_concurrency, rate_limit, max_backlog }) {
  const parts = [
    weight !== 1 && `weight ${weight}`,
    max_concurrency !== null && `${count(max_concurrency)} at once`,
    rate_limit !== null && `${count(rate_limit)} a period`,
    max_backlog !== null && `backlog ${max_backlog}`,
  ].filter(Boolean);

  return parts.length > 0 ? parts.join(', ') : nothing();
}

/**
 * @param {string} queue
 * @param {Tenant} row
 */
function buttons(queue, { tenant, held_by }) {
  const held = held_by === 'paused' || held_by === 'breaker';
  const steer = held
    ? resumeQueue(queue, tenant, held_by === 'breaker' ? 'Close breaker' : 'Resume')
    : pauseQueue(queue, tenant);

  return h(
    'div.actions',
    button(steer, 'small'),
    button(changeTenantLimits(queue, tenant), 'small'),
  );
}

/**
 * @param {string} queue
 * @param {Tenants} tenants
 */
function tenantTable(queue, { rows, counted }) {
  return table(rows, (row) => row.tenant, [
    {
      label: 'Tenant',
      look: 'main',
      cell: ({ tenant }) => h('a.name', { href: href('jobs', { queue, tenant }) }, tenant),
    },
    {
      label: 'Status',
      look: 'lead',
      cell: ({ held_by, held_until }) => [
        troubleBadges(held_by ? [held_by] : []),
        held_until &&
          held_until !== 'infinity' &&
          h('p.below', held_by === 'breaker' ? 'next probe' : 'ends', ago(held_until)),
      ],
    },
    counted && { label: 'Waiting', look: 'number', cell: (row) => amount(row.waiting) },
    counted && { label: 'Running', look: 'number', cell: (row) => amount(row.running) },
    counted && {
      label: 'Dead',
      look: 'number',
      cell: ({ tenant, dead }) =>
        amount(dead, href('jobs', { queue, tenant, state: 'dead' }), 'bad'),
    },
    counted && {
      label: 'Oldest due',
      look: 'number minor',
      cell: (row) => span(row.oldest_due_age),
    },
    { label: 'Limits', look: 'minor', cell: limits },
    { label: 'Actions', look: 'buttons', cell: (row) => buttons(queue, row) },
  ]);
}

/**
 * Nothing, for a queue that is known to have no tenants.
 *
 * @param {string} queue
 * @param {import('../core/route.js').Query} query
 */
export function tenantCard(queue, { search, count: mustCount }) {
  /** @type {import('../core/live.js').Source<Tenants>} */
  const source = read(
    'tenants',
    { queue, search, count: mustCount, ...paging(PAGE_SIZE) },
    mustCount ? NEVER : 2 * OFTEN,
  );
  const total = source.data?.total ?? 0;

  if (source.data?.counted && total === 0 && !search && !mustCount) return null;
  return card('Tenants', [
    (search || total > PAGE_SIZE) && filters(filterField('Tenant contains', 'search')),
    when(source, (tenants) => [
      total > 0 && tenantTable(queue, tenants),
      total > PAGE_SIZE && pager(tenants, PAGE_SIZE),
      tenants.counted
        ? total === 0 && empty('search', 'No tenant found')
        : footer(
            'This queue is large, so only tenants that are held or have limits of their own are listed.',
            [['Count the jobs of every tenant', hrefWith({ count: 'all' })]],
          ),
    ]),
  ]);
}
