// A large stream into and out of a sandbox, beside `cat` through a pipe into a file.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { command, shOk } from '../../lib/index.mjs';
import { compare } from '../lib/figures.mjs';
import { timeScript } from '../lib/stopwatch.mjs';
import { Subject } from '../lib/subject.mjs';

const ROUNDS = 7;
const MEBIBYTES = 256;

const checksumOf = (file) => execFileSync('sh', ['-c', 'cksum < "$0"', file], { encoding: 'utf8' });

export default async function measure(scope) {
  const [subject, dir] = [await new Subject(scope).serve(), scope.makeDirectory()];
  const [sandbox] = await subject.populate(1);
  const [source, copy] = [`${dir}/source`, `${dir}/copy`];
  execFileSync('sh', ['-c', `head -c ${MEBIBYTES}M /dev/urandom > "$0"`, source]);
  const checksum = checksumOf(source);

  const curl = (flag, file, name) =>
    timeScript('exec curl -fsS "$@"', [
      ...['--unix-socket', subject.socket, flag, file],
      `http://localhost${sandbox.route}/files?path=${name}`,
    ]);
  const ontoHost = (time) => () => {
    const ms = time();
    assert.equal(checksumOf(copy), checksum);
    fs.rmSync(copy);
    return ms;
  };
  const { env } = subject.installation;
  curl('-T', source, 'source');

  const { piped, ...ours } = await scope.interleave(
    {
      async 'File upload'() {
        const ms = curl('-T', source, 'copy');
        assert.equal(await shOk(subject.api, sandbox, 'cksum < copy && rm copy'), checksum);
        return ms;
      },
      'File download': ontoHost(() => curl('-o', copy, 'source')),
      'Command output': ontoHost(() =>
        timeScript('exec "$1" exec "$2" -- cat source > "$3"', [command, sandbox.id, copy], { env }),
      ),
      piped: ontoHost(() => timeScript('cat "$1" | cat > "$2"', [source, copy])),
    },
    { rounds: ROUNDS, settle: subject.settleDisks },
  );
  return {
    comparisons: Object.entries(ours).map(([name, times]) =>
      compare(`${name}, ${MEBIBYTES} MiB`, times, '`cat` through a pipe', piped, { speedAtLeast: 0.5 }),
    ),
  };
}
