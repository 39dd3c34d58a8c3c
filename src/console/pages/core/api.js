/**
 * Signing in, and running the named statements of src/console/statements.
 *
 * The session's secret is kept in localStorage, so that the tabs of a browser share it.
 */

/** @typedef {{ user: string, database: string }} Session */
/** @typedef {Record<string, unknown>} Arguments */

const SECRET = 'retry_queue.session';

/** A refusal by the database or the console, or the want of an answer. */
export class Refusal extends Error {
  /**
   * @param {number} status the HTTP status, or 0
   * @param {{ message: string, code?: string, detail?: string, hint?: string }} error
   */
  constructor(status, error) {
    super(error.message);
    this.status = status;
    this.code = error.code;
    this.detail = error.detail;
    this.hint = error.hint;
  }
}

/** Sends "ended" when the server no longer knows the session. */
export const sessionEvents = new EventTarget();

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {Arguments} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
async function request(method, path, body, signal) {
  const secret = localStorage.getItem(SECRET);
  const headers = {
    'Content-Type': 'application/json',
    ...(secret && { Authorization: `Bearer ${secret}` }),
  };
  let response;
  let answer;

  try {
    response = await fetch(path, { method, headers, signal, body: body && JSON.stringify(body) });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    signal?.throwIfAborted();
    throw new Refusal(0, {
      message: response
        ? `The answer, with status ${response.status}, is not the console's`
        : 'The console does not answer',
      hint:
        signal || !path.startsWith('api/')
          ? 'Check that retry_queue_console is running, and your network.'
          : 'What you asked for may have been done all the same. Look before you repeat it.',
    });
  }
  if (!response.ok)
    throw new Refusal(response.status, answer?.error ?? { message: response.statusText });
  return answer;
}

/**
 * Runs a statement as the role that is signed in.
 *
 * @template T
 * @param {string} name
 * @param {Arguments} [args]
 * @param {AbortSignal} [signal] cancels a statement that reads; an action has none
 * @returns {Promise<T>}
 */
export async function call(name, args = {}, signal) {
  try {
    return await request('POST', `api/${name}`, args, signal);
  } catch (error) {
    if (error instanceof Refusal && error.status === 401)
      sessionEvents.dispatchEvent(new Event('ended'));
    throw error;
  }
}

/**
 * @param {{ user: string, password: string } | { token: string }} credentials
 * @returns {Promise<Session>}
 */
export async function signIn(credentials) {
  /** @type {Session & { session: string }} */
  const { session, user, database } = await request('POST', 'session', credentials);

  localStorage.setItem(SECRET, session);
  return { user, database };
}

/** @returns {Promise<Session | null>} the session that this browser has, if it still counts */
export async function resume() {
  try {
    return localStorage.getItem(SECRET) ? await request('GET', 'session') : null;
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) return null;
    throw error;
  }
}

/** The browser forgets the secret even if the server cannot be told. */
export async function signOut() {
  try {
    await request('DELETE', 'session');
  } finally {
    localStorage.removeItem(SECRET);
  }
}

/**
 * Calls back when another tab signs in or out.
 *
 * @param {() => void} listener
 */
export function onSessionChange(listener) {
  addEventListener('storage', (event) => {
    if (event.key === SECRET) listener();
  });
}
