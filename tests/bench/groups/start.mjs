// Starting a sandbox and running `true`, in four ways, beside every peer.
import { SPREAD_HEAD, compare, spreadCells, summarize } from '../lib/figures.mjs';
import { preparePeers } from '../lib/peers.mjs';
import { COLD, Subject } from '../lib/subject.mjs';

const ROUNDS = 22;

export default async function measure(scope) {
  const peers = await preparePeers(scope);
  const [served, alone] = [await new Subject(scope).serve(), new Subject(scope)];
  const ways = [
    { name: 'API, cold', time: () => served.timeCreate(COLD), peer: 'crun', atMost: 0.75 },
    { name: 'API, warm', time: () => served.timeCreate({}), peer: 'crun', atMost: 0.15 },
    { name: 'run, warm', time: () => served.timeRun(), peer: 'bubblewrap', atMost: 1 },
    { name: 'run, no daemon', time: () => alone.timeRun(), peer: 'runc', atMost: 0.4 },
  ];
  const ours = Object.fromEntries(ways.map(({ name, time }) => [`sandboxd ${name}`, time]));
  const settle = () => Promise.all([served.settle(), alone.settle(), peers.settle()]);
  const times = await scope.interleave({ ...ours, ...peers.timers }, { rounds: ROUNDS, warmUps: 2, settle });

  const all = Object.entries(times);
  return {
    comparisons: ways.map(({ name, peer, atMost }) =>
      compare(`Start: ${name}`, times[`sandboxd ${name}`], peer, times[peer], { atMost }),
    ),
    tables: [
      {
        title: 'Start times, in ms',
        head: ['Sandbox', ...SPREAD_HEAD],
        rows: all.map(([label, samples]) => [label, ...spreadCells(samples)]),
      },
    ],
    bars: all.map(([label, samples]) => ({ label, ms: summarize(samples).median, isOurs: label in ours })),
  };
}
