/** Whether all is well, and if not, where to look. */
import { may, queues } from '../core/directory.js';
import { h } from '../core/dom.js';
import { count, counted, words } from '../core/format.js';
import { OFTEN, read } from '../core/live.js';
import { href } from '../core/route.js';
import { chartCard } from '../parts/chart.js';
import { errorTable } from '../parts/error_list.js';
import { sentence } from '../parts/explanation.js';
import { card, empty, heading, when } from '../parts/frame.js';
import { icon } from '../parts/icon.js';
import { figureTiles, noQueues, queueTable, totals } from '../parts/queue_list.js';

/** @typedef {{ check_name: string, ok: boolean, detail: string }} Check */
/** @template Row @typedef {import('../core/live.js').Source<import('../parts/table.js').Page<Row>>} Paged */

/** What it means that a check of health() fails, the gravest first.  @type {Record<string, string>} */
const FAULTS = {
  launcher: 'The launcher is not running',
  worker_slots: 'There is no room for workers',
  handlers: 'A handler cannot be called',
  owners: 'Workers cannot run as a queue’s owner',
  restored_queues: 'Restored queues are not active',
  stalled_queues: 'Due jobs are not starting',
  failing_queues: 'Jobs are failing',
  relay_rejects: 'The relay has set records aside',
  relay_partitions: 'The relay has halted a partition',
  held_jobs: 'Jobs wait for dead ones',
  breakers: 'A breaker is open',
  endpoints: 'Webhooks are held',
  schedules: 'A schedule cannot fire',
  vacuum: 'Vacuum is held back',
};

const LINES_OF_A_CHECK = 3;
const RECENT_MINUTES = 15;

/**
 * The screen that shows what a line of health() says to see in SQL.
 *
 * @param {string} line
 * @param {string} reference
 */
function screenOf(line, reference) {
  const id = /^explain_job\((\d+)\)$/.exec(reference)?.[1];
  const queue = queues().findLast(({ name }) => line.startsWith(`queue "${name}": `));

  if (id !== undefined) return href('job', { id });
  return (
    queue && /^(explain_queue|held_tenants)/.test(reference) && href('queue', { name: queue.name })
  );
}

/** @param {string} line of a check's detail */
function detailLine(line) {
  const [, before = '', reference = ''] = /^(.*); see retry_queue\.(.*)$/.exec(line) ?? [];
  const address = screenOf(line, reference);
  const text = address ? `${before}. ` : line;

  return h(
    'p',
    sentence(text.charAt(0).toUpperCase() + text.slice(1)),
    address && h('a', { href: address }, 'See why'),
  );
}

/** @param {Check} check */
function fault({ check_name, detail }) {
  const lines = detail.split('\n');
  const rest = lines.slice(LINES_OF_A_CHECK);

  return h(
    'li',
    { key: check_name },
    h('strong', FAULTS[check_name] ?? words(check_name)),
    h(
      'div',
      lines.slice(0, LINES_OF_A_CHECK).map(detailLine),
      rest.length > 0 &&
        h('details', h('summary', `${count(rest.length)} more`), rest.map(detailLine)),
    ),
  );
}

/** @param {Check[]} checks */
function health(checks) {
  const rank = (/** @type {Check} */ check) => Object.keys(FAULTS).indexOf(check.check_name);
  const failed = checks.filter((check) => !check.ok).sort((a, b) => rank(a) - rank(b));
  const passed = checks.filter((check) => check.ok);
  const well = failed.length === 0;

  return h(
    'section.callout',
    { class: well ? 'good' : 'bad', 'aria-label': 'Health' },
    icon(well ? 'ok' : 'warning'),
    h(
      'div.health',
      h(
        'h2',
        well
          ? 'All is well'
          : `${counted(failed.length, 'thing')} ${failed.length === 1 ? 'needs' : 'need'} attention`,
      ),
      !well && h('ul.faults', failed.map(fault)),
      h(
        'details.passed',
        h('summary', `${count(passed.length)} of ${count(checks.length)} checks pass`),
        h(
          'ul',
          passed.map(({ check_name, detail }) =>
            h('li', h('strong', words(check_name)), ' ', sentence(detail)),
          ),
        ),
      ),
    ),
  );
}

/** @type {import('../parts/frame.js').Screen} */
export function overviewScreen() {
  return () => {
    /** @type {import('../core/live.js').Source<Check[]>} */
    const checks = read('health', {}, 2 * OFTEN);

    if (totals().data?.queues === 0) {
      return [
        heading('Overview'),
        checks.data?.some((check) => !check.ok) && health(checks.data),
        h('div.card', noQueues()),
      ];
    }

    /** @type {Paged<import('../parts/error_list.js').ErrorGroup>} */
    const errors = read('errors', { minutes: RECENT_MINUTES, skip: 0, limit: 5 }, 2 * OFTEN);
    /** @type {Paged<import('../parts/queue_list.js').QueueRow>} */
    const ranked = read('queues', { skip: 0, limit: 8 });

    return [
      heading('Overview'),
      when(checks, health),
      figureTiles(),
      h('div.pair', chartCard('throughput', 1), chartCard('backlog', 1)),
      card(
        'Queues, by need of attention',
        when(ranked, ({ rows }) => queueTable(rows, false)),
        ranked.data && h('a', { href: href('queues') }, `All ${count(ranked.data.total)}`),
      ),
      may('read') &&
        card(
          'Failing now',
          when(errors, ({ rows }) =>
            rows.length > 0
              ? errorTable(rows, false)
              : empty('ok', `No failure in the last ${RECENT_MINUTES} minutes`),
          ),
          h('a', { href: href('errors') }, 'All errors'),
        ),
    ];
  };
}
