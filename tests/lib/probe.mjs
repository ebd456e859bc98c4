// Each check of `doctor --verify`'s probe, and what it finds where there is no sandbox.

export const ISOLATION = {
  namespaces: /shares the host's/,
  ids: /its root is the host's id 0/,
  capabilities: /^Cap.* is not/,
  setuid: /no_new_privs is not set/,
  files: /sees the host's/,
  mounts: /mounted rw/,
  processes: /it sees \d/,
  runner: /can open \/proc\/1/,
  inheritance: /host's variables/,
  devices: /^\/dev holds/,
  'kernel settings': /mounted rw|sees/,
  network: /reaches the host's loopback/,
  nesting: /CLONE_NEWUSER.* gives success/,
  terminals: /TIOCSTI.* gives (success|EIO)/,
  sockets: /SOCK_RAW.* gives success/,
  'kernel interfaces': /(io_uring|keyctl).* gives/,
  'denied calls': /getppid reaches the kernel/,
};
export const LIMITS = {
  'memory limit': /was not killed/,
  'pids limit': /^64 processes started/,
  'disk limit': /^32 MiB fitted/,
  'shared memory limit': /^64 MiB fitted/,
  'CPU limit': /got \d+ millicores/,
};
