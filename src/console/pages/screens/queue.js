/** One queue: why it stands as it does, its history, tenants and options. */
import { QUEUE_LIMITS, changeLimits, enqueue, pauseQueue, resumeQueue } from '../actions/queue.js';
import { lacks, may } from '../core/directory.js';
import { h } from '../core/dom.js';
import { interval } from '../core/format.js';
import { OFTEN, SELDOM, read } from '../core/live.js';
import { href, hrefWith } from '../core/route.js';
import { button } from '../parts/button.js';
import { changeTable } from '../parts/change_list.js';
import { chartCard } from '../parts/chart.js';
import { errorTable } from '../parts/error_list.js';
import { explanation } from '../parts/explanation.js';
import { card, choice, empty, facts, heading, when } from '../parts/frame.js';
import { badge, troubleBadges } from '../parts/labels.js';
import { figureTiles, totals } from '../parts/queue_list.js';
import { tenantCard } from '../parts/tenant_list.js';

/**
 * @typedef {object} Queue
 * @property {string} name
 * @property {string | null} owner
 * @property {string | null} handler
 * @property {boolean} to_endpoints
 * @property {boolean} paused
 * @property {string[]} troubles
 * @property {Record<string, string | null>} options every column of the view "queues"
 * @property {{ role: string, privileges: string[] }[]} grants which only the owner sees
 */
/** @template T @typedef {import('../core/live.js').Source<T>} Source */

const HOURS = new Map([
  ['1h', 1],
  ['6h', 6],
  ['24h', 24],
  ['7d', 7 * 24],
  ['30d', 30 * 24],
]);

/** The columns of the view that the list of options leaves to other parts of the screen. */
const SHOWN_ELSEWHERE = [
  'name',
  'owner',
  'handler',
  'active',
  'paused',
  'paused_until',
  'pause_reason',
  'privileges',
  'breaker_wait',
];

/**
 * @param {Queue} queue
 * @param {boolean} watched whether the role may see its figures and troubles
 */
function head({ name, owner, handler, to_endpoints, paused, troubles }, watched) {
  const consumers = to_endpoints
    ? h('a', { href: href('endpoints', { queue: name }) }, 'Sent to endpoints')
    : 'Read by pull consumers';

  return heading(name, {
    above: h('a', { href: href('queues') }, 'Queues'),
    beside: watched && troubleBadges(troubles, totals(name).data?.dead),
    below: [
      handler === null ? consumers : ['Run by ', h('code', handler)],
      owner && [', owned by ', h('bdi', owner)],
    ],
    actions: [
      h('a.button', { href: href('jobs', { queue: name }) }, 'Jobs'),
      button(enqueue(name)),
      button(changeLimits(name)),
      button(paused ? resumeQueue(name) : pauseQueue(name)),
    ],
  });
}

/** @param {Queue} queue */
function toneOf({ troubles }) {
  if (troubles.length === 0) return 'info';
  return troubles.every((cause) =>
    /paused|rate_limit|max_concurrency|worker_share|standby/.test(cause),
  )
    ? 'warn'
    : 'bad';
}

/** @param {Queue} queue */
function optionsCard({ options }) {
  const isLimit = (/** @type {string} */ name) => QUEUE_LIMITS.some(([limit]) => limit === name);
  const shown = Object.entries(options).filter(
    ([name, value]) =>
      !SHOWN_ELSEWHERE.includes(name) &&
      !name.startsWith('breaker') &&
      (value !== null || isLimit(name)),
  );

  return card(
    'Options',
    facts(
      shown.map(([name, value]) => [
        name,
        value === null ? h('span.muted', 'none') : interval(value),
      ]),
    ),
  );
}

/** @param {Queue} queue */
function breakerCard({ options, troubles }) {
  const failures = options.breaker_failures;

  if (!failures)
    return card(
      'Breaker',
      h(
        'p.card-text',
        'This queue has none, so its jobs go on spending attempts while something is down.',
      ),
    );
  return card(
    'Breaker',
    facts([
      ['Opens after', `${failures} jobs fail in a row`],
      ['Waits between probes', options.breaker_wait],
    ]),
    troubles.includes('breaker') ? badge('bad', 'Open') : badge('good', 'Closed'),
  );
}

/** @param {string} queue */
function errorsCard(queue) {
  /** @type {Source<import('../parts/table.js').Page<import('../parts/error_list.js').ErrorGroup>>} */
  const errors = read('errors', { queue, skip: 0, limit: 5 }, 2 * OFTEN);

  if (errors.data?.total === 0) return null;
  return card(
    'Errors in the last 24 hours',
    when(errors, ({ rows }) => errorTable(rows, false)),
    h('a', { href: href('errors', { queue }) }, 'All errors'),
  );
}

/** @param {string} queue */
function changesCard(queue) {
  /** @type {Source<import('../parts/change_list.js').Change[]>} */
  const changes = read('changes', { queue, limit: 5 }, SELDOM);

  return card(
    'Latest changes',
    when(changes, (rows) =>
      rows.length > 0 ? changeTable(rows, false) : empty('activity', 'No change is recorded'),
    ),
    h('a', { href: href('activity', { queue }) }, 'All activity'),
  );
}

/**
 * @param {string} queue
 * @param {string} range
 */
function history(queue, range) {
  const hours = HOURS.get(range) ?? 1;
  const ranges = [...HOURS].map(
    ([key, value]) =>
      /** @type {[string, string, boolean]} */ ([
        key.replace(/\D/, ' $&'),
        hrefWith({ range: key }),
        value === hours,
      ]),
  );

  return [
    h('div.section-head', h('h2', 'History'), choice(ranges, 'Time shown', 'segments')),
    h(
      'div.pair',
      /** @type {const} */ (['throughput', 'backlog', 'wait', 'run']).map((kind) =>
        chartCard(kind, hours, queue),
      ),
    ),
  ];
}

/** @type {import('../parts/frame.js').Screen} */
export function queueScreen(query) {
  const { name = '', range = '1h' } = query;

  return () => {
    /** @type {Source<Queue | null>} */
    const source = read('queue', { queue: name });
    const missing = [
      heading(name || 'Queue'),
      h(
        'div.card',
        empty('queues', 'No such queue', 'It does not exist, or this role has no privilege on it.'),
      ),
    ];

    if (source.data === null) return missing;

    /** @type {Source<import('../parts/explanation.js').Finding[]>} */
    const findings = read('queue_explanation', { queue: name });
    const figures = [figureTiles(name), history(name, range)];
    const watched = totals(name).data?.queues !== 0;
    const [tenants, errors, changes] = may('read', name)
      ? [tenantCard(name, query), errorsCard(name), changesCard(name)]
      : [];

    return when(
      source,
      (queue) =>
        queue && [
          head(queue, watched),
          watched
            ? [when(findings, (rows) => explanation(rows, toneOf(queue))), figures]
            : h(
                'div.card',
                empty('lock', 'Its figures are not for this role to see', lacks('read', name)),
              ),
          tenants,
          errors,
          h(
            'div.pair',
            optionsCard(queue),
            h(
              'div.stack',
              watched && breakerCard(queue),
              queue.grants.length > 0 &&
                card(
                  'Grants',
                  facts(queue.grants.map(({ role, privileges }) => [role, privileges.join(', ')])),
                ),
              changes,
            ),
          ),
        ],
    );
  };
}
