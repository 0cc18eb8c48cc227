// @ts-check
// Sends fetch through the sandbox's proxy in versions of Node that ignore
// NODE_USE_ENV_PROXY. Nothing is loaded until the first call.
'use strict';

/** @typedef {import('node:net').Socket} Socket */
/** @typedef {{hostname: string, port: string, protocol: string, servername?: string}} Origin */

const dispatcherKey = Symbol.for('undici.globalDispatcher.1');
const proxy = process.env.https_proxy;
const direct = (process.env.no_proxy || '').split(',');
const plainFetch = globalThis.fetch;

/** @type {(host: string, port: number) => Promise<Socket>} */
const tunnel = (host, port) => new Promise((resolve, reject) => {
  const path = `${host.includes(':') ? `[${host}]` : host}:${port}`;
  require('node:http').request(String(proxy), { method: 'CONNECT', path, agent: false })
    .on('error', reject)
    .on('connect', (response, socket, early) => {
      if (response.statusCode !== 200) {
        socket.destroy();
        reject(new Error(`the sandbox's proxy answered ${response.statusCode} for ${path}`));
        return;
      }
      socket.unshift(early);
      resolve(socket);
    })
    .end();
});

/** @type {(origin: Origin) => Promise<Socket>} */
async function open(origin) {
  const net = require('node:net');
  const secure = origin.protocol === 'https:';
  const host = origin.hostname.replace(/^\[|\]$/g, '');
  const port = Number(origin.port) || (secure ? 443 : 80);
  const socket = direct.includes(host) ? net.connect(port, host) : await tunnel(host, port);
  const { once } = require('node:events');
  if (socket.connecting) await once(socket, 'connect');
  if (!secure) return socket;
  const servername = origin.servername || (net.isIP(host) ? undefined : host);
  const encrypted = require('node:tls').connect({ socket, host, servername, ALPNProtocols: ['http/1.1'] });
  await once(encrypted, 'secureConnect');
  return encrypted;
}

/** @type {(origin: Origin, done: (error: Error | null, socket: Socket | null) => void) => void} */
const connect = (origin, done) => {
  open(origin).then((socket) => done(null, socket), (error) => done(error, null));
};

/** @type {() => void} */
function install() {
  // Node exports no Agent, but makes one when its fetch classes are first used.
  new Headers();
  const Agent = Reflect.get(globalThis, dispatcherKey)?.constructor;
  if (Agent?.name === 'Agent') Reflect.set(globalThis, dispatcherKey, new Agent({ connect }));
}

if (proxy && plainFetch) {
  let installed = false;
  /** @type {typeof fetch} */
  globalThis.fetch = function fetch(input, init = undefined) {
    if (!installed) install();
    installed = true;
    return plainFetch(input, init);
  };
}
