/** The workers, and every job that one of them or a consumer is running. */
import { abortJob } from '../actions/job.js';
import { h } from '../core/dom.js';
import { count, words } from '../core/format.js';
import { read } from '../core/live.js';
import { button } from '../parts/button.js';
import { card, empty, heading, when } from '../parts/frame.js';
import { JobSearch } from '../parts/job_search.js';
import { ago, badge, jobLink, nothing, queueLink } from '../parts/labels.js';
import { table } from '../parts/table.js';

/**
 * The workers are those of the whole server.  "here" is whether one serves this database.
 *
 * @typedef {Record<'database' | 'role' | 'queue' | 'job_id' | 'since', string | null>
 *   & { pid: number, state: string, here: boolean }} Worker
 */

/** @param {Worker} worker */
function work({ here, queue, job_id, database }) {
  if (!here)
    return h('span.muted', database ? ['In the database ', h('bdi', database)] : 'Not visible');
  return queue === null ? nothing() : h('p.job-line', job_id && jobLink(job_id), queueLink(queue));
}

/** @param {Worker[]} workers */
function workerTable(workers) {
  if (workers.length === 0)
    return empty(
      'workers',
      'No worker to show',
      'Workers start when a job is due, and exit when idle.',
    );
  return table(workers, (worker) => String(worker.pid), [
    { label: 'Process', look: 'title', cell: (worker) => h('strong', `worker ${worker.pid}`) },
    {
      label: 'State',
      look: 'lead',
      cell: ({ state }) => badge(state === 'running' ? 'violet' : 'neutral', words(state)),
    },
    { label: 'Job', look: 'main', cell: work },
    { label: 'Role', cell: ({ role }) => (role === null ? nothing() : h('span.name', role)) },
    { label: 'Since', look: 'number', cell: (worker) => ago(worker.since) },
  ]);
}

/** @param {import('../parts/job_search.js').FoundJob[]} jobs */
function runningTable(jobs) {
  return table(jobs, (job) => job.id, [
    {
      label: 'Job',
      look: 'main',
      cell: (job) => [
        h('p.job-line', jobLink(job.id), queueLink(job.queue)),
        h('p.preview', job.payload ?? '(a large payload)'),
      ],
    },
    {
      label: 'Run by',
      cell: ({ attempted_by }) =>
        attempted_by === null ? nothing() : h('span.name', attempted_by),
    },
    { label: 'Started', look: 'number', cell: (job) => ago(job.started_at) },
    {
      label: 'Actions',
      look: 'buttons',
      cell: (job) => h('div.actions', button(abortJob(job), 'small')),
    },
  ]);
}

/** @type {import('../parts/frame.js').Screen} */
export function workersScreen(query) {
  const search = new JobSearch({ state: 'running' }, query, true);

  return () => {
    /** @type {import('../core/live.js').Source<Worker[]>} */
    const workers = read('workers');
    const busy = workers.data?.filter((worker) => worker.state === 'running').length ?? 0;

    return [
      heading('Workers', {
        below: 'What runs at this moment, in the server’s workers and in pull consumers.',
      }),
      card(
        'Running jobs',
        when(search.watch(), (progress) =>
          search.view(progress, runningTable, empty('ok', 'No job is running')),
        ),
      ),
      card(
        'Background workers',
        when(workers, workerTable),
        workers.data && h('p.muted', `${count(busy)} of ${count(workers.data.length)} busy`),
      ),
    ];
  };
}
