// The API's own shapes, under its own names. docs/openapi.yaml describes each field.

/** Seconds, or as in `'1h30m'`. */
export type Duration = number | string;
/** Bytes, or as in `'512MiB'`. */
export type Size = number | string;
export type Matcher = string | { prefix: string } | { regex: string };

export interface Abortable {
  signal?: AbortSignal;
}

export interface Resources {
  cpu?: number | string;
  memory?: Size;
  pids?: number;
  disk?: Size;
  /** Null is half of the memory. */
  shm?: Size | null;
}

export interface RequestMatch {
  methods?: readonly string[];
  path?: Matcher;
  path_prefix?: string;
  query?: readonly { key?: Matcher; value?: Matcher }[];
  match_headers?: readonly { key?: Matcher; value?: Matcher }[];
}

export interface RequestRule extends RequestMatch {
  host: string;
  scheme?: 'https' | 'http';
  unless?: RequestMatch | readonly RequestMatch[];
  headers?: Record<string, string>;
  basic?: { user: string; password: string };
  refuse?: boolean;
}

export interface Network {
  mode?: 'deny' | 'allow-list' | 'public';
  allow?: readonly string[];
  deny?: readonly string[];
  inject?: readonly RequestRule[];
}

interface Choices {
  policy?: string;
  resources?: Resources;
  budget?: { cpu_time?: Duration | null; lifetime?: Duration | null };
  idle?: Partial<Record<'pause_after' | 'sleep_after' | 'stop_after' | 'delete_after' | 'delete_unnamed_after', Duration | null>>;
  network?: Network;
  network_add?: Omit<Network, 'mode'>;
  checkpoints?: { every?: Duration | null; keep?: number };
}

export interface NetworkChange extends Pick<Choices, 'network' | 'network_add'> {
  network_reset?: readonly (keyof Network)[];
}

/** It replaces and resets only what was set under the same name. */
export interface ClientNetworkChange extends NetworkChange {
  name: string;
}

export interface PolicyChange extends Choices, NetworkChange {
  network_client?: ClientNetworkChange;
  /** Applies the rest of a policy that has another image, size of disk or list of volumes. */
  keep_files?: boolean;
}

export interface PolicyChangeResult {
  /** The keys that apply only once the sandbox has been stopped and started. */
  at_next_start: string[];
  /** The keys that `keep_files` left as they were. */
  unchanged: string[];
}

export interface SandboxChange {
  /** Null removes one. */
  labels?: Record<string, string | null>;
  /** A deadline, that long from now. Null lifts it. */
  timeout?: Duration | null;
  on_timeout?: 'delete' | 'stop' | 'pause';
}

export interface ServiceDefinition {
  /** Shell text. Only a change to an inherited service may leave it out. */
  command?: string;
  /** Shell text that succeeds once the service is ready. */
  ready?: string | null;
  ready_timeout?: Duration;
  restart?: 'on-failure' | 'always' | 'no';
  user?: string | null;
}

export interface Service {
  name: string;
  /** Its id among the sandbox's commands. */
  command: string;
  state: 'starting' | 'running' | 'restarting' | 'exited' | 'failed' | 'stopped' | 'unknown';
  health: 'starting' | 'healthy' | 'unhealthy' | null;
  restarts: number;
  /** Of its last ending. */
  exit_code: number | null;
  message: string | null;
}

export interface ForkRequest extends Choices, SandboxChange {
  count?: number;
  /** Several forks get `name-1`, `name-2` and so on. */
  name?: string;
  volumes?: readonly { name: string; target: string; writable?: boolean }[];
  env?: Record<string, string>;
  /** Null is the image's. */
  user?: string | null;
  /** Null removes one of the policy's. */
  services?: Record<string, ServiceDefinition | null>;
  startup?: { command: string; timeout?: Duration } | null;
  entry?: string | readonly string[];
}

export interface CreateRequest extends Omit<ForkRequest, 'count'> {
  reuse?: boolean;
  /** Leaves out the image's own command, which is otherwise the default `entry`. */
  no_entry?: boolean;
  image?: string;
  snapshot?: string;
  network_client?: ClientNetworkChange;
  wait?: boolean;
}

export type SandboxState = 'starting' | 'running' | 'paused' | 'stopping' | 'stopped' | 'deleting';

export interface SandboxInfo {
  id: string;
  name: string | null;
  tenant: string;
  session: string | null;
  state: SandboxState;
  reason: string | null;
  image: string;
  snapshot: string | null;
  parent: string | null;
  policy: string;
  labels: Record<string, string>;
  created_at: string;
  idle_since: string | null;
  deadline: string | null;
  on_timeout: 'delete' | 'stop' | 'pause';
  services?: Service[];
  /** These two come from a daemon that has a store. */
  host?: string;
  stored?: boolean;
  limits: { cpu: number; memory_bytes: number; pids: number; disk_bytes: number };
  cpu_ms: number;
  running_ms: number;
  memory_bytes: number;
  pids: number;
  disk_bytes: number;
}

export interface CommandOptions extends Abortable {
  id?: string;
  env?: Record<string, string>;
  user?: string;
  workdir?: string;
  timeout?: Duration;
  /** All of it, or true to write it later. */
  input?: string | boolean;
  terminal?: boolean | { rows: number; columns: number };
}

export interface CommandEnding {
  ended: 'exit' | 'signal' | 'timeout' | 'memory' | 'budget' | 'killed' | 'sandbox_gone';
  exit_code: number;
  signal: number | null;
  message: string | null;
}

export interface CommandResult extends CommandEnding {
  stdout: string;
  stderr: string;
}

export interface FileEntry {
  name: string;
  path: string;
  type: 'file' | 'directory' | 'symlink' | 'fifo' | 'socket' | 'device';
  size: number;
  mode: string;
  uid: number;
  gid: number;
  owner: string | null;
  group: string | null;
  modified_at: string;
  target: string | null;
}

export interface PreviewInfo {
  id: string;
  port: number;
  /** `root`, or the id of the key that it ends with. */
  created_by: string | null;
  created_at: string;
  expires_at: string | null;
}

export interface Preview extends PreviewInfo {
  token: string;
  path_url: string;
  host_url: string | null;
}

export type SnapshotKind = 'manual' | 'checkpoint' | 'backup' | 'fork';

export interface SnapshotFilter {
  sandbox?: string;
  kind?: SnapshotKind;
}

/** By default, from the image up to now. `call` stands for the checkpoints around one command. */
export type DiffRange = { from?: string; to?: string } | { call: string };

export interface Change {
  kind: 'added' | 'changed' | 'deleted';
  path: string;
}

export interface Volume {
  id: string;
  name: string;
  size_bytes: number;
  /** The ids of those that mount it. */
  sandboxes: string[];
  created_at: string;
  /** These two come from a daemon that has a store. */
  host?: string | null;
  stored?: boolean;
}

export interface Snapshot {
  id: string;
  name: string | null;
  sandbox: string | null;
  kind: SnapshotKind;
  /** Of a checkpoint: the call and the checkpoint that it follows. */
  call: string | null;
  previous: string | null;
  policy: string | null;
  image: string;
  image_digest: string | null;
  disk_bytes: number;
  added_bytes: number;
  created_at: string;
  expires_at: string | null;
  /** From a daemon that has a store. */
  stored?: boolean;
}

export interface Image {
  name: string;
  id: string;
  /** Null for one of root's. */
  tenant: string | null;
  /** Whether every tenant may use it. */
  shared: boolean;
  digest: string | null;
  size: number;
}

export type ImageProgress =
  | { type: 'output'; text: string }
  | { type: 'layer'; state: 'coming' | 'done' | 'shared'; index: number; count: number; digest: string; bytes: number; total_bytes: number };

export interface ImageOptions extends Abortable {
  onProgress?: (progress: ImageProgress) => void;
}

export interface PullRequest {
  name?: string;
  /** Whose network the registry must be within. */
  policy?: string;
  username?: string;
  password?: string;
  identity_token?: string;
  /** Certificates to trust, in PEM form. */
  ca?: string;
}

interface StepLimits {
  policy?: string;
  resources?: Resources;
  timeout?: Duration;
}

export interface BuildRequest extends StepLimits {
  /** A directory, or a tar archive. */
  context?: string | Uint8Array | AsyncIterable<Uint8Array>;
  /** The Dockerfile's path, from the context on. */
  file?: string;
  /** Its text, in place of that. */
  dockerfile?: string;
  args?: Record<string, string>;
  target?: string;
  secrets?: Record<string, string | Uint8Array>;
  no_cache?: boolean;
}

export interface ScriptRequest extends StepLimits {
  script: string;
  from?: string;
  env?: Record<string, string>;
  workdir?: string;
}

export interface Policies {
  /** The one that a caller gets who names none. */
  default: string;
  policies: Record<string, { image: string; snapshot?: string | null } & Record<string, unknown>>;
}
