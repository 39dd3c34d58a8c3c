/** Tables, their filters and their pages.  On a phone each row becomes a block of labelled values. */
import { queues } from '../core/directory.js';
import { h, submitted } from '../core/dom.js';
import { count } from '../core/format.js';
import { go, hrefWith, route } from '../core/route.js';
import { icon } from './icon.js';

/** @typedef {import('../core/dom.js').Content} Content */

/**
 * "look" is made of these.  "main" takes the spare width, and "number" is set to
 * the right.  On a phone "main" or "title" heads the row, "lead" joins it on that
 * line, "bare" needs no label, and "minor" is left out.  "select" holds a
 * checkbox, and "buttons" the row's actions.
 *
 * @template Row
 * @typedef {{ label: string, cell: (row: Row) => Content, look?: string, head?: Content, sort?: string }} Column
 */

/**
 * One page of what a statement found.
 *
 * @template Row
 * @typedef {{ total: number, rows: Row[] }} Page
 */

export const PAGE_SIZE = 50;

/** @param {{ label: string, look?: string, head?: Content, sort?: string }} column */
function head({ label, look, head, sort }) {
  const sorted = sort !== undefined && sort === (route().query.sort ?? '');
  const ascending = sort === 'name';
  const text = look === 'buttons' ? h('span.unseen', label) : label;

  return h(
    'th',
    { scope: 'col', class: look, 'aria-sort': sorted && (ascending ? 'ascending' : 'descending') },
    head ??
      (sort === undefined
        ? text
        : h('a', { href: hrefWith({ sort }) }, text, sorted && icon(ascending ? 'up' : 'down'))),
  );
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} key
 * @param {(Column<Row> | false)[]} wanted
 */
export function table(rows, key, wanted) {
  const columns = wanted.filter((column) => column !== false);

  return h(
    'div.table',
    h(
      'table',
      h('thead', h('tr', columns.map(head))),
      h(
        'tbody',
        rows.map((row) =>
          h(
            'tr',
            { key: key(row) },
            columns.map(({ label, look, cell }) =>
              h('td', { key: label, class: look, 'data-label': label }, cell(row)),
            ),
          ),
        ),
      ),
    ),
  );
}

function pageNumber() {
  const page = Number(route().query.page);

  return Number.isSafeInteger(page) && page > 1 ? page : 1;
}

/** A statement's arguments for the page that the address names. */
export function paging(size = PAGE_SIZE) {
  return { skip: (pageNumber() - 1) * size, limit: size };
}

/**
 * @param {Content} summary
 * @param {[label: string, address: string | false | undefined][]} links
 */
export function footer(summary, links) {
  return h(
    'div.table-foot',
    h('p', summary),
    links.some(([, href]) => href) &&
      h(
        'div.actions',
        links.map(([label, href]) =>
          h(
            'a.button.small',
            { key: label, href, role: !href && 'link', 'aria-disabled': !href && 'true' },
            label,
          ),
        ),
      ),
  );
}

/** @param {Page<unknown>} page */
export function pager({ total, rows }, size = PAGE_SIZE) {
  const { skip } = paging(size);

  return footer(
    rows.length > 0
      ? `${count(skip + 1)}–${count(skip + rows.length)} of ${count(total)}`
      : `All ${count(total)} are on earlier pages`,
    [
      [
        'Previous',
        skip > 0 && hrefWith({ page: Math.min(pageNumber() - 1, Math.ceil(total / size)) }),
      ],
      ['Next', skip + size < total && hrefWith({ page: pageNumber() + 1 })],
    ],
  );
}

/**
 * A field of a filter, which shows what the address holds under that name.
 *
 * @param {string} label
 * @param {string} name
 * @param {import('../core/dom.js').Props} [props]
 */
export function filterField(label, name, props) {
  const value = props?.value ?? route().query[name] ?? '';

  return h(
    'label.field',
    h('span', label),
    h('input', {
      name,
      value,
      'data-applied': value,
      autocomplete: 'off',
      autocapitalize: 'off',
      spellcheck: 'false',
      ...props,
    }),
  );
}

/** @returns {boolean} whether a filter had been typed but not searched by, which it then is */
export function applyTypedFilters() {
  /** @type {NodeListOf<HTMLInputElement>} */
  const inputs = document.querySelectorAll('.filters input');
  // A field cannot hold the line breaks that a key in the address may have.
  const edited = [...inputs].filter(
    (input) => input.value !== input.dataset.applied?.replace(/[\r\n]/g, ''),
  );

  edited[0]?.form?.requestSubmit();
  // The next drawing puts back each value that has changed the address.
  for (const input of edited) input.value = input.dataset.applied ?? '';
  return edited.length > 0;
}

export function queueFilter() {
  return filterField('Queue', 'queue', { list: 'queue-names', placeholder: 'Any' });
}

/** The suggestions of every field that takes a queue. */
export function queueNames() {
  return h(
    'datalist',
    { id: 'queue-names' },
    queues().map(({ name }) => h('option', { value: name })),
  );
}

/**
 * A form whose values go into the address.  Names and searches lose the spaces around them; keys
 * and tenants do not, since they may have such spaces.
 *
 * @param {Content} fields
 * @param {{ more?: Content, convert?: (values: Record<string, string>) => import('../core/route.js').QueryChange }} [options]
 */
export function filters(fields, { more, convert } = {}) {
  const apply = submitted((values) => {
    const trimmed = ['queue', 'search', 'actor', 'payload'].filter((name) => name in values);

    go(
      hrefWith({
        ...values,
        ...Object.fromEntries(trimmed.map((name) => [name, values[name]?.trim()])),
        ...convert?.(values),
      }),
    );
  });

  return h(
    'form.filters',
    { onsubmit: apply },
    h('div.filter-row', fields, h('button.button', { type: 'submit' }, icon('search'), 'Search')),
    more,
  );
}
