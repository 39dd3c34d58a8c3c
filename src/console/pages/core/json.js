/**
 * Laying out JSON text without parsing it, since JSON.parse would round a number
 * above 2^53.  Text that was cut short is laid out as far as it goes.
 */

/** @typedef {{ kind: 'name' | 'string' | 'literal' | 'plain', text: string }} Piece */

/** Deeper levels are not indented further, or the layout would grow as the square of the depth. */
const MAX_INDENT = 20;

const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*"?)(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s"{}[\],]+/gs;

/**
 * @param {string} json
 * @returns {Piece[]}
 */
export function pieces(json) {
  /** @type {Piece[]} */
  const result = [];
  let depth = 0;

  const newLine = () => `\n${'  '.repeat(Math.min(Math.max(depth, 0), MAX_INDENT))}`;
  /** @param {string} text */
  const plain = (text) => result.push({ kind: 'plain', text });

  for (const [token, string, colon] of json.matchAll(TOKEN)) {
    if (string !== undefined) {
      result.push({ kind: colon ? 'name' : 'string', text: string });
      if (colon) plain(': ');
    } else if (token === '{' || token === '[') {
      depth++;
      plain(token + newLine());
    } else if (token === '}' || token === ']') {
      depth--;
      plain(newLine() + token);
    } else if (token === ',') {
      plain(token + newLine());
    } else {
      result.push({ kind: /^[{[]/.test(token) ? 'plain' : 'literal', text: token });
    }
  }
  return result;
}

/** @param {string} json */
export function indent(json) {
  return pieces(json)
    .map((piece) => piece.text)
    .join('');
}
