// Derives the writer's thinking level and route from Pi's model data and the session's cache usage.

import {
	type Api,
	type AssistantMessage,
	getPromptCacheTtlMs,
	getSupportedThinkingLevels,
	type Model,
	type ThinkingLevel,
	type Usage,
} from "@earendil-works/pi-ai";
import { getBuiltinModel } from "@earendil-works/pi-ai/providers/all";
import {
	type ExtensionAPI,
	type ExtensionContext,
	estimateTokens,
	type SessionEntry,
} from "@earendil-works/pi-coding-agent";
import { estimateCompactionTokens, estimateTranscriptSizes } from "../../notes/condense.ts";
import { getCondenseOptions, getSideCallTurns, type SideCall } from "../../notes/generate.ts";
import {
	estimateMaxReplyTokens,
	estimateReplyTokens,
	formatNotesRequest,
	type NotesRequest,
} from "../../notes/request.ts";
import {
	chooseRouteByCost,
	isCacheWarm,
	LOCAL_TIME_COSTS,
	type PastRequest,
	type Route,
	TYPICAL_PRICES,
} from "../../notes/routing.ts";
import { isWithinSpendingLimit } from "../../notes/spending-limit.ts";
import { estimateTextTokens, sumBy } from "../../utils/text.ts";
import type { AgentMessage } from "../hook-pipeline.ts";
import type { Session } from "../session.ts";
import { sliceSinceCompaction } from "./cache.ts";

/** The last item of a payload, where newer Anthropic and OpenAI models accept the effort for the next reply. */
interface EffortItem {
	readonly output_config?: { effort?: string };
	readonly reasoning?: { effort?: string };
}

/** Returns true if the thinking level can change between requests without invalidating the prompt cache. */
function canChangeThinkingLevel({ compat }: Model<Api>): boolean {
	return compat !== undefined && "supportsMidConvoEffort" in compat && compat.supportsMidConvoEffort === true;
}

/** Returns the model's lowest thinking level, for a side call. Undefined means off, which not all models support. */
export function getLowestThinkingLevel(model: Model<Api>): ThinkingLevel | undefined {
	const [lowestLevel] = getSupportedThinkingLevels(model);
	return lowestLevel === "off" ? undefined : lowestLevel;
}

/**
 * Returns the thinking level for a request that shares the cache of a conversation at `level`. Notes need little
 * reasoning, so this is "low" if the model can lower the level and keep the cache, and `level` otherwise.
 */
export function getCacheSafeThinkingLevel<Level extends string>(model: Model<Api>, level: Level): Level | "low" {
	const isAboveLow = !["off", "minimal"].includes(level) && getSupportedThinkingLevels(model).includes("low");
	return isAboveLow && canChangeThinkingLevel(model) ? "low" : level;
}

/**
 * Runs `sendRequest` at the cache-safe thinking level. It edits the provider payload instead of the session's level,
 * which would stay low if Pi were killed.
 */
export async function runWithLowThinking<Result>(
	pi: ExtensionAPI,
	sendRequest: () => Promise<Result>,
): Promise<Result> {
	const unsubscribe = pi.on("before_provider_request", ({ payload }, { model }) => {
		const level = pi.getThinkingLevel();
		if (!model || getCacheSafeThinkingLevel(model, level) === level) return;
		const { messages, input } = payload as { messages?: EffortItem[]; input?: EffortItem[] };
		const lastItem = (messages ?? input)?.at(-1);
		const effortSetting = lastItem?.output_config ?? lastItem?.reasoning;
		if (effortSetting?.effort) effortSetting.effort = model.thinkingLevelMap?.low ?? "low";
	});
	return sendRequest().finally(unsubscribe);
}

/** Context reserved for the request text and for the margin below which Pi reduces `max_tokens`. */
const LIVE_RESERVE_TOKENS = 6000;
/**
 * The size of the largest tool result. Up to this many unsent tokens are priced as cached, because no model has read
 * them yet and they are worth sending in full.
 */
const MAX_TOOL_RESULT_TOKENS = 13_000;

const isFreeModel = ({ cost }: Model<Api>): boolean => cost.input === 0 && cost.output === 0;

/** Matches the name or the address of this machine or of a private network. */
const LOCAL_HOST_PATTERN =
	/^(?:[^.[]+|.+\.(?:local|localhost|internal|lan|home\.arpa|ts\.net)|(?:0|10|127|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))(?:\.\d+)+|\[(?:::1?|f[cde].*)\])$/;

/**
 * Returns true if `model` runs on the user's own server. A subscription plan has the price 0 too, but it has a public
 * address, or else is in Pi's catalog and reached through a local proxy.
 */
export function isLocalModel(model: Model<Api>): boolean {
	const isInCatalog =
		(getBuiltinModel as (provider: string, id: string) => unknown)(model.provider, model.id) !== undefined;
	return isFreeModel(model) && !isInCatalog && LOCAL_HOST_PATTERN.test(URL.parse(model.baseUrl)?.hostname ?? "");
}

/** Matches the Claude models before 4.6, except Opus 4.5. */
const EARLY_CLAUDE_PATTERN = /claude-(?:3|(?!opus-4[.-]5)[a-z]+-4(?![.-][6-9]\b))/i;

/**
 * Returns true if the provider removes a run's thinking once a user message follows it, which invalidates the cache
 * from there on. Anthropic documents that for its earlier models. An alias on its API is assumed to be one of them,
 * unless it has adaptive thinking.
 */
function dropsEarlierThinking({ id, api, compat }: Model<Api>): boolean {
	if (/claude/i.test(id)) return EARLY_CLAUDE_PATTERN.test(id);
	return api === "anthropic-messages" && !(compat && "forceAdaptiveThinking" in compat && compat.forceAdaptiveThinking);
}

/** Returns the messages of the last run, from its first reply with thinking on. */
function sliceFromFirstThinking(messages: readonly AgentMessage[]): AgentMessage[] {
	const run = messages.slice(messages.findLastIndex(({ role }) => role === "user") + 1);
	const index = run.findIndex(
		(message) => message.role === "assistant" && message.content.some(({ type }) => type === "thinking"),
	);
	return index < 0 ? [] : run.slice(index);
}

function isReplyEntry(entry: SessionEntry): entry is SessionEntry & { message: AssistantMessage } {
	return entry.type === "message" && entry.message.role === "assistant" && entry.message.stopReason !== "error";
}

/**
 * Returns the model that a virtual `selectedModel` last routed to, assuming that it does so again. Returns
 * `selectedModel` itself if it is not virtual or has not replied yet.
 */
function resolveVirtualModel(
	ctx: ExtensionContext,
	selectedModel: Model<Api>,
	branch: readonly SessionEntry[],
): Model<Api> {
	if (selectedModel.api !== "pi-virtual") return selectedModel;
	const lastEntry = branch.findLast((entry) => isReplyEntry(entry) || entry.type === "model_change");
	return (
		(lastEntry &&
			isReplyEntry(lastEntry) &&
			ctx.modelRegistry.find(lastEntry.message.provider, lastEntry.message.model)) ||
		selectedModel
	);
}

/** Returns the requests since the last compaction, including Pi's cache refreshes, and the next request's cache key. */
function collectPastRequests(
	branch: readonly SessionEntry[],
	model: Model<Api>,
): { requests: PastRequest[]; cacheKey: string } {
	const isLocal = isLocalModel(model);
	let requests: PastRequest[] = [];
	// Pi records the level when it opens a session without one, so the first such entry also applies to earlier replies.
	let thinkingLevel = branch.find((entry) => entry.type === "thinking_level_change")?.thinkingLevel;
	const createCacheKey = (provider: string, id: string): string => `${provider}/${id}:${thinkingLevel}`;
	const getTokenCounts = ({ input, cacheRead, cacheWrite }: Usage) => ({
		inputTokens: input + cacheRead + cacheWrite,
		cachedTokens: cacheRead,
	});
	for (const entry of branch) {
		const endedAt = Date.parse(entry.timestamp);
		if (entry.type === "compaction") requests = [];
		else if (entry.type === "thinking_level_change" && !canChangeThinkingLevel(model))
			thinkingLevel = entry.thinkingLevel;
		else if (entry.type === "usage" && entry.kind === "cache_warm")
			requests.push({
				// Pi refreshes only the selected model, and may record it under the id that the provider returned.
				cacheKey: requests.at(-1)?.cacheKey ?? createCacheKey(entry.provider, entry.model),
				timestamp: endedAt,
				...getTokenCounts(entry.usage),
			});
		else if (isReplyEntry(entry) && entry.message.usage) {
			const { provider, model: id, timestamp, usage } = entry.message;
			// A provider's cache TTL starts at the request. A local server may take minutes to reply, and is idle from then.
			const cacheTimestamp = isLocal ? endedAt : Math.min(timestamp || endedAt, endedAt);
			requests.push({ cacheKey: createCacheKey(provider, id), timestamp: cacheTimestamp, ...getTokenCounts(usage) });
		}
	}
	return { requests, cacheKey: createCacheKey(model.provider, model.id) };
}

function estimateSideCallSizes(
	request: NotesRequest,
	sideCall: SideCall,
): { fullTokens: number; condensedTokens: number } {
	return estimateTranscriptSizes(getSideCallTurns(sideCall, request), getCondenseOptions(sideCall, request));
}

/**
 * Chooses between the live conversation and `sideCall` by estimated cost. Returns "side" if the context is too full.
 * With `isSnapshot`, the live request omits what followed the agent's last reply.
 */
export function selectRoute(
	{ ctx }: Pick<Session, "ctx">,
	request: NotesRequest,
	sideCall: SideCall,
	{ isSnapshot }: { isSnapshot: boolean },
): Route {
	if (!ctx.model) return "side";
	const questions = request.getQuestions();
	const { messages } = ctx.sessionManager.buildSessionProjection();
	const sumTokens = (messageList: typeof messages): number => sumBy(messageList, estimateTokens);
	const lastReplyIndex = messages.findLastIndex(({ role }) => role === "assistant");
	const sentMessages = isSnapshot ? messages.slice(0, lastReplyIndex + 1) : messages;
	const usage = ctx.getContextUsage();
	const providerTokens = (usage?.tokens ?? 0) - sumTokens(messages.slice(sentMessages.length));
	if (usage?.tokens && usage.contextWindow - providerTokens < LIVE_RESERVE_TOKENS + estimateMaxReplyTokens(questions))
		return "side";

	const branch = ctx.sessionManager.getBranch();
	const model = resolveVirtualModel(ctx, ctx.model, branch);
	const isLocal = isLocalModel(model);
	const isCacheReusable = isCacheWarm({
		...collectPastRequests(branch, model),
		now: Date.now(),
		ttlMs: getPromptCacheTtlMs(model, undefined),
		mayCacheSilently: isLocal,
	});
	const uncachedTokens = Math.max(
		sumTokens(sentMessages.slice(lastReplyIndex)) - MAX_TOOL_RESULT_TOKENS,
		dropsEarlierThinking(model) ? sumTokens(sliceFromFirstThinking(sentMessages)) : 0,
	);
	const { fullTokens, condensedTokens } = estimateSideCallSizes(request, sideCall);
	// Both routes are priced from estimates: the provider's count can be twice as high, and is stale after a compaction.
	// Pi's estimate includes thinking, images and the system prompt, but undercounts scripts such as Korean.
	const conversationTokens = Math.max(sumTokens(sentMessages), fullTokens);
	return chooseRouteByCost({
		prices: isLocal ? LOCAL_TIME_COSTS : isFreeModel(model) ? TYPICAL_PRICES : model.cost,
		conversationTokens,
		providerTokens: Math.max(providerTokens, conversationTokens),
		cachedTokens: isCacheReusable ? conversationTokens - uncachedTokens : 0,
		condensedTokens,
		replyTokens: estimateReplyTokens(questions),
	});
}

/** Returns true if `request`, priced as a side call, and the earlier ones in this context keep the spending limit. */
export function isAffordable({ ctx }: Pick<Session, "ctx">, request: NotesRequest, sideCall: SideCall): boolean {
	const pastRequests = sliceSinceCompaction(ctx.sessionManager.getBranch()).flatMap((entry) =>
		entry.type === "usage" && entry.kind === "handoff" ? entry.usage : [],
	);
	const requestTokens = estimateTextTokens(formatNotesRequest(request, { skipReadinessCheck: false }));
	const nextRequest = {
		input: estimateSideCallSizes(request, sideCall).condensedTokens + requestTokens,
		output: estimateReplyTokens(request.getQuestions()),
	};
	return isWithinSpendingLimit(pastRequests, nextRequest, estimateCompactionTokens(sideCall.turns));
}
