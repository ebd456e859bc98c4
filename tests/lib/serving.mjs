// A daemon that serves a stand-in, and what its listings say about a session.
import { StandIn } from '../stand-in/index.mjs';
import { Installation } from './installation.mjs';
import { scaled, until } from './wait.mjs';

/** A duration for a flag or a policy, stretched like the tests' own waits. */
export const seconds = (count) => `${Math.ceil(scaled(count * 1000) / 1000)}s`;

/** Flags for `serve` with which a session is released soon after its turn ends. */
export const RELEASE_SOON = ['--max-idle', seconds(1)];

/** Gives {api, installation, daemon} for the test `t`. Takes the options of `serve` too. */
export async function startServing(t, { standIn, settings, ...options } = {}) {
  const api = await StandIn.start(standIn);
  const installation = Installation.for(t);
  if (settings) installation.writeSettings(settings);
  const daemon = await installation.serve({ api, args: RELEASE_SOON, ...options });
  return { api, installation, daemon };
}

/** The session's entry in `sandboxd ls`, if it has one. */
export async function sandboxOf(installation, session) {
  return (await installation.json('ls')).find((sandbox) => sandbox.name === session.id);
}

/** Waits until the session's sandbox has `state`. For a deleted one that is undefined. */
export async function untilSandbox(installation, session, state) {
  const hasState = async () => (await sandboxOf(installation, session))?.state === state;
  await until(hasState, { what: `the sandbox of ${session.id} to be ${state ?? 'deleted'}` });
}
