// The `handoff` tool, through which the model starts handoffs, uses the shelf and searches the history.

import { type ImageContent, StringEnum, type TextContent } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Static, Type } from "typebox";
import { TOOL_NAME } from "../transcript/pi/entries.ts";
import { importModule } from "../utils/lazy-import.ts";
import type { SessionHistory } from "./history.ts";
import type { Host } from "./host.ts";

const ACTIONS = [
	"start",
	"save",
	"send",
	"list",
	"show",
	"take",
	"reply",
	"decline",
	"done",
	"search",
	"read",
] as const;
type Action = (typeof ACTIONS)[number];

// The schema and the description are sent with every request, so they are kept minimal.
const TOOL_PARAMETERS = Type.Object({
	action: StringEnum(ACTIONS),
	goal: Type.Optional(Type.String()),
	to: Type.Optional(Type.String()),
	note: Type.Optional(Type.String()),
	query: Type.Optional(Type.String()),
	id: Type.Optional(Type.String()),
	page: Type.Optional(Type.Integer()),
});

type ToolInput = Static<typeof TOOL_PARAMETERS>;

const TOOL_DESCRIPTION =
	"Only when the user asks: start (hand this work to a fresh session; optional goal), save (shelve it for later), " +
	"send (to a teammate: to, note; id passes one on), list handoffs; show, take, reply, decline, done (id, note). " +
	"Any time: search (query) and read (id, page) earlier sessions and what compaction hid.";

function getRequiredParameter(input: ToolInput, name: "query" | "id" | "to"): string {
	const value = input[name]?.trim();
	if (!value) throw new Error(`The action "${input.action}" needs "${name}".`);
	return value;
}

/** Starts a handoff to a new session, the shelf or a teammate, and returns the tool's result text. */
async function runHandoffAction(host: Host, input: ToolInput): Promise<string> {
	const goalText = input.goal?.trim();
	const recipient = input.action === "send" ? { to: getRequiredParameter(input, "to"), note: input.note } : {};
	const shelf = input.action === "start" ? undefined : recipient;
	const { shelfId } = await host.enqueueCommand(() =>
		host.startHandoff({ goal: goalText ? { text: goalText, by: "model" } : undefined, shelf }),
	);
	if (!shelfId) return "The handoff starts when this turn ends.";
	const outcomeText = input.action === "send" ? "and is sent only if the user agrees" : "and waits for /takeover";
	return `The handoff is shelved with the id ${shelfId} when this turn ends, ${outcomeText}. The user is shown the outcome.`;
}

export function registerTool(host: Host): void {
	let history: SessionHistory | undefined;

	async function runHistoryAction(input: ToolInput, ctx: ExtensionContext): Promise<(TextContent | ImageContent)[]> {
		const { SessionHistory } = await importModule(() => import("./history.ts"));
		history ??= new SessionHistory(host.session.dataDirectory);
		if (input.action === "read") return history.read(ctx, getRequiredParameter(input, "id"), input.page);
		return [{ type: "text", text: history.search(ctx, getRequiredParameter(input, "query")) }];
	}

	/** Returns the tool's result text. A thrown error becomes an error result for the model. */
	async function runAction(
		action: Exclude<Action, "search" | "read">,
		input: ToolInput,
		ctx: ExtensionContext,
	): Promise<string> {
		if (action === "start" || action === "save" || (action === "send" && !input.id))
			return runHandoffAction(host, input);
		if (action === "take" || action === "send") host.assertNoHandoff();
		const { runShelfToolAction } = await importModule(() => import("./shelf/tool-actions.ts"));
		return runShelfToolAction(host.session, ctx, {
			...input,
			action,
			to: action === "send" ? getRequiredParameter(input, "to") : undefined,
		});
	}

	host.session.pi.registerTool({
		name: TOOL_NAME,
		label: "Handoff",
		description: TOOL_DESCRIPTION,
		parameters: TOOL_PARAMETERS,
		renderResult: host.cards.renderToolResult,
		async execute(_id, input, _signal, _onUpdate, ctx) {
			const action = input.action as Action;
			const content =
				action === "search" || action === "read"
					? await runHistoryAction(input, ctx)
					: [{ type: "text" as const, text: await runAction(action, input, ctx) }];
			return { content, details: undefined };
		},
	});
}
