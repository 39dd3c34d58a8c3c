/** What can be done to a queue, or to one of its tenants. */
import { call } from '../core/api.js';
import { lacks } from '../core/directory.js';
import { h } from '../core/dom.js';
import { interval, quoted } from '../core/format.js';
import { given, givenCount, givenDuration } from '../core/typed.js';
import { ask, field, reasonField } from '../parts/dialog.js';
import { jobLink } from '../parts/labels.js';

/** @typedef {import('../parts/button.js').Action} Action */
/** @typedef {Record<string, string | null>} Options */
/** @typedef {[name: string, label: string, ifEmpty: string][]} Limits */

const DURATIONS = ['rate_period', 'timeout'];

/** @type {Limits} */
const TENANT_LIMITS = [
  ['weight', 'Weight', '1'],
  ['max_concurrency', 'Jobs at once', 'As the queue says'],
  ['rate_limit', 'Starts in a period', 'As the queue says'],
  ['max_backlog', 'Largest backlog', 'As the queue says'],
];

/** @type {Limits} */
export const QUEUE_LIMITS = [
  ['max_concurrency', 'Jobs at once', 'No limit'],
  ['max_backlog', 'Largest backlog', 'No limit'],
  ['rate_limit', 'Starts in a period', 'No limit'],
  ['rate_period', 'Period', 'The default'],
  ['max_attempts', 'Attempts', 'The default'],
  ['timeout', 'Timeout', 'The default'],
  ['tenant_concurrency', 'Jobs at once, for a tenant', 'No limit'],
  ['tenant_backlog', 'Largest backlog, for a tenant', 'No limit'],
  ['tenant_rate_limit', 'Starts in a period, for a tenant', 'No limit'],
  ['breaker_failures', 'Failures that open the breaker', 'No breaker'],
];

/**
 * @param {string} queue
 * @param {string} [tenant]
 */
function named(queue, tenant) {
  return tenant === undefined ? `queue ${quoted(queue)}` : `tenant ${quoted(tenant)}`;
}

/**
 * @param {string} queue
 * @param {string} [tenant]
 * @returns {Action}
 */
export function pauseQueue(queue, tenant) {
  const body = [
    h('p', 'No job starts. Attempts under way go on, and jobs can still be enqueued.'),
    field('For how long', 'duration', {
      placeholder: 'Until resumed',
      help: 'Such as 30 min or 2 hours.',
    }),
    reasonField(),
  ];

  return {
    label: 'Pause',
    icon: 'pause',
    refusal: lacks('manage', queue),
    run: () =>
      ask(
        { title: `Pause ${named(queue, tenant)}?`, body, confirm: 'Pause' },
        async ({ duration, reason }) => {
          await call('pause_queue', {
            queue,
            tenant,
            duration: givenDuration(duration),
            reason: given(reason),
          });
          return `The ${named(queue, tenant)} is paused ${given(duration) ? `for ${given(duration)}` : 'until it is resumed'}.`;
        },
      ),
  };
}

/**
 * Resuming also closes a breaker, so the label can say that instead.
 *
 * @param {string} queue
 * @param {string} [tenant]
 * @returns {Action}
 */
export function resumeQueue(queue, tenant, label = 'Resume') {
  return {
    label,
    icon: 'play',
    refusal: lacks('manage', queue),
    run: async () => {
      await call('resume_queue', { queue, tenant });
      return `The ${named(queue, tenant)} is resumed.`;
    },
  };
}

/**
 * Sends only what was changed, so that it does not undo what someone else has just set.
 *
 * @param {string} statement
 * @param {{ queue: string, tenant?: string }} subject
 * @param {Limits} limits
 * @param {Options} options
 */
function askLimits(statement, subject, limits, options) {
  const name = named(subject.queue, subject.tenant);
  const shown = (/** @type {string} */ option) => interval(options[option] ?? '');
  const fields = limits.map(([option, label, placeholder]) =>
    field(label, option, { value: shown(option), placeholder, help: option }),
  );

  ask(
    { title: `Limits of ${name}`, body: h('div.field-grid', fields), confirm: 'Save' },
    async (values) => {
      const changed = Object.entries(values).filter(
        ([option, value]) => value.trim() !== shown(option),
      );

      if (changed.length === 0) return 'Nothing was changed.';
      await call(statement, {
        ...subject,
        ...Object.fromEntries(
          changed.map(([option, value]) => [
            option,
            (DURATIONS.includes(option) ? givenDuration : givenCount)(value),
          ]),
        ),
        reset: changed.filter(([, value]) => !given(value)).map(([option]) => option),
      });
      return `The limits of ${name} are saved.`;
    },
  );
  return null;
}

/**
 * @param {string} queue
 * @returns {Action}
 */
export function changeLimits(queue) {
  return {
    label: 'Change limits',
    icon: 'limits',
    refusal: lacks('own', queue),
    run: async () => {
      /** @type {{ options: Options } | null} */
      const found = await call('queue', { queue });

      return askLimits('alter_queue', { queue }, QUEUE_LIMITS, found?.options ?? {});
    },
  };
}

/**
 * @param {string} queue
 * @param {string} tenant
 * @returns {Action}
 */
export function changeTenantLimits(queue, tenant) {
  return {
    label: 'Limits',
    icon: 'limits',
    refusal: lacks('manage', queue),
    run: async () =>
      askLimits(
        'alter_tenant',
        { queue, tenant },
        TENANT_LIMITS,
        (await call('tenant_limits', { queue, tenant })) ?? {},
      ),
  };
}

/**
 * @param {string} queue
 * @returns {Action}
 */
export function enqueue(queue) {
  const body = [
    field('Payload', 'payload', { rows: 6, value: '{}', required: true }),
    h(
      'div.field-grid',
      field('Key', 'key', { placeholder: 'Optional' }),
      field('Tenant', 'tenant', { placeholder: 'Optional' }),
    ),
    field('Delay', 'delay', { placeholder: 'None', help: 'Such as 10 min.' }),
  ];

  return {
    label: 'Enqueue',
    icon: 'add',
    refusal: lacks('enqueue', queue),
    run: () =>
      ask(
        { title: `Enqueue a job in ${quoted(queue)}`, body, confirm: 'Enqueue' },
        async ({ payload, key, tenant, delay }) => [
          'Enqueued as job ',
          jobLink(
            await call('enqueue', {
              queue,
              payload,
              key: given(key),
              tenant: given(tenant),
              delay: givenDuration(delay),
            }),
          ),
          '.',
        ],
      ),
  };
}
