// The bar chart of start times.
import { format } from './figures.mjs';

const [WIDTH, MARGIN, TITLE_HEIGHT, ROW_HEIGHT, BAR_HEIGHT] = [720, 16, 48, 26, 16];
const [BARS_LEFT, LONGEST_BAR, GAP] = [250, 385, 8];
const COLOURS = { page: '#ffffff', text: '#1f2328', ours: '#0969da', peer: '#8c959f' };

function drawBar({ label, ms, isOurs }, index, scale) {
  const [top, length] = [TITLE_HEIGHT + index * ROW_HEIGHT, Math.max(1, Math.round(ms * scale))];
  const baseline = top + BAR_HEIGHT - 3;
  return `<g font-weight="${isOurs ? 'bold' : 'normal'}">
  <text x="${BARS_LEFT - GAP}" y="${baseline}" text-anchor="end">${label}</text>
  <rect x="${BARS_LEFT}" y="${top}" width="${length}" height="${BAR_HEIGHT}" fill="${isOurs ? COLOURS.ours : COLOURS.peer}"/>
  <text x="${BARS_LEFT + length + GAP}" y="${baseline}">${format(ms)} ms</text>
</g>`;
}

/** A bar is {label, ms, isOurs}. The chart has its own background, so it reads on a dark page too. */
export function drawChart(bars) {
  const height = TITLE_HEIGHT + bars.length * ROW_HEIGHT + GAP;
  const scale = LONGEST_BAR / Math.max(...bars.map(({ ms }) => ms));
  const fastestFirst = [...bars].sort((a, b) => a.ms - b.ms);
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13" fill="${COLOURS.text}">
<rect width="${WIDTH}" height="${height}" rx="6" fill="${COLOURS.page}"/>
<text x="${MARGIN}" y="28" font-size="15" font-weight="bold">Start a sandbox and run true: median time</text>
${fastestFirst.map((bar, index) => drawBar(bar, index, scale)).join('\n')}
</svg>
`;
}
