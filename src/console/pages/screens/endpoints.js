/** Customers' webhook endpoints, those in trouble first. */
import { addEndpoint } from '../actions/endpoint.js';
import { h } from '../core/dom.js';
import { words } from '../core/format.js';
import { OFTEN, read } from '../core/live.js';
import { href, hrefWith } from '../core/route.js';
import { button } from '../parts/button.js';
import { choice, empty, heading, when } from '../parts/frame.js';
import { ago, endpointBadge, failureCode, queueLink } from '../parts/labels.js';
import { filterField, filters, pager, paging, queueFilter, table } from '../parts/table.js';

/**
 * @typedef {Record<'queue' | 'tenant' | 'url' | 'state', string>
 *   & Record<'last_success_at' | 'last_failure_at' | 'last_failure_code', string | null>} EndpointRow
 */

/**
 * A customer chose the URL, so it is shown as text and never as a link.
 *
 * @param {EndpointRow[]} rows
 */
function endpointTable(rows) {
  return table(rows, (row) => JSON.stringify([row.queue, row.tenant]), [
    {
      label: 'Tenant',
      look: 'main',
      cell: ({ queue, tenant, url }) => [
        h('a.name', { href: href('endpoint', { queue, tenant }) }, tenant),
        h('p.preview', url),
      ],
    },
    { label: 'State', look: 'lead', cell: (row) => endpointBadge(row.state) },
    { label: 'Queue', cell: (row) => queueLink(row.queue) },
    { label: 'Last success', look: 'number', cell: (row) => ago(row.last_success_at) },
    {
      label: 'Last failure',
      look: 'number',
      cell: (row) => [
        ago(row.last_failure_at),
        row.last_failure_code && h('p.below', failureCode(row.last_failure_code)),
      ],
    },
  ]);
}

/** @type {import('../parts/frame.js').Screen} */
export function endpointsScreen({ queue, state, search }) {
  return () => {
    /** @type {import('../core/live.js').Source<import('../parts/table.js').Page<EndpointRow>>} */
    const endpoints = read('endpoints', { queue, state, search, ...paging() }, 2 * OFTEN);
    const none =
      queue || state || search
        ? empty('search', 'No endpoint matches')
        : empty(
            'endpoints',
            'No endpoints',
            'An endpoint is the URL to which the relay sends one tenant’s jobs as signed webhooks.',
          );

    return [
      heading('Endpoints', {
        below: 'Where each tenant’s webhooks go.',
        actions: button(addEndpoint({ queue })),
      }),
      h(
        'div.card',
        choice(
          [undefined, 'active', 'failing', 'disabled'].map((name) => [
            words(name ?? 'all'),
            hrefWith({ state: name }),
            name === state,
          ]),
          'State',
          'tabs',
        ),
        filters([queueFilter(), filterField('Tenant or URL contains', 'search')]),
        when(endpoints, (page) =>
          page.total === 0 ? none : [endpointTable(page.rows), pager(page)],
        ),
      ),
    ];
  };
}
