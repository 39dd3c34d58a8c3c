/**
 * Calling the extension's functions on any connection.
 *
 * Results come back as JSON text, so that the type parsers which an application
 * has given its connection cannot round an id or change a value.
 */
import { types } from 'node:util';

/** A pg Client, PoolClient or Pool, or anything else that takes $1 placeholders. */
export interface Connection {
  query(text: string, values: unknown[]): Promise<{ rows: unknown[] }>;
}

/** Milliseconds, or a PostgreSQL interval such as '5 min'. */
export type Duration = number | string;

/** A job's id has 64 bits, so the library returns it as a string. */
export type JobId = string | bigint | number;

/** A Knex instance or transaction, as a connection. */
export function fromKnex(knex: { raw(text: string, values: never[]): PromiseLike<unknown> }): Connection {
  return {
    query: async (text, values) =>
      (await knex.raw(text.replace(/\$\d+/g, '?'), values as never[])) as { rows: unknown[] },
  };
}

export function interval(duration: Duration): string;
export function interval(duration: Duration | null | undefined): string | undefined;
export function interval(duration: Duration | null | undefined): string | undefined {
  if (typeof duration === 'number') return `${duration.toFixed(3)} ms`;

  // The server would read a bare number as seconds.
  if (duration != null && Number(duration) && !/[a-z:]/i.test(duration))
    throw new TypeError(`the duration "${duration}" has no unit; pass milliseconds as a number, or write '5 s'`);
  return duration ?? undefined;
}

export function toJson(value: unknown): string {
  const text = JSON.stringify(value) as string | undefined;

  if (text === undefined) throw new TypeError(`a value of type ${typeof value} has no JSON form`);
  return text;
}

/**
 * Calls a function with those of the named arguments that are given, and returns
 * the expression, which is JSON, for each row.  The rows are called "r" there.
 */
export async function call<Row>(
  connection: Connection,
  name: string,
  args: Record<string, unknown>,
  expression = 'to_json(r)',
): Promise<Row[]> {
  const given = Object.entries(args).filter(([, value]) => value != null);
  const list = given.map(([argument], i) => `"${argument}" => $${i + 1}`).join(', ');
  const { rows } = await connection.query(
    `SELECT (${expression})::text AS value FROM retry_queue.${name}(${list}) r`,
    given.map(([, value]) => value),
  );

  return (rows as { value: string | null }[]).map((row) => JSON.parse(row.value ?? 'null') as Row);
}

/** The same for a function that returns one row. */
export async function callOne<Row>(...args: Parameters<typeof call>): Promise<Row> {
  return (await call<Row>(...args))[0] as Row;
}

/** Under Jest, Node's own errors come from another realm, and are no instances of Error. */
export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** The SQLSTATE, if the server sent this error.  Node's own codes, such as EPIPE, look alike. */
export function sqlstate(error: unknown): string | undefined {
  if (!(isError(error) && 'severity' in error && 'code' in error)) return undefined;
  return typeof error.code === 'string' && /^[0-9A-Z]{5}$/.test(error.code) ? error.code : undefined;
}

/**
 * Might the same statement succeed later?  It may if the connection failed, or the
 * server was in a deadlock, short of resources, shutting down or still a standby.
 */
export function isTransient(error: unknown): boolean {
  return /^(08|25006|40|53|55P03|57|58)/.test(sqlstate(error) ?? '08');
}
