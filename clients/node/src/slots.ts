/**
 * How many jobs may run at once.
 *
 * Ten is a safe number for any handler, but ten that each wait a millisecond leave
 * the process idle.  So unless the user has named a number, a queue earns more: its
 * jobs may start beyond the usual slots once many of them have waited briefly and
 * succeeded while slots were short.  A failure halves what its queue has earned, and
 * a tick without such a job ends it.  All is lost when any job is slow.  So a queue of
 * heavy jobs never has more than the usual number running, whatever its neighbours do.
 */

export const USUAL_SLOTS = 10;
export const MOST_SLOTS = 500;

/** A job that runs for longer, in milliseconds, is slow. */
export const BRIEF = 20;

/** So many brief jobs earn one slot. */
const JOBS_PER_SLOT = 4;

export class Slots {
  /** For every queue, and for transactional handlers, each of which needs a connection. */
  readonly usual: number;
  /** For the queue that has the most. */
  most: number;
  readonly #limit: number;
  readonly #earned = new Map<string, number>();
  /** The queues that have earned since the last tick. */
  readonly #earning = new Set<string>();

  constructor(concurrency: number | undefined) {
    this.most = this.usual = concurrency ?? USUAL_SLOTS;
    this.#limit = concurrency ?? MOST_SLOTS;
  }

  /** A job of this queue may start while fewer than so many jobs, of any queue, are running. */
  of(queue: string): number {
    return Math.floor(this.#earned.get(queue) ?? this.usual);
  }

  /** A plain handler has waited briefly and succeeded, and other jobs are held for want of a slot. */
  earn(queue: string): void {
    const slots = Math.min((this.#earned.get(queue) ?? this.usual) + 1 / JOBS_PER_SLOT, this.#limit);

    this.#earned.set(queue, slots);
    this.#earning.add(queue);
    this.most = Math.max(this.most, Math.floor(slots));
  }

  noteFailure(queue: string): void {
    if (!this.#earned.has(queue)) return;
    this.#earned.set(queue, Math.max(this.of(queue) / 2, this.usual));
    this.#findMost();
  }

  tick(): void {
    for (const queue of this.#earned.keys()) if (!this.#earning.has(queue)) this.#earned.delete(queue);
    this.#earning.clear();
    this.#findMost();
  }

  reset(): void {
    this.#earned.clear();
    this.#findMost();
  }

  #findMost(): void {
    this.most = Math.floor(Math.max(this.usual, ...this.#earned.values()));
  }
}
