/** Reading what was typed into a field.  Each gives null for a field that was left empty. */
import { quoted } from './format.js';

/** What the pages themselves print between thousands. */
const SEPARATOR = new Intl.NumberFormat()
  .formatToParts(1000000)
  .find((part) => part.type === 'group')?.value;

/** @param {string | undefined} value */
export function given(value) {
  return value?.trim() || null;
}

/**
 * PostgreSQL would take a number without a unit for seconds, which is seldom what was meant.
 *
 * @param {string | undefined} value
 */
export function givenDuration(value) {
  const text = given(value);

  if (text !== null && text !== '0' && /\d\.?$/.test(text) && !/:[\d.]+$/.test(text)) {
    throw new Error(`${quoted(text)} needs a unit, as in 30 s, 30 min or 2 hours`);
  }
  return text;
}

/**
 * A whole number, as text so that it keeps every digit, and without what separates its thousands.
 *
 * @param {string | undefined} value
 */
export function givenCount(value) {
  const text = given(value);
  const spaced = text?.replaceAll(SEPARATOR ?? ' ', ' ') ?? '';

  if (text !== null && !/^(\d+|\d{1,3}(\s\d{2,3})*\s\d{3})$/.test(spaced))
    throw new Error(`${quoted(text)} is not a whole number`);
  return text && spaced.replace(/\s/g, '');
}
