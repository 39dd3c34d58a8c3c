/** What screens are laid out with: headings, cards, tiles, and the empty, loading and error states. */
import { Refusal } from '../core/api.js';
import { h } from '../core/dom.js';
import { refresh } from '../core/live.js';
import { icon } from './icon.js';

/** @typedef {import('../core/dom.js').Content} Content */

/**
 * A screen is made anew for each address, and is then asked to describe itself again and again.
 *
 * @typedef {(query: import('../core/route.js').Query) => () => Content} Screen
 */

/**
 * @param {string} title
 * @param {{ above?: Content, beside?: Content, below?: Content, actions?: Content }} [parts]
 */
export function heading(title, { above, beside, below, actions } = {}) {
  return h(
    'div.heading',
    h(
      'div.heading-text',
      above && h('p.crumbs', above),
      h('div.heading-line', h('h1', title), beside),
      below && h('p.lede', below),
    ),
    actions && h('div.actions', actions),
  );
}

/**
 * @param {string} title
 * @param {Content} body
 * @param {Content} [aside] stands at the end of the title's line
 */
export function card(title, body, aside) {
  return h('section.card', { key: title }, h('div.card-head', h('h2', title), aside), body);
}

/**
 * @param {{ label: string, value: string, note?: Content, href?: string, tone?: string | false }} tile
 */
export function tile({ label, value, note, href, tone }) {
  return h(
    href ? 'a.tile' : 'div.tile',
    { href, class: tone },
    h('span.tile-label', label),
    h('span.tile-value', value),
    h('span.tile-note', note),
  );
}

/** @param {[label: string, value: Content][]} pairs those without a value are left out */
export function facts(pairs) {
  return h(
    'dl.facts',
    pairs
      .filter(([, value]) => value !== null && value !== undefined && value !== false)
      .map(([label, value]) => h('div', { key: label }, h('dt', label), h('dd', value))),
  );
}

/**
 * @param {[label: string, address: string, current: boolean, extra?: Content][]} choices
 * @param {string} label
 * @param {'tabs' | 'segments'} look
 */
export function choice(choices, label, look) {
  return h(
    `nav.${look}`,
    { 'aria-label': label },
    choices.map(([text, href, current, extra]) =>
      h('a', { href, 'aria-current': current && 'true' }, text, extra),
    ),
  );
}

/**
 * @param {import('./icon.js').IconName} symbol
 * @param {string} title
 * @param {Content} [text]
 */
export function empty(symbol, title, text) {
  return h('div.empty', icon(symbol), h('p.empty-title', title), text && h('p', text));
}

/**
 * @param {Error} error
 * @param {Content} [remedy]
 */
export function problem(error, remedy) {
  const { detail, hint } = error instanceof Refusal ? error : {};

  return h(
    'div.problem',
    { role: 'alert' },
    icon('warning'),
    h('div', h('p.problem-title', error.message), detail && h('p', detail), hint && h('p', hint)),
    remedy,
  );
}

export function loading() {
  return h('div.loading', { role: 'status' }, h('span.unseen', 'Loading'), h('i'), h('i'), h('i'));
}

/**
 * Shows a source's data, or else that it is on its way or why it is not.
 *
 * @template T
 * @param {import('../core/live.js').Source<T>} source
 * @param {(data: T) => Content} view
 * @returns {Content}
 */
export function when({ data, error }, view) {
  if (data !== undefined) return view(data);
  return error
    ? problem(error, h('button.button', { type: 'button', onclick: refresh }, 'Try again'))
    : loading();
}
