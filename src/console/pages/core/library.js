/** Debian's libraries, which lib/ links to.  Each is loaded when first needed, and sets a global. */
import { Refusal } from './api.js';
import { NEVER, watch } from './live.js';

/**
 * @template T
 * @param {string} file
 * @param {string} global
 * @param {string} debianPackage
 * @returns {import('./live.js').Source<T>}
 */
export function library(file, global, debianPackage) {
  const load = async () => {
    try {
      await import(`../lib/${file}`);
    } catch {
      throw new Refusal(0, {
        message: `The library ${file} could not be loaded`,
        hint: `Install the package ${debianPackage} where the console runs, and reload this page.`,
      });
    }
    return Reflect.get(globalThis, global);
  };

  return watch(file, load, NEVER);
}
