// The MCP server behind `pi-handoff mcp`.

import { statSync } from "node:fs";
import { resolve } from "node:path";
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import { createShelfContext, type ShelfContext } from "../shelf/context.ts";
import { readPackageVersion } from "../utils/paths.ts";
import type { ToolRegistrar } from "./results.ts";
import { registerHistoryTools, registerSessionTools } from "./session-tools.ts";
import { registerShelfTools, registerTeamTools } from "./shelf-tools.ts";

const TOOL_REGISTRARS: readonly ToolRegistrar[] = [
	registerShelfTools,
	registerHistoryTools,
	registerTeamTools,
	registerSessionTools,
];

/**
 * The transport closes on a longer message. The limit is far above that of any argument, so that an oversized argument
 * reaches its tool and gets that tool's size error.
 */
const MAX_MESSAGE_BYTES = 64 * 1024 * 1024;

function createMcpServer(dataDirectory: string): McpServer {
	const server = new McpServer({ name: "pi-handoff", version: readPackageVersion() });
	const openContextForDirectory = (directory = "."): Promise<ShelfContext> => {
		if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory())
			throw new Error(`${directory} is not a directory.`);
		return createShelfContext(dataDirectory, resolve(directory), "mcp");
	};
	for (const registerTools of TOOL_REGISTRARS) registerTools(server, openContextForDirectory);
	return server;
}

/** Serves the tools over stdio until standard input closes. `onError` receives the errors that no request can report. */
export function serveMcpOverStdio(dataDirectory: string, onError: (error: Error) => void): void {
	const transport = new StdioServerTransport(process.stdin, process.stdout, { maxBufferSize: MAX_MESSAGE_BYTES });
	serveStdio(() => createMcpServer(dataDirectory), { transport, onerror: onError });
}
