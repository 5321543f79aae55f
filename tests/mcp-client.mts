// The official SDK's client runs a round of two legs: `quick`, which ends, and one that never does.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import type { ProgressCallback } from "@modelcontextprotocol/sdk/shared/protocol.js";

type Data = Record<string, unknown>;

const [command, manifest] = process.argv.slice(2);
const client = new Client({ name: "test", version: "0" });
const env = process.env as Record<string, string>;
await client.connect(new StdioClientTransport({ command, args: ["mcp"], env }));
await client.listTools();

async function call(name: string, args: Data, onprogress?: ProgressCallback): Promise<Data> {
  const result = await client.callTool({ name, arguments: args }, undefined, { onprogress });
  if (result.isError) throw new Error(JSON.stringify(result));
  return (result.structuredContent as { data: Data }).data;
}

const { run_id } = await call("manifest_submit", { manifest });
let kill: Promise<Data> | undefined;
const { status } = await call("job_wait", { run_id }, ({ message }): void => {
  if (message === "1 running, 1 succeeded") kill ??= call("job_kill", { run_id });
});
await kill;
const { artifacts } = await call("job_output", { run_id });
const { content } = await call("job_artifact", { run_id, path: (artifacts as string[])[0] });
process.stdout.write(`${status}: ${content}`);
await client.close();
