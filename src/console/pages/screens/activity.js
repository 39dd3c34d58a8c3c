/** Who changed what, and what happened to queues by itself. */
import { h } from '../core/dom.js';
import { OFTEN, read } from '../core/live.js';
import { hrefWith } from '../core/route.js';
import { changeTable } from '../parts/change_list.js';
import { choice, empty, heading, when } from '../parts/frame.js';
import { PAGE_SIZE, filterField, filters, footer, queueFilter } from '../parts/table.js';

/** @type {import('../parts/frame.js').Screen} */
export function activityScreen({ queue, actor, before, show }) {
  const events = show === 'events';

  /** @param {import('../parts/change_list.js').Change[]} rows */
  const list = (rows) => {
    if (rows.length === 0 && !before)
      return empty('activity', queue || actor ? 'Nothing matches' : 'Nothing is recorded yet');
    return [
      rows.length > 0 && changeTable(rows, true),
      footer(rows.length > 0 ? 'Newest first' : 'Nothing older is recorded.', [
        ['Newest', before && hrefWith({})],
        ['Older', rows.length >= PAGE_SIZE && hrefWith({ before: rows.at(-1)?.at })],
      ]),
    ];
  };

  return () => [
    heading('Activity', { below: 'What was done to a single job is in that job’s timeline.' }),
    h(
      'div.card',
      choice(
        [
          ['Changes', hrefWith({ show: null }), !events],
          ['Breakers, ticks and endpoints', hrefWith({ show: 'events' }), events],
        ],
        'Kind',
        'tabs',
      ),
      filters([queueFilter(), filterField('Role', 'actor', { placeholder: 'Any' })]),
      when(
        read(
          events ? 'queue_events' : 'changes',
          { queue, actor, before, limit: PAGE_SIZE },
          2 * OFTEN,
        ),
        list,
      ),
    ),
  ];
}
