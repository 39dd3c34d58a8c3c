/** Starts the console: finds a session, and draws the screen that the address names. */
import { onSessionChange, resume, sessionEvents, signIn, signOut } from './core/api.js';
import { watchDirectory } from './core/directory.js';
import { draw, h } from './core/dom.js';
import { forget, redraw, start } from './core/live.js';
import { href, route } from './core/route.js';
import { applyTheme, onSystemTheme } from './core/theme.js';
import { closeDialogs } from './parts/dialog.js';
import { empty, heading, when } from './parts/frame.js';
import { shell } from './parts/shell.js';
import { activityScreen } from './screens/activity.js';
import { endpointScreen } from './screens/endpoint.js';
import { endpointsScreen } from './screens/endpoints.js';
import { errorsScreen } from './screens/errors.js';
import { jobScreen } from './screens/job.js';
import { jobsScreen } from './screens/jobs.js';
import { overviewScreen } from './screens/overview.js';
import { queueScreen } from './screens/queue.js';
import { queuesScreen } from './screens/queues.js';
import { schedulesScreen } from './screens/schedules.js';
import { signInScreen } from './screens/sign_in.js';
import { topicsScreen } from './screens/topics.js';
import { workersScreen } from './screens/workers.js';

/** @type {Map<string, import('./parts/frame.js').Screen>} */
const SCREENS = new Map([
  ['', overviewScreen],
  ['queues', queuesScreen],
  ['queue', queueScreen],
  ['jobs', jobsScreen],
  ['job', jobScreen],
  ['errors', errorsScreen],
  ['schedules', schedulesScreen],
  ['topics', topicsScreen],
  ['endpoints', endpointsScreen],
  ['endpoint', endpointScreen],
  ['workers', workersScreen],
  ['activity', activityScreen],
]);

const root = /** @type {HTMLElement} */ (document.getElementById('app'));

/** @type {import('./core/api.js').Session | null} */
let session = null;
/** @type {() => import('./core/dom.js').Content} */
let describe = () => null;
/** The path and the item of the screen last drawn.  @type {string | undefined} */
let shown;

/** @type {import('./parts/frame.js').Screen} */
function unknownScreen() {
  return () => [
    heading('Not found'),
    empty(
      'search',
      'The console has no such screen',
      h('a', { href: href('') }, 'Go to the overview'),
    ),
  ];
}

function openScreen() {
  const { path, query } = route();

  describe = (SCREENS.get(path) ?? unknownScreen)(query);
  redraw();
}

/**
 * @param {import('./core/api.js').Session | null} next
 * @param {Error} [why] there is none
 */
function setSession(next, why) {
  session = next;
  forget();
  closeDialogs();
  document.getElementById('toasts')?.replaceChildren();
  if (session) return openScreen();
  describe = signInScreen(setSession, why);
  redraw();
}

/** The token is taken out of the address at once, so that it is not bookmarked or passed on. */
async function findSession() {
  const token = /^#token=(.*)/.exec(location.hash)?.[1];
  /** @type {Error | undefined} */
  let why;
  const note = (/** @type {Error} */ error) => {
    why = error;
    return null;
  };

  if (token !== undefined) history.replaceState(null, '', href(''));
  setSession((token && (await signIn({ token }).catch(note))) || (await resume().catch(note)), why);
}

function leave() {
  signOut().then(
    () => setSession(null),
    (error) => setSession(null, error),
  );
}

/** On another screen, reading starts again at its top.  A change of filters leaves the place alone. */
function arrive() {
  const { path, query } = route();
  const place = JSON.stringify([
    path,
    query.id,
    query.name,
    query.after,
    query.before,
    path === 'queue' || query.page,
  ]);

  if (shown !== undefined && place !== shown) {
    root.querySelector('main')?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shown = place;
}

function paint() {
  applyTheme();
  if (session) {
    // Describing the screen before the directory has come lets their data load side by side.
    const directory = watchDirectory();
    const content = describe();

    draw(
      root,
      shell(
        session,
        route().path,
        when(directory, () => content),
        leave,
      ),
    );
    arrive();
  } else {
    draw(root, describe());
  }
  document.title = [root.querySelector('h1')?.textContent, session?.database, 'retry_queue']
    .filter(Boolean)
    .join(' · ');
}

addEventListener('hashchange', () => {
  if (location.hash.startsWith('#token=')) void findSession();
  else if (session) openScreen();
});
addEventListener('popstate', closeDialogs);
addEventListener('keydown', (event) => {
  if (
    event.key !== '/' ||
    event.ctrlKey ||
    event.metaKey ||
    /** @type {Element} */ (event.target).closest('input, textarea, dialog')
  )
    return;
  event.preventDefault();
  /** @type {HTMLInputElement | null} */ (document.getElementById('jump'))?.select();
});
sessionEvents.addEventListener(
  'ended',
  () =>
    session &&
    setSession(null, new Error('Your session has ended. Sign in to go on where you were.')),
);
onSessionChange(findSession);
onSystemTheme(redraw);
start(paint);
void findSession();
