/** The verdicts that a worker has yet to send.  They stay until the server has taken or refused them. */
import { reportRefusal } from './attempt.js';
import type { LeasedJob } from './job.js';
import type { Logger } from './log.js';
import type { Answer, Server } from './server.js';
import { isTransient } from './sql.js';
import { type Verdict, amend } from './verdict.js';

export interface Message {
  job: LeasedJob;
  verdict: Verdict;
}

/** A statement carries results until they pass this size. */
const MAX_BYTES = 8 << 20;
const LOCKED_INTERVAL = 200;

export class Courier {
  #outbox: Message[] = [];
  /** How many at the head of the outbox go one at a time, to find the one that is refused. */
  #suspects = 0;
  /** Those whose jobs an open transaction has locked. */
  #locked: Message[] = [];
  #retriedAt = 0;
  readonly #server: Server;
  readonly #log: Logger;

  constructor(server: Server, log: Logger) {
    this.#server = server;
    this.#log = log;
  }

  get length(): number {
    return this.#outbox.length + this.#locked.length;
  }

  get hasMail(): boolean {
    return this.#outbox.length > 0;
  }

  retryLocked(now: number): void {
    if (now - this.#retriedAt < LOCKED_INTERVAL) return;
    this.#retriedAt = now;
    for (const message of this.#locked.splice(0)) this.#outbox.push(message);
  }

  add(job: LeasedJob, verdict: Verdict): void {
    this.#outbox.push({ job, verdict });
  }

  #nextBatch(): Message[] {
    let bytes = 0;
    const end = this.#outbox.findIndex(({ verdict }) => (bytes += verdict.result?.length ?? 0) > MAX_BYTES);

    if (this.#suspects > 0) return this.#outbox.slice(0, 1);
    return this.#outbox.slice(0, end < 0 ? undefined : end + 1);
  }

  /**
   * Sends verdicts and these renewals, and asks for jobs.  Throws if the server
   * cannot be reached, and returns nothing if it has refused some part.
   */
  async send(renewals: Message[], wanted: number): Promise<Answer | undefined> {
    const batch = this.#nextBatch();
    const [suspect] = this.#suspects > 0 ? batch : [];

    if (suspect !== undefined) {
      await this.#sendAlone(suspect);
      return undefined;
    }
    try {
      const answer = await this.#server.exchange(batch.concat(renewals), wanted);

      this.#outbox.splice(0, batch.length);
      if (answer.unsettled.size > 0) for (const message of batch) this.#noteAnswer(message, answer);
      return answer;
    } catch (error) {
      if (isTransient(error) || batch.length === 0) throw error;
      this.#suspects = batch.length;
      return undefined;
    }
  }

  async #sendAlone(message: Message): Promise<void> {
    try {
      this.#noteAnswer(message, await this.#server.exchange([message], 0));
    } catch (error) {
      if (isTransient(error)) throw error;
      reportRefusal(message.job, message.verdict, error, this.#log);

      const amended = amend(message.verdict, error);

      if (amended !== undefined) {
        message.verdict = amended;
        return;
      }
    }
    this.#outbox.shift();
    this.#suspects--;
  }

  #noteAnswer(message: Message, { unsettled }: Answer): void {
    const { job, verdict } = message;
    const reason = unsettled.get(job.receipt);

    if (reason === 'locked') this.#locked.push(message);
    else if (reason !== undefined && !job.aborted)
      this.#log.warn(`the lease of ${job.toString()} had ended before its ${verdict.action} arrived`);
  }
}
