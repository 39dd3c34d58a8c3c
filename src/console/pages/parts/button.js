/**
 * The button of an action.  One that the role may not use is locked and not
 * hidden: it stays within reach of keyboard and touch, and says what it needs.
 */
import { h } from '../core/dom.js';
import { refresh } from '../core/live.js';
import { toast } from './dialog.js';
import { icon } from './icon.js';

/**
 * "run" either opens a dialog, or acts at once and returns the notice to show.
 *
 * @typedef {object} Action
 * @property {string} label
 * @property {import('./icon.js').IconName} icon
 * @property {string | undefined} refusal why it is not available
 * @property {() => Promise<import('../core/dom.js').Content> | import('./dialog.js').Asking} run
 */

/** @type {WeakSet<EventTarget>} */
const busy = new WeakSet();

/**
 * @param {Action} action
 * @param {HTMLElement} element
 */
async function press({ refusal, run }, element) {
  if (refusal) return toast(refusal);
  if (busy.has(element)) return;

  const outcome = run();

  if (!(outcome instanceof Promise)) return;
  busy.add(element);
  element.ariaBusy = 'true';
  try {
    const notice = await outcome;

    if (notice) toast(notice);
  } catch (error) {
    toast(/** @type {Error} */ (error));
  }
  busy.delete(element);
  element.ariaBusy = null;
  refresh();
}

/**
 * @param {Action} action
 * @param {string} [look] "primary" or "small"
 */
export function button(action, look) {
  const { label, refusal } = action;

  return h(
    'button.button',
    {
      key: label,
      type: 'button',
      class: look,
      title: refusal,
      'aria-disabled': refusal && 'true',
      // The second click of a double click would run a schedule twice, or land on the opposite action.
      onclick: (/** @type {MouseEvent} */ event) =>
        event.detail < 2 && press(action, /** @type {HTMLElement} */ (event.currentTarget)),
    },
    icon(refusal ? 'lock' : action.icon),
    label,
  );
}
