// node-postgres. Connects as the PG* environment variables say.

const { Client } = require('pg');

async function transaction(client, work) {
  await client.query('BEGIN');
  try {
    const result = await work();
    await client.query('COMMIT');
    return result;
  } catch (error) {
    await client.query('ROLLBACK');
    throw error;
  }
}

// The order and its job commit together, or not at all. The job's id comes back
// as a string, as every bigint does. Leave it one: a Number would round it.
function placeOrder(client, orderId, email) {
  return transaction(client, async () => {
    await client.query('INSERT INTO orders (id, email) VALUES ($1, $2)', [orderId, email]);
    const { rows } = await client.query(
      "SELECT retry_queue.enqueue('receipts', $1, key => $2) AS job_id",
      [JSON.stringify({ email }), orderId]);
    return rows[0].job_id;
  });
}

async function sendReceipt(email) {
  if (!email.includes('@')) throw new Error(`no such address: ${email}`);
  console.log(`receipt sent to ${email}`);
}

// Returns once the queue is idle. A service would loop for ever, with a longer wait.
async function consume(client) {
  for (;;) {
    // Outside a transaction, so the lease is committed before the work starts.
    const { rows: jobs } = await client.query(
      "SELECT * FROM retry_queue.receive('receipts', max_jobs => $1, lease => $2, wait => $3)",
      [10, '1 min', '200 ms']);
    if (jobs.length === 0) return;

    for (const job of jobs) {
      try {
        await sendReceipt(job.payload.email);
      } catch (error) {
        await client.query('SELECT retry_queue.nack($1, $2)', [job.receipt, error.message]);
        continue;
      }
      // If the lease has lapsed, ack raises and the update is undone.
      await transaction(client, async () => {
        await client.query('UPDATE orders SET receipt_sent = true WHERE id = $1', [job.key]);
        await client.query('SELECT retry_queue.ack($1)', [job.receipt]);
      });
    }
  }
}

async function main([command, ...args]) {
  const client = new Client();
  await client.connect();
  try {
    if (command === 'order' && args.length === 2) console.log(await placeOrder(client, ...args));
    else if (command === 'consume') await consume(client);
    else throw new Error('Usage: receipts.js order ID EMAIL | receipts.js consume');
  } finally {
    await client.end();
  }
}

main(process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
