// A daemon whose whole state directory is a new filesystem, mounted in a namespace of the test's own.
import fs from 'node:fs';
import path from 'node:path';
import { Api } from './api.mjs';
import { Child } from './child.mjs';
import { Installation } from './installation.mjs';
import { afterMounting } from './lacking.mjs';

// The image's layers stay outside, so that they take none of its room.
const mounting = (mkfs, size) => `cd "$DIR"; mkdir own; truncate -s ${size} own.img
  ${mkfs} own.img >/dev/null; mount -o loop own.img own; rm own.img; chmod 700 own
  cp -a state/format state/images own; mkdir own/layers
  for layer in $(ls state/layers); do mkdir own/layers/$layer; mount --bind state/layers/$layer own/layers/$layer; done
  mount --rbind own state; cd /; echo mounted`;

/** `body` gets {api, state, free(), restart(between)}. `state` is a path that works from here. */
export async function onOwnFilesystem(t, { mkfs, size, settings }, body) {
  const installation = Installation.for(t);
  const [program, ...args] = [...afterMounting(mounting(mkfs, size)), 'cat'];
  const holder = new Child(program, args, { env: { DIR: installation.dir } });
  installation.writeSettings({ disk_reserve: '16MiB', ...settings });
  installation.writePolicy('default', { warm: 0 });
  await holder.output(/mounted/);

  const state = path.join(`/proc/${holder.pid}/root`, installation.state);
  const serve = () => installation.serve({ through: ['nsenter', `--mount=/proc/${holder.pid}/ns/mnt`] });
  const api = new Api({ socketPath: `${state}/api.sock` });
  const free = () => fs.statfsSync(state).bavail * fs.statfsSync(state).bsize;
  let daemon = await serve();
  async function restart(between) {
    await daemon.stop();
    await between?.();
    daemon = await serve();
  }
  try {
    await body({ api, state, free, restart });
  } finally {
    // No later daemon can see them.
    fs.rmSync(`${state}/filler`, { force: true });
    for (const { id } of (await api.call('GET', '/v1/sandboxes')).sandboxes) await api.ask('DELETE', `/v1/sandboxes/${id}`);
    await daemon.stop();
    await holder.stop();
  }
}
