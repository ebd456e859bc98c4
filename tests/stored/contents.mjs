// What the stored states hold. A later release may add to this, and may change nothing.
export const SETTINGS = { tenants: { acme: { policies: ['default', 'kept'] } }, listen: '127.0.0.1:0' };
export const POLICY = {
  image: 'tiny',
  warm: 0,
  env: { MARK: 'kept' },
  resources: { memory: '100MiB', disk: '16MiB' },
  budget: { lifetime: '100d' },
  idle: { delete_after: null },
};
export const LABELS = { team: 'é "x"' };
export const SECRET = 'not a real secret';
export const SESSION_FILE = 'written by an agent';
