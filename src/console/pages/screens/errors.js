/** The errors of the last day, in groups. */
import { h } from '../core/dom.js';
import { OFTEN, read } from '../core/live.js';
import { errorTable } from '../parts/error_list.js';
import { empty, heading, when } from '../parts/frame.js';
import { filterField, filters, pager, paging, queueFilter } from '../parts/table.js';

/** @type {import('../parts/frame.js').Screen} */
export function errorsScreen({ queue, search, sort }) {
  return () => {
    /** @type {import('../core/live.js').Source<import('../parts/table.js').Page<import('../parts/error_list.js').ErrorGroup>>} */
    const errors = read('errors', { queue, search, sort, ...paging() }, 2 * OFTEN);
    const none =
      queue || search
        ? empty('search', 'No error of the last 24 hours matches')
        : empty('ok', 'No failure in the last 24 hours');

    return [
      heading('Errors', {
        below:
          'The last 24 hours. Messages that differ only in numbers, ids and quoted values are one group.',
      }),
      h(
        'div.card',
        filters([queueFilter(), filterField('Message or code contains', 'search')]),
        when(errors, (page) =>
          page.total === 0 ? none : [errorTable(page.rows, true), pager(page)],
        ),
      ),
    ];
  };
}
