/** All queues, sorted and searched. */
import { h } from '../core/dom.js';
import { read } from '../core/live.js';
import { empty, heading, when } from '../parts/frame.js';
import { noQueues, queueTable } from '../parts/queue_list.js';
import { filterField, filters, pager, paging } from '../parts/table.js';

/** @type {import('../parts/frame.js').Screen} */
export function queuesScreen({ search, sort }) {
  return () => {
    /** @type {import('../core/live.js').Source<import('../parts/table.js').Page<import('../parts/queue_list.js').QueueRow>>} */
    const queues = read('queues', { search, sort, ...paging() });
    const none = search ? empty('search', 'No queue matches') : noQueues();

    return [
      heading('Queues', { below: 'Rates are over the last minute.' }),
      h(
        'div.card',
        filters(filterField('Name contains', 'search')),
        when(queues, (page) =>
          page.total === 0 ? none : [queueTable(page.rows, true), pager(page)],
        ),
      ),
    ];
  };
}
