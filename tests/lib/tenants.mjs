// Tenants' keys.

/** The text of a new key. `api` is root's, and `tenant` is "default" or in the settings' `tenants`. */
export async function keyFor(api, tenant) {
  return (await api.call('POST', '/v1/keys', { tenant })).key;
}

/** The same client, with a new key of that tenant's. */
export const apiFor = async (api, tenant) => api.with({ key: await keyFor(api, tenant) });
