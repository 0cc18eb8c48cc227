// Lets the Go tests drive the official SDK's client: JSON-RPC on stdio, with one
// method for each thing that a client can do.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const connections = [];

const methods = {
  // answers are the user's, in turn; without them the client cannot ask.
  async connect({ command, args, env, cwd, url, token, answers }) {
    const client = new Client({ name: "test", version: "1" }, { capabilities: answers ? { elicitation: {} } : {} });
    const transport = url
      ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } })
      : new StdioClientTransport({ command, args, env, cwd, stderr: "pipe" });
    const seen = { questions: [], progress: 0, stderr: "", errors: [] };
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
