// Result builders and parameter schemas that the MCP tools share.

import type { CallToolResult, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { ShelfContext } from "../shelf/context.ts";
import { toHandoffJson } from "../shelf/format.ts";
import type { Handoff } from "../shelf/handoff.ts";
import { stripControlCharacters } from "../utils/text.ts";

/** Registers a group of tools. `openShelfContext` returns the context for a tool call's `cwd` argument. */
export type ToolRegistrar = (server: McpServer, openShelfContext: (cwd?: string) => Promise<ShelfContext>) => void;

export const handoffIdSchema = z.string().describe("The handoff's id, as `list` or `save` gave it");
export const cwdSchema = z.string().optional().describe("The project's folder. Default: where the server was started");

/**
 * Creates a tool result. `text` and `structuredContent` must each be complete, because some clients give the model only
 * one of them. The `warnings` of `shelfContext` are added to both.
 */
export function createToolResult(
	text: string,
	structuredContent: Record<string, unknown>,
	shelfContext?: ShelfContext,
): CallToolResult {
	const warnings = [...(shelfContext?.warnings ?? [])];
	const fullText = [text, ...warnings.map((warning) => `Warning: ${warning}`)].join("\n");
	return {
		content: [{ type: "text", text: stripControlCharacters(fullText) }],
		structuredContent: warnings.length > 0 ? { ...structuredContent, warnings } : structuredContent,
	};
}

export function createSavedResult(
	shelfContext: ShelfContext,
	handoff: Handoff,
	replacementNotice = "",
): CallToolResult {
	return createToolResult(
		`Saved handoff ${handoff.id}. In Pi, /takeover ${handoff.id} continues it. ${replacementNotice}`.trim(),
		{ ...toHandoffJson(handoff), notice: replacementNotice || undefined },
		shelfContext,
	);
}
