/** Numbers, durations and times as people read them, in the browser's locale and time zone. */

const whole = new Intl.NumberFormat();
const rough = new Intl.NumberFormat(undefined, {
  notation: 'compact',
  maximumSignificantDigits: 3,
});
const fine = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 2 });
const instant = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

/** @type {[unit: string, seconds: number][]} */
const UNITS = [
  ['d', 86400],
  ['h', 3600],
  ['min', 60],
  ['s', 1],
  ['ms', 1e-3],
  ['µs', 1e-6],
];

/** @param {number} n */
export function count(n) {
  return whole.format(n);
}

/**
 * @param {number} n
 * @param {string} noun whose plural ends in s
 */
export function counted(n, noun) {
  return `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
}

/** @param {number} n */
export function compact(n) {
  return (Math.abs(n) < 10 ? fine : rough).format(n);
}

/** @param {number} perSecond */
export function rate(perSecond) {
  if (perSecond < 0.005) return '0';
  return perSecond < 10
    ? fine.format(Math.round(perSecond * 100) / 100)
    : count(Math.round(perSecond));
}

/** @param {number} seconds */
export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ['s', Infinity];
  const n = seconds / size;

  return `${n < 10 ? fine.format(n) : count(Math.floor(n))} ${unit}`;
}

/**
 * @param {number} time in milliseconds, like "now"
 * @param {number} now
 */
export function relative(time, now) {
  const seconds = Math.abs(time - now) / 1000;
  const [, size] = UNITS.find(([, size]) => seconds >= size) ?? ['s', 1];
  const span = duration(Math.round(seconds / size) * size);

  if (seconds < 1) return 'now';
  return time < now ? `${span} ago` : `in ${span}`;
}

/** @param {string} timestamp as PostgreSQL writes it in JSON; one that Date cannot hold stays as it is */
export function local(timestamp) {
  const time = Date.parse(timestamp);

  if (timestamp === 'infinity') return 'never';
  return Number.isNaN(time) ? timestamp : instant.format(time);
}

/**
 * The value of a datetime-local field for a timestamp.
 *
 * @param {string | undefined} timestamp
 */
export function toField(timestamp) {
  const date = new Date(timestamp ?? NaN);

  if (Number.isNaN(date.getTime())) return '';
  return new Date(date.getTime() - date.getTimezoneOffset() * 60000)
    .toISOString()
    .slice(0, 19)
    .replace(/:00$/, '');
}

/** @param {string | undefined} value of a datetime-local field */
export function fromField(value) {
  return value ? new Date(value).toISOString() : undefined;
}

/**
 * Spells an ISO 8601 interval in a way that PostgreSQL reads too: PT1H30M is "1 h 30 min".
 * Any other text stays as it is.
 *
 * @param {string} text
 */
export function interval(text) {
  const parts =
    /^P(?=.*\d)(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?$/.exec(
      text,
    );

  if (!parts) return text;
  return ['y', 'mon', 'd', 'h', 'min', 's']
    .flatMap((unit, i) => (parts[i + 1] ? `${parts[i + 1]} ${unit}` : []))
    .join(' ');
}

/**
 * A name within a sentence, isolated so that it cannot turn the direction of the rest.
 *
 * @param {string | undefined} name
 */
export function quoted(name) {
  return `“\u2068${name}\u2069”`;
}

/** @param {string} keyword such as queue_paused */
export function words(keyword) {
  return keyword.charAt(0).toUpperCase() + keyword.slice(1).replaceAll('_', ' ');
}
