/** Topics, and the queues that subscribe to each. */
import { h } from '../core/dom.js';
import { SELDOM, read } from '../core/live.js';
import { empty, heading, when } from '../parts/frame.js';
import { queueLink } from '../parts/labels.js';
import { filterField, filters, pager, paging, table } from '../parts/table.js';

/**
 * A row is a topic, or a pattern that queues subscribe by.
 *
 * @typedef {{ queue: string, topic: string, resource: string, filter: string | null }} Subscription
 * @typedef {{ name: string, owner: string | null, subscriptions: Subscription[] }} Topic
 */

/** @param {Topic} topic */
function subscribers({ name, subscriptions }) {
  if (subscriptions.length === 0) return h('span.muted', 'None that this role may read');
  return h(
    'ul.differences',
    subscriptions.map(({ queue, topic, resource, filter }) =>
      h(
        'li',
        queueLink(queue),
        topic !== name && [h('span.muted', 'by'), h('code', topic)],
        resource !== '*' && [h('span.muted', 'for'), h('code', resource)],
        filter !== null && [h('span.muted', 'if'), h('code', filter)],
      ),
    ),
  );
}

/** @param {Topic[]} rows */
function topicTable(rows) {
  return table(rows, (topic) => topic.name, [
    {
      label: 'Topic',
      look: 'title',
      cell: ({ name, owner }) => [
        h('strong.name', name),
        h('p.below', name.includes('*') ? 'a pattern' : owner && ['owned by', h('bdi', owner)]),
      ],
    },
    { label: 'Subscribers', look: 'main', cell: subscribers },
  ]);
}

/** @type {import('../parts/frame.js').Screen} */
export function topicsScreen({ search }) {
  return () => {
    /** @type {import('../core/live.js').Source<import('../parts/table.js').Page<Topic>>} */
    const topics = read('topics', { search, ...paging() }, SELDOM);
    const none = search
      ? empty('search', 'No topic matches')
      : empty('topics', 'No topics', [
          'Make one with ',
          h('code', 'retry_queue.create_topic'),
          '.',
        ]);

    return [
      heading('Topics', {
        below:
          'A message gives one job to each queue whose subscription matches, as far as the owners’ rights allow.',
      }),
      h(
        'div.card',
        filters(filterField('Name contains', 'search')),
        when(topics, (page) => (page.total === 0 ? none : [topicTable(page.rows), pager(page)])),
      ),
    ];
  };
}
