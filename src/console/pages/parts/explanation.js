/** Why a job or a queue is not running, with each fix as a button. */
import { VERBS, bulk } from '../actions/bulk.js';
import { addEndpoint, enableEndpoint } from '../actions/endpoint.js';
import * as job from '../actions/job.js';
import { changeLimits, changeTenantLimits, resumeQueue } from '../actions/queue.js';
import { h } from '../core/dom.js';
import { interval } from '../core/format.js';
import { href } from '../core/route.js';
import { button } from './button.js';
import { icon } from './icon.js';
import { localTime } from './labels.js';

/**
 * A row of diagnose_job() or diagnose_queue().  "queue" is the one that the fix would act on.
 *
 * @typedef {object} Finding
 * @property {string} cause
 * @property {string} message
 * @property {string | null} advice
 * @property {string | null} fix
 * @property {Record<string, string | undefined> | null} args
 * @property {string | null} job_id
 * @property {string | null} queue
 */

const UTC_TIMESTAMP = /(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?)\+00(?![\d:])/;
const ISO_INTERVAL = /(?<=\b(?:per|for) )P[\dT][\dYMDTH]*(?:[\d.]*S)?/g;

/**
 * A sentence of the server's, with its times made local and its intervals readable.
 *
 * @param {string} text
 */
export function sentence(text) {
  return text
    .replace(ISO_INTERVAL, interval)
    .split(UTC_TIMESTAMP)
    .map((part, i) => (i % 2 === 0 ? part : localTime(`${part.replace(' ', 'T')}Z`)));
}

/**
 * @param {Finding} finding
 * @returns {import('./button.js').Action | undefined} none if it takes SQL, or the server's settings
 */
function fixOf({ cause, fix, args, queue }) {
  if (queue === null) return undefined;

  const { job_id: id = '', tenant = undefined, key = '', name = '', priority } = args ?? {};
  const subject = { id, queue };

  switch (fix) {
    case 'resume_queue':
      return resumeQueue(
        queue,
        tenant,
        cause.includes('breaker')
          ? 'Close breaker'
          : `Resume ${tenant === undefined ? 'queue' : 'tenant'}`,
      );
    case 'alter_queue':
      return /rate_limit|max_concurrency/.test(cause) ? changeLimits(queue) : undefined;
    case 'alter_tenant':
      return tenant === undefined ? undefined : changeTenantLimits(queue, tenant);
    case 'set_endpoint':
      if (tenant === undefined) return undefined;
      return cause === 'no_endpoint'
        ? addEndpoint({ queue, tenant })
        : enableEndpoint({ queue, tenant });
    case 'redrive':
      return { ...bulk(VERBS.redrive, { queue }), label: 'Redrive dead jobs' };
    case 'retry_now':
      return { ...bulk(VERBS.retry, { queue }), label: 'Retry now' };
    case 'reschedule':
      return priority === undefined ? job.runJobNow(subject) : job.rescheduleJob(subject);
    case 'resume_job':
      return job.resumeJob(subject);
    case 'redrive_job':
      return job.redriveJob(subject);
    case 'replay_job':
      return job.replayJob(subject);
    case 'abort_job':
      return job.abortJob(subject);
    case 'cancel':
      return job.cancelJob(subject);
    case 'signal':
      return job.sendSignal({ queue, key, name });
    default:
      return undefined;
  }
}

/**
 * @param {Finding} finding
 * @param {string | undefined} self the job whose screen this is
 */
function row(finding, self) {
  const { cause, message, advice, args, job_id: about } = finding;
  const fix = fixOf(finding);
  // Advice is out in the open only where SQL is the one way to follow it.
  const folded = fix !== undefined || ['tenant', 'blocked', 'failing'].includes(cause);
  const other = args?.job_id !== undefined && args.job_id !== self;

  return h(
    'li',
    { key: `${cause} ${about}` },
    h(
      'div.finding',
      h('p', sentence(message)),
      advice &&
        (folded
          ? h('details', h('summary', 'In SQL'), h('p.advice', advice))
          : h('p.advice', advice)),
    ),
    h(
      'div.actions',
      about !== null &&
        about !== self &&
        h('a.button', { href: href('job', { id: about }) }, `Open job ${about}`),
      fix && button(other ? { ...fix, label: `${fix.label}: job ${args.job_id}` } : fix, 'primary'),
    ),
  );
}

/**
 * @param {Finding[]} findings
 * @param {import('./labels.js').Tone} tone
 * @param {string} [self]
 */
export function explanation(findings, tone, self) {
  return h(
    'section.callout',
    { class: tone, 'aria-label': 'Explanation' },
    icon(tone === 'good' ? 'ok' : tone === 'bad' || tone === 'warn' ? 'warning' : 'info'),
    h(
      'ul.findings',
      findings.map((finding) => row(finding, self)),
    ),
  );
}
