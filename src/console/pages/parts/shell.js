/** What surrounds every screen: navigation, the search box, the switch of live updates, and the session. */
import { isQueue, may, queues } from '../core/directory.js';
import { h, submitted } from '../core/dom.js';
import { counted } from '../core/format.js';
import { live, redraw, refresh, staleness } from '../core/live.js';
import { go, href } from '../core/route.js';
import { theme, toggleTheme } from '../core/theme.js';
import { icon } from './icon.js';
import { queueNames } from './table.js';

/** A section's label, its icon, its path, and the path of one of its items.  @type {[string, import('./icon.js').IconName, ...string[]][]} */
const SECTIONS = [
  ['Overview', 'overview', ''],
  ['Queues', 'queues', 'queues', 'queue'],
  ['Jobs', 'jobs', 'jobs', 'job'],
  ['Errors', 'warning', 'errors'],
  ['Schedules', 'clock', 'schedules'],
  ['Topics', 'topics', 'topics'],
  ['Endpoints', 'endpoints', 'endpoints', 'endpoint'],
  ['Workers', 'workers', 'workers'],
  ['Activity', 'activity', 'activity'],
];

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' });

export function brand() {
  return h('p.brand', h('img', { src: 'icon.svg', alt: '' }), 'retry_queue');
}

/**
 * The screen for what was typed into the search box.
 *
 * @param {string} text
 */
function destination(text) {
  const name = isQueue(text)
    ? text
    : queues().find((queue) => queue.name.toLowerCase() === text.toLowerCase())?.name;

  if (name !== undefined) return href('queue', { name });
  return /^#?\d{1,19}$/.test(text)
    ? href('job', { id: text.replace('#', '') })
    : href('jobs', { key: text });
}

function searchBox() {
  const label = 'Job id, key or queue';

  return h(
    'form.jump',
    {
      role: 'search',
      onsubmit: submitted(({ text = '' }, form) => {
        if (text.trim()) go(destination(text.trim()));
        form.reset();
      }),
    },
    icon('search'),
    h('input', {
      id: 'jump',
      name: 'text',
      'aria-label': label,
      placeholder: label,
      list: 'queue-names',
      autocomplete: 'off',
      autocapitalize: 'off',
      'aria-keyshortcuts': '/',
    }),
    h('kbd', { 'aria-hidden': 'true' }, '/'),
  );
}

function liveSwitch() {
  const toggle = () => {
    live.on = !live.on;
    redraw();
  };
  const still = !live.on || live.held;

  return h(
    'button.button.quiet.live',
    {
      type: 'button',
      onclick: toggle,
      class: still || staleness() ? 'neutral' : 'good',
      title: live.on ? 'Stop live updates' : 'Start live updates',
    },
    h('i'),
    still
      ? ['Paused', h('span.wide', live.on ? `while ${live.held}` : `at ${clock.format(live.asOf)}`)]
      : 'Live',
  );
}

/** An empty list must not pass for "there are none" where the role may not look. */
function rightsNotice() {
  const hidden = queues().filter(({ name }) => !may('read', name)).length;

  return (
    hidden > 0 &&
    h(
      'p.rights',
      icon('lock'),
      `This role lacks the privilege “read” on ${counted(hidden, 'queue')}, whose jobs, errors and activity are left out.`,
    )
  );
}

function staleNotice() {
  const error = staleness();

  return (
    error &&
    h(
      'div.stale',
      { role: 'alert' },
      icon('warning'),
      h('p', h('strong', 'This page is out of date. '), error.message),
      h('button.button.small', { type: 'button', onclick: refresh }, 'Try again'),
    )
  );
}

/**
 * @param {string} label
 * @param {import('./icon.js').IconName} symbol
 * @param {() => void} onclick
 */
function iconButton(label, symbol, onclick) {
  return h(
    'button.button.quiet.square',
    { type: 'button', 'aria-label': label, title: label, onclick },
    icon(symbol),
  );
}

/**
 * @param {import('../core/api.js').Session} session
 * @param {string} path
 * @param {import('../core/dom.js').Content} content
 * @param {() => void} signOut
 */
export function shell({ user, database }, path, content, signOut) {
  const other = theme() === 'dark' ? 'light' : 'dark';
  const switchTheme = () => {
    toggleTheme();
    redraw();
  };

  return h(
    'div.shell',
    h(
      'button.button.skip',
      { type: 'button', onclick: () => document.querySelector('main')?.focus() },
      'Skip to content',
    ),
    h(
      'header.side',
      brand(),
      h(
        'nav.sections',
        { 'aria-label': 'Screens' },
        SECTIONS.map(([label, symbol, own = '', item]) =>
          h(
            'a',
            { href: href(own), 'aria-current': (path === own || path === item) && 'page' },
            icon(symbol),
            label,
          ),
        ),
      ),
      h(
        'div.session',
        h('p', { title: `${user} in ${database}` }, h('strong', user), h('span', database)),
        iconButton(`Switch to the ${other} theme`, other, switchTheme),
        iconButton('Sign out', 'leave', signOut),
      ),
    ),
    h(
      'div.stage',
      h('section.bar', { 'aria-label': 'Tools' }, searchBox(), liveSwitch(), queueNames()),
      h('main', { key: path, tabindex: -1 }, staleNotice(), rightsNotice(), content),
    ),
  );
}
