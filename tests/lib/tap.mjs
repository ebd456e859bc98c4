// Reads the Test Anything Protocol, as cmocka and node:test write it, several documents in a row.
const POINT = /^( *)(not )?ok\b(?: \d+)?(?: -)? ?(.*)$/;
const DIRECTIVE = /(?:^|\s)#\s*(skip|todo)/i;

/** Takes the indented YAML block that starts at `lines[start]`, if there is one. */
function yamlBlock(lines, start, indent) {
  if (lines[start] !== `${indent}  ---`) return [];
  const end = lines.indexOf(`${indent}  ...`, start);
  return lines.slice(start, end < 0 ? lines.length : end + 1);
}

/** A parent counts only when it fails for a reason of its own. */
function flatten(point, prefix = '') {
  const name = prefix + point.name;
  const results = point.children.flatMap((child) => flatten(child, `${name} > `));
  const isParent = point.children.length > 0 || point.details.includes("type: 'suite'");
  const counts = isParent ? !point.passed && results.every(({ passed }) => passed) : true;
  return counts ? [...results, { name, passed: point.passed, details: point.details }] : results;
}

/** Gives {results: [{name, passed, details}], problem}. A skipped test has not passed. */
export function parseTap(text) {
  const lines = text.split(/\r*\n/);
  const points = [];
  let planned = null;
  let problem;

  for (let index = 0; index < lines.length; index++) {
    const line = lines[index];
    const match = POINT.exec(line);
    if (match) {
      const [, indent, not, name] = match;
      const block = yamlBlock(lines, index + 1, indent);
      index += block.length;
      const details = block.slice(1, -1).map((entry) => entry.slice(indent.length + 2));
      // Subtests come first, indented further than their parent.
      const children = points.splice(points.findLastIndex((p) => p.depth <= indent.length) + 1);
      const passed = !not && !DIRECTIVE.test(name);
      points.push({ depth: indent.length, name, passed, details, children });
    } else if (/^1\.\.\d+/.test(line)) {
      planned += parseInt(line.slice(3), 10);
    } else if (line.startsWith('Bail out!')) {
      problem = line;
    } else if (points.at(-1)?.passed === false && !/^ *# (Subtest:|\w+ [\d.]+$)|^$/.test(line)) {
      points.at(-1).details.push(line);
    }
  }

  const results = points.flatMap((point) => flatten(point));
  const ran = points.filter((point) => point.depth === 0).length;
  if (results.length === 0) problem ??= 'ran no tests';
  if (planned === null) problem ??= 'ended without a plan';
  if (planned !== ran) problem ??= `planned ${planned} tests and ran ${ran}`;
  return { results, problem };
}
