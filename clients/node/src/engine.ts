/**
 * One run of a worker, from its first connection to its last verdict.
 *
 * A job is first held in the prefetch, then running, and then its verdict is with
 * the courier.  Every event ends in a call of advance, which starts whatever
 * statement is needed and not yet under way: an exchange, which sends verdicts and
 * asks for jobs, or, once the queues have run dry, a wait.
 *
 * Invariant: only one statement at a time asks for jobs, so there is always room
 * for what it returns.  A job gets one verdict, from whoever removes it from "running".
 */
import { type Registration, reportFailure, runPlain, runTransactional } from './attempt.js';
import { Courier, type Message } from './courier.js';
import type { LeasedJob } from './job.js';
import { Unreachable } from './link.js';
import { explain } from './log.js';
import { Prefetch } from './prefetch.js';
import { Server, type Settings } from './server.js';
import { BRIEF, Slots } from './slots.js';
import { interval, isTransient } from './sql.js';
import type { Verdict } from './verdict.js';

/** How often deadlines are looked at, unless the worker is idle. */
const TICK = 25;
/** How often the server is asked whether the running jobs have been aborted. */
const CHECK_INTERVAL = 1000;
/** How long a worker that stops waits for the server, beyond its grace. */
const LAST_CALL = 2000;

const PUT_BACK: Verdict = { action: 'put_back' };

export class Engine {
  readonly #settings: Settings;
  readonly #handlers: ReadonlyMap<string, Registration>;
  readonly #server: Server;
  readonly #courier: Courier;
  readonly #slots: Slots;
  readonly #prefetch: Prefetch;
  readonly #running = new Set<LeasedJob>();

  #started = false;
  #exchanging = false;
  #asking: 'by exchange' | 'by wait' | undefined;
  /** The last request for jobs got fewer than it asked for. */
  #dry = false;
  /** Verdicts wait for the next request for jobs, but not past a tick. */
  #overdue = false;
  #checkedAt = 0;
  /** When this turn of the event loop began to start jobs, if it has. */
  #turnAt: number | undefined;
  #ticker: NodeJS.Timeout | undefined;

  readonly #stopping = new AbortController();
  readonly #stopped = new AbortController();
  #stopAt = Infinity;
  #graceEnd = Infinity;

  constructor(settings: Settings, handlers: ReadonlyMap<string, Registration>) {
    this.#settings = settings;
    this.#handlers = handlers;
    this.#slots = new Slots(settings.concurrency);
    this.#server = new Server(settings, this.#slots.usual);
    this.#courier = new Courier(this.#server, settings.log);
    this.#prefetch = new Prefetch(this.#slots);
  }

  /** Resolves when the worker has stopped. */
  async run(): Promise<void> {
    const { queues, log } = this.#settings;
    const stopped = new Promise((resolve) => this.#stopped.signal.addEventListener('abort', resolve));

    try {
      if (!(await this.#checkQueues())) return;
      log.info(`working on ${JSON.stringify(queues)}`);
      this.#started = true;
      this.#advance();
      await stopped;
    } finally {
      this.#stopped.abort();
      clearInterval(this.#ticker);
      this.#server.close();
    }
  }

  /** Waits for the server to be up.  Returns false if the worker is stopped first. */
  async #checkQueues(): Promise<boolean> {
    while (!this.#isStopping()) {
      try {
        await this.#server.checkQueues();
        return true;
      } catch (error) {
        const cause = error instanceof Unreachable ? error.cause : error;

        if (!isTransient(cause)) throw cause;
        await this.#server.main.pauseAfter(error, this.#stopping.signal);
      }
    }
    return false;
  }

  stop(grace = this.#settings.grace): void {
    const now = performance.now();

    this.#stopAt = Math.min(this.#stopAt, now);
    this.#graceEnd = Math.min(this.#graceEnd, now + grace);
    this.#stopping.abort();
    if (this.#started) this.#tick();
    else this.#server.close();
  }

  #isBusy(): boolean {
    return this.#prefetch.length + this.#running.size + this.#courier.length > 0;
  }

  #isStopping(): boolean {
    return this.#stopping.signal.aborted;
  }

  /** Advances once the jobs that finish in this turn of the event loop have all done so.  Returns turnAt. */
  #schedule(now = performance.now()): number {
    if (this.#turnAt !== undefined) return this.#turnAt;
    setImmediate(() => {
      this.#turnAt = undefined;
      this.#advance();
      if (this.#prefetch.canStart(this.#running.size)) this.#fillSlots();
    });
    return (this.#turnAt = now);
  }

  #advance(): void {
    if (this.#stopped.signal.aborted) return;

    const free = Math.max(this.#slots.most - this.#running.size, 0);
    const mayAsk = () => this.#asking === undefined && !this.#isStopping();

    if (!this.#exchanging) {
      const low = this.#prefetch.isLow;
      const wanted = mayAsk() ? this.#prefetch.wanted(free) : 0;
      const renewals = this.#renewals();

      if (renewals.length > 0 || (this.#courier.hasMail && (low || this.#overdue)) || (wanted > 0 && !this.#dry))
        void this.#exchange(renewals, wanted);
    }
    if (mayAsk() && this.#dry && free > 0 && this.#prefetch.length === 0)
      void this.#wait(Math.min(free, this.#slots.usual));

    const busy = this.#isBusy();

    if (this.#isStopping() && !busy && this.#asking === undefined) this.#stopped.abort();
    else if (busy || this.#isStopping()) this.#ticker ??= setInterval(() => this.#tick(), TICK);
  }

  /** A lease is extended when a third of it has passed, and otherwise only checked. */
  #renewals(): Message[] {
    const { lease } = this.#settings;
    const now = performance.now();
    const every = Math.min(CHECK_INTERVAL, lease / 6);

    if (now - this.#checkedAt < every) return [];
    this.#checkedAt = now;

    const extend: Verdict = { action: 'extend', delay: interval(lease) };
    const check: Verdict = { action: 'check' };

    return [...this.#running]
      .filter((job) => !job.ending && !job.aborted && now - job.startedAt >= TICK)
      .map((job) => ({ job, verdict: job.leaseEnd - now < (2 * lease) / 3 ? extend : check }));
  }

  async #exchange(renewals: Message[], wanted: number): Promise<void> {
    const sentAt = performance.now();

    this.#exchanging = true;
    this.#overdue = false;
    if (wanted > 0) this.#asking = 'by exchange';
    try {
      const answer = await this.#courier.send(renewals, wanted).finally(() => {
        if (wanted > 0) this.#asking = undefined;
      });

      if (answer === undefined) {
        this.#overdue = true;
        if (renewals.length > 0) this.#checkedAt = 0;
        return;
      }
      for (const { job, verdict } of renewals) {
        const reason = answer.unsettled.get(job.receipt);

        if (reason === 'aborted') this.#warnOff(job, 'it was aborted');
        else if (reason === 'lost') this.#warnOff(job, 'its lease was lost');
        else if (reason === undefined && verdict.action === 'extend') job.leaseEnd = sentAt + this.#settings.lease;
      }
      if (wanted > 0) this.#accept(answer.jobs, wanted);
    } catch (error) {
      // From here the wait looks for jobs, so that a failure to get any holds up no verdict.
      this.#dry = true;
      this.#checkedAt = 0;
      await this.#server.main.pauseAfter(error, this.#stopped.signal);
    } finally {
      this.#exchanging = false;
      if (this.#prefetch.length > 0 && !this.#dry) this.#advance();
      this.#schedule();
    }
  }

  async #wait(wanted: number): Promise<void> {
    this.#asking = 'by wait';
    try {
      this.#accept(await this.#server.wait(wanted), wanted);
    } catch (error) {
      await this.#server.waiter.pauseAfter(error, this.#stopping.signal);
    } finally {
      this.#asking = undefined;
      this.#schedule();
    }
  }

  #accept(jobs: LeasedJob[], wanted: number): void {
    const now = performance.now();

    this.#dry = jobs.length < wanted;
    this.#prefetch.add(jobs, now);
    this.#fillSlots(now);
  }

  #putBack(jobs: LeasedJob[]): void {
    for (const job of jobs) this.#courier.add(job, PUT_BACK);
  }

  /** Handlers that compute would keep the event loop from renewing leases, so a turn starts jobs only for a tick. */
  #fillSlots(now = performance.now()): void {
    const turnEnd = this.#schedule(now) + TICK;

    this.#putBack(this.#prefetch.takeOverdue(now));
    while (this.#prefetch.canStart(this.#running.size) && now < turnEnd && !this.#isStopping()) {
      const job = this.#prefetch.next();

      if (job.leaseEnd <= now) {
        this.#courier.add(job, PUT_BACK);
        continue;
      }
      job.startedAt = now;
      this.#running.add(job);
      void this.#attempt(job).then((verdict) => this.#finish(job, verdict));
      now = performance.now();
    }
    if (this.#isStopping() || this.#prefetch.cautious) this.#putBack(this.#prefetch.takeAll());
  }

  #attempt(job: LeasedJob): Promise<Verdict | undefined> {
    const registration = this.#handlers.get(job.queue) as Registration;
    const { log } = this.#settings;

    if (!registration.transactional) {
      job.connection = this.#server.connectionFor(job);
      return runPlain(job, registration.handler, log);
    }
    return this.#server.begin(job).then(
      async (transaction) => {
        if (!job.aborted) return runTransactional(job, registration.handler, transaction, log);
        await transaction.rollback();
        return PUT_BACK;
      },
      (error: unknown) => {
        log.warn(`${job.toString()} could not begin its transaction, and goes back: ${explain(error)}`);
        return { action: 'release', delay: '1 s' };
      },
    );
  }

  #finish(job: LeasedJob, verdict: Verdict | undefined): void {
    if (!this.#running.delete(job)) return;

    const now = performance.now();

    job.connection = undefined;
    if (verdict !== undefined) {
      reportFailure(job, verdict, this.#settings.log);
      this.#courier.add(job, verdict);
    }
    this.#prefetch.noteFinished(job, now);
    this.#adjustSlots(job, verdict, now);
    this.#fillSlots(now);
  }

  /** More slots are of no use to a handler that ends in the turn that began it. */
  #adjustSlots(job: LeasedJob, verdict: Verdict | undefined, now: number): void {
    const hasWaited = job.startedAt < (this.#turnAt ?? now);

    if (now - job.startedAt > BRIEF) this.#slots.reset();
    else if (verdict?.error !== undefined) this.#slots.noteFailure(job.queue);
    else if (verdict?.action === 'ack' && hasWaited && this.#prefetch.length > 0) this.#slots.earn(job.queue);
  }

  /** Tells a handler that its work will not count.  It keeps its slot until it returns. */
  #warnOff(job: LeasedJob, why: string): void {
    if (job.aborted || job.ending || !this.#running.has(job)) return;
    this.#settings.log.warn(`${job.toString()} is told to stop: ${why}`);
    job.abort(why);
  }

  /** Ends an attempt whose handler has not returned, and may never do so. */
  #abandon(job: LeasedJob, verdict: Verdict, why: string, name?: string): void {
    job.abort(why, name);
    job.abandon?.();
    this.#finish(job, verdict);
  }

  #tick(): void {
    const now = performance.now();

    this.#putBack(this.#isStopping() ? this.#prefetch.takeAll() : this.#prefetch.takeOverdue(now));
    for (const job of this.#running) {
      if (now - job.startedAt > BRIEF) this.#slots.reset();
      if (now >= this.#graceEnd) {
        this.#settings.log.warn(`${job.toString()} is released unfinished, since the worker is stopping`);
        this.#abandon(job, { action: 'release' }, 'the worker is stopping');
      } else if (now - job.startedAt > job.timeout) {
        const error = `the handler ran for longer than its timeout of ${job.timeout} ms`;

        this.#abandon(job, { action: 'nack', error, code: '57014' }, error, 'TimeoutError');
      } else if (now > job.leaseEnd) {
        this.#warnOff(job, 'its lease could not be renewed');
      }
    }
    this.#slots.tick();
    this.#overdue = true;
    this.#courier.retryLocked(now);

    if (this.#isStopping()) {
      // A cancel that arrives before its statement has no effect, so it is repeated.
      if (this.#asking === 'by wait') this.#server.waiter.interrupt();
      this.#giveUpOnServer(now);
    } else if (!this.#isBusy()) {
      clearInterval(this.#ticker);
      this.#ticker = undefined;
      this.#slots.reset();
    }
    this.#advance();
  }

  #giveUpOnServer(now: number): void {
    const unsent = this.#courier.length;

    if (this.#running.size > 0 || now < (unsent > 0 ? this.#graceEnd : this.#stopAt) + LAST_CALL) return;
    if (unsent > 0) this.#settings.log.error(`stopping with ${unsent} jobs unsettled, whose leases will lapse`);
    this.#stopped.abort();
  }
}
