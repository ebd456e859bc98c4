// Building Dockerfiles, with sandboxd and with Buildah.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { Child } from './child.mjs';
import { Layout } from './oci.mjs';

/** A layout whose image `base` is busybox with an /etc, and whose `tools` adds an assembler and a linker. */
export function makeBases(dir) {
  const layout = new Layout(dir);
  layout.derive(
    'base',
    undefined,
    `for name in $(/bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done
     mkdir -p etc tmp root home run var dev proc sys usr/lib; chmod 1777 tmp; ln -s /run var/run; ln -s usr/lib library
     printf 'root:x:0:0::/root:/bin/sh\\nnobody:x:65534:65534::/:/bin/false\\n' >etc/passwd
     printf 'root:x:0:\\nstaff:x:50:\\nnobody:x:65534:\\n' >etc/group`,
    '--config.env=PATH=/usr/local/bin:/usr/bin:/bin',
    '--config.cmd=sh',
  );
  layout.derive('tools', 'base', `cp --parents -L /usr/bin/as /usr/bin/ld $(ldd /usr/bin/as /usr/bin/ld | grep -o '/[^ ]* (' | tr -d '(' | sort -u) .`);
  return layout;
}

/** `setUp` is shell text that makes its other files. */
export function makeContext(parent, dockerfile, setUp = ':') {
  const dir = fs.mkdtempSync(path.join(parent, 'context-'));
  fs.chmodSync(dir, 0o755);
  execFileSync('sh', ['-ec', setUp], { cwd: dir });
  fs.writeFileSync(`${dir}/Dockerfile`, dockerfile);
  return dir;
}

/** With a store of its own, no network, and its mounts out of the host's table. It never pulls. */
export class Buildah {
  constructor(dir, driver = 'vfs') {
    this.prefix = ['unshare', '--mount', '--net', 'buildah', `--root=${dir}/store`, `--runroot=${dir}/run`, `--storage-driver=${driver}`];
    this.options = { cwd: dir, env: { PATH: process.env.PATH, HOME: dir, TMPDIR: dir } };
  }

  async run(...args) {
    const [program, ...words] = this.prefix;
    const { status, stdout, stderr } = await new Child(program, [...words, ...args], this.options).wait();
    if (status !== 0) throw new Error(`buildah ${args.join(' ')}: ${stderr}`);
    return stdout.trim();
  }

  /** The layout's path becomes a name, which may have no capital letter. */
  async add(layout, tag) {
    await this.run('tag', await this.run('pull', '-q', `oci:${path.relative(this.options.cwd, layout.dir)}:${tag}`), tag);
  }

  static building(name, context, ...flags) {
    return ['build', '--isolation=chroot', '--pull=never', '--format=docker', '--identity-label=false', '-t', name, ...flags, context];
  }
}
