/** What can be done to an endpoint. */
import { call } from '../core/api.js';
import { lacks, queues } from '../core/directory.js';
import { h } from '../core/dom.js';
import { quoted } from '../core/format.js';
import { go, href } from '../core/route.js';
import { given, givenDuration } from '../core/typed.js';
import { ask, field } from '../parts/dialog.js';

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

/** @param {string} [help] */
function urlField(help) {
  return field('URL', 'url', { type: 'url', required: true, placeholder: 'https://', help });
}

/**
 * set_endpoint would also point an existing one elsewhere, with its secrets, so that is refused.
 *
 * @param {Partial<Subject>} known
 * @returns {Action}
 */
export function addEndpoint(known) {
  const usual = queues().find((queue) => queue.to_endpoints)?.name;
  const body = [
    known.tenant === undefined
      ? [
          field('Queue', 'queue', {
            value: known.queue ?? usual,
            list: 'queue-names',
            required: true,
          }),
          field('Tenant', 'tenant', { required: true }),
        ]
      : h('p', `For the tenant ${quoted(known.tenant)}.`),
    urlField(),
  ];

  return {
    label: 'Add endpoint',
    icon: 'add',
    refusal: lacks('manage', known.queue),
    run: () =>
      ask({ title: 'Add endpoint', body, confirm: 'Save' }, async (values) => {
        const subject = {
          queue: given(values.queue) ?? known.queue ?? '',
          tenant: given(values.tenant) ?? known.tenant ?? '',
        };
        /** @type {{ url: string } | null} */
        const existing = await call('endpoint', subject);

        if (existing)
          throw new Error(
            `This tenant has the endpoint ${existing.url} already. Open it to change its URL.`,
          );
        await set({ ...subject, url: given(values.url) });
        return 'The endpoint is added.';
      }),
  };
}

/**
 * The field starts empty, because the view masks a URL's password.
 *
 * @param {Subject & { url: string }} endpoint
 * @returns {Action}
 */
export function changeUrl({ queue, tenant, url: old }) {
  const body = [
    h('p', 'It is now ', h('code', old)),
    urlField('The endpoint keeps its secrets and headers, and is enabled.'),
  ];

  return {
    label: 'Change URL',
    icon: 'edit',
    refusal: lacks('manage', queue),
    run: () =>
      ask(
        { title: `Change the URL of ${quoted(tenant)}`, body, confirm: 'Save' },
        async ({ url }) => {
          await set({ queue, tenant, url: given(url) });
          return 'The URL is changed.';
        },
      ),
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
          showSecret(
            await call('rotate_secret', { queue, tenant, keep_old: givenDuration(keep_old) }),
          );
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
