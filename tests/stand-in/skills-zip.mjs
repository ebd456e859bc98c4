// Makes the zip archives that skills are served as.
import { gzipSync } from 'node:zlib';

const UNIX = 3 << 8;
const VERSION = 20;
const UTF8_NAMES = 1 << 11;
const DEFLATED = 8;
const FIRST_DAY = (1 << 5) | 1;

/** Each field is [size in bytes, value]. */
function record(...fields) {
  const parts = fields.map(([size, value]) => {
    const part = Buffer.alloc(size);
    part.writeUIntLE(value, 0, size);
    return part;
  });
  return Buffer.concat(parts);
}

const short = (value) => [2, value];
const long = (value) => [4, value];

/** `files` maps each path to its contents, or to {contents, mode}. */
export function zip(files) {
  const members = [];
  const directory = [];
  let offset = 0;
  for (const [path, file] of Object.entries(files)) {
    const name = Buffer.from(path);
    const contents = Buffer.from(file.contents ?? file);
    // Between its header and its trailer, gzip has the deflated bytes; the trailer has their CRC.
    const gzip = gzipSync(contents, { level: 1 });
    const data = gzip.subarray(10, -8);
    const shared = [
      ...[VERSION, UTF8_NAMES, DEFLATED, 0, FIRST_DAY].map(short),
      ...[gzip.readUInt32LE(gzip.length - 8), data.length, contents.length].map(long),
      ...[name.length, 0].map(short),
    ];
    const attributes = long((0o100000 | (file.mode ?? 0o644)) * 2 ** 16);
    const place = [...[0, 0, 0].map(short), attributes, long(offset)];
    directory.push(record(long(0x02014b50), short(UNIX | VERSION), ...shared, ...place), name);
    members.push(Buffer.concat([record(long(0x04034b50), ...shared), name, data]));
    offset += members.at(-1).length;
  }
  const listing = Buffer.concat(directory);
  const counts = [0, 0, members.length, members.length].map(short);
  const end = record(long(0x06054b50), ...counts, long(listing.length), long(offset), short(0));
  return Buffer.concat([...members, listing, end]);
}
