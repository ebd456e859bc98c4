import { casesOf, shell } from './case.mjs';

const { works, fails } = casesOf('write');
const file = (path, content = 'text') => ({ file_path: path, content });

export default [
  shell(
    'make files to replace',
    `mkdir -p write/dir; cd write; mkdir -m 555 closed; mkfifo fifo
    echo old | tee script locked target other > linked; chmod 751 script; chmod 444 locked
    ln linked twin; ln -s target relative; ln -s "$PWD/other" absolute
    ln -s made/file dangling; ln -s far/away nowhere`,
  ),
  works('a new file', file('write/new', 'one\ntwo\n')),
  works('new directories', file('write/a/b/c')),
  works('an absolute path', file('/workspace/write/./a/../abs')),
  works('counts bytes', file('write/odd', 'naïve 日本 🙂\0\r\n')),
  works('half a surrogate pair', file('write/half', 'a\ud83db')),
  works('empty content', file('write/empty', '')),
  works('no content', { file_path: 'write/none' }),
  works('null content', file('write/null', null)),
  works('two megabytes', file('write/large', '0123456789'.repeat(200_000))),
  works('a name of shell syntax', file("write/-$(x) `y` 'z' *")),
  works('a name at the limit', file(`write/${'n'.repeat(255)}`)),
  works('replaces a file', file('write/script')),
  works('replaces a read-only file', file('write/locked')),
  works('replaces a hard link', file('write/linked')),
  works('through a relative link', file('write/relative')),
  works('through a dangling link', file('write/dangling')),
  works('beneath a dangling link', file('write/nowhere/file')),
  fails('no path', { content: 'text' }),
  fails('content that is an object', file('write/object', { a: 1 })),
  fails('a directory', file('write/dir')),
  fails('the work directory', file('.')),
  fails('a FIFO', file('write/fifo')),
  fails('beneath a file', file('write/new/a/b')),
  fails('no permission', file('write/closed/file')),
  fails('no permission for a directory', file('write/closed/dir/file')),
  fails('a tab in the name', file('write/a\tb')),
  fails('a long name', file(`write/${'n'.repeat(256)}`)),
  shell(
    'what was written',
    `cd write; find . -type f -exec cksum {} + | LC_ALL=C sort -k 3
    stat -c '%a %F' script locked relative dangling`,
  ),
  shell('modes of new files', 'stat -c %a write/new write/a'),
  fails('through an absolute link', file('write/absolute')),
  fails('outside the work directory', file('/tmp/outside')),
  fails("a name like the official worker's drafts", file('write/.secure-fs-tmp-0123456789abcdef')),
];
