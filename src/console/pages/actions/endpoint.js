/** What can be done to an endpoint. */
import { call } from '../core/api.js';
import { lacks, queues } from '../core/directory.js';
import { h } from '../core/dom.js';
import { quoted } from '../core/format.js';
import { go, href } from '../core/route.js';
import { ask, field, given } from '../parts/dialog.js';

/** @typedef {import('../parts/button.js').Action} Action */
/** @typedef {{ queue: string, tenant: string }} Subject */

/** @param {string} secret */
function showSecret(secret) {
  const select = (/** @type {Event} */ event) =>
    /** @type {HTMLInputElement} */ (event.target).select();

  ask({
    title: 'The new signing secret',
    body: field('Secret', 'secret', {
      value: secret,
      readonly: true,
      onfocus: select,
      help: 'Pass it to the customer now. The console cannot show it again.',
    }),
  });
}

/**
 * @param {Subject & { url: string | null }} endpoint
 */
async function set(endpoint) {
  /** @type {string | null} */
  const secret = await call('set_endpoint', endpoint);

  if (secret !== null) showSecret(secret);
}

/**
 * Adds an endpoint, or gives one another URL.  The field starts empty because the view masks passwords.
 *
 * @param {Partial<Subject>} subject what is known already
 * @param {string} label
 * @returns {Action}
 */
export function setEndpoint(subject, label) {
  const usual = queues().find((queue) => queue.to_endpoints)?.name;
  const body = [
    subject.tenant === undefined
      ? [
          field('Queue', 'queue', {
            value: subject.queue ?? usual,
            list: 'queue-names',
            required: true,
          }),
          field('Tenant', 'tenant', { required: true }),
        ]
      : h('p', `For the tenant ${quoted(subject.tenant)}.`),
    field('URL', 'url', {
      type: 'url',
      required: true,
      placeholder: 'https://',
      help: 'An endpoint that exists keeps its secrets and headers, and is enabled.',
    }),
  ];

  return {
    label,
    icon: 'edit',
    refusal: lacks('manage', subject.queue),
    run: () =>
      ask({ title: label, body, confirm: 'Save' }, async ({ queue, tenant, url }) => {
        await set({
          queue: given(queue) ?? subject.queue ?? '',
          tenant: given(tenant) ?? subject.tenant ?? '',
          url: given(url),
        });
        return 'The endpoint is saved.';
      }),
  };
}

/**
 * @param {Subject} endpoint
 * @returns {Action}
 */
export function enableEndpoint({ queue, tenant }) {
  return {
    label: 'Enable',
    icon: 'play',
    refusal: lacks('manage', queue),
    run: async () => {
      await set({ queue, tenant, url: null });
      return 'The endpoint is enabled.';
    },
  };
}

/**
 * @param {Subject} endpoint
 * @returns {Action}
 */
export function rotateSecret({ queue, tenant }) {
  const body = field('Keep the old secret for', 'keep_old', {
    value: '24 hours',
    required: true,
    help: 'Until then each delivery is signed with both.',
  });

  return {
    label: 'Rotate secret',
    icon: 'key',
    refusal: lacks('manage', queue),
    run: () =>
      ask(
        { title: `Rotate the secret of ${quoted(tenant)}?`, body, confirm: 'Rotate secret' },
        async ({ keep_old }) => {
          showSecret(await call('rotate_secret', { queue, tenant, keep_old }));
          return null;
        },
      ),
  };
}

/**
 * @param {Subject} endpoint
 * @returns {Action}
 */
export function dropEndpoint({ queue, tenant }) {
  const body = h(
    'p',
    'Its URL, secrets and headers are deleted. The tenant’s jobs are held until it has another.',
  );

  return {
    label: 'Delete',
    icon: 'trash',
    refusal: lacks('manage', queue),
    run: () =>
      ask(
        {
          title: `Delete the endpoint of ${quoted(tenant)}?`,
          body,
          confirm: 'Delete endpoint',
          danger: true,
        },
        async () => {
          await call('drop_endpoint', { queue, tenant });
          go(href('endpoints'));
          return 'The endpoint is deleted.';
        },
      ),
  };
}
