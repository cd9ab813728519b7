// The conversation as of the agent's last request, to which a notes request is appended outside Pi's agent loop.

import type { Api, Model } from "@earendil-works/pi-ai";
import type { Turn } from "../../transcript/types.ts";
import type { AgentMessage } from "../hook-pipeline.ts";
import { getEntriesBetween, type SentRequest } from "../hooks/last-request.ts";
import type { Session } from "../session.ts";

/** It excludes the newest tool results, which other extensions have not processed yet. */
export interface ConversationSnapshot {
	readonly type: "snapshot";
	readonly messages: readonly AgentMessage[];
	/** The id of the last session entry in `messages`. */
	readonly leafId: string | null;
	/** The provider payload of that request. */
	readonly payload: unknown;
	/** The model that replied. For a virtual model, the one that it routed to. */
	readonly model: Model<Api>;
}

/**
 * Returns the agent's last request, plus its reply if that ended the run. Returns undefined if a notes request cannot
 * be appended to it.
 */
export function createSnapshot(
	{ ctx }: Session,
	{ messages, leafId, payload, reply }: SentRequest,
): ConversationSnapshot | undefined {
	const model = reply && ctx.modelRegistry.find(reply.provider, reply.model);
	if (!model) return undefined;
	if (reply.stopReason === "stop" && !reply.content.some(({ type }) => type === "toolCall")) {
		const replyEntry = getEntriesBetween(ctx, leafId, ctx.sessionManager.getLeafId())?.find(
			(entry) => entry.type === "message" && entry.message.role === "assistant",
		);
		return replyEntry && { type: "snapshot", messages: [...messages, reply], leafId: replyEntry.id, payload, model };
	}
	// The notes request is a user message, and some servers reject two consecutive user messages.
	const endsWithToolResult = messages.findLast(({ role }) => role !== "system")?.role === "toolResult";
	return endsWithToolResult ? { type: "snapshot", messages, leafId, payload, model } : undefined;
}

/** Returns the id of the last of `turns` that is in `snapshot`. */
export function findCoveredTurnId({ ctx }: Session, { leafId }: ConversationSnapshot, turns: readonly Turn[]): string {
	const entryIds = new Set(ctx.sessionManager.getBranch(leafId ?? undefined).map(({ id }) => id));
	return turns.findLast(({ id }) => entryIds.has(id))?.id ?? "";
}
