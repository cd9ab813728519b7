// An MCP client for the benchmarks.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { CLI_PATH } from "../../test/support/cli.ts";

/** Starts `pi-handoff mcp` in the project of `home`. `callTool` rejects if the tool reports an error. */
export async function startMcpServer(home) {
	const client = new Client({ name: "bench", version: "1.0.0" });
	const server = { command: process.execPath, args: [CLI_PATH, "mcp"], cwd: home.project, env: home.env };
	await client.connect(new StdioClientTransport(server));
	const callTool = async (name, args) => {
		const { isError, content, structuredContent } = await client.callTool({ name, arguments: args });
		if (isError) throw new Error(content[0].text);
		return structuredContent;
	};
	return { callTool, close: () => client.close() };
}
