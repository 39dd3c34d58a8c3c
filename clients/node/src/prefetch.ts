/**
 * The jobs that a worker has taken ahead of a free slot.
 *
 * Batches are what make a worker fast, but a job held here is one that no other
 * worker can start.  So the worker takes only what it expects to start within
 * HORIZON, going by its recent jobs, and with slow handlers that is nothing.  If
 * the guess proves wrong, the jobs go back after PATIENCE and it starts from nothing.
 */
import type { LeasedJob } from './job.js';
import type { Slots } from './slots.js';

const HORIZON = 25;
const PATIENCE = 100;
const MAX_JOBS = 4000;
const MAX_BYTES = 8 << 20;

/** How many jobs may be taken ahead for each that has been timed. */
const GROWTH = 4;
/** The averages follow about this many jobs. */
const MEMORY = 64;

export class Prefetch {
  /** Those before #head have been handed out. */
  #jobs: LeasedJob[] = [];
  #head = 0;
  #timed = 0;
  #duration = 0;
  #bytes = 0;
  /**
   * The last batch had a job on its last attempt, so none is to be held.  A killed worker
   * costs each job that it holds an attempt, and that one would die without having run.
   */
  cautious = false;
  readonly #slots: Slots;

  constructor(slots: Slots) {
    this.#slots = slots;
  }

  get length(): number {
    return this.#jobs.length - this.#head;
  }

  /** How many jobs are worth holding. */
  get target(): number {
    if (this.#timed === 0 || this.cautious) return 0;

    const soon = (this.#slots.most * HORIZON) / this.#duration;

    return Math.floor(Math.min(soon, GROWTH * this.#timed, MAX_BYTES / this.#bytes, MAX_JOBS));
  }

  /**
   * How many jobs to ask for.  A batch is half the target, so that the server can
   * make the next one while this one runs.
   */
  wanted(freeSlots: number): number {
    return this.isLow ? freeSlots + Math.floor(this.target / 2) : 0;
  }

  get isLow(): boolean {
    return this.length <= this.target / 2;
  }

  noteFinished(job: LeasedJob, now: number): void {
    const weight = 1 / Math.min(++this.#timed, MEMORY);

    this.#duration += (now - job.startedAt - this.#duration) * weight;
    this.#bytes += (job.payloadJson.length - this.#bytes) * weight;
  }

  add(jobs: LeasedJob[], now: number): void {
    for (const job of jobs) job.receivedAt = now;
    this.#jobs = this.takeAll().concat(jobs);
    if (jobs.length > 0) this.cautious = jobs.some((job) => job.attempt >= job.maxAttempts);
  }

  /** Whether there is a slot for the job that has been held longest, with so many running. */
  canStart(running: number): boolean {
    const first = this.#jobs[this.#head];

    return first !== undefined && running < this.#slots.of(first.queue);
  }

  /** That job. */
  next(): LeasedJob {
    return this.#jobs[this.#head++] as LeasedJob;
  }

  takeAll(): LeasedJob[] {
    const jobs = this.#jobs.slice(this.#head);

    this.#jobs = [];
    this.#head = 0;
    return jobs;
  }

  /** Removes all the jobs if the first has been held for too long. */
  takeOverdue(now: number): LeasedJob[] {
    const first = this.#jobs[this.#head];

    if (first === undefined || now - first.receivedAt <= PATIENCE) return [];
    this.#timed = 0;
    return this.takeAll();
  }
}
