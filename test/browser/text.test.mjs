/** The pages' handling of JSON, of intervals and of what is typed, which needs no browser. */
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { count, duration, interval, relative } from '../../src/console/pages/core/format.js';
import { indent } from '../../src/console/pages/core/json.js';
import { givenCount, givenDuration } from '../../src/console/pages/core/typed.js';

let seed = 18;

function below(n) {
  seed = (seed * 48271) % 2147483647;
  return seed % n;
}

function someText() {
  return Array.from({ length: below(6) }, () => '"\\{}[],: \n☃x'[below(12)]).join('');
}

function someValue(depth) {
  const items = () => Array.from({ length: below(4) }, () => someValue(depth - 1));

  return [
    someText,
    () => below(2000) / 8 - 100,
    () => [true, false, null][below(3)],
    items,
    () => Object.fromEntries(items().map((item) => [someText(), item])),
  ][below(depth > 0 ? 5 : 3)]();
}

test('JSON is laid out as JSON.stringify would, and a beginning of it loses no character', () => {
  for (let i = 0; i < 2000; i++) {
    const value = someValue(4);
    const json = JSON.stringify(value, null, below(2));
    const cut = json.slice(0, below(json.length));

    assert.equal(indent(json), JSON.stringify(value, null, 2));
    assert.equal(indent(cut).replace(/\s/g, ''), cut.replace(/\s/g, ''));
  }
});

test('numbers keep every digit, and deep nesting does not blow up the layout', () => {
  assert.equal(
    indent('[9007199254740993, 1.10, 1e400]'),
    '[\n  9007199254740993,\n  1.10,\n  1e400\n]',
  );
  assert.ok(indent('['.repeat(10000) + ']'.repeat(10000)).length < 50 * 20000);
});

test('durations are spelled in their largest unit', () => {
  assert.deepEqual(['PT0S', 'P1DT2H3M4.5S', 'P1M', 'P', 'Paris'].map(interval), [
    '0 s',
    '1 d 2 h 3 min 4.5 s',
    '1 mon',
    'P',
    'Paris',
  ]);
  assert.deepEqual([0, 0.00002, 0.25, 59, 3600, 864000].map(duration), [
    '0 s',
    '20 µs',
    '250 ms',
    '59 s',
    '1 h',
    '10 d',
  ]);
  assert.deepEqual(
    [-59600, -400, 7000000].map((time) => relative(time, 0)),
    ['1 min ago', 'now', 'in 2 h'],
  );
});

test('a duration needs its unit, and a count may be typed as the pages print it', () => {
  assert.deepEqual([' 30 min ', '0', '1:30', 'PT5M', ' '].map(givenDuration), [
    '30 min',
    '0',
    '1:30',
    'PT5M',
    null,
  ]);
  for (const text of ['30', '1.5', '5.', '2 h 30', '1h30'])
    assert.throws(() => givenDuration(text), /needs a unit/);

  assert.deepEqual([count(1234567), '10 000', ' 9007199254740993', ''].map(givenCount), [
    '1234567',
    '10000',
    '9007199254740993',
    null,
  ]);
  for (const text of ['1,5', '1.5', '10k', '-1', '1 2'])
    assert.throws(() => givenCount(text), /not a whole number/);
});
