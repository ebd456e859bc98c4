// What end-to-end tests import.
export { StandIn } from '../stand-in/index.mjs';
export { Api, startApi } from './api.mjs';
export { Child } from './child.mjs';
export { sh, shOk } from './commands.mjs';
export * as host from './host.mjs';
export { Installation, build, command, repository } from './installation.mjs';
export { startOfficialWorker } from './official-worker.mjs';
export { scaled, sleep, slowness, until, within } from './wait.mjs';
