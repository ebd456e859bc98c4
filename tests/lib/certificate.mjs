import { execFileSync } from 'node:child_process';
import fs from 'node:fs';

/** A self-signed certificate for `name`, such as "DNS:localhost". Gives the paths {cert, key}. */
export function makeCertificate(stem, name) {
  const [cert, key] = [`${stem}.pem`, `${stem}.key`];
  const words = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test';
  const rest = ['-addext', `subjectAltName=${name}`, '-out', cert, '-keyout', key];
  execFileSync('openssl', [...words.split(' '), ...rest], { stdio: 'pipe' });
  fs.chmodSync(cert, 0o644);
  return { cert, key };
}
