// Usage: node verifier.mjs SECRETS_FILE
//
// An endpoint on loopback that prints its port. For each request it then prints
// the numbers of the lines of the file with whose secrets standardwebhooks accepts
// the request, and how many secrets make it accept the request with another body.

import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { Webhook, WebhookVerificationError } from 'standardwebhooks';

function acceptedBy(body, headers) {
  const secrets = readFileSync(process.argv[2], 'utf8').trim().split('\n');

  return secrets.flatMap((secret, index) => {
    try {
      new Webhook(secret).verify(body, headers);
      return [index + 1];
    } catch (error) {
      if (error instanceof WebhookVerificationError) return [];
      throw error;
    }
  });
}

const server = createServer(async (request, response) => {
  const body = await buffer(request);

  console.log(`${acceptedBy(body, request.headers)}|${acceptedBy(`${body} `, request.headers).length}`);
  response.writeHead(204).end();
});

server.listen(0, '127.0.0.1', () => console.log(server.address().port));
