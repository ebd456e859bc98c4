// What `make deb` and `make install` give. tests/vm/package.test.mjs runs the package under systemd.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import test from 'node:test';
import { Installation, build, repository } from '../lib/index.mjs';

const run = (program, args, options) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe', ...options });
const filesUnder = (dir) => run('find', [dir, '-type', 'f', '-printf', '%P\n']).split('\n').filter(Boolean).sort();

/** The kinds of hardening that a program has. */
function hardeningOf(program) {
  const [headers, code] = [run('readelf', ['-Wlhd', '--dyn-syms', program]), fs.readFileSync(program, 'latin1')];
  return Object.entries({
    pie: /FLAGS_1.*PIE/.test(headers),
    relro: /GNU_RELRO/.test(headers) && /BIND_NOW/.test(headers),
    noExecutableStack: /GNU_STACK.* RW /.test(headers),
    stackProtector: /__stack_chk_fail/.test(headers) || code.includes('stack smashing detected'),
    fortify: /printf_chk/.test(headers) || code.includes('buffer overflow detected'),
  }).flatMap(([kind, has]) => (has ? [kind] : []));
}

test('the Debian package', async (t) => {
  const installation = Installation.for(t);
  const deb = `${build}/${fs.readdirSync(build).find((name) => /^sandboxd_.*\.deb$/.test(name))}`;
  const usr = `${installation.dir}/root/usr`;
  run('dpkg-deb', ['-x', deb, `${installation.dir}/root`]);
  const env = { ...installation.env, PATH: `${usr}/bin:${process.env.PATH}` };

  await t.test('is clean by lintian', () => assert.equal(run('lintian', ['--allow-root', '--fail-on', 'error,warning', deb]), ''));

  await t.test('has only hardened programs, as the plain build has', () => {
    const programs = [usr, build].flatMap((top) => ['bin', 'libexec'].flatMap((dir) => filesUnder(`${top}/${dir}`).map((name) => `${top}/${dir}/${name}`)));
    assert.equal(programs.length, 24);
    for (const program of programs)
      assert.deepEqual(hardeningOf(program), ['pie', 'relro', 'noExecutableStack', 'stackProtector', 'fortify'], program);

    const bare = `${installation.dir}/bare`;
    run('cc', ['-xc', '-no-pie', '-fno-stack-protector', '-Wl,-z,norelro,-z,execstack', '-o', bare, '-'], { input: 'int main(){}' });
    assert.deepEqual(hardeningOf(bare), []);
  });

  await t.test('has manuals with every command, flag and key', () => {
    const page = (name) => run('man', ['--warnings', '-l', `${usr}/share/man/${name}.gz`], { env: { ...env, MANWIDTH: '999' } });
    const [commands, policies] = [page('man1/sandboxd.1'), page('man5/sandboxd-policy.5')];
    for (const [, name] of run('sandboxd', ['--help'], { env }).matchAll(/^ {2}([a-z][a-z-]*) /gm))
      for (const word of [`sandboxd ${name}`, ...(run('sandboxd', [name, '--help'], { env }).match(/--[a-z-]+/g) ?? [])])
        assert(commands.includes(word), word);
    for (const key of Object.keys(JSON.parse(fs.readFileSync(`${usr}/share/sandboxd/policy.schema.json`)).properties))
      assert(policies.includes(key), key);
    assert.match(page('man5/sandboxd.json.5'), /max_sandboxes\s+Default: 50\./);
    assert.match(page('man5/sandboxd.json.5'), /fleet\.lease\s+Default: 30s\./);
  });

  await t.test('completes commands, flags, policies and sandboxes, in bash and in zsh', async () => {
    await installation.serve();
    await installation.succeed(['create', '--name', 'dev']);
    const script = `. ${usr}/share/bash-completion/completions/sandboxd
      COMP_WORDS=(sandboxd "$@") COMP_CWORD=$#; _sandboxd_complete; echo "\${COMPREPLY[*]}"`;
    for (const [line, expected] of [
      ['s', 'secret serve services sessions snapshot ssh-config ssh-proxy start stats stop store'],
      ['doctor --v', '--verify'],
      ['image pu', 'pull'],
      ['run --policy s', 'small strict'],
      ['exec dev', 'dev'],
      ['snapshot create dev', 'dev'],
      ['run -- s', ''],
    ])
      assert.equal(run('bash', ['-c', script, 'bash', ...line.split(' ')], { env }).trim(), expected, line);

    const typing = `zmodload zsh/zpty; zpty shell zsh -f
      zpty -w shell 'fpath+=${usr}/share/zsh/vendor-completions; autoload -U compinit; compinit -uD'
      zpty -w shell $'sandboxd doct\\t--ver\\t\\C-aecho typed \\C-e $((6*7))'; zpty -r shell seen '*42*'; echo $seen`;
    assert.match(run('zsh', ['-fc', typing], { env, timeout: 60_000 }), /typed sandboxd doctor --verify 42/);
  });
});

test('`make install` gives a command that works, and `make uninstall` takes all of it away', (t) => {
  const installation = Installation.for(t);
  const root = `${installation.dir}/root`;
  const make = (target) => run('make', ['-C', repository, target, `DESTDIR=${root}`], { env: { PATH: process.env.PATH } });
  make('install');
  assert.equal(run(`${root}/usr/local/bin/sandboxd`, ['run', 'echo', 'ran'], { env: installation.env }), 'ran\n');
  assert(filesUnder(root).includes('usr/local/lib/systemd/system/sandboxd.service'));
  make('uninstall');
  assert.deepEqual(filesUnder(root), []);
});
