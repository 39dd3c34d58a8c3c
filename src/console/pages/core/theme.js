/** Light or dark: as the system has it, until the user chooses the other. */

const CHOICE = 'retry_queue.theme';
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

/** @returns {string} */
export function theme() {
  return localStorage.getItem(CHOICE) ?? (systemIsDark.matches ? 'dark' : 'light');
}

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

/** Going back to the system's theme follows the system again. */
export function toggleTheme() {
  const dark = theme() !== 'dark';

  if (dark === systemIsDark.matches) localStorage.removeItem(CHOICE);
  else localStorage.setItem(CHOICE, dark ? 'dark' : 'light');
}

/** @param {() => void} listener */
export function onSystemTheme(listener) {
  systemIsDark.addEventListener('change', listener);
}
