// A daemon that takes its environments from sandboxd.json, and reloads it.
import { StandIn } from '../stand-in/index.mjs';
import { Installation } from './installation.mjs';
import { RELEASE_SOON } from './serving.mjs';

const isOutcome = ({ msg }) => msg === 'settings reloaded' || msg === 'settings refused';

export class Configured {
  static async for(t) {
    return Object.assign(new Configured(), {
      api: await StandIn.start(),
      installation: Installation.for(t),
    });
  }

  /** Writes an environment's key, and gives its entry for `environments`. */
  entry(environment = this.api.environment, { secret, ...more } = {}) {
    const write = (name, text) => this.installation.writeFile(`${environment.id}.${name}`, text);
    return {
      id: environment.id,
      key_file: write('key', `${environment.key}\n`),
      webhook_secret_file: secret && write('secret', `${secret}\n`),
      ...more,
    };
  }

  /** `settings` is text, or an object whose `environments` are the stand-in's first by default. */
  #write(settings) {
    const isText = typeof settings === 'string';
    this.installation.writeSettings(
      isText ? settings : { ...settings, environments: settings.environments ?? [this.entry()] },
    );
  }

  async start(settings = {}) {
    this.#write(settings);
    const env = { ANTHROPIC_BASE_URL: this.api.url };
    this.daemon = await this.installation.serve({ args: RELEASE_SOON, env });
    return this.daemon;
  }

  /** Gives the log line that says how it went. */
  reload(settings = {}) {
    const outcomes = () => this.daemon.logs.filter(isOutcome);
    const earlier = outcomes().length;
    this.#write(settings);
    this.daemon.signal('SIGHUP');
    return this.daemon.until(() => outcomes()[earlier], { what: 'the outcome of a reload' });
  }
}
