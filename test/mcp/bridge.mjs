// Lets the Go tests drive the official SDK's client: JSON-RPC on stdio, with one
// method for each thing that a client can do.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { CallToolResultSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const connections = [];

// A user's browser, which the provider sends straight back with a code.
function browser(client, seen) {
  const kept = {};
  return {
    redirectUrl: "http://127.0.0.1/callback",
    clientMetadata: { redirect_uris: ["http://127.0.0.1/callback"], scope: "openid" },
    clientInformation: () => ({ ...client, token_endpoint_auth_method: "client_secret_post" }),
    state: () => "state",
    tokens: () => kept.tokens,
    saveTokens: (tokens) => (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => (kept.verifier = verifier),
    code: () => kept.code,
    async redirectToAuthorization(url) {
      seen.logins++;
      const response = await fetch(url, { redirect: "manual" });
      kept.code = new URL(response.headers.get("location")).searchParams.get("code");
    },
  };
}

// logIn starts from nothing but the server's URL.
async function logIn(url, authProvider) {
  const transport = new StreamableHTTPClientTransport(url, { authProvider });
  await new Client({ name: "test", version: "1" }).connect(transport).catch((error) => {
    if (!(error instanceof UnauthorizedError)) throw error;
  });
  await transport.finishAuth(authProvider.code());
  return { authProvider };
}

const methods = {
  // answers are the user's, in turn; without them the client cannot ask.
  async connect({ command, args, env, cwd, url, token, login, answers }) {
    const seen = { questions: [], progress: 0, logins: 0, stderr: "", errors: [] };
    const client = new Client({ name: "test", version: "1" }, { capabilities: answers ? { elicitation: {} } : {} });
    const transport = url
      ? new StreamableHTTPClientTransport(
          new URL(url),
          login ? await logIn(new URL(url), browser(login, seen)) : { requestInit: { headers: { Authorization: `Bearer ${token}` } } },
        )
      : new StdioClientTransport({ command, args, env, cwd, stderr: "pipe" });
    transport.stderr?.on("data", (chunk) => (seen.stderr += chunk));
    client.onerror = (error) => seen.errors.push(String(error));
    if (answers) {
      client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
        seen.questions.push(params.message);
        const action = answers.shift();
        return action === "accept" ? { action, content: {} } : { action };
      });
    }
    await client.connect(transport).catch((error) => {
      throw new Error(`${error.message} ${seen.stderr}`);
    });
    return connections.push({ client, transport, seen, calls: new Set() }) - 1;
  },

  async call({ connection, name, args }) {
    const { client, seen, calls } = connections[connection];
    const controller = new AbortController();
    calls.add(controller);
    try {
      return await client.callTool({ name, arguments: args }, undefined, {
        signal: controller.signal,
        timeout: 100_000,
        onprogress: () => seen.progress++,
      });
    } finally {
      calls.delete(controller);
    }
  },

  // task calls a tool as a task, and returns each step of its life.
  async task({ connection, name, args }) {
    const steps = [];
    for await (const step of connections[connection].client.experimental.tasks.callToolStream({ name, arguments: args }, CallToolResultSchema)) {
      steps.push(step);
    }
    return steps;
  },

  tasks: ({ connection }) => connections[connection].client.experimental.tasks.listTasks(),
  cancelTask: ({ connection, id }) => connections[connection].client.experimental.tasks.cancelTask(id),
  instructions: ({ connection }) => connections[connection].client.getInstructions(),
  cancel: ({ connection }) => connections[connection].calls.forEach((call) => call.abort()),
  list: ({ connection }) => connections[connection].client.listTools(),
  seen: ({ connection }) => connections[connection].seen,

  async close({ connection }) {
    const { client, transport } = connections[connection];
    await transport.terminateSession?.().catch(() => {});
    await client.close();
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  Promise.resolve()
    .then(() => methods[method](params))
    .then(
      (result) => ({ id, result: result ?? null }),
      (error) => ({ id, error: { code: Number(error.code) || 0, message: error.message } }),
    )
    .then((reply) => process.stdout.write(JSON.stringify(reply) + "\n"));
}
process.exit();
