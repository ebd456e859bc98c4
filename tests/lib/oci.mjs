// OCI images: sound ones that umoci makes, and others that are written here byte by byte.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import { entries } from './host.mjs';
import { until } from './wait.mjs';

export const TYPES = {
  index: 'application/vnd.oci.image.index.v1+json',
  manifest: 'application/vnd.oci.image.manifest.v1+json',
  config: 'application/vnd.oci.image.config.v1+json',
  layer: 'application/vnd.oci.image.layer.v1.tar+gzip',
};
export const ARCHITECTURE = process.arch === 'x64' ? 'amd64' : process.arch;
const TAG = 'org.opencontainers.image.ref.name';

export const digestOf = (bytes) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
export const umoci = (...args) => execFileSync('umoci', args, { stdio: 'pipe' });

/** A root directory with nothing but a static busybox. */
export function addBusybox(root) {
  fs.mkdirSync(`${root}/bin`, { recursive: true });
  fs.copyFileSync('/bin/busybox', `${root}/bin/busybox`);
  for (const name of ['sh', 'cat', 'id', 'find', 'sort', 'stat', 'rm', 'mv', 'mkdir', 'sleep'])
    fs.symlinkSync('busybox', `${root}/bin/${name}`);
}

export class Layout {
  constructor(dir) {
    this.dir = dir;
    umoci('init', '--layout', dir);
  }

  /** Has umoci make `tag` from `base` (or from nothing) and a shell script that changes its files. */
  derive(tag, base, change, ...config) {
    const bundle = `${this.dir}-bundle`;
    if (!base) umoci('new', '--image', `${this.dir}:${tag}`);
    umoci('unpack', '--image', `${this.dir}:${base ?? tag}`, bundle);
    if (!base) addBusybox(`${bundle}/rootfs`);
    execFileSync('sh', ['-ec', change], { cwd: `${bundle}/rootfs` });
    umoci('repack', '--image', `${this.dir}:${tag}`, bundle);
    if (config.length > 0) umoci('config', '--image', `${this.dir}:${tag}`, ...config);
    fs.rmSync(bundle, { recursive: true });
  }

  blobPath(digest) {
    return path.join(this.dir, 'blobs', ...digest.split(':'));
  }

  get index() {
    return JSON.parse(fs.readFileSync(`${this.dir}/index.json`));
  }

  find(tag) {
    const { annotations, ...descriptor } = this.index.manifests.find((it) => it.annotations[TAG] === tag);
    assert(annotations);
    return descriptor;
  }

  read({ digest }) {
    return JSON.parse(fs.readFileSync(this.blobPath(digest)));
  }

  /** Stores bytes, or an object as JSON, and gives the descriptor. */
  put(mediaType, content) {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    fs.writeFileSync(this.blobPath(digestOf(bytes)), bytes);
    return { mediaType, digest: digestOf(bytes), size: bytes.length };
  }

  name(tag, descriptor) {
    const others = this.index.manifests.filter((it) => it.annotations[TAG] !== tag);
    const manifests = [...others, { ...descriptor, annotations: { [TAG]: tag } }];
    fs.writeFileSync(`${this.dir}/index.json`, JSON.stringify({ schemaVersion: 2, manifests }));
  }

  /** Makes `tag` from `base` and more layers, which are tars. `spoil` may change the documents. */
  craft(tag, base, tars, spoil = () => {}) {
    const manifest = this.read(this.find(base));
    const config = this.read(manifest.config);
    manifest.layers.push(...tars.map((tar) => this.put(TYPES.layer, gzipSync(tar))));
    config.rootfs.diff_ids.push(...tars.map(digestOf));
    spoil({ manifest, config });
    manifest.config = this.put(TYPES.config, config);
    this.name(tag, this.put(TYPES.manifest, manifest));
    return manifest;
  }

  /** `members` are pairs of a tag and a platform. */
  combine(tag, members) {
    const manifests = members.map(([name, platform]) => ({ ...this.find(name), platform }));
    this.name(tag, this.put(TYPES.index, { schemaVersion: 2, mediaType: TYPES.index, manifests }));
  }
}

/** `base`, and `app` on top of it with deletions and settings. APP_CHECK prints APP_OUTPUT in it. */
export function makeLayout(dir) {
  const layout = new Layout(dir);
  layout.derive(
    'base',
    undefined,
    `mkdir -p data/gone/deep data/emptied data/to-file; cd data
     for name in kept deleted changed gone/deep/a emptied/old to-file/b to-dir; do echo old >$name; done`,
  );
  layout.derive(
    'app',
    'base',
    `cd data; rm -r deleted gone emptied to-file to-dir; mkdir emptied to-dir
     for name in changed emptied/new to-file to-dir/c; do echo new >$name; done; chown 42:4 changed`,
    '--config.env=GREETING=hello $world',
    '--config.env=PATH=/opt/bin:/bin',
    '--config.workingdir=/srv/app',
  );
  return layout;
}

export const APP_CHECK = `id; pwd; echo "$GREETING $PATH"; echo x >written; cd /data
  find . -type f | sort; cat kept changed; stat -c %u:%g changed; find / -xdev -name '.wh.*' 2>/dev/null || :`;
export const APP_OUTPUT = `uid=0(root) gid=0(root) groups=0(root)
/srv/app
hello $world /opt/bin:/bin
./changed
./emptied/new
./kept
./to-dir/c
./to-file
old
new
42:4
`;

/** A tar of {name, text} files, {name, symlink}, {name, link}, or {name, type}. `size` may lie. */
export function tarOf(...members) {
  const blocks = members.flatMap(({ name, text = '', symlink, link, type, size = text.length }) => {
    const header = Buffer.alloc(512);
    header.write(name);
    header.write('0000755\x000000000\x000000000\0', 100);
    header.write(size.toString(8).padStart(12, '0'), 124);
    header.write(`${'0'.repeat(11)}\0${' '.repeat(8)}${type ?? (symlink ? 2 : link ? 1 : 0)}`, 136);
    header.write(symlink ?? link ?? '', 157);
    header.write('ustar\x0000', 257);
    header.write(`${header.reduce((sum, byte) => sum + byte).toString(8).padStart(6, '0')}\0`, 148);
    return [header, Buffer.from(text), Buffer.alloc(-text.length & 511)];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

export const layersOf = (box) => entries(`${box.state}/layers`);

/** A `run` that has just ended may still be giving its layers up. */
export const untilNoLayers = (box) => until(() => layersOf(box).length === 0, { what: 'the layers to go' });

export const inImage = (box, image, script, ...flags) =>
  box.succeed(['run', '--image', image, ...flags, '--', 'sh', '-c', script]);

export const imageNamed = async (box, name, ...flags) =>
  (await box.json('image', 'ls', ...flags)).find((image) => image.name === name);

/** `sandboxd image ARGS` must fail with one line that matches, and change nothing in the store. */
export async function assertRefused(box, args, pattern, options) {
  const store = () => [
    layersOf(box),
    entries(`${box.state}/images`).filter((name) => name.endsWith('.json')).map((name) => fs.readFileSync(`${box.state}/images/${name}`, 'utf8')),
  ];
  const before = store();
  const { status, stdout, stderr } = await box.sandboxd(['image', ...args], options);
  assert.match(stderr, pattern);
  assert.match(stderr, /^sandboxd: [^\n]+\n$/);
  assert.deepEqual({ status, stdout, store: store() }, { status: 1, stdout: '', store: before });
  return stderr;
}
