// node search-processes.mjs PATTERN PID...
// Prints each match in the processes' environments, command lines and memory, after the place.
// It is copied into sandboxes, so it imports only Node's modules.
import fs from 'node:fs';

const pattern = new RegExp(process.argv[2], 'g');

function report(place, read) {
  let bytes;
  try {
    bytes = read();
  } catch {
    // What cannot be read gives nothing away. The tests' decoys show that the rest is searched.
    return;
  }
  for (const [match] of bytes.toString('latin1').matchAll(pattern)) console.log(place, match);
}

function readRegion(pid, start, end) {
  const fd = fs.openSync(`/proc/${pid}/mem`, 'r');
  try {
    const bytes = Buffer.alloc(Number(end - start));
    return bytes.subarray(0, fs.readSync(fd, bytes, 0, bytes.length, start));
  } finally {
    fs.closeSync(fd);
  }
}

function writableRegions(pid) {
  try {
    const lines = fs.readFileSync(`/proc/${pid}/maps`, 'latin1').matchAll(/^(\w+)-(\w+) rw/gm);
    return [...lines].map(([, start, end]) => [BigInt(`0x${start}`), BigInt(`0x${end}`)]);
  } catch {
    return [];
  }
}

for (const pid of process.argv.slice(3)) {
  for (const file of ['environ', 'cmdline'])
    report(file, () => fs.readFileSync(`/proc/${pid}/${file}`));
  for (const [start, end] of writableRegions(pid))
    report('memory', () => readRegion(pid, start, end));
}
