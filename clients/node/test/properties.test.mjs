// Properties of the parts that need no server.  SEED changes the random choices.
import assert from 'node:assert/strict';
import test from 'node:test';

import { forLog } from '../dist/log.js';
import { Prefetch } from '../dist/prefetch.js';
import { Slots } from '../dist/slots.js';
import { storable } from '../dist/verdict.js';

let state = Number(process.env.SEED ?? 1);

function below(limit) {
  state = (state * 48271) % 0x7fffffff;
  return state % limit;
}

function awkwardText() {
  const pieces = ['a', 'é', '😀', '\0', '\n', '\r', '\x1b', '\ud800', '\udc00', 'x'.repeat(4095)];

  return Array.from({ length: below(12) }, () => pieces[below(pieces.length)]).join('');
}

test('any text can be stored and logged, and sound text is kept as it is', () => {
  for (let round = 0; round < 2000; round++) {
    const text = awkwardText();
    const stored = storable(text);

    assert.ok(stored.isWellFormed() && !stored.includes('\0'), JSON.stringify(text));
    if (text.isWellFormed() && !text.includes('\0') && text.length <= 8192) assert.equal(stored, text);
    assert.doesNotMatch(forLog(text).replaceAll('\n    ', ''), /\p{Cc}/u);
  }
});

test('a worker takes ahead no more than it can soon start, or hold in memory', () => {
  for (let round = 0; round < 500; round++) {
    const concurrency = 1 + below(200);
    const duration = 2 ** below(24) / 1000;
    const payloadJson = { length: 2 ** below(25) };
    const prefetch = new Prefetch(new Slots(concurrency));

    assert.equal(prefetch.target, 0);
    for (let n = below(400); n >= 0; n--) prefetch.noteFinished({ startedAt: 0, payloadJson }, duration);
    assert.ok((prefetch.target * duration) / concurrency <= 25.001 && prefetch.target <= 4000);
    assert.ok(prefetch.target * payloadJson.length <= 8 << 20);
    if (duration < 1 && payloadJson.length < 1000) assert.ok(prefetch.target > 0);

    prefetch.add([{ attempt: 3, maxAttempts: 3 }], 0);
    assert.equal(prefetch.target, 0, 'nothing is taken ahead after a job on its last attempt');
    prefetch.add([{ attempt: 1, maxAttempts: 3 }], 0);
    assert.equal(prefetch.takeOverdue(100).length, 0);
    assert.equal(prefetch.takeOverdue(101).length, 2);
    assert.equal(prefetch.target, 0, 'nor after a wrong guess');
  }
});

test('only the queue that has earned them gets more slots, and never past a number that was given', () => {
  for (const concurrency of [undefined, 1, 40]) {
    const slots = new Slots(concurrency);
    const seen = new Set();

    for (let round = 0; round < 50_000; round++) {
      const queue = 'ab'[below(2)];

      if (below(20_000) === 0) slots.reset();
      else if (below(3000) === 0) slots.noteFailure(queue);
      else if (below(500) === 0) slots.tick();
      else slots.earn(queue);
      assert.equal(slots.most, Math.max(slots.of('a'), slots.of('b')));
      assert.equal(slots.of('heavy'), concurrency ?? 10);
      seen.add(slots.of(queue));
    }
    assert.deepEqual([Math.min(...seen), Math.max(...seen)], [concurrency ?? 10, concurrency ?? 500]);

    for (let tick = 0; tick < 2; tick++) {
      slots.earn('a');
      slots.tick();
    }
    assert.equal(slots.of('b'), concurrency ?? 10, 'a queue that has stopped earning loses its slots');
  }
});
