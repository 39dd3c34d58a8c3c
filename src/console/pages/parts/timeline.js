/** A job's life in order: its enqueueing, each attempt, and what people did to it. */
import { h } from '../core/dom.js';
import { count, duration, words } from '../core/format.js';
import { localTime } from './labels.js';

/**
 * @typedef {Record<'sqlstate' | 'message' | 'detail' | 'context' | 'actor' | 'started_at' | 'attempted_by', string | null>
 *   & { at: string, event: string, attempt: number | null, total: number }} JobEvent
 * @typedef {Record<'started_at' | 'finished_at' | 'attempted_by', string | null>
 *   & { state: string, enqueued_at: string, run_at: string, events: JobEvent[] }} Life
 * @typedef {import('../core/dom.js').Content} Content
 */

/**
 * @param {import('./labels.js').Tone} tone
 * @param {string} title
 * @param {string | null} at
 * @param {Content} [body]
 */
function step(tone, title, at, body) {
  return h(
    'li',
    { key: `${title} ${at}`, class: tone },
    h('p.step', h('strong', title), at && localTime(at)),
    body,
  );
}

/**
 * Who ran an attempt, and for how long.
 *
 * @param {{ started_at: string | null, attempted_by: string | null }} attempt
 * @param {string | null} end
 */
function runner({ started_at, attempted_by }, end) {
  const took =
    started_at &&
    end &&
    duration(Math.max(Date.parse(end) - Date.parse(started_at), 0) / 1000).replace(
      /^0 s$/,
      'under 1 ms',
    );

  return (
    attempted_by !== null && h('p.muted', 'Run by ', h('bdi', attempted_by), took && ` in ${took}`)
  );
}

/** @param {JobEvent} entry */
function eventStep(entry) {
  const { at, event, attempt, sqlstate, message, detail, context, actor } = entry;

  if (event !== 'failed' && event !== 'dead') {
    return step('neutral', words(event), at, [
      actor && h('p.muted', 'By ', h('bdi', actor)),
      runner(entry, at),
      [message, detail].map((text) => text && h('p.reason', text)),
    ]);
  }
  return step(
    event === 'dead' ? 'bad' : 'warn',
    `Attempt ${attempt} failed${event === 'dead' ? ', and the job died' : ''}`,
    at,
    [
      runner(entry, at),
      h('p.failure', h('code', sqlstate), h('bdi', message)),
      (detail || context) &&
        h(
          'details',
          h('summary', 'Detail and context'),
          [detail, context].map((text) => text && h('p.advice', text)),
        ),
    ],
  );
}

/** @param {Life} job */
function lastStep(job) {
  switch (job.state) {
    case 'done':
      return step('good', 'Done', job.finished_at, runner(job, job.finished_at));
    case 'running':
      return step('violet', 'Running', job.started_at, runner(job, null));
    case 'suspended':
      return step('neutral', 'Ran, and suspended itself', job.started_at, runner(job, null));
    case 'ready':
    case 'scheduled':
    case 'retrying':
      return step('info', job.state === 'retrying' ? 'Next attempt due' : 'Due', job.run_at);
    default:
      return null;
  }
}

/** @param {Life} job */
export function timeline(job) {
  const omitted = (job.events[0]?.total ?? 0) - job.events.length;

  return h(
    'ol.timeline',
    step('neutral', 'Enqueued', job.enqueued_at),
    omitted > 0 && step('neutral', `${count(omitted)} earlier events are not shown`, null),
    job.events.map(eventStep),
    lastStep(job),
  );
}
