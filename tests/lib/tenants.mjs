// Tenants' keys.

/** The text of a new key. `api` is root's, and `tenant` is "default" or in the settings' `tenants`. */
export async function keyFor(api, tenant) {
  return (await api.call('POST', '/v1/keys', { tenant })).key;
}
