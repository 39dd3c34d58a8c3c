/** Dialogs that ask before an action, and the notices that follow one. */
import { Refusal } from '../core/api.js';
import { draw, h, submitted } from '../core/dom.js';
import { refresh } from '../core/live.js';
import { problem } from './frame.js';
import { icon } from './icon.js';

/** @typedef {import('../core/dom.js').Content} Content */

/**
 * "confirm" is the label of the button that goes ahead, and is missing while there is nothing to go ahead with.
 *
 * @typedef {{ title: string, body: Content, confirm?: string, danger?: boolean, dismiss?: string }} Question
 */

/** @typedef {{ signal: AbortSignal, redraw: () => void }} Asking the signal tells that the dialog has closed */

/**
 * Shows a short notice.  One of a failure stays until it is dismissed.
 *
 * @param {Content | Error} news
 */
export function toast(news) {
  const element = document.createElement('div');
  const failed = news instanceof Error;
  const close = () => element.remove();

  element.className = failed ? 'toast bad' : 'toast';
  draw(element, [
    icon(failed ? 'warning' : 'info'),
    h(
      'p',
      failed
        ? [news.message, news instanceof Refusal && news.hint && h('span.hint', news.hint)]
        : news,
    ),
    h(
      'button.button.quiet',
      { type: 'button', 'aria-label': 'Dismiss', onclick: close },
      icon('cancel'),
    ),
  ]);
  document.getElementById('toasts')?.replaceChildren(element);
  if (!failed) setTimeout(close, 8000);
}

/**
 * Opens a dialog.  If the action fails, the dialog stays and says why, with all that was typed.
 *
 * @param {Question | (() => Question)} question
 * @param {(values: Record<string, string>, asking: Asking) => Promise<Content>} [act] returns the notice to show
 * @returns {Asking}
 */
export function ask(question, act) {
  const dialog = document.createElement('dialog');
  const closed = new AbortController();
  const asking = { signal: closed.signal, redraw };
  /** @type {Error | undefined} */
  let error;
  let busy = false;

  const submit = submitted(async (values) => {
    if (busy || !act || !current().confirm) return;
    busy = true;
    error = undefined;
    redraw();
    try {
      const notice = await act(values, asking);

      dialog.close();
      if (notice) toast(notice);
    } catch (failure) {
      error = /** @type {Error} */ (failure);
      if (!dialog.open) toast(error);
    }
    busy = false;
    redraw();
    refresh();
  });

  function current() {
    return typeof question === 'function' ? question() : question;
  }

  function redraw() {
    const { title, body, confirm, danger, dismiss = 'Close' } = current();

    dialog.ariaLabel = title;
    draw(
      dialog,
      h(
        'form',
        { onsubmit: submit },
        h('h2', title),
        h('div.dialog-body', body),
        error && problem(error),
        h(
          'div.actions',
          h(
            'button.button',
            { key: 'dismiss', type: 'button', onclick: () => dialog.close() },
            dismiss,
          ),
          confirm &&
            h(
              'button.button',
              {
                type: 'submit',
                class: danger ? 'danger' : 'primary',
                'aria-disabled': busy && 'true',
              },
              confirm,
            ),
        ),
      ),
    );
  }

  dialog.onclose = () => {
    closed.abort();
    dialog.remove();
  };
  redraw();
  document.body.append(dialog);
  dialog.showModal();
  return asking;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
}

/**
 * @param {string} label
 * @param {string} name
 * @param {import('../core/dom.js').Props & { help?: string }} [props] with "rows", it takes several lines
 */
export function field(label, name, { help, ...props } = {}) {
  const described = help && `${name}-help`;

  return h(
    'div.field',
    { key: name },
    h('label', { for: `${name}-field` }, label),
    h(props.rows ? 'textarea' : 'input', {
      id: `${name}-field`,
      name,
      autocomplete: 'off',
      autocapitalize: 'off',
      spellcheck: 'false',
      'aria-describedby': described,
      ...props,
    }),
    help && h('p.help', { id: described }, help),
  );
}

export function reasonField() {
  return field('Reason', 'reason', {
    placeholder: 'Optional',
    help: 'Recorded with your role, for whoever looks later.',
  });
}
