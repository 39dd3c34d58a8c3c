/**
 * One page of jobs, by find_jobs().
 *
 * A call does bounded work, so it may stop with the page unfilled and more left
 * to look at.  A search makes a few such calls by itself.  Then it says how far
 * it has looked, and goes on only when asked.  It never says that there are no
 * jobs until the server has looked at them all.
 */
import { call } from '../core/api.js';
import { h } from '../core/dom.js';
import { counted } from '../core/format.js';
import { NEVER, OFTEN, redraw, watch } from '../core/live.js';
import { hrefWith } from '../core/route.js';
import { icon } from './icon.js';
import { localTime } from './labels.js';
import { PAGE_SIZE, footer } from './table.js';

/**
 * @typedef {object} FoundJob
 * @property {string} id
 * @property {string} queue
 * @property {string} state
 * @property {string} at
 * @property {string} cursor
 * @property {number} attempts
 * @property {number} max_attempts
 * @property {string | null} key
 * @property {string | null} tenant
 * @property {string | null} started_at
 * @property {string | null} attempted_by
 * @property {string | null} last_error
 * @property {string | null} sqlstate of its last failure
 * @property {string | null} payload its beginning; null if it is large
 * @property {string | null} status of a delivery
 * @property {string | null} duration_ms of a delivery
 */

/**
 * The rows are in the order of the search, and one more than a page shows that another page follows.
 *
 * @typedef {{ rows: FoundJob[], cursor: string | null, reached: string | null, looking?: boolean }} Progress
 */

const CALLS_UNASKED = 5;

export class JobSearch {
  /** Where the user asked to go on from, and for how many calls.  @type {{ from: Progress, calls: number, begun?: boolean } | undefined} */
  #further;

  /**
   * @param {import('../core/route.js').Query} filter
   * @param {import('../core/route.js').Query} query whose "after" or "before" is the cursor of the page
   * @param {boolean} [oldestFirst]
   */
  constructor(filter, { after, before }, oldestFirst = false) {
    this.backwards = before !== undefined;
    this.start = before ?? after ?? null;
    this.args = { ...filter, oldest_first: oldestFirst !== this.backwards };
  }

  /** @type {import('../core/live.js').Loader<Progress>} */
  #load = async (signal, publish) => {
    // A longer search is loaded again only after an action, which has outdated the rows it began with.
    if (this.#further?.begun) this.#further = undefined;
    if (this.#further) this.#further.begun = true;

    const budget = this.#further ?? {
      from: { rows: [], cursor: this.start, reached: null },
      calls: CALLS_UNASKED,
    };
    /** @type {Progress} */
    let progress = budget.from;

    for (let calls = 0; calls < budget.calls; calls++) {
      if (progress.reached !== null) publish({ ...progress, looking: true });

      /** @type {Progress} */
      const found = await call(
        'find_jobs',
        { ...this.args, cursor: progress.cursor, limit: PAGE_SIZE + 1 - progress.rows.length },
        signal,
      );
      const seen = new Set(progress.rows.map((job) => job.id));

      progress = {
        ...found,
        rows: [...progress.rows, ...found.rows.filter((job) => !seen.has(job.id))],
      };
      if (!JobSearch.#isShort(progress)) break;
    }
    return progress;
  };

  /** @param {Progress} progress */
  static #isShort({ rows, cursor }) {
    return cursor !== null && rows.length <= PAGE_SIZE;
  }

  /** @param {boolean} [still] whether the rows must stay as they are */
  watch(still = false) {
    const key = JSON.stringify(['jobs', this.args, this.start, this.#further?.from.cursor]);

    return watch(key, this.#load, still || this.#further ? NEVER : OFTEN);
  }

  /** @param {Progress} progress */
  rows({ rows }) {
    const page = rows.slice(0, PAGE_SIZE);

    return this.backwards ? page.reverse() : page;
  }

  /** @param {Progress} progress */
  #shortfall(progress) {
    const { rows, reached, looking } = progress;
    const [way, rest] = this.args.oldest_first ? ['up', 'Later'] : ['back', 'Earlier'];
    const goOn = () => {
      this.#further = { from: progress, calls: Infinity };
      redraw();
    };
    const stop = () => this.#further && (this.#further.calls = 0);

    return h(
      'div.shortfall',
      icon('search'),
      h(
        'p',
        h('strong', looking ? 'Still looking. ' : 'The search is not finished. '),
        `It has found ${counted(rows.length, 'job')} so far, looking ${way} to `,
        localTime(reached),
        `. ${rest} jobs have not been looked at.`,
      ),
      (!looking || this.#further) &&
        h(
          'button.button',
          { type: 'button', onclick: looking ? stop : goOn },
          looking ? 'Stop' : 'Keep looking',
        ),
    );
  }

  /**
   * @param {Progress} progress
   * @param {(rows: FoundJob[]) => import('../core/dom.js').Content} list
   * @param {import('../core/dom.js').Content} none is shown only when it is true
   */
  view(progress, list, none) {
    const rows = this.rows(progress);
    const short = JobSearch.#isShort(progress);
    const ahead = progress.rows.length > PAGE_SIZE;
    const behind = this.start !== null;
    const [previous, next] = this.backwards ? [ahead, behind] : [behind, ahead];
    const [first, last] = [rows[0], rows.at(-1)];

    if (!first && !short && !behind) return none;
    return [
      first && list(rows),
      short && this.#shortfall(progress),
      (ahead || behind) &&
        footer(
          first || short
            ? `${counted(rows.length, 'job')} on this page`
            : 'No further job matches.',
          [
            ['First', behind && hrefWith({})],
            ['Previous', previous && first && hrefWith({ before: first.cursor })],
            ['Next', next && last && hrefWith({ after: last.cursor })],
          ],
        ),
    ];
  }
}
