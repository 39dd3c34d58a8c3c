/** A job's payload, result, headers and checkpoint.  They are handled as text throughout. */
import { call } from '../core/api.js';
import { h } from '../core/dom.js';
import { count, words } from '../core/format.js';
import { pieces } from '../core/json.js';
import { button } from './button.js';
import { card } from './frame.js';

/** @typedef {{ text: string, length: number }} Document the beginning of a value, and its whole length */
/** @typedef {Partial<Record<'payload' | 'result' | 'headers' | 'checkpoint', Document>> | null} Documents */

/** How many characters of a value are shown. */
export const SHOWN = 20000;

const ALL = 2 ** 31 - 1;

/**
 * @param {string} id
 * @param {keyof NonNullable<Documents>} name
 * @param {number} limit
 * @returns {Promise<Document>}
 */
export async function fetchDocument(id, name, limit) {
  /** @type {Documents} */
  const documents = await call('job_documents', { id, name, limit });

  if (!documents?.[name]) throw new Error(`The ${name} of job ${id} is no longer there`);
  return documents[name];
}

/**
 * @param {string} id
 * @param {keyof NonNullable<Documents>} name
 * @returns {import('./button.js').Action}
 */
function download(id, name) {
  const run = async () => {
    const { text } = await fetchDocument(id, name, ALL);
    const href = URL.createObjectURL(new Blob([text], { type: 'application/json' }));

    Object.assign(document.createElement('a'), {
      href,
      download: `job-${id}-${name}.json`,
    }).click();
    URL.revokeObjectURL(href);
    return null;
  };

  return { label: 'Download', icon: 'download', refusal: undefined, run };
}

/**
 * @param {string} id
 * @param {Documents} documents
 */
export function documentCards(id, documents) {
  return /** @type {const} */ (['payload', 'result', 'checkpoint', 'headers']).map((name) => {
    const value = documents?.[name];

    if (!value) return null;
    return card(
      words(name),
      [
        h(
          'pre.json',
          { tabindex: 0 },
          pieces(value.text).map(({ kind, text }) =>
            kind === 'plain' ? text : h(`span.json-${kind}`, text),
          ),
        ),
        value.length > SHOWN &&
          h(
            'p.card-note',
            `These are the first ${count(SHOWN)} of ${count(value.length)} characters.`,
          ),
      ],
      button(download(id, name), 'small quiet'),
    );
  });
}
