export type { Job, Outcome, Suspension } from './job.js';
export type { Handler, TransactionalHandler } from './attempt.js';
export type { Logger } from './log.js';
export * from './producer.js';
export { type Connection, type Duration, type JobId, fromKnex } from './sql.js';
export { Worker, type WorkerOptions } from './worker.js';
