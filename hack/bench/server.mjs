// @ts-check
// The least that an unconfined MCP server can do: no SDK, no checks, no log.
import { execFile } from "node:child_process";
import { createInterface } from "node:readline";

/** @typedef {{ protocolVersion?: string, arguments: { command: string, args: string[] } }} Params */

/**
 * @param {number} id
 * @param {object} result
 */
function reply(id, result) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", id, result }) + "\n");
}

createInterface({ input: process.stdin }).on("line", (/** @type {string} */ line) => {
  /** @type {{ id: number, method: string, params: Params }} */
  const { id, method, params } = JSON.parse(line);
  if (method === "initialize") {
    reply(id, { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "peer", version: "1" } });
  } else if (method === "tools/call") {
    execFile("/bin/" + params.arguments.command, params.arguments.args, (error, stdout, stderr) => {
      const structuredContent = { stdout, stderr, exitCode: error ? 1 : 0 };
      reply(id, { content: [{ type: "text", text: JSON.stringify(structuredContent) }], structuredContent });
    });
  }
});
