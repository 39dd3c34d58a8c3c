/** One endpoint and its deliveries, which are its tenant's jobs. */
import { changeUrl, dropEndpoint, enableEndpoint, rotateSecret } from '../actions/endpoint.js';
import { redriveJob, replayJob, runJobNow } from '../actions/job.js';
import { resumeQueue } from '../actions/queue.js';
import { h } from '../core/dom.js';
import { count, duration } from '../core/format.js';
import { read } from '../core/live.js';
import { href } from '../core/route.js';
import { button } from '../parts/button.js';
import { card, empty, facts, heading, when } from '../parts/frame.js';
import { icon } from '../parts/icon.js';
import { JobSearch } from '../parts/job_search.js';
import {
  ago,
  endpointBadge,
  failureCode,
  jobLink,
  localTime,
  nothing,
  queueLink,
  stateBadge,
} from '../parts/labels.js';
import { table } from '../parts/table.js';

/**
 * @typedef {import('./endpoints.js').EndpointRow & { header_names: string[] | null, created_at: string }
 *   & Record<'old_secrets_until' | 'failing_since' | 'disabled_at' | 'disabled_reason' | 'held_by' | 'held_until', string | null>} Endpoint
 * @typedef {import('../parts/job_search.js').FoundJob} Delivery
 */

/** @param {Delivery} delivery */
function sendAgain(delivery) {
  switch (delivery.state) {
    case 'done':
    case 'cancelled':
    case 'expired':
      return button(replayJob(delivery, 'Send again'), 'small');
    case 'dead':
      return button({ ...redriveJob(delivery), label: 'Send again' }, 'small');
    case 'retrying':
    case 'scheduled':
      return button({ ...runJobNow(delivery), label: 'Send now' }, 'small');
    default:
      return null;
  }
}

/** @param {Delivery} delivery */
function answer({ status, duration_ms, sqlstate }) {
  if (status === null) return sqlstate === null ? nothing() : h('code', failureCode(sqlstate));
  return [
    h('code', status),
    Number(duration_ms) > 0 && h('span.muted', ` in ${duration(Number(duration_ms) / 1000)}`),
  ];
}

/** @param {Delivery[]} deliveries */
function deliveryTable(deliveries) {
  return table(deliveries, (job) => job.id, [
    {
      label: 'Delivery',
      look: 'main',
      cell: ({ id, payload, last_error, state }) => [
        jobLink(id),
        h('p.preview', payload ?? '(a large payload)'),
        last_error !== null && state !== 'done' && h('p.preview.bad', last_error),
      ],
    },
    { label: 'State', look: 'bare', cell: (job) => stateBadge(job.state) },
    { label: 'Answer', look: 'bare', cell: answer },
    { label: 'Attempts', look: 'number minor', cell: (job) => count(job.attempts) },
    { label: 'Due or ended', look: 'number bare', cell: (job) => ago(job.at) },
    { label: 'Actions', look: 'buttons', cell: (job) => h('div.actions', sendAgain(job)) },
  ]);
}

/**
 * Why its deliveries wait, if they do, and what would end that.
 *
 * @param {Endpoint} endpoint
 * @returns {[import('../core/dom.js').Content, import('../parts/button.js').Action] | undefined}
 */
function obstacle(endpoint) {
  const { queue, tenant, state, disabled_at, disabled_reason, held_by, held_until } = endpoint;

  if (state === 'disabled')
    return [
      ['It was disabled at ', localTime(disabled_at), ': ', h('bdi', disabled_reason), '.'],
      enableEndpoint(endpoint),
    ];
  if (held_by === 'breaker') {
    return [
      [
        'Its breaker is open, and lets one delivery through ',
        held_until ? ago(held_until) : 'now',
        '. A success closes it.',
      ],
      resumeQueue(queue, tenant, 'Close breaker'),
    ];
  }
  if (held_by === 'paused') {
    return [
      [
        'Its tenant is paused',
        held_until !== 'infinity' && [' until ', localTime(held_until)],
        '.',
      ],
      resumeQueue(queue, tenant),
    ];
  }
  return undefined;
}

/** @param {Endpoint} endpoint */
function heldNotice(endpoint) {
  const [why, fix] = obstacle(endpoint) ?? [];

  return (
    fix &&
    h(
      'section.callout.bad',
      { 'aria-label': 'Explanation' },
      icon('warning'),
      h(
        'ul.findings',
        h(
          'li',
          h(
            'div.finding',
            h('p', why, ' Deliveries wait meanwhile, also those that you send now.'),
          ),
          button(fix, 'primary'),
        ),
      ),
    )
  );
}

/** @param {Endpoint} endpoint */
function details({
  url,
  queue,
  last_success_at,
  last_failure_at,
  last_failure_code,
  failing_since,
  header_names,
  old_secrets_until,
}) {
  return facts([
    ['URL', h('code', url)],
    ['Queue', queueLink(queue)],
    ['Last success', localTime(last_success_at)],
    [
      'Last failure',
      [localTime(last_failure_at), last_failure_code && ` (${failureCode(last_failure_code)})`],
    ],
    ['Failing since', failing_since && localTime(failing_since)],
    ['Extra headers', header_names?.join(', ') || null],
    ['Old secret signs until', old_secrets_until && localTime(old_secrets_until)],
  ]);
}

/** @type {import('../parts/frame.js').Screen} */
export function endpointScreen(query) {
  const { queue = '', tenant = '' } = query;
  const search = new JobSearch({ queue, tenant }, query);
  const above = h('a', { href: href('endpoints') }, 'Endpoints');

  return () => {
    /** @type {import('../core/live.js').Source<Endpoint | null>} */
    const source = read('endpoint', { queue, tenant });

    if (source.data === null) {
      return [
        heading(tenant || 'Endpoint', { above }),
        h(
          'div.card',
          empty(
            'endpoints',
            'No such endpoint',
            'It does not exist, or this role may not read its queue.',
          ),
        ),
      ];
    }

    const deliveries = search.watch();
    const none = empty(
      'jobs',
      'No deliveries',
      'Finished ones stay for as long as the queue’s keep_history says.',
    );

    return when(
      source,
      (endpoint) =>
        endpoint && [
          heading(tenant, {
            above,
            beside: endpointBadge(endpoint.state),
            actions: [changeUrl(endpoint), rotateSecret(endpoint), dropEndpoint(endpoint)].map(
              (action) => button(action),
            ),
          }),
          heldNotice(endpoint),
          card('Details', details(endpoint)),
          card(
            'Deliveries',
            when(deliveries, (progress) => search.view(progress, deliveryTable, none)),
            h('a', { href: href('jobs', { queue, tenant }) }, 'Search, or act on many'),
          ),
        ],
    );
  };
}
