/**
 * Acting on many jobs.
 *
 * The jobs are first collected by id, and their number is confirmed.  The action
 * then names those ids and no filter, so a job that comes to match in the
 * meantime is never touched.
 */
import { call } from '../core/api.js';
import { lacks, may } from '../core/directory.js';
import { h } from '../core/dom.js';
import { count, counted, local, quoted } from '../core/format.js';
import { given, givenDuration } from '../core/typed.js';
import { ask, field, reasonField } from '../parts/dialog.js';
import { problem } from '../parts/frame.js';

/** @typedef {{ id: string, queue: string, state: string }} Target */
/** @typedef {import('../core/route.js').Query} Filter the arguments of the statement find_jobs */

/**
 * @typedef {object} Verb
 * @property {string} label
 * @property {string} done
 * @property {import('../parts/icon.js').IconName} icon
 * @property {string} statement
 * @property {string[]} states of the jobs that it applies to
 * @property {string} effect
 * @property {boolean} [spreads]
 * @property {boolean} [danger]
 */

/** One action takes at most so many jobs, which bounds the page's memory. */
const MOST = 1000000;

/** Ids in one request, and so jobs in one transaction. */
const BATCH = 20000;

const WAITING = ['ready', 'scheduled', 'retrying', 'blocked', 'suspended'];
const FINISHED = ['done', 'cancelled', 'expired'];

/** @satisfies {Record<string, Verb>} */
export const VERBS = {
  redrive: {
    label: 'Redrive',
    done: 'Redrove',
    icon: 'again',
    statement: 'redrive_jobs',
    states: ['dead'],
    spreads: true,
    effect: 'They run again with fresh attempts.',
  },
  retry: {
    label: 'Retry',
    done: 'Retried',
    icon: 'play',
    statement: 'retry_jobs',
    states: ['retrying'],
    spreads: true,
    effect: 'They stop waiting out their backoff.',
  },
  start: {
    label: 'Start',
    done: 'Started',
    icon: 'play',
    statement: 'retry_jobs',
    states: ['scheduled'],
    spreads: true,
    effect: 'They are due at once, and no longer at the time they were scheduled for.',
  },
  replay: {
    label: 'Replay',
    done: 'Replayed',
    icon: 'again',
    statement: 'replay_jobs',
    states: FINISHED,
    effect: 'Each is enqueued again as a new job, so its work is done once more.',
  },
  resume: {
    label: 'Resume',
    done: 'Resumed',
    icon: 'play',
    statement: 'resume_jobs',
    states: ['paused'],
    effect: 'They may run again.',
  },
  pause: {
    label: 'Pause',
    done: 'Paused',
    icon: 'pause',
    statement: 'pause_jobs',
    states: [...WAITING, 'running'],
    effect: 'They are held until they are resumed. Attempts under way go on.',
  },
  cancel: {
    label: 'Cancel',
    done: 'Cancelled',
    icon: 'cancel',
    statement: 'cancel_jobs',
    states: [...WAITING, 'running', 'paused', 'dead'],
    danger: true,
    effect: 'They will start no further attempt. Jobs that wait for them may be cancelled too.',
  },
  purge: {
    label: 'Delete',
    done: 'Deleted',
    icon: 'trash',
    statement: 'purge_jobs',
    states: [...WAITING, 'paused', 'dead', ...FINISHED],
    danger: true,
    effect: 'They and their logs are deleted. This cannot be undone.',
  },
};

/** @type {Record<string, string>} */
const CONDITIONS = {
  key: 'the key',
  tenant: 'the tenant',
  error: 'an error containing',
  pattern: 'an error like',
  sqlstate: 'the code',
  payload: 'a payload containing',
  since: 'a last change from',
  until: 'a last change until',
};

/**
 * The queue and the states are left to the tally, which tells them as they were found.
 *
 * @param {Filter} filter
 */
function describeFilter(filter) {
  const conditions = Object.entries(CONDITIONS).flatMap(([name, words]) => {
    const value = filter[name];

    return value === undefined
      ? []
      : `${words} ${name === 'since' || name === 'until' ? local(value) : quoted(value)}`;
  });

  return h(
    'p',
    conditions.length > 0
      ? `All such jobs with ${conditions.join(', and ')}.`
      : 'All such jobs: no filter narrows them.',
  );
}

/** The jobs that an action will take, and how many it must leave out. */
class Tally {
  /** Each job's state when it was counted, newest first.  @type {Map<string, string>} */
  jobs = new Map();
  /** @type {Set<string>} */
  queues = new Set();
  forbidden = 0;
  unfit = 0;
  more = false;

  /**
   * @param {Verb} verb
   * @param {Target[]} targets
   */
  add(verb, targets) {
    for (const { id, queue, state } of targets) {
      if (!verb.states.includes(state)) this.unfit++;
      else if (!may('manage', queue)) this.forbidden++;
      else if (this.jobs.size === MOST) this.more = true;
      else {
        this.jobs.set(id, state);
        this.queues.add(queue);
      }
    }
  }

  /** Oldest first.  Only a deletion goes state by state: it spares a job that has changed since it was counted. */
  batches(/** @type {Verb} */ verb) {
    const groups = Map.groupBy([...this.jobs].reverse(), ([, state]) =>
      verb === VERBS.purge ? state : undefined,
    );

    return [...groups].flatMap(([state, jobs]) =>
      Array.from({ length: Math.ceil(jobs.length / BATCH) }, (_, i) => ({
        state,
        ids: jobs.slice(i * BATCH, (i + 1) * BATCH).map(([id]) => id),
      })),
    );
  }

  describe() {
    const states = [...Map.groupBy(this.jobs.values(), (state) => state)].map(
      ([state, all]) => `${count(all.length)} ${state}`,
    );
    const where =
      this.queues.size === 1
        ? `the queue ${quoted([...this.queues][0])}`
        : counted(this.queues.size, 'queue');

    return [
      this.jobs.size > 0 && h('p.tally', `${states.join(', ')}, in ${where}`),
      this.unfit > 0 && h('p', `Left out for their state: ${counted(this.unfit, 'job')}.`),
      this.forbidden > 0 &&
        h('p', `Left out for want of the privilege “manage”: ${counted(this.forbidden, 'job')}.`),
      this.more && h('p', `More match. One action takes the newest ${count(MOST)}.`),
    ];
  }
}

/**
 * @param {Verb} verb
 * @param {Filter} filter
 * @param {Tally} tally
 * @param {import('../parts/dialog.js').Asking} asking
 */
async function collect(verb, filter, tally, { signal, redraw }) {
  const state = filter.state ?? verb.states.join();
  /** @type {string | null} */
  let cursor = null;

  do {
    /** @type {{ rows: Target[], cursor: string | null }} */
    const found = await call(
      'find_jobs',
      { ...filter, state, cursor, limit: BATCH, timeout: '500 ms', brief: true },
      signal,
    );

    tally.add(verb, found.rows);
    cursor = found.cursor;
    redraw();
  } while (cursor !== null && !tally.more);
}

/**
 * @param {Verb} verb
 * @param {Filter | Target[]} which
 * @param {() => void} [after]
 */
function confirmAndAct(verb, which, after) {
  const tally = new Tally();
  let counting = !Array.isArray(which);
  /** @type {Error | undefined} */
  let failure;
  /** What is left to send, so that trying again after an error repeats nothing.  @type {ReturnType<Tally['batches']> | undefined} */
  let batches;
  let sent = 0;
  let changed = 0;

  /** @returns {import('../parts/dialog.js').Question} */
  const question = () => {
    const jobs = counted(tally.jobs.size, 'job');

    if (failure) return { title: 'The jobs could not be counted', body: problem(failure) };
    if (counting)
      return {
        title: 'Counting jobs…',
        body: h('p', { role: 'status' }, `${jobs} so far. Nothing has been changed.`),
      };
    if (tally.jobs.size === 0) {
      return {
        title: `No job to ${verb.label.toLowerCase()}`,
        body: [h('p', 'None that matches can take this action.'), tally.describe()],
      };
    }
    return {
      title: `${verb.label} ${jobs}?`,
      confirm: `${verb.label} ${jobs}`,
      danger: verb.danger,
      dismiss: batches?.length && sent > 0 ? 'Stop' : undefined,
      body: [
        tally.describe(),
        !Array.isArray(which) && describeFilter(which),
        h('p', verb.effect),
        verb.spreads &&
          field('Spread over', 'spread', {
            placeholder: 'All at once',
            help: 'Their starts are spaced evenly over this time, such as 10 min.',
          }),
        reasonField(),
        sent > 0 && h('p', { role: 'status' }, `${verb.done} ${count(changed)} of ${jobs} so far.`),
      ],
    };
  };

  if (Array.isArray(which)) tally.add(verb, which);

  const asking = ask(question, async ({ spread, reason }, { signal, redraw }) => {
    batches ??= tally.batches(verb);
    for (let batch; !signal.aborted && (batch = batches[0]); batches.shift()) {
      const args = {
        ids: `{${batch.ids.join()}}`,
        state: batch.state,
        spread: givenDuration(spread),
        reason: given(reason),
      };

      changed += await call(verb.statement, args);
      sent += batch.ids.length;
      redraw();
    }
    after?.();
    return [
      `${verb.done} ${counted(changed, 'job')}.`,
      sent > changed && ` Passed over ${count(sent - changed)} that no longer qualified.`,
      sent < tally.jobs.size && ` Stopped before the other ${count(tally.jobs.size - sent)}.`,
    ];
  });

  if (!Array.isArray(which)) {
    collect(verb, which, tally, asking)
      .then(
        () => (counting = false),
        (error) => (failure = error),
      )
      .finally(asking.redraw);
  }
  return asking;
}

/**
 * @param {Verb} verb
 * @param {Filter | Target[]} which all that match a filter, or these
 * @param {() => void} [after] is called once it has been done
 * @returns {import('../parts/button.js').Action}
 */
export function bulk(verb, which, after) {
  const refusals = Array.isArray(which)
    ? which.map(({ queue }) => lacks('manage', queue))
    : [lacks('manage', which.queue)];

  return {
    label: verb.label,
    icon: verb.icon,
    refusal: refusals.every(Boolean) ? refusals[0] : undefined,
    run: () => confirmAndAct(verb, which, after),
  };
}
