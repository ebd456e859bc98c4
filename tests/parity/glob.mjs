import { casesOf, shell } from './case.mjs';

const { works, fails } = casesOf('glob');
const find = (pattern, path = 'glob') => ({ pattern, path });

export default [
  shell(
    'make files to find',
    String.raw`mkdir glob; cd glob; mkdir -p src/lib src/.cache .git node_modules/m dir.c ../tied/a
    time=1000
    for name in b.c a.c c.h A.C ab.txt é.c 日本.txt .hidden.c '[id].js' '{x}' - src/main.{c,h} \
        src/lib/util.c src/.cache/x.c .git/config node_modules/m/index.js $'line\nfeed.c' $'\xff.c'
    do touch -d @$((time += 1)) "./$name"; done
    ln -s a.c link.c; ln -s src linked; mkfifo fifo.c; mkdir -m 0 closed; cd ..
    touch -d @1000 tied/{a.c,a-b,a/z,B,b}; touch -d @1000.5 tied/later
    mkdir many; for n in $(seq 201); do touch -d @$n many/$n; done
    path=deep; for n in $(seq 42); do mkdir -p $path; touch -d @$n $path/f; path=$path/d; done`,
  ),
  works('a star', find('*.c')),
  works('no path', { pattern: 'glob/*.h' }),
  works('an empty path', find('glob/*.h', '')),
  works('an absolute path', find('*.c', '/workspace/glob/src/')),
  works('every depth', find('**/*.c')),
  works('everything', find('**')),
  works('everything beneath a directory', find('src/**')),
  works('two stars in the middle', find('s*/**/**/util.c')),
  works('two stars within a name', find('**.c')),
  works('one level down', find('*/*')),
  works('a question mark is a character', find('?.c')),
  works('two wide characters', find('??.txt')),
  works('case matters', find('*.C')),
  works('a literal name', find('src/main.c')),
  works('a set', find('[ac].*')),
  works('a range', find('[a-bà-ÿ].c')),
  works('a set negated with !', find('[!a].c')),
  works('a set negated with ^', find('[^a-b].?')),
  works('a dash in a set', find('[x-]')),
  works('a bracket in a set', find('[[]id].js')),
  works('an open bracket', find('[id*')),
  works('braces', find('*.{c,h}')),
  works('nested braces', find('{a.c,src/{main.h,lib/*}}')),
  works('an empty alternative', find('a{,b}.*')),
  works('alternatives that overlap', find('{*.c,a.*,./a.c}')),
  works('braces without a comma', find('{x}')),
  works('dot names on request', find('.*')),
  works('a dot directory on request', find('**/.cache/*')),
  works('.git on request', find('.git/*')),
  works('node_modules is skipped', find('**/index.js')),
  works('node_modules on request', find('node_modules/**')),
  works('a link among the leading directories', find('linked/*.c')),
  works('a path that is a link', find('*.c', 'glob/linked')),
  works('backslashes separate', find('src\\lib\\*')),
  works('dots and doubled slashes', find('./src//./*.h')),
  works('a slash at the end', find('*/')),
  works('a dot at the end', find('*.h/.')),
  works('a NUL', find('a.c\0')),
  works('nothing found', find('*.rs')),
  works('a missing leading directory', find('missing/*')),
  works('a path that is a file', find('*', 'glob/a.c')),
  works('files of one age', find('**', 'tied')),
  works('the deepest files', find('**/f', 'deep')),
  works('many stars', find(`${'*a'.repeat(200)}b`)),
  works('a full list', find('{?,??,1??,200}', 'many')),
  works('a list that is cut', find('*', 'many')),
  fails('no pattern', { path: 'glob' }),
  fails('an absolute pattern', find('/etc/*')),
  fails('a parent', find('../*')),
  fails('a parent in braces', find('{src,..}/*')),
  fails('an extended pattern', find('@(a|b).c')),
  fails('a sequence', find('{1..3}')),
  fails('a class', find('[[:alpha:]].c')),
  fails('a reversed range', find('[z-a].c')),
  fails('a long pattern', find('?'.repeat(1001))),
  fails('too many alternatives', find('{a,b}'.repeat(10))),
  fails('a missing path', find('*', 'missing')),
  fails('a path beneath a file', find('*', 'glob/a.c/x')),
  fails('no permission', find('*', 'glob/closed')),
  fails('outside the work directory', find('ostyp?', '/proc/sys/kernel')),
  shell('open the closed directory', 'chmod 700 glob/closed'),
];
