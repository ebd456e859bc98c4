import { casesOf, shell } from './case.mjs';

const { works, fails } = casesOf('edit');
const change = (name, from, to, all) => ({
  file_path: `edit/${name}`,
  old_string: from,
  new_string: to,
  replace_all: all,
});

export default [
  shell(
    'make files to edit',
    String.raw`mkdir -p edit/dir; cd edit; mkfifo fifo
    printf 'one\ntwo\nthree\n' | tee words lines literal cut target > spare; chmod 750 words
    printf 'x x x' | tee many > quoted; printf aaaaa > overlap; printf aaa > three
    printf '\xef\xbb\xbfnaïve\r\n\0日本\r\n' > odd; printf 'caf\xe9' > latin; : > empty
    { printf ab; head -c 262142 /dev/zero; } > full; { cat full; echo; } > over
    ln -s target link; echo secret > closed; chmod 0 closed`,
  ),
  works('one match', change('words', 'two', '2')),
  works('across lines', change('lines', 'e\ntwo\nt', 'e\nt')),
  works('nothing is special', change('literal', 'two', '$& $1 \\0 %s .*')),
  works('deletes', change('cut', 'two\n', '')),
  works('the same text', change('words', 'one', 'one')),
  works('all of one match', change('words', 'three', '3', true)),
  works('matches do not overlap', change('overlap', 'aa', 'b', true)),
  works('an overlap is no second match', change('three', 'aa', 'b')),
  works('keeps a byte order mark, CR and NUL', change('odd', '\0日', 'é\0')),
  works('through a link', change('link', 'one', '1')),
  works('one match may pass the limit', change('full', 'ab', 'abc')),
  fails('several matches', change('many', 'x', 'y')),
  fails('several matches, all refused', change('many', 'x', 'y', false)),
  fails('all would pass the limit', change('many', 'x', 'y'.repeat(100_000), true)),
  works('all matches', change('many', 'x', 'xx', true)),
  works('a quoted true', change('quoted', 'x', 'y', 'true')),
  fails('no match', change('words', 'ONE', '1')),
  fails('an empty file', change('empty', 'a', 'b')),
  fails('no path', { old_string: 'a', new_string: 'b' }),
  fails('no old text', change('words', undefined, 'b')),
  fails('empty old text', change('words', '', 'b')),
  fails('a missing file', change('missing', 'a', 'b')),
  fails('beneath a file', change('words/x', 'a', 'b')),
  fails('a directory', change('dir', 'a', 'b')),
  fails('a FIFO', change('fifo', 'a', 'b')),
  fails('no permission', change('closed', 'secret', 'b')),
  fails('invalid UTF-8', change('latin', 'caf', 'b')),
  fails('a file over the limit', change('over', 'ab', 'b')),
  shell(
    'what was edited',
    `cd edit; find . -type f -readable -exec cksum {} + | LC_ALL=C sort -k 3
    stat -c '%a %F' words link`,
  ),
  works('no new text', change('spare', 'one')),
  works('a quoted false', change('quoted', 'y', 'z', 'false')),
  fails('outside the work directory', { ...change('', 'ext', 'wo'), file_path: '/tmp/outside' }),
];
