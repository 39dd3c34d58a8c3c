/** Schedules, their next ticks, and running one now. */
import { call } from '../core/api.js';
import { lacks } from '../core/directory.js';
import { h } from '../core/dom.js';
import { quoted } from '../core/format.js';
import { read } from '../core/live.js';
import { given } from '../core/typed.js';
import { button } from '../parts/button.js';
import { ask, reasonField } from '../parts/dialog.js';
import { empty, facts, heading, when } from '../parts/frame.js';
import { ago, badge, jobLink, localTime, nothing, queueLink, stateBadge } from '../parts/labels.js';
import { filterField, filters, pager, paging, table } from '../parts/table.js';

/**
 * @typedef {Record<'name' | 'cron' | 'queue' | 'time_zone' | 'catch_up' | 'command', string> & { paused: boolean }
 *   & Record<'next_at' | 'last_at' | 'last_job_id' | 'last_state' | 'run_as', string | null>} Schedule
 * @typedef {import('../parts/button.js').Action} Action
 */

/**
 * @param {Schedule} schedule
 * @returns {Action}
 */
function showTicks({ name, cron, time_zone, catch_up, run_as, command, paused }) {
  const run = async () => {
    /** @type {string[]} */
    const ticks = await call('next_ticks', { cron, time_zone });

    ask({
      title: `Schedule ${quoted(name)}`,
      body: [
        facts([
          [
            paused ? 'If resumed' : 'Next ticks',
            ticks.length > 0
              ? h(
                  'ol.ticks',
                  ticks.map((tick) => h('li', localTime(tick))),
                )
              : 'None by the clock',
          ],
          ['Missed ticks made up for', catch_up],
          ['Enqueues as', run_as],
        ]),
        h('p.advice', command),
      ],
    });
    return null;
  };

  return { label: 'Ticks', icon: 'clock', refusal: undefined, run };
}

/**
 * @param {Schedule} schedule
 * @returns {Action[]}
 */
function steering({ name, queue, paused }) {
  const refusal = lacks('manage', queue);
  const runNow = async () => [
    'Enqueued as job ',
    jobLink(await call('run_schedule', { name })),
    '.',
  ];
  const resume = async () => {
    await call('resume_schedule', { name });
    return `The schedule ${quoted(name)} goes on with its next tick.`;
  };
  const pause = () =>
    ask(
      {
        title: `Pause schedule ${quoted(name)}?`,
        body: [h('p', 'The ticks of the pause are not made up for.'), reasonField()],
        confirm: 'Pause',
      },
      async ({ reason }) => {
        await call('pause_schedule', { name, reason: given(reason) });
        return `The schedule ${quoted(name)} is paused.`;
      },
    );

  return [
    { label: 'Run now', icon: 'play', refusal, run: runNow },
    paused
      ? { label: 'Resume', icon: 'play', refusal, run: resume }
      : { label: 'Pause', icon: 'pause', refusal, run: pause },
  ];
}

/** @param {Schedule} schedule */
function lastJob({ last_at, last_job_id, last_state }) {
  if (last_job_id === null) return nothing();
  return [last_state && stateBadge(last_state), h('p.below', jobLink(last_job_id), ago(last_at))];
}

/** @param {Schedule} schedule */
function nextTick({ paused, next_at }) {
  if (paused) return badge('warn', 'Paused');
  return next_at === null ? nothing() : [ago(next_at), h('p.below', localTime(next_at))];
}

/** @param {Schedule[]} rows */
function scheduleTable(rows) {
  return table(rows, (row) => row.name, [
    {
      label: 'Schedule',
      look: 'main',
      cell: (row) => [h('strong.name', row.name), h('p.below', h('code', row.cron), row.time_zone)],
    },
    { label: 'Queue', cell: (row) => queueLink(row.queue) },
    { label: 'Next tick', cell: nextTick },
    { label: 'Last job', cell: lastJob },
    {
      label: 'Actions',
      look: 'buttons',
      cell: (row) =>
        h(
          'div.actions',
          [showTicks(row), ...steering(row)].map((action) => button(action, 'small')),
        ),
    },
  ]);
}

/** @type {import('../parts/frame.js').Screen} */
export function schedulesScreen({ search }) {
  return () => {
    /** @type {import('../core/live.js').Source<import('../parts/table.js').Page<Schedule>>} */
    const schedules = read('schedules', { search, ...paging() });
    const none = search
      ? empty('search', 'No schedule matches')
      : empty('clock', 'No schedules', ['Make one with ', h('code', 'retry_queue.schedule'), '.']);

    return [
      heading('Schedules', { below: 'Each tick enqueues one job. Times are local.' }),
      h(
        'div.card',
        filters(filterField('Name or queue contains', 'search')),
        when(schedules, (page) =>
          page.total === 0 ? none : [scheduleTable(page.rows), pager(page)],
        ),
      ),
    ];
  };
}
