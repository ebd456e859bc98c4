// A port on this machine's loopback that leads into a sandbox.
import { once } from 'node:events';
import net from 'node:net';
import type { Duplex } from 'node:stream';

export interface Forward {
  /** On 127.0.0.1. */
  readonly port: number;
  /** Also cuts its connections. */
  close(): void;
}

/** @internal */
export async function forward(connect: () => Promise<Duplex>, port: number): Promise<Forward> {
  const clients = new Set<net.Socket>();
  const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    clients.add(client);
    client.on('error', () => {}).on('close', () => clients.delete(client));
    connect().then(
      (tunnel) => {
        tunnel.allowHalfOpen = true;
        tunnel.on('error', () => client.resetAndDestroy());
        client.on('close', (broke) => (broke || !client.readableEnded) && tunnel.destroy());
        if (client.destroyed) tunnel.destroy();
        client.pipe(tunnel).pipe(client);
      },
      () => client.resetAndDestroy(),
    );
  });
  await once(server.listen(port, '127.0.0.1').unref(), 'listening');
  return {
    port: (server.address() as net.AddressInfo).port,
    close: () => {
      server.close();
      for (const client of clients) client.destroy();
    },
  };
}
