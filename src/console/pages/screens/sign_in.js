/** Signing in as a database role. */
import { signIn } from '../core/api.js';
import { h, submitted } from '../core/dom.js';
import { redraw } from '../core/live.js';
import { field } from '../parts/dialog.js';
import { problem } from '../parts/frame.js';
import { brand } from '../parts/shell.js';

/**
 * @param {(session: import('../core/api.js').Session) => void} signedIn
 * @param {Error | undefined} error to show from the start
 */
export function signInScreen(signedIn, error) {
  let busy = false;

  const submit = submitted(async ({ user = '', password = '' }) => {
    if (busy) return;
    busy = true;
    error = undefined;
    redraw();
    try {
      signedIn(await signIn({ user: user.trim(), password }));
    } catch (refusal) {
      error = /** @type {Error} */ (refusal);
    }
    busy = false;
    redraw();
  });

  return () =>
    h(
      'main.sign-in',
      brand(),
      h(
        'form.card',
        { onsubmit: submit },
        h('h1', 'Sign in'),
        h('p.muted', 'Use a role of the database. You can do here what it can do in SQL.'),
        error && problem(error),
        field('Role', 'user', { autocomplete: 'username', required: true, autofocus: true }),
        field('Password', 'password', {
          type: 'password',
          autocomplete: 'current-password',
          required: true,
        }),
        h('button.button.primary', { type: 'submit', 'aria-disabled': busy && 'true' }, 'Sign in'),
      ),
      h('p.muted', 'On your own machine, open the address that the console printed.'),
    );
}
