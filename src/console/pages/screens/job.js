/** One job: what it holds, what has happened to it, and why it stands as it does. */
import * as act from '../actions/job.js';
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { NEVER, read } from '../core/live.js';
import { href } from '../core/route.js';
import { button } from '../parts/button.js';
import { SHOWN, documentCards } from '../parts/documents.js';
import { explanation } from '../parts/explanation.js';
import { card, empty, facts, heading, when } from '../parts/frame.js';
import { workflowCard } from '../parts/graph.js';
import { STATES, localTime, queueLink, stateBadge } from '../parts/labels.js';
import { timeline } from '../parts/timeline.js';

/**
 * @typedef {import('../parts/timeline.js').Life
 *   & Record<'id' | 'queue' | 'updated_at', string> & Record<'priority' | 'attempts' | 'max_attempts', number>
 *   & Record<'key' | 'unique_key' | 'ordering_key' | 'tenant' | 'topic' | 'resource' | 'message_id', string | null>} Job
 */
/** @template T @typedef {import('../core/live.js').Source<T>} Source */

/** @param {string} state */
function actionsFor(state) {
  switch (state) {
    case 'scheduled':
    case 'retrying':
      return [act.runJobNow, act.rescheduleJob, act.pauseJob, act.cancelJob];
    case 'ready':
    case 'blocked':
    case 'suspended':
      return [act.rescheduleJob, act.pauseJob, act.cancelJob];
    case 'running':
      return [act.abortJob, act.pauseJob, act.cancelJob];
    case 'paused':
      return [act.resumeJob, act.cancelJob];
    case 'dead':
      return [act.redriveJob, act.editAndRedrive, act.cancelJob];
    default:
      return [act.replayJob];
  }
}

/** @param {Job} job */
function details(job) {
  const { queue } = job;
  const others = (/** @type {'key' | 'tenant'} */ name) =>
    job[name] !== null && h('a', { href: href('jobs', { queue, [name]: job[name] }) }, job[name]);

  return facts([
    ['Queue', queueLink(queue)],
    ['Attempts', `${count(job.attempts)} of ${count(job.max_attempts)}`],
    ['Priority', job.priority],
    ['Key', others('key')],
    ['Tenant', others('tenant')],
    ['Unique key', job.unique_key],
    ['Ordering key', job.ordering_key],
    ['Topic', job.topic],
    ['Resource', job.resource],
    ['Message id', job.message_id],
    ['Enqueued', localTime(job.enqueued_at)],
    ['Due', localTime(job.run_at)],
    ['Started', job.started_at && localTime(job.started_at)],
    ['Run by', job.attempted_by],
    ['Ended', job.finished_at && localTime(job.finished_at)],
  ]);
}

/**
 * They can be megabytes, so they are loaded again only when the job has changed.
 *
 * @param {string} id
 */
function watchDocuments(id) {
  /** @type {import('../parts/documents.js').Documents | undefined} */
  let latest;

  return (/** @type {Job} */ job) => {
    /** @type {Source<import('../parts/documents.js').Documents>} */
    const source = read(
      'job_documents',
      { id, limit: SHOWN, version: job.updated_at + job.state },
      NEVER,
    );

    latest = source.data === undefined ? latest : source.data;
    return { ...source, data: latest };
  };
}

/** @param {string} id */
function missing(id) {
  return [
    heading(`Job ${id}`),
    h(
      'div.card',
      empty('search', 'No such job', [
        'It was never committed, has been deleted, has left its queue’s history, or is in a queue that this role may not read. ',
        h('a', { href: href('jobs', { key: id }) }, 'Look for jobs with this as their key'),
      ]),
    ),
  ];
}

/** @type {import('../parts/frame.js').Screen} */
export function jobScreen({ id = '' }) {
  const documents = watchDocuments(id);

  if (!/^\d+$/.test(id) || BigInt(id) >= 2n ** 63n) return () => missing(id);
  id = String(BigInt(id));

  return () => {
    /** @type {Source<Job | null>} */
    const source = read('job', { id });

    if (source.data === null) return missing(id);

    /** @type {Source<import('../parts/explanation.js').Finding[]>} */
    const findings = read('job_explanation', { id });
    const workflow = workflowCard(id);

    return when(
      source,
      (job) =>
        job && [
          heading(`Job ${id}`, {
            above: [
              h('a', { href: href('jobs') }, 'Jobs'),
              ' / ',
              h('a', { href: href('jobs', { queue: job.queue }) }, job.queue),
            ],
            beside: stateBadge(job.state),
            actions: actionsFor(job.state).map((action) => button(action(job))),
          }),
          job.state !== 'done' &&
            when(findings, (rows) => explanation(rows, STATES[job.state] ?? 'neutral', id)),
          workflow,
          h(
            'div.columns',
            h(
              'div.stack',
              when(documents(job), (values) => documentCards(id, values)),
              card('Timeline', timeline(job)),
            ),
            card('Details', details(job)),
          ),
        ],
    );
  };
}
