/**
 * Addresses.  The fragment holds the screen and all of its filters, as in
 * #/jobs?queue=mail&state=dead, so that any view can be shared or bookmarked.
 */

/** @typedef {Record<string, string | undefined>} Query */
/** @typedef {Record<string, string | number | null | undefined>} QueryChange */

/** @returns {{ path: string, query: Query }} */
export function route() {
  const [, path = '', search = ''] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];

  return {
    path,
    query: Object.fromEntries([...new URLSearchParams(search)].filter(([, value]) => value !== '')),
  };
}

/**
 * @param {string} path
 * @param {QueryChange} [query] empty values are left out
 */
export function href(path, query = {}) {
  const search = new URLSearchParams();

  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== null && value !== '') search.set(name, String(value));
  }
  return `#/${path}${search.size > 0 ? `?${search}` : ''}`;
}

/**
 * The present address with some of its query changed, on the first page unless the change says otherwise.
 *
 * @param {QueryChange} change
 */
export function hrefWith(change) {
  const { path, query } = route();

  return href(path, { ...query, page: null, after: null, before: null, ...change });
}

/** @param {string} address */
export function go(address) {
  location.hash = address;
}
