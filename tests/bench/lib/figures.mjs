// From samples to the figures that are reported.

const sorted = (samples) => [...samples].sort((a, b) => a - b);

export function summarize(samples) {
  const at = (share) => sorted(samples)[Math.ceil(samples.length * share) - 1];
  return { median: at(0.5), p95: at(0.95), worst: at(1) };
}

/** Without this share of the samples at each end. */
export function trimmed(samples, share) {
  const cut = Math.floor(samples.length * share);
  return sorted(samples).slice(cut, samples.length - cut);
}

/** Three significant digits, but every digit of a whole number. */
export function format(number) {
  if (Number.isInteger(number) || number >= 99.95) return Math.round(number).toLocaleString('en-US');
  return number.toPrecision(3);
}

export const SPREAD_HEAD = ['Median', 'p95', 'Worst'];
export const spreadCells = (samples) => Object.values(summarize(samples)).map(format);

/**
 * sandboxd's milliseconds beside a peer's, `by` their median or p95. `atMost` is a target for the
 * ratio of the times, and `speedAtLeast` for its inverse.
 */
export function compare(measure, ours, peer, theirs, { atMost, speedAtLeast, by = 'median' } = {}) {
  const timeRatio = summarize(ours)[by] / summarize(theirs)[by];
  const common = { measure, peer, ours: spreadCells(ours), theirs: spreadCells(theirs) };
  if (speedAtLeast) {
    const ratio = 1 / timeRatio;
    return { ...common, ratio, target: `speed ≥ ${speedAtLeast}`, met: ratio >= speedAtLeast };
  }
  const target = atMost && `${by === 'median' ? '' : `${by} `}≤ ${atMost}`;
  return { ...common, ratio: timeRatio, target, met: timeRatio <= atMost };
}

/** A figure that has no peer. */
export function amount(measure, value, { atMost } = {}) {
  const target = atMost === undefined ? undefined : `${atMost > 0 ? '≤ ' : ''}${atMost}`;
  return { measure, value, target, met: value <= atMost };
}
