// The `serve`, `view`, `mcp` and `webhook` commands.
// Their dependencies are large and mostly disjoint, so each command imports its own when it runs.

import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createShelfContext, type ShelfContext } from "../shelf/context.ts";
import { listAllHandoffs } from "../shelf/query.ts";
import { writePrivateFile } from "../utils/atomic-write.ts";
import { PRIVATE_FILE_MODE } from "../utils/fs.ts";
import { importModule } from "../utils/lazy-import.ts";
import { type OutputOptions, writeStderr, writeStdout } from "./terminal.ts";

interface ExportOptions extends OutputOptions {
	/** The output path, or "-" for standard output. Default: shelf.html in the data directory. */
	readonly out?: string;
	/** The maximum number of handoffs. */
	readonly limit: number;
}

/** Starts the dashboard and prints its URL. Resolves once it listens; the open socket keeps the process running. */
export async function serveDashboard(
	dataDirectory: string,
	{ port = 0, json }: OutputOptions & { readonly port?: number },
): Promise<void> {
	const { startDashboardServer } = await importModule(() => import("../dashboard/server.ts"));
	const cwd = process.cwd();
	const address = await startDashboardServer(
		(options) => createShelfContext(dataDirectory, cwd, "dashboard", { onWarning: writeStderr, ...options }),
		port,
	);
	await writeStdout(json ? JSON.stringify(address) : address.url);
	writeStderr(
		"Open this address in a browser. Anyone who has it can act as you until you stop the dashboard (Ctrl+C).",
	);
}

/** Writes the newest handoffs of both shelves as one HTML file, and prints its path. */
export async function exportShelf(shelfContext: ShelfContext, { out, limit, json }: ExportOptions): Promise<void> {
	const { ShelfOverview } = await importModule(() => import("../dashboard/state.ts"));
	const { renderStaticPage } = await importModule(() => import("../dashboard/export.ts"));
	const overview = new ShelfOverview(shelfContext, await listAllHandoffs(shelfContext));
	writeStderr(overview.problems.join("\n"));
	const visibleHandoffs = overview.handoffs.slice(0, limit);
	const teamHandoffs = visibleHandoffs.filter(({ to }) => to);
	const documents = new Map([
		...(await shelfContext.localStore.readDocuments(visibleHandoffs)),
		...((teamHandoffs.length > 0 && (await (await shelfContext.getTeamStore())?.readDocuments(teamHandoffs))) || []),
	]);
	const page = renderStaticPage(overview, visibleHandoffs, documents);
	if (out === "-") return writeStdout(page);
	const path = resolve(out ?? join(shelfContext.dataDirectory, "shelf.html"));
	if (out) writeFileSync(path, page, { mode: PRIVATE_FILE_MODE });
	else writePrivateFile(path, page);
	return writeStdout(json ? JSON.stringify({ path, handoffs: visibleHandoffs.map(({ id }) => ({ id })) }) : path);
}

/** Starts the MCP server, which runs until standard input closes. */
export async function serveMcp(dataDirectory: string): Promise<void> {
	const { serveMcpOverStdio } = await importModule(() => import("../mcp/server.ts"));
	serveMcpOverStdio(dataDirectory, ({ message }) => {
		writeStderr(`pi-handoff mcp: ${message}`);
		process.exitCode = 1;
	});
}

/** Prints the signing secret for this project's `webhookUrl`, creating it on first use. */
export async function printWebhookSecret(dataDirectory: string, { json }: OutputOptions): Promise<void> {
	const { findWebhookUrl } = await importModule(() => import("../settings/loader.ts"));
	const { getOrCreateWebhookSecret } = await importModule(() => import("../shelf/webhook.ts"));
	const url = await findWebhookUrl(dataDirectory, process.cwd());
	if (!url) throw new Error("This project has no webhookUrl. Set one with /sh-config project.webhookUrl URL in Pi.");
	const webhookSecret = getOrCreateWebhookSecret(dataDirectory, url);
	return writeStdout(json ? JSON.stringify(webhookSecret) : webhookSecret.secret);
}
