// Usage: node client.mjs CONFIG SERVER CALLS
// Starts a server as a client's configuration says, makes the calls, and prints
// their results as JSON.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [config, name, calls] = process.argv.slice(2);
const client = new Client({ name: "wrap-test", version: "1" });
await client.connect(new StdioClientTransport(JSON.parse(readFileSync(config, "utf8")).mcpServers[name]));
const results = [];
for (const call of JSON.parse(calls)) {
  const result = await client.callTool(call);
  results.push({ failed: result.isError ?? false, text: result.content[0].text });
}
await client.close();
console.log(JSON.stringify(results));
