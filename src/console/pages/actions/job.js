/** What can be done to one job. */
import { call } from '../core/api.js';
import { lacks, may } from '../core/directory.js';
import { h } from '../core/dom.js';
import { count, counted, fromField, quoted } from '../core/format.js';
import { indent } from '../core/json.js';
import { given } from '../core/typed.js';
import { ask, field, reasonField } from '../parts/dialog.js';
import { fetchDocument } from '../parts/documents.js';
import { jobLink } from '../parts/labels.js';

/** @typedef {import('../parts/button.js').Action} Action */
/** @typedef {{ id: string, queue: string, state?: string }} Subject */

/** The longest payload that can be edited, so that it fits in a request. */
const EDITABLE = 200000;

/** @type {Record<string, string>} */
const CANCEL_OUTCOMES = {
  cancelled: 'is cancelled.',
  running: 'is running. This attempt may still succeed, but no other will start.',
  finished: 'had already finished.',
  not_found: 'is no longer there.',
};

/**
 * An action that needs no question, because it loses nothing.
 *
 * @param {string} label
 * @param {Action['icon']} icon
 * @param {string} statement
 * @param {string} outcome
 * @returns {(job: Subject) => Action}
 */
function immediate(label, icon, statement, outcome) {
  return ({ id, queue }) => ({
    label,
    icon,
    refusal: lacks('manage', queue),
    run: async () => {
      await call(statement, { id });
      return `Job ${id} ${outcome}.`;
    },
  });
}

export const pauseJob = immediate('Pause', 'pause', 'pause_job', 'is held until you resume it');
export const resumeJob = immediate('Resume', 'play', 'resume_job', 'is resumed');
export const runJobNow = immediate('Run now', 'play', 'run_job_now', 'is due now');
export const redriveJob = immediate('Redrive', 'again', 'redrive_job', 'will run again');

/**
 * @param {Subject} job
 * @returns {Action}
 */
export function cancelJob({ id, queue, state }) {
  return {
    label: 'Cancel',
    icon: 'cancel',
    refusal: state !== 'dead' && may('enqueue', queue) ? undefined : lacks('manage', queue),
    run: () =>
      ask(
        {
          title: `Cancel job ${id}?`,
          body: [
            h('p', 'It will start no further attempt. Jobs that wait for it may be cancelled too.'),
            reasonField(),
          ],
          confirm: 'Cancel job',
          danger: true,
        },
        async ({ reason }) =>
          `Job ${id} ${CANCEL_OUTCOMES[await call('cancel', { id, reason: given(reason) })]}`,
      ),
  };
}

/**
 * @param {Subject} job
 * @returns {Action}
 */
export function abortJob({ id, queue }) {
  return {
    label: 'Abort',
    icon: 'stop',
    refusal: lacks('manage', queue),
    run: () =>
      ask(
        {
          title: `Abort job ${id}?`,
          body: [
            h(
              'p',
              'The attempt under way stops and counts as a failure. To stop the job for good, cancel it first.',
            ),
            reasonField(),
          ],
          confirm: 'Abort attempt',
          danger: true,
        },
        async ({ reason }) =>
          (await call('abort_job', { id, reason: given(reason) }))
            ? `Job ${id} is being stopped.`
            : `Job ${id} was no longer running.`,
      ),
  };
}

/**
 * @param {Subject} job
 * @returns {Action}
 */
export function rescheduleJob({ id, queue }) {
  const body = [
    field('Run at', 'run_at', {
      type: 'datetime-local',
      step: 1,
      max: '9999-12-31T23:59',
      help: 'In your local time. Empty keeps the time.',
    }),
    field('Priority', 'priority', {
      type: 'number',
      help: 'Higher runs first. Empty keeps the priority.',
    }),
    reasonField(),
  ];

  return {
    label: 'Reschedule',
    icon: 'clock',
    refusal: lacks('manage', queue),
    run: () =>
      ask(
        { title: `Reschedule job ${id}`, body, confirm: 'Reschedule' },
        async ({ run_at, priority, reason }) => {
          await call('reschedule', {
            id,
            run_at: fromField(run_at),
            priority: given(priority),
            reason: given(reason),
          });
          return `Job ${id} is rescheduled.`;
        },
      ),
  };
}

/**
 * Asks for a job's payload, corrected.  One that was not touched is not sent.
 *
 * @param {string} id
 * @param {{ title: string, text: string, confirm: string }} question
 * @param {(args: { id: string, payload: string | null, reason: string | null }) => Promise<import('../core/dom.js').Content>} act
 */
async function askPayload(id, { title, text, confirm }, act) {
  const stored = await fetchDocument(id, 'payload', EDITABLE);
  const shown = indent(stored.text);
  const editor =
    stored.length > EDITABLE
      ? h(
          'p',
          `The payload stays as it is. One of over ${count(EDITABLE)} characters can be changed only in SQL.`,
        )
      : field('Payload', 'payload', { rows: 12, value: shown, required: true });

  ask(
    { title, body: [h('p', text), editor, reasonField()], confirm },
    ({ payload = shown, reason }) =>
      act({ id, payload: payload === shown ? null : payload, reason: given(reason) }),
  );
  return null;
}

/**
 * @param {Subject} job
 * @returns {Action}
 */
export function editAndRedrive({ id, queue }) {
  const question = {
    title: `Edit and redrive job ${id}`,
    text: 'It runs again with fresh attempts, and keeps its id and its log.',
    confirm: 'Redrive',
  };

  return {
    label: 'Edit and redrive',
    icon: 'edit',
    refusal: lacks('manage', queue),
    run: () =>
      askPayload(id, question, async (args) => {
        await call('redrive_job', args);
        return `Job ${id} will run again.`;
      }),
  };
}

/**
 * @param {Subject} job
 * @returns {Action}
 */
export function replayJob({ id, queue }, label = 'Replay') {
  const question = {
    title: `${label}: job ${id}`,
    text: 'A new job is enqueued with this payload. This one stays as it is.',
    confirm: label,
  };

  return {
    label,
    icon: 'again',
    refusal: lacks('manage', queue),
    run: () =>
      askPayload(id, question, async (args) => [
        'Enqueued as job ',
        jobLink(await call('replay_job', args)),
        '.',
      ]),
  };
}

/**
 * @param {{ queue: string, key: string, name: string }} signal
 * @returns {Action}
 */
export function sendSignal({ queue, key, name }) {
  const body = [
    h('p', `It goes to each unfinished job with the key ${quoted(key)}.`),
    field('Payload', 'payload', { rows: 5, value: '{}' }),
  ];

  return {
    label: 'Send signal',
    icon: 'play',
    refusal: lacks('enqueue', queue),
    run: () =>
      ask(
        { title: `Send the signal ${quoted(name)}`, body, confirm: 'Send signal' },
        async ({ payload }) => {
          return `The signal went to ${counted(await call('signal', { queue, key, name, payload: given(payload) }), 'job')}.`;
        },
      ),
  };
}
