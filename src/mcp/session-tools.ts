// MCP tools that read session files: `save_session`, `search` and `read`.

import { z } from "zod";
import type { HistoryHints } from "../history/format.ts";
import type { History } from "../history/history.ts";
import { toImageBlocks } from "../transcript/types.ts";
import { importModule } from "../utils/lazy-import.ts";
import { createToolResult, cwdSchema, handoffIdSchema, type ToolRegistrar } from "./results.ts";

/** Registers `save_session`. */
export const registerSessionTools: ToolRegistrar = (server, openContext) => {
	server.registerTool(
		"save_session",
		{
			description:
				"Shelve a session of Pi, Claude Code or Codex, with the user's own words, files and commands taken from " +
				"its transcript. Returns the handoff's id.",
			inputSchema: z.object({
				from: z
					.string()
					.describe("pi, claude or codex for its newest session in this project, a session's id, or a file"),
				ask: z
					.boolean()
					.optional()
					.describe("Returns the notes to write, with the transcript of another session, and saves nothing yet"),
				notes: z.string().optional().describe("Those notes, in Markdown"),
				cwd: cwdSchema,
			}),
			annotations: { destructiveHint: false },
		},
		async ({ from, notes, ask = false, cwd }) =>
			(await importModule(() => import("./save-session.ts"))).saveSession(await openContext(cwd), from, notes, ask),
	);
};

const createMcpHints = (handoffId: string): HistoryHints => ({
	formatReadInstruction: (entry, page) =>
		`call \`read\` with id "${handoffId}", entry "${entry}"${page ? `, page ${page}` : ""}`,
	remembersMatches: true,
});

/** Registers `search` and `read`. */
export const registerHistoryTools: ToolRegistrar = (server, openContext) => {
	// Only the most recently used History is cached, because each keeps its sessions in memory.
	let cached: { readonly id: string; readonly history: History } | undefined;

	async function openHistory(idArgument: string, directory: string | undefined) {
		const { loadShelvedSession } = await importModule(() => import("../history/shelved.ts"));
		const { History } = await importModule(() => import("../history/history.ts"));
		const shelfContext = await openContext(directory);
		const { id, session } = await loadShelvedSession(shelfContext, idArgument);
		if (cached?.id !== id) cached = { id, history: new History(createMcpHints(id), shelfContext.dataDirectory) };
		return { ...cached, session };
	}

	server.registerTool(
		"search",
		{
			description: "Search the sessions behind one of the user's own handoffs, for what its document leaves out.",
			inputSchema: z.object({
				id: handoffIdSchema,
				query: z.string().describe("A few words, a name or a path. No pattern"),
				cwd: cwdSchema,
			}),
			annotations: { readOnlyHint: true },
		},
		async ({ id: idArgument, query, cwd }) => {
			const { id, history, session } = await openHistory(idArgument, cwd);
			const text = history.search(session, query);
			return createToolResult(text, { id, text });
		},
	);

	server.registerTool(
		"read",
		{
			description: "Read one entry of the sessions behind one of the user's own handoffs, with its pictures.",
			inputSchema: z.object({
				id: handoffIdSchema,
				entry: z.string().describe('An id from `search` or from "[cut; read id …]", or words, files or commands'),
				page: z.number().int().min(1).optional().describe("Default: the first, or that of the search's match"),
				cwd: cwdSchema,
			}),
			annotations: { readOnlyHint: true },
		},
		async ({ id: idArgument, entry, page, cwd }) => {
			const { id, history, session } = await openHistory(idArgument, cwd);
			const { text, images } = history.read(session, entry, page);
			const textResult = createToolResult(text, { id, text });
			// Codex ignores the `content` of a result that has `structuredContent`, and only `content` can hold images.
			return images.length > 0 ? { content: [...textResult.content, ...toImageBlocks(images)] } : textResult;
		},
	);
};
