/** Searching for jobs, and acting on a selection or on all that match. */
import { VERBS, bulk } from '../actions/bulk.js';
import { h } from '../core/dom.js';
import { compact, count, fromField, toField, words } from '../core/format.js';
import { redraw } from '../core/live.js';
import { href, hrefWith } from '../core/route.js';
import { button } from '../parts/button.js';
import { choice, empty, heading, when } from '../parts/frame.js';
import { icon } from '../parts/icon.js';
import { JobSearch } from '../parts/job_search.js';
import { STATES, ago, jobLink, queueLink, stateBadge } from '../parts/labels.js';
import { totals } from '../parts/queue_list.js';
import { applyTypedFilters, filterField, filters, queueFilter, table } from '../parts/table.js';

/** @typedef {import('../parts/job_search.js').FoundJob} FoundJob */
/** @typedef {import('../core/route.js').Query} Query */

const FILTERS = [
  'queue',
  'state',
  'key',
  'tenant',
  'error',
  'payload',
  'since',
  'until',
  'pattern',
  'sqlstate',
];

/** Jobs in these states are listed from the next to run. */
const IN_LINE = ['ready', 'scheduled', 'retrying'];

/**
 * The counts are those of whole queues, so they are left out once another filter narrows the list.
 *
 * @param {Query} filter
 */
function stateTabs({ state, queue, ...others }) {
  const figures = Object.keys(others).length === 0 ? totals(queue).data : undefined;
  const counts = new Map(figures && !figures.counting ? Object.entries(figures) : []);

  return choice(
    [undefined, ...Object.keys(STATES)].map((name) => {
      const n = counts.get(name ?? '');

      return [
        words(name ?? 'all'),
        hrefWith({ state: name, order: null }),
        name === state,
        typeof n === 'number' && n > 0 && h('span.count', compact(n)),
      ];
    }),
    'State',
    'tabs',
  );
}

/** @param {Query} filter */
function filterForm(filter) {
  const time = { type: 'datetime-local', step: 1, max: '9999-12-31T23:59' };
  const more = [
    h(
      'details',
      { open: Boolean(filter.payload ?? filter.since ?? filter.until) },
      h('summary', 'Payload and time'),
      h(
        'div.filter-row',
        filterField('Payload contains', 'payload', { placeholder: '{"order_id": 42}' }),
        filterField('Last changed from', 'since', { ...time, value: toField(filter.since) }),
        filterField('Last changed until', 'until', { ...time, value: toField(filter.until) }),
      ),
    ),
    (filter.pattern ?? filter.sqlstate) &&
      h(
        'p.chip',
        h('span', 'Errors like ', h('code', filter.pattern ?? filter.sqlstate)),
        h(
          'a',
          { href: hrefWith({ pattern: null, sqlstate: null }), 'aria-label': 'Remove this filter' },
          icon('cancel'),
        ),
      ),
  ];

  return filters(
    [
      queueFilter(),
      filterField('Key', 'key'),
      filterField('Tenant', 'tenant'),
      filterField('Error contains', 'error'),
    ],
    { more, convert: ({ since, until }) => ({ since: fromField(since), until: fromField(until) }) },
  );
}

/** @param {FoundJob} job */
function description({ id, queue, key, tenant, payload, last_error, state }) {
  return [
    h(
      'p.job-line',
      jobLink(id),
      queueLink(queue),
      key !== null && h('span.tag', { title: 'Key' }, key),
      tenant !== null && h('span.tag.tenant', { title: 'Tenant' }, tenant),
    ),
    h('p.preview', payload ?? '(a large payload)'),
    last_error !== null && state !== 'done' && h('p.preview.bad', last_error),
  ];
}

/** @param {Query} filter */
function noJobs(filter) {
  if (Object.keys(filter).length === 0)
    return empty(
      'jobs',
      'There are no jobs',
      'Finished jobs stay for as long as their queue’s keep_history says.',
    );
  return empty('search', 'No job matches', [
    (filter.key ?? filter.tenant ?? filter.error) &&
      'Letter case and spaces count in keys, tenants and errors. ',
    filter.key &&
      !filter.tenant && [
        h(
          'a',
          { href: hrefWith({ key: null, tenant: filter.key }) },
          'Look for a tenant of that name',
        ),
        ' · ',
      ],
    h('a', { href: href('jobs') }, 'Clear the filters'),
  ]);
}

/**
 * An action on all that match must not pass over a filter that shows in the form.
 *
 * @param {import('../parts/button.js').Action} action
 * @returns {import('../parts/button.js').Action}
 */
function afterSearching(action) {
  const notice = 'The list now follows what you typed. Look it over, and choose the action again.';

  return { ...action, run: () => (applyTypedFilters() ? Promise.resolve(notice) : action.run()) };
}

/** @type {import('../parts/frame.js').Screen} */
export function jobsScreen(query) {
  const filter = Object.fromEntries(
    Object.entries(query).filter(([name]) => FILTERS.includes(name)),
  );
  const oldestFirst = query.order ? query.order === 'oldest' : IN_LINE.includes(filter.state ?? '');
  const search = new JobSearch(filter, query, oldestFirst);
  /** @type {Map<string, FoundJob>} */
  const selected = new Map();
  let unfolded = false;

  /**
   * @param {FoundJob[]} jobs
   * @param {string} label
   */
  function checkbox(jobs, label) {
    const chosen = jobs.filter((job) => selected.has(job.id)).length;
    const toggle = () => {
      for (const job of jobs) {
        if (chosen === jobs.length) selected.delete(job.id);
        else selected.set(job.id, job);
      }
      redraw();
    };

    return h(
      'label.check',
      h('input', {
        type: 'checkbox',
        'aria-label': label,
        checked: chosen === jobs.length,
        indeterminate: chosen > 0 && chosen < jobs.length,
        onchange: toggle,
      }),
    );
  }

  /**
   * Without a state every action applies, which is too many buttons to show unasked.
   *
   * @param {import('../actions/bulk.js').Verb[]} verbs
   */
  function allThatMatch(verbs) {
    const toggle = () => {
      unfolded = !unfolded;
      redraw();
    };

    return [
      filter.state
        ? h('span.muted', 'All that match:')
        : h(
            'button.link',
            { type: 'button', 'aria-expanded': String(unfolded), onclick: toggle },
            unfolded ? 'All that match:' : 'Act on all that match…',
          ),
      (filter.state || unfolded) &&
        verbs.map((verb) => button(afterSearching(bulk(verb, filter)), 'small')),
    ];
  }

  /** @param {FoundJob[]} rows */
  function toolbar(rows) {
    const chosen = [...selected.values()];
    const states =
      chosen.length > 0
        ? chosen.map((job) => job.state)
        : (filter.state?.split(',') ?? Object.keys(STATES));
    const verbs = Object.values(VERBS).filter((verb) =>
      states.some((state) => verb.states.includes(state)),
    );
    const clear = () => {
      selected.clear();
      redraw();
    };

    return h(
      'div.toolbar',
      { class: chosen.length > 0 && 'selecting', role: 'group', 'aria-label': 'Actions on jobs' },
      checkbox(rows, 'Select this page'),
      chosen.length > 0
        ? h(
            'p',
            h('strong', `${count(chosen.length)} selected`),
            h('button.link', { type: 'button', onclick: clear }, 'Clear'),
            h('span.muted.wide', 'The list stands still meanwhile.'),
          )
        : h('p', 'Select this page'),
      h(
        'div.actions',
        chosen.length > 0
          ? verbs.map((verb) => button(bulk(verb, chosen, clear), 'small'))
          : allThatMatch(verbs),
      ),
    );
  }

  /** @param {FoundJob[]} rows */
  function list(rows) {
    const order = h(
      'a',
      { href: hrefWith({ order: oldestFirst ? 'newest' : 'oldest' }), title: 'Reverse the order' },
      'Due or ended',
      icon(oldestFirst ? 'up' : 'down'),
    );

    return [
      toolbar(rows),
      table(rows, (job) => job.id, [
        {
          label: 'Select',
          look: 'select',
          head: h('span.unseen', 'Select'),
          cell: (job) => checkbox([job], `Select job ${job.id}`),
        },
        { label: 'Job', look: 'main', cell: description },
        { label: 'State', look: 'bare', cell: (job) => stateBadge(job.state) },
        {
          label: 'Attempts',
          look: 'number minor',
          cell: (job) => [count(job.attempts), h('span.muted', ` of ${count(job.max_attempts)}`)],
        },
        {
          label: 'Time',
          look: 'number bare',
          head: order,
          cell: (job) =>
            job.state === 'running' ? ['started ', ago(job.started_at)] : ago(job.at),
        },
      ]),
    ];
  }

  return () => [
    heading('Jobs'),
    h(
      'div.card',
      stateTabs(filter),
      filterForm(filter),
      when(search.watch(selected.size > 0), (progress) =>
        search.view(progress, list, noJobs(filter)),
      ),
    ),
  ];
}
