/** Lines for the application's logger. */

/** The console fits, and so do pino and winston. */
export interface Logger {
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

/** Indents all lines but the first and shows control characters, so that no text can forge a line. */
export function forLog(text: string): string {
  return text.replace(/\p{Cc}/gu, (character) => {
    if (character === '\n') return '\n    ';
    return `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`;
  });
}

/** An error of the server or the network, with the server's detail and hint. */
export function explain(error: unknown): string {
  // Node reports a host with several addresses so, and without a message.
  if (error instanceof AggregateError) return error.errors.map(explain).join('; ');

  const { message, detail, hint } = Object(error) as Partial<Record<string, string>>;

  return [message ?? String(error), detail, hint].filter(Boolean).join('\n');
}
