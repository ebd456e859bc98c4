// Skills, their versions, and the two endpoints that serve them.
import { zip } from './skills-zip.mjs';
import { check, newId, now } from './wire.mjs';

const VERSION = '/v1/skills/(?<skill>[^/]+)/versions/(?<version>[^/]+)';

export class Skill {
  id = newId('skill');
  /** Oldest first: {id, name, archive}. */
  versions = [];

  /** Publishes the first version. `refusesToken` is the status that a sessions token gets. */
  constructor(api, name, contents, { refusesToken } = {}) {
    this.name = name;
    this.refusesToken = refusesToken;
    this.publish(contents);
    api.skills.push(this);
  }

  /** `contents` is the archive's bytes, or what `zip` takes. */
  publish(contents) {
    const archive = Buffer.isBuffer(contents) ? contents : zip(contents);
    this.versions.push({ id: newId('skver'), name: this.name, archive });
    return this.versions.at(-1);
  }

  /** An entry for an agent's `skills`. */
  at(version = 'latest') {
    return { type: 'custom', skill_id: this.id, version };
  }

  /** For a fault's `when`, or to filter the request log. */
  isMeant = (request) => request.path.startsWith(`/v1/skills/${this.id}/`);
}

function findVersion({ api, request, route }, { mayBeLatest }) {
  const ids = route.pattern.exec(`${request.method} ${request.path}`).groups;
  const skill = api.skills.find(({ id }) => id === ids.skill);
  check(skill, 'no such skill', 404);
  const isRefused = skill.refusesToken && request.credential === 'token';
  check(!isRefused, 'this endpoint needs the environment key', skill.refusesToken);
  const version =
    mayBeLatest && ids.version === 'latest'
      ? skill.versions.at(-1)
      : skill.versions.find(({ id }) => id === ids.version);
  check(version, 'no such version', 404);
  return { ...version, skill };
}

function describe(context) {
  const { id, name, skill } = findVersion(context, { mayBeLatest: true });
  return { type: 'skill_version', id, skill_id: skill.id, name, description: '', created_at: now() };
}

export const SKILL_ROUTES = [
  { kind: 'skill', line: `GET ${VERSION}`, handle: describe },
  {
    kind: 'skill-content',
    line: `GET ${VERSION}/content`,
    handle: (context) => findVersion(context, { mayBeLatest: false }).archive,
  },
].map((route) => ({ ...route, isForSkills: true }));
