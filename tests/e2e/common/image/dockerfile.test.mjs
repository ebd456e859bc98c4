// Dockerfile builds: their cache, their failures, their secrets and their network.
import { gatewaySettings, serveHttp, serveHttps } from '../../../lib/network.mjs';
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import test from 'node:test';
import { makeBases, makeContext } from '../../../lib/dockerfiles.mjs';
import { entries } from '../../../lib/host.mjs';
import { Installation, shOk, startApi } from '../../../lib/index.mjs';
import { digestOf, imageNamed, inImage, layersOf, tarOf } from '../../../lib/oci.mjs';

const RANDOM = 'head -c 9 /dev/urandom | base64';

async function start(t) {
  const box = Installation.for(t, { image: false });
  const layout = makeBases(`${box.dir}/layout`);
  await box.succeed(['image', 'import', 'base', layout.dir, '--tag', 'base']);
  const attempt = (context, ...flags) => box.sandboxd(['image', 'build', 'app', context, ...flags]);
  async function build(context, ...flags) {
    const { status, stdout, stderr } = await attempt(context, ...flags);
    assert.equal(status, 0, stderr);
    return { stdout, stderr, cached: stderr.match(/\(cached\)$/gm)?.length ?? 0 };
  }
  return { box, layout, attempt, build, context: (text, setUp) => makeContext(box.dir, text, setUp) };
}

test('a step is cached by its inputs, for its tenant, until the cache is pruned', async (t) => {
  const { box, build, context } = await start(t);
  const dir = context(`FROM base\nRUN ${RANDOM} >/first\nARG V=1\nCOPY src /src\nRUN echo $V; ${RANDOM} >/last`, 'mkdir src; echo 1 >src/a; echo src/junk >.dockerignore');
  const after = async (change, ...flags) => (execFileSync('sh', ['-c', change], { cwd: dir }), (await build(dir, ...flags)).cached);
  const first = await build(dir);
  assert.match(first.stderr, /^\[1\/5\] FROM base\n\[2\/5\] RUN head.*\n\[2\/5\] done in [\d.]+s\n\[3\/5\] ARG V=1\n\[4\/5\] COPY src \/src {2}\([\d.]+s\)\n/);
  assert.equal(first.stdout, '1\n');
  const [files, { digest, layers }] = [await inImage(box, 'app', 'cat /first /last'), await imageNamed(box, 'app')];
  assert.equal(layers, 3);

  assert.equal(await after('touch src/a; chown 7 src/a; echo x >src/junk; echo y >other'), 3);
  assert.deepEqual([await inImage(box, 'app', 'cat /first /last'), (await imageNamed(box, 'app')).digest], [files, digest]);
  assert.equal(await after(':', '--build-arg', 'V=2'), 2);
  assert.notEqual((await imageNamed(box, 'app')).digest, digest);
  for (const change of ['echo 2 >src/a', 'chmod 600 src/a', 'mv src/a src/b', 'ln -s b src/c']) assert.equal(await after(change), 1, change);
  assert.equal(await after(':', '--tenant', 'acme'), 0);
  assert.equal(await after(':', '--no-cache'), 0);
  const fresh = await inImage(box, 'app', 'cat /first /last');
  assert.equal(await after(':'), 3);
  assert.equal(await inImage(box, 'app', 'cat /first /last'), fresh);

  await box.succeed(['image', 'prune', '--tenant', 'acme']);
  assert.deepEqual([await after(':'), await after(':', '--tenant', 'acme')], [3, 0]);
  await box.succeed(['image', 'rm', 'app', '--tenant', 'acme']);
  assert.match(await box.succeed(['image', 'prune']), /^freed [1-9]/);
  assert.equal(layersOf(box).length, 4);
  assert.equal(await inImage(box, 'app', 'cat /first /last'), fresh);
});

test('builds that run at once make each step once', async (t) => {
  const { box, context } = await start(t);
  const dir = context(`FROM base\nRUN --mount=type=cache,target=/c echo ran; sleep 0.5; ${RANDOM} >/id`);
  const outputs = await Promise.all(['a', 'b', 'c'].map((name) => box.sandboxd(['image', 'build', name, dir])));
  assert.equal(outputs.map(({ stdout }) => stdout).join(''), 'ran\n');
  assert.equal(await inImage(box, 'a', 'cat /id'), await inImage(box, 'c', 'cat /id'));
});

test('a cache mount outlasts a build, also one that fails, and a secret is kept nowhere', async (t) => {
  const { box, attempt, build, context } = await start(t);
  const counting = (more) => context(`FROM base\nRUN --mount=type=cache,id=n,target=/c echo >>/c/n; wc -l </c/n; ${more}`);
  assert.equal((await attempt(counting('false'))).stdout, '1\n');
  assert.equal((await build(counting('true'))).stdout, '2\n');
  assert.equal((await build(counting('true'), '--tenant', 'acme')).stdout, '1\n');

  assert.equal((await build(counting('true'), '--disk=1GiB')).stdout, '1\n');

  const [secret, plain] = ['s3cr3t-4f7a', 'public-9c1e'];
  const dir = context(`FROM base\nRUN --mount=type=secret,id=key,required wc -c </run/secrets/key; echo ${plain} >/plain`);
  assert.match((await attempt(dir)).stderr, /Dockerfile:2: it needs a secret; give --secret id=key,src=FILE/);
  const { stdout, stderr } = await build(dir, '--secret', `id=key,src=${box.writeFile('key', secret)}`);
  assert.deepEqual([stdout, stderr.includes(secret)], ['11\n', false]);
  const stored = execFileSync('tar', ['-S', '-C', box.state, '-c', '.'], { maxBuffer: 1 << 30 });
  assert.deepEqual([stored.includes(secret), stored.includes(plain)], [false, true]);
  assert.equal((await build(dir, '--secret', `id=key,src=${box.writeFile('key', 'another')}`)).cached, 1);
});

test('a mistake is named with its line, and changes nothing', async (t) => {
  const { box, attempt, build, context } = await start(t);
  await build(context('FROM base'));
  const state = async () => [layersOf(box), entries(`${box.state}/build-cache`), await imageNamed(box, 'app')];
  const before = await state();
  box.writeFile('outside', 'private');
  for (const [text, message, setUp, ...flags] of [
    ['FROM base\nRUN touch /never\nRNU true', /:3: "RNU" is no instruction; did you mean RUN/],
    ['RUN true', /:1: only ARG can come before/],
    ['# nothing', /it has no instructions/],
    ['# syntax=other/frontend\nFROM base', /:1: the syntax "other\/frontend" is not supported/],
    ['FROM base\n\nCOPY --form=x a b', /:3: COPY --form is not supported; it takes .*--from/],
    ['FROM base\nRUN --mount=type=ssh true', /:2: .*type=ssh is not supported/],
    ['FROM base\nRUN --network=host true', /:2: .*not supported/],
    ['FROM base\nRUN --security=insecure true', /:2: .*not supported/],
    ['FROM --platform=linux/s390x base', /:1: the platform/],
    ['FROM base\nADD https://up.test/a.git /', /:2: .*git repository is not supported/],
    ['FROM base\nRUN <<EOF\ntrue', /:2: a here-document has no end/],
    ['FROM base\nENV A="open', /:2: a " is not closed/],
    ['FROM base\nENV A="${B:?give it}"', /:2: B: give it/],
    ['FROM\u00a0base', /:1: there is a no-break space/],
    [Buffer.from('\ufeffFROM base', 'utf16le'), /UTF-16/],
    ['FROM base\nCOPY --from=later a b\nFROM base AS later\nCOPY --from=0 a b', /:2: no stage "later" comes before/],
    ['FROM base', /no stage is called "x"/, ':', '--target=x'],
    ['FROM base\nCOPY ../outside /', /:2: there is no "..\/outside" in the context/],
    ['FROM base\nCOPY link /', /:2: there is no "link" in the context/, `ln -s ${box.dir}/outside link`],
    ['FROM base\nCOPY a /', /:2: .*check the path and .dockerignore/, 'touch a; echo a >.dockerignore'],
    ...['file', 'dir', 'dir/key', 'via'].map((source) => [
      `FROM base\nCOPY ${source} /`, /:2: .*check the path and .dockerignore/,
      'mkdir private; touch .env private/key open; ln -s .env file; ln -s private dir; ln -s ../open private/out; ln -s private/out via; printf ".env\nprivate" >.dockerignore',
    ]),
    ['FROM base\nCOPY --from=base /none /', /:2: there is no "\/none" in that stage/],
    ['FROM base\nCOPY a b /one', /:2: several files need a directory/, 'touch a b'],
    ['FROM base\nCOPY --chown=ghost a /', /:2: there is no "ghost" in the image's \/etc\/passwd/, 'touch a'],
    ['FROM base\nRUN touch /half; exit 3', /:2: the command ended with status 3/],
    ['FROM base\nRUN cat /dev/zero >/full', /No space left[^]*:2: the command ended/, ':', '--disk=32MiB'],
    ['FROM base\nCOPY big /', /:2: .*No space left/, 'head -c 40M /dev/urandom >big', '--disk=32MiB'],
    ['FROM base\nRUN sleep 600', /timed out/, ':', '--timeout=200ms'],
    ['FROM base\nCOPY huge /', /:2: "huge": a step may take .* 56GiB at most/, 'truncate -s 1T huge'],
    [`FROM base\n${'ENV A=1\n'.repeat(5000)}`, /5000 instructions at most/],
    [`FROM base\n#${'x'.repeat(1 << 20)}`, /more than 1MiB/],
    [`FROM base\nARG A=${'a'.repeat(1300)}\nLABEL ${'k=${A//*b/} '.repeat(9000)}`, /too much time or memory to expand/],
    [`FROM base\nARG A=xx\n${'ARG A=$A$A\n'.repeat(40)}`, /more than/],
  ]) {
    const { status, stderr } = await attempt(context(text, setUp), ...flags);
    assert.match(stderr, message);
    assert.deepEqual([status, await state()], [1, before], stderr);
  }
});

test('links lead where they do under Docker, and mount points are not kept', async (t) => {
  const { box, build, context } = await start(t);
  const dir = context(
    `FROM base
    RUN echo old >/etc/real; ln -s real /etc/link; echo $(( 1 << n )); echo app:x:7:7::/home/app:/bin/sh >>/etc/passwd; mkdir /home/app; chown 7 /home/app
    COPY linked/a /etc/link
    COPY linked /copied
    WORKDIR /app
    RUN --mount=type=bind,source=src/a,target=p.json --mount=type=cache,target=/app/target cat p.json
    RUN --mount=type=bind,source=src,target=p.json ls p.json
    USER app
    RUN --mount=type=cache,target=/home/app/.cache/pip true
    RUN mkdir -p /home/app/.cache/other`,
    'mkdir src; echo new >src/a; touch src/key; ln -s src linked; echo src/key >.dockerignore',
  );
  assert.equal((await build(dir)).stdout, '1\nnew\na\n');
  assert.equal(await inImage(box, 'app', 'readlink /etc/link; cat /etc/real; ls -A /app; ls /copied; ls ~/.cache'), 'real\nnew\na\nother\n');
});

test('a build that is killed changes no image, and leaves nothing', async (t) => {
  const { box, build, context } = await start(t);
  await build(context('FROM base'));
  const before = [layersOf(box), await imageNamed(box, 'app')];
  // With many mounts, one most likely comes before their sandbox in the directory that is cleared.
  const mounts = [...'abdefg'].map((name) => `--mount=type=tmpfs,target=/${name}`).join(' ');
  const child = box.spawn(['image', 'build', 'app', context(`FROM base\nRUN ${mounts} --mount=type=cache,target=/c touch /half; echo running; sleep 600`)]);
  await child.output(/running\n/);
  process.kill(child.pid, 'SIGKILL');
  await child.wait();
  await box.assertNothingLeft();
  assert.deepEqual([layersOf(box), await imageNamed(box, 'app')], before);
  assert.equal((await build(context('FROM base\nRUN --mount=type=cache,target=/c ls /c'))).stdout, '');
});

test('steps and ADD reach the public internet, unless a policy says otherwise', async (t) => {
  const { box, attempt, build, context } = await start(t);
  box.writeSettings(gatewaySettings());
  let body = 'one';
  function handle({ url }, reply) {
    if (url === '/away') reply.writeHead(302, { location: 'http://db.test/' }).end();
    else reply.end(url.endsWith('.tar') ? tarOf({ name: 'in', text: 'tar' }) : body);
  }
  await serveHttp(t, 'up.test', { handle });
  const inside = await serveHttp(t, 'db.test', { at: 'private' });
  const fetching = context('FROM base\nRUN wget -qO /got http://up.test/ && ! wget -qO- http://db.test/\nRUN --network=none ! wget -qO- http://up.test/');
  await build(fetching);
  assert.equal(await inImage(box, 'app', 'cat /got; test ! -e /etc/ssl'), 'one');

  const adding = context('FROM base\nADD http://up.test/dir/file?x=1 /a/\nADD --unpack http://up.test/b.tar /b/');
  await build(adding);
  assert.equal((await build(adding)).cached, 2);
  body = 'two';
  await build(adding);
  assert.equal(await inImage(box, 'app', 'stat -c %a /a/file; cat /a/file /b/in'), '600\ntwotar');
  await build(context(`FROM base\nADD --checksum=${digestOf('two')} http://up.test/ /c`));
  assert.match((await attempt(context(`FROM base\nADD --checksum=${digestOf('one')} http://up.test/ /c`))).stderr, /should have the digest/);
  for (const url of ['db.test/', 'up.test/away']) assert.match((await attempt(context(`FROM base\nADD http://${url} /c`))).stderr, /db.test:80 is refused/);
  assert.deepEqual(inside.requests, []);
  await build(context('FROM base\nADD http://db.test/ /c'), '--policy', box.writeFile('p.json', { network: { mode: 'public', allow: ['db.test', inside.address] } }));

  await build(fetching, '--no-cache', '--policy=small');
  box.writePolicy('default', { network: { mode: 'deny' } });
  assert.equal((await attempt(fetching, '--no-cache')).status, 1);
  assert.match((await attempt(adding)).stderr, /up.test:80 is refused/);
});

test("a program is compiled in one stage, and runs from another under a name of Docker's form", async (t) => {
  const { installation: box, api } = await startApi(t);
  const text = 'FROM debian AS build\nCOPY main.c .\nRUN gcc -static main.c -o /hello\nFROM scratch\nCOPY --from=build /hello /\nCMD ["/hello"]';
  await box.succeed(['image', 'build', 'docker.io/team/app:1.4', makeContext(box.dir, text, `echo 'int puts(const char *); int main() { puts("hi"); }' >main.c`)]);
  assert.equal(await box.succeed(['run', '--image', 'team/app:1.4']), 'hi\n');

  await box.succeed(['image', 'build', 'team/dev:latest', '-f', '-', box.dir], { input: 'FROM debian\nRUN touch /mark' });
  const sandbox = await api.create({ image: 'team/dev' });
  assert.deepEqual([sandbox.image, await shOk(api, sandbox, 'id -un; ls /mark')], ['team/dev', 'root\n/mark\n']);
  assert.equal((await box.json('ls', '--image', 'team/dev:latest')).length, 1);
  await api.call('POST', `/v1/images/${encodeURIComponent('team/app:1.4')}/share`);
  assert.deepEqual((await box.json('image', 'ls')).map(({ name, shared }) => [name, shared]).slice(1), [['team/app:1.4', true], ['team/dev', false]]);
  await box.succeed(['migrate', sandbox.id, '--image', 'docker.io/library/debian:latest']);
  await box.succeed(['image', 'rm', 'team/app:1.4']);
});

test('an image of many layers is mounted as a few, and its attributes hold', async (t) => {
  const { box, layout } = await start(t);
  layout.craft('many', 'base', Array.from({ length: 30 }, (_, n) => tarOf({ name: `f${n}`, text: `${n}` }, { name: `.wh.f${n - 2}` })));
  layout.craft('more', 'many', [tarOf({ name: 'null', type: 3 }, { name: 'same', link: 'null' }, { name: 'last' })]);
  for (const tag of ['many', 'more']) await box.succeed(['image', 'import', tag, layout.dir, '--tag', tag]);
  assert.equal(await inImage(box, 'more', 'ls -d /f* /last /same 2>/dev/null || :'), '/f28\n/f29\n/last\n');
  assert.deepEqual([(await imageNamed(box, 'many')).layers, layersOf(box).length], [7, 10]);

  layout.derive('odd', 'base', `echo x >secret; chmod 600 secret; touch high; chown 70000:70000 high; chmod 4755 high
    mkdir opt; cp /usr/bin/cat opt/cat; cp --parents -L $(ldd /usr/bin/cat | grep -o '/[^ ]*') .
    python3 -c "import os, struct; os.setxattr('opt/cat', 'security.capability', struct.pack('<5I', 0x2000001, 2, 0, 0, 0))"`);
  const { stderr } = await box.sandboxd(['image', 'import', 'odd', layout.dir, '--tag', 'odd']);
  assert.equal(stderr, 'sandboxd: 1 file had an owner or group above 65535, which is now nobody\n');
  assert.equal(await inImage(box, 'odd', "stat -c '%u:%g %a' /high; /opt/cat /secret; cat /secret 2>/dev/null || echo refused", '-u', 'nobody'), '65534:65534 755\nx\nrefused\n');
});

test('the ACLs of `tar --acls` hold inside', async (t) => {
  const { box, context } = await start(t);
  const dir = context('', `mkdir bin etc shared; cp /bin/busybox bin; for name in sh cat; do ln -s busybox bin/$name; done
    printf 'root:x:0:0::/:/bin/sh\ndaemon:x:77:77::/:/bin/sh\n' >etc/passwd; for name in numbered named unknown; do echo $name >$name; chmod 600 $name; done
    setfacl -m u:4321:r numbered; setfacl -m u:daemon:r named; setfacl -m u:sys:r unknown; setfacl -dm u:4321:r,o::- shared
    tar --acls -cf root.tar bin etc shared numbered named unknown`);
  const { stderr } = await box.sandboxd(['image', 'import', 'app', `${dir}/root.tar`]);
  assert.match(stderr, /^sandboxd: 1 file lost an ACL/);
  const reads = (user) => inImage(box, 'app', 'cat /numbered /named /unknown 2>/dev/null; :', '-u', user);
  assert.deepEqual([await reads('4321'), await reads('77'), await reads('5')], ['numbered\n', 'named\n', '']);
  assert.equal(await inImage(box, 'app', 'umask 0; : >/shared/new; busybox stat -c %a /shared/new', '-u0'), '640\n');
});

test("a step's certificate authority is not kept", async (t) => {
  const box = Installation.for(t);
  box.writeSettings(gatewaySettings());
  const up = await serveHttps(t, 'up.test');
  const policy = box.writeFile('p.json', { network: { mode: 'public', inject: [{ host: 'up.test', headers: { 'x-mark': 'set' } }] } });
  const show = 'cat /etc/ssl/certs/ca-certificates.crt | md5sum; ls /etc/ssl/certs /usr/local/share/ca-certificates';
  const dir = makeContext(box.dir, 'FROM debian\nRUN curl -s https://up.test/\nRUN update-ca-certificates && curl -s https://up.test/');
  await box.succeed(['image', 'build', 'app', dir, '--policy', policy]);
  assert.deepEqual(up.requests.map(({ headers }) => headers['x-mark']), ['set', 'set']);
  assert.equal(await inImage(box, 'app', show), await inImage(box, 'debian', show));
});
