/**
 * The data behind the screen, and keeping it fresh.
 *
 * A screen asks for its sources each time it is described.  A source is loaded
 * when first asked for, loaded again from time to time, and cancelled and
 * forgotten once a description no longer asks for it.  Each loads by itself, so
 * a slow panel holds up no other.
 *
 * Nothing is refreshed in a hidden tab, behind a dialog, or while text is selected.
 */
import { Refusal, call } from './api.js';

/**
 * "data" is undefined until it has come.  It stays when a later load fails.
 *
 * @template T
 * @typedef {{ data: T | undefined, error: Error | undefined }} Source
 */

/**
 * A loader may publish what it has so far.
 *
 * @template T
 * @typedef {(signal: AbortSignal, publish: (data: T) => void) => Promise<T>} Loader
 */

/**
 * @typedef {Source<unknown> & {
 *   load: Loader<unknown>, every: number, wanted: boolean,
 *   loadedAt: number, took: number, pending?: AbortController }} Entry
 */

/** Milliseconds between refreshes. */
export const OFTEN = 2000;
export const SELDOM = 15000;
export const NEVER = Infinity;

/** A source rests this many times as long as it took, so that a busy database is asked less. */
const REST = 10;
const LONGEST_REST = 60000;

/** Rows stay put this long after the pointer has moved over them, so that a click finds the row it meant. */
const AIMING = 1000;

/** @type {Map<string, Entry>} */
const entries = new Map();

/** "asOf" is when data last came, and "held" why none is coming although "on" is set. */
export const live = { on: true, held: '', asOf: Date.now() };

let paint = () => {};
let painting = false;
let aimingUntil = 0;

export function redraw() {
  if (painting) return;
  painting = true;
  queueMicrotask(() => {
    painting = false;
    for (const entry of entries.values()) entry.wanted = false;
    paint();
    for (const [key, entry] of entries) {
      if (entry.wanted) continue;
      entry.pending?.abort();
      entries.delete(key);
    }
  });
}

function isStill() {
  return (
    !live.on ||
    performance.now() < aimingUntil ||
    document.hidden ||
    !getSelection()?.isCollapsed ||
    document.querySelector('dialog[open]') !== null
  );
}

/**
 * @param {Entry} entry
 * @param {boolean} routine whether nobody asked for it, so that it must not disturb
 */
async function load(entry, routine) {
  const pending = new AbortController();
  const start = performance.now();

  /** @param {unknown} data */
  const publish = (data) => {
    if (pending.signal.aborted || (routine && (isStill() || entry.every === NEVER))) return;
    Object.assign(entry, { data, error: undefined });
    live.asOf = Date.now();
    redraw();
  };

  entry.pending?.abort();
  entry.pending = pending;
  try {
    publish(await entry.load(pending.signal, routine ? () => {} : publish));
  } catch (error) {
    if (pending.signal.aborted) return;
    entry.error = /** @type {Error} */ (error);
    redraw();
  }
  if (entry.pending !== pending) return;
  entry.pending = undefined;
  entry.loadedAt = performance.now();
  entry.took = entry.loadedAt - start;
}

/**
 * @template T
 * @param {string} key differs whenever the loader would load something else
 * @param {Loader<T>} loader
 * @param {number} every
 * @returns {Source<T>}
 */
export function watch(key, loader, every) {
  const known = entries.get(key);
  const wish = { load: loader, every, wanted: true };
  const entry = Object.assign(
    known ?? { data: undefined, error: undefined, loadedAt: 0, took: 0 },
    wish,
  );

  if (!known) {
    entries.set(key, entry);
    void load(entry, false);
  }
  return /** @type {Source<T>} */ (entry);
}

/**
 * The answer of a statement, as a source.
 *
 * @template T
 * @param {string} name
 * @param {import('./api.js').Arguments} [args]
 * @param {number} [every]
 * @returns {Source<T>}
 */
export function read(name, args = {}, every = OFTEN) {
  return watch(name + JSON.stringify(args), (signal) => call(name, args, signal), every);
}

/** Loads everything again at once, as after an action. */
export function refresh() {
  for (const entry of entries.values()) void load(entry, false);
}

/** Drops all data, so that one role never sees another's. */
export function forget() {
  for (const entry of entries.values()) entry.pending?.abort();
  entries.clear();
}

/** @returns {Error | undefined} why some of what is shown is out of date */
export function staleness() {
  return [...entries.values()].find(
    (entry) => entry.wanted && entry.data !== undefined && entry.error,
  )?.error;
}

function tick() {
  const held = getSelection()?.isCollapsed ? '' : 'text is selected';

  if (held !== live.held) {
    live.held = held;
    redraw();
  }
  if (isStill()) return;
  for (const entry of entries.values()) {
    // What the database has refused it will most likely refuse again, and log each time.
    const refused = entry.error instanceof Refusal && [400, 403].includes(entry.error.status);
    const rest = Math.max(
      entry.every,
      Math.min(refused ? Infinity : entry.took * REST, LONGEST_REST),
    );

    if (!entry.pending && performance.now() >= entry.loadedAt + rest) void load(entry, true);
  }
}

/** @param {() => void} painter describes and draws the page */
export function start(painter) {
  paint = painter;
  addEventListener('pointermove', ({ target }) => {
    if (target instanceof Element && target.closest('tbody'))
      aimingUntil = performance.now() + AIMING;
  });
  setInterval(tick, 250);
  redraw();
}
