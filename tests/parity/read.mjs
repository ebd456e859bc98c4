import { casesOf, shell } from './case.mjs';

const { works, fails } = casesOf('read');
const file = (path, range) => ({ file_path: path, view_range: range });

export default [
  shell(
    'make files to read',
    String.raw`mkdir -p read/dir; cd read
    printf 'a\nb\nc\n' > abc; printf 'a\r\nb' > crlf; : > empty; echo quoted > 'a "b\c'
    printf '\xef\xbb\xbfnaïve 日本 🙂\0\033[1m\n' > odd; printf 'ok\n\xff\n' > latin
    seq 100000 > long; { echo ok; printf '\xff\n'; cat long; } > long-latin
    head -c 110000 /dev/zero | tr '\0' x > full; { cat full; echo; cat full; echo y; } > wide
    ln -s abc relative; ln -s "$PWD/abc" absolute; ln -s missing dangling; ln -s loop loop
    ln -s abc 1; for n in $(seq 2 9); do ln -s $((n - 1)) $n; done
    mkfifo fifo; echo secret > closed; chmod 0 closed
    printf '\x89PNG\r\n\x1a\n\0\1' > i.png; printf '\xff\xd8\xff\xe0' > i.JPG; echo GIF89a > i.gif
    printf 'RIFF\0\0\0\0WEBPVP8' > i.webp; printf '%%PDF-1.4\n' > d.pdf; echo words > text.png
    cp i.png png.jpeg; cp i.png png.bin; cp i.png .png; ln -s i.png picture
    cp i.png most.png; truncate -s 3932160 most.png; cp i.png over.png; truncate -s 3932161 over.png
    cp d.pdf most.pdf; truncate -s 20M most.pdf; cp d.pdf over.pdf; truncate -s 20971521 over.pdf`,
  ),
  works('a file', file('read/abc')),
  works('an absolute path', file('/workspace/read/abc')),
  works('dots collapse as text', file('./read//nowhere/../abc/')),
  works('an empty file', file('read/empty')),
  works('CRLF', file('read/crlf')),
  works('a byte order mark, NUL and an escape', file('read/odd')),
  works('a name with quotes', file('read/a "b\\c')),
  works('a relative link', file('read/relative')),
  works('a file at the limit', file('read/full')),
  works('a range', file('read/abc', [2, 3])),
  works('a range to the end', file('read/abc', [2, -1])),
  works('a range past the end', file('read/abc', [2, 99])),
  works('a range from below 1', file('read/abc', [-5, 1])),
  works('a reversed range', file('read/abc', [3, 1])),
  works('a range after the end', file('read/abc', [50, 60])),
  works('a range keeps CR', file('read/crlf', [1, 1])),
  works('an empty range', file('read/abc', [])),
  works('a null range', file('read/abc', null)),
  works('a range of quoted numbers', file('read/abc', ['2', '3'])),
  works('a range of fractions', file('read/abc', [1.5, 2.5])),
  works('a range in a long file', file('read/long', [49999, 50002])),
  works('the end of a long file', file('read/long', [99999, 0])),
  works('a reversed range in a long file', file('read/long', [9, 2])),
  works('a line at the limit', file('read/wide', [1, 1])),
  works('a valid range in a long invalid file', file('read/long-latin', [1, 1])),
  works('PNG', file('read/i.png')),
  works('JPEG in capitals', file('read/i.JPG')),
  works('GIF', file('read/i.gif')),
  works('WebP', file('read/i.webp')),
  works('PDF', file('read/d.pdf')),
  works('the bytes decide the type', file('read/png.jpeg')),
  works('text named like an image', file('read/text.png')),
  works('a link to an image', file('read/picture')),
  works('the largest image', file('read/most.png')),
  works('the largest PDF', file('read/most.pdf')),
  fails('no path', {}),
  fails('an empty path', file('')),
  fails('a path that is a number', file(7)),
  fails('a missing file', file('read/missing')),
  fails('a missing file by its absolute path', file('/workspace/read/"missing\\')),
  fails('a tilde', file('~/missing')),
  fails('a directory', file('read/dir')),
  fails('the work directory', file('.')),
  fails('a FIFO', file('read/fifo')),
  fails('beneath a file', file('read/abc/x')),
  fails('no permission', file('read/closed')),
  fails('a dangling link', file('read/dangling')),
  fails('a link to itself', file('read/loop')),
  fails('nine links in a row', file('read/9')),
  fails('an absolute link', file('read/absolute')),
  fails('outside the work directory', file('/proc/sys/kernel/ostype')),
  fails('a line feed in the path', file('read/a\nb')),
  fails('a NUL in the path', file('read/abc\0x')),
  fails('a text direction mark in the path', file('read/\u202eabc')),
  fails('a long name', file('n'.repeat(256))),
  fails('a long path', file('n'.repeat(4097))),
  fails('a deep path', file('d/'.repeat(129))),
  fails('invalid UTF-8', file('read/latin')),
  fails('a valid range in a short invalid file', file('read/latin', [1, 1])),
  fails('an invalid range in a long file', file('read/long-latin', [1, 2])),
  fails('a long file', file('read/long')),
  fails('a range over the limit', file('read/long', [0, -1])),
  fails('a line over the limit', file('read/wide', [2, 2])),
  fails('a range of one number', file('read/abc', [1])),
  fails('a range of three numbers', file('read/abc', [1, 2, 3])),
  fails('a range that is text', file('read/abc', '[1, 2]')),
  fails('a range in an image', file('read/i.png', [1, 2])),
  fails('an image with another extension', file('read/png.bin')),
  fails('an image with only an extension', file('read/.png')),
  fails('an image over the limit', file('read/over.png')),
  fails('a PDF over the limit', file('read/over.pdf')),
];
