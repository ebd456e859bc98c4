import { casesOf, shell } from './case.mjs';

const { works, fails } = casesOf('grep');
const search = (pattern, path = 'grep') => ({ pattern, path });
const anyOrder = { anyOrder: true };
// ripgrep 14 puts its name before a message, and wraps the pattern that it quotes.
const ripgrepName = { varies: /^rg: /gm };
const quotedPattern = { varies: /^(rg: )?regex parse error:\n.*\n.*$/m };

export default [
  shell(
    'make files to search',
    String.raw`mkdir -p grep/src grep/.hidden grep/.git; cd grep
    printf 'alpha 1\nBeta 22\n--flag\n=sum\nnaïve 日本\n$(x) "q"\n\nlast' > one
    echo 'alpha two' > src/two; echo alpha > .hidden/three; printf 'alpha\0' > binary
    printf 'odd \033[31mred\033[0m\a\r\nodd \xff\n' > odd; ln -s src linked; mkfifo fifo
    echo ignored > .gitignore; echo 'needle in hay' > ignored; echo 'needle in sight' > seen
    seq 100000 > ../numbers`,
  ),
  works('a directory', search('alpha'), anyOrder),
  works('one file', search('alpha', 'grep/one')),
  works('an absolute path', search('alpha', '/workspace/grep/src')),
  works('a path that is a link', search('alpha', 'grep/linked')),
  works('a hidden directory on request', search('alpha', 'grep/.hidden')),
  works('an ignored file', search('needle')),
  works('classes and repeats', search(String.raw`^\w+ \d{2}$`)),
  works('alternatives', search('last|Beta')),
  works('case matters', search('beta')),
  works('a flag for case', search('(?i)beta')),
  works('wide characters', search('na.ve ..$')),
  works('an empty line', search('^$', 'grep/one')),
  works('a pattern like an option', search('--flag')),
  works('a leading equals sign', search('=sum')),
  works('shell syntax', search(String.raw`\$\(x\) "q"`)),
  works('escapes and invalid UTF-8', search('odd')),
  works('a binary file on request', search('alpha', 'grep/binary')),
  works('output that is cut', search('.', 'numbers')),
  fails('no pattern', { path: 'grep' }),
  fails('a bad pattern', search('(alpha'), quotedPattern),
  fails('a NUL in the pattern', search('a\0')),
  fails('a very long pattern', search('a'.repeat(200_000))),
  fails('a missing path', search('alpha', 'missing')),
  fails('a path beneath a file', search('alpha', 'grep/one/x')),
  fails('outside the work directory', search('^Lin', '/proc/sys/kernel/ostype')),
  shell('feed the FIFO', '(echo alpha > grep/fifo) > /dev/null 2>&1 &'),
  works('a FIFO', search('alpha', 'grep/fifo')),
  shell('close a file', 'touch grep/src/closed; chmod 0 grep/src/closed'),
  fails('only an unreadable file', search('absent', 'grep/src'), ripgrepName),
  fails('a match beside an unreadable file', search('alpha', 'grep/src'), ripgrepName),
  shell('open all files', 'rm -f grep/src/closed read/closed edit/closed'),
  works('no path', { pattern: 'alpha two' }),

  // Only the sandbox has this directory on its PATH, so the official worker keeps its ripgrep.
  shell('hide ripgrep', "mkdir bin; printf '#!/bin/sh\nexit 127' > bin/rg; chmod +x bin/rg"),
  works('without ripgrep, a directory', search('alpha'), anyOrder),
  works('without ripgrep, one file', search(String.raw`(?i)^beta \d+`, 'grep/one')),
  works('without ripgrep, nothing found', search('absent')),
  works('without ripgrep, output that is cut', search('.', 'numbers')),
  works('without ripgrep, an ignored file', search('needle'), anyOrder),
  shell('bring ripgrep back', 'rm -r bin'),
];
