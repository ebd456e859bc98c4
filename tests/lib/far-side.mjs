// Holds the servers' network namespace for network.mjs, and hands it sockets that listen there.
import net from 'node:net';

process.on('message', ({ id, host, port }) => {
  const server = net.createServer().on('error', (error) => process.send({ id, error: error.message }));
  server.listen({ host, port }, () => process.send({ id }, server, () => server.close()));
});
process.send({ ready: true });
