// Condenses a conversation into the transcript that a side call reads, within a token budget.

import type { PromptTurn, ToolCall, ToolResultTurn, Turn } from "../transcript/types.ts";
import { WITHHELD_MARKER } from "../transcript/types.ts";
import { escapeWrapperTags, estimateTextTokens, sumBy, takeHead, takeTail } from "../utils/text.ts";

/** One message, tool call or tool result in the transcript. */
interface TranscriptPart {
	readonly speaker: string;
	readonly text: string;
	readonly tokenCount: number;
	readonly kind: "user" | "agent" | "tool";
	/** Multiplies the part's token limit. A part with weight 0 appears only if it has reserved tokens. */
	readonly weight: number;
	/** The tokens that the part retains regardless of its age. */
	readonly minTokens?: number;
}

/** Returns true if `path`, as passed to a tool, still exists. */
export type IsOnDisk = (path: string) => boolean;

const WEIGHTS = { normal: 1, fileText: 0.5, failure: 2, user: 3, summary: 20 };
const SPEAKER_LABELS = {
	approvedPlan: "agent's plan, approved by the user",
	user: "user",
	unknown: "user",
	extension: "extension",
	dossier: "summary",
};

/** Matches project instruction files. Part of their text is kept, since the next agent would not know to read them. */
const INSTRUCTION_FILE_PATTERN = /(^|[\\/])(AGENTS|CLAUDE)\.md$/i;
const INSTRUCTION_FILE_TOKENS = 1000;

function createPart(
	speaker: string,
	kind: TranscriptPart["kind"],
	text: string,
	weight = WEIGHTS.normal,
): TranscriptPart {
	return { speaker, kind, text: text.trim(), tokenCount: estimateTextTokens(text), weight };
}

function createPromptPart({ from, skill, text }: PromptTurn): TranscriptPart {
	if (from === "extension") return createPart(SPEAKER_LABELS[from], "agent", text);
	return createPart(
		SPEAKER_LABELS[from],
		"user",
		skill?.body ? text.replace(skill.body, "…") : text,
		from === "dossier" ? WEIGHTS.summary : WEIGHTS.user,
	);
}

function createCallPart({ tool, args }: ToolCall): TranscriptPart {
	const values = Object.values(args).map((value) =>
		typeof value === "string" ? value : (JSON.stringify(value) ?? ""),
	);
	// Sort the arguments by length: the shortest, often a path, is the most informative and survives truncation.
	return createPart(`call ${tool}`, "tool", values.sort((a, b) => a.length - b.length).join(" "));
}

function createResultPart({ call, failed, text }: ToolResultTurn, isOnDisk: IsOnDisk): TranscriptPart {
	if (failed) return createPart("error", "tool", text, WEIGHTS.failure);
	switch (call?.action.kind) {
		case "read":
			return createPart("result", "tool", text, call.action.paths.every(isOnDisk) ? 0 : WEIGHTS.fileText);
		// The result of an edit only confirms the call.
		case "change":
			return createPart("result", "tool", text, 0);
		case "ask":
			return createPart("result", "user", text, WEIGHTS.user);
		default:
			return createPart("result", "tool", text);
	}
}

function convertTurnToParts(turn: Turn, isOnDisk: IsOnDisk): TranscriptPart[] {
	switch (turn.type) {
		case "prompt":
			return [createPromptPart(turn)];
		case "reply":
			return [createPart("agent", "agent", turn.text), ...turn.calls.map(createCallPart)];
		case "result":
			return [createResultPart(turn, isOnDisk)];
		case "userCommand":
			return [createPart("user's shell", "tool", `${turn.command}\n${turn.output}`, WEIGHTS.failure)];
		case "summary":
			return [createPart("summary", "user", turn.text, WEIGHTS.summary)];
		case "notice":
			return [createPart("extension", "agent", turn.text)];
		default:
			return [];
	}
}

/** Returns the first successful read of each instruction file, which is the most likely to cover the whole file. */
function findInstructionFileReads(turns: readonly Turn[]): Set<Turn> {
	const firstReads = new Map<string, Turn>();
	for (const turn of turns) {
		const action = turn.type === "result" && !turn.failed ? turn.call?.action : undefined;
		const path =
			action?.kind === "read" ? action.paths.find((filePath) => INSTRUCTION_FILE_PATTERN.test(filePath)) : undefined;
		if (path && !firstReads.has(path)) firstReads.set(path, turn);
	}
	return new Set(firstReads.values());
}

function convertTurnsToParts(turns: readonly Turn[], isOnDisk: IsOnDisk): TranscriptPart[] {
	const instructionReads = findInstructionFileReads(turns);
	const convertTurn = (turn: Turn): TranscriptPart[] =>
		convertTurnToParts(turn, isOnDisk).map((part) =>
			instructionReads.has(turn) ? { ...part, minTokens: INSTRUCTION_FILE_TOKENS } : part,
		);
	return turns.flatMap(convertTurn).filter(({ text }) => text && text !== WITHHELD_MARKER);
}

const ELLIPSIS = " … ";
/** Matches a line break or the end of a sentence. */
const SENTENCE_BOUNDARY_PATTERN = /\n|(?<=[.!?] |[。！？])/;
const MAX_SENTENCE_LENGTH = 300;
/** The maximum share of a shortened text that key sentences from its middle may use. */
const MAX_MIDDLE_RATIO = 0.5;

/**
 * Matches sentences that may state a failure, a cause or a decision. The keywords are English, but they only select
 * from the middle: text in any language keeps its start and end.
 */
const KEY_SENTENCE_PATTERN =
	/error|exception|fail|fatal|panic|denied|\b(?:because|cause[ds]?|reason|so that|turn(?:s|ed) out|instead|rather than|decid\w+|decision|chose|reject\w*|dropped|revert\w*|workaround|bug|never|always|must|do not|don't)\b/i;

/** Shortens `text` to about `maxTokens`, keeping its start, its end and the key sentences between them. */
function shortenText(text: string, maxTokens: number): string {
	const totalTokens = estimateTextTokens(text);
	if (totalTokens <= maxTokens) return text;
	const maxLength = Math.floor((text.length * maxTokens) / totalTokens);
	const sentences = text
		.split(SENTENCE_BOUNDARY_PATTERN)
		.map((sentence) => takeHead(sentence.trim(), MAX_SENTENCE_LENGTH));
	const minEdgeLength = Math.floor((maxLength * (1 - MAX_MIDDLE_RATIO)) / 2);
	const edges = takeHead(text, minEdgeLength) + takeTail(text, minEdgeLength);
	const keySentences: string[] = [];
	let remainingLength = maxLength;
	for (const sentence of new Set(sentences.filter((sentence) => KEY_SENTENCE_PATTERN.test(sentence)))) {
		const cost = sentence.length + ELLIPSIS.length;
		if (remainingLength - cost < 2 * minEdgeLength || edges.includes(sentence)) continue;
		keySentences.push(sentence);
		remainingLength -= cost;
	}
	const edgeLength = Math.max(0, Math.floor((remainingLength - ELLIPSIS.length) / 2));
	const [start, end] = [takeHead(text, edgeLength), takeTail(text, edgeLength)];
	return [start, ...keySentences.filter((sentence) => !start.includes(sentence) && !end.includes(sentence)), end].join(
		ELLIPSIS,
	);
}

/** Pi's `/compact` skips the newest `keptRecentTokens`, and reads only `maxResultTokens` of each tool result. */
const PI_COMPACTION = { keptRecentTokens: 20_000, maxResultTokens: 500 };
/**
 * The budget for tool calls and results. Each budget is `ratio` times the tokens that `/compact` would read, and at
 * least `minTokens`.
 */
const TOOL_BUDGET = { ratio: 0.25, minTokens: 4000 };
/** The transcript size up to which tool parts may exceed `TOOL_BUDGET` to reach `TOOL_TOKEN_LIMITS.preferred`. */
const TOOL_HEAVY_BUDGET = { ratio: 0.44, minTokens: 4000 };
/** The budget for the whole transcript. */
const TOTAL_BUDGET = { ratio: 0.52, minTokens: 12_000 };

/** The range of the token limit for a tool call or result of weight 1. */
const TOOL_TOKEN_LIMITS = { min: 25, preferred: 60, max: 500 };
/** The range of the token limit for a message of weight 1. */
const MESSAGE_TOKEN_LIMITS = { min: 50, max: 1_000_000 };
/** The tokens reserved for keeping the newest parts untruncated. */
const MAX_RECENT_TOKENS = 4000;
const SPEAKER_LABEL_TOKENS = 4;

export interface CondenseOptions {
	/** The maximum transcript size that the writer's context window allows. Default: unlimited. */
	readonly tokenBudget?: number;
	/** Older reads of files that still exist are reduced to their path. Default: no file exists. */
	readonly isOnDisk?: IsOnDisk;
}

interface BudgetedPart {
	readonly part: TranscriptPart;
	/** The tokens that the part retains under any limit, because it is recent or has `minTokens`. */
	readonly reservedTokens: number;
}

/** The token limits for a part of weight 1. */
interface TokenLimits {
	readonly toolTokens: number;
	readonly messageTokens: number;
}

function estimateCompactionInputTokens(parts: readonly TranscriptPart[]): number {
	const olderParts = [...parts];
	for (let recentTokens = 0; recentTokens < PI_COMPACTION.keptRecentTokens && olderParts.length > 0;)
		recentTokens += olderParts.pop()?.tokenCount ?? 0;
	return sumBy(olderParts, ({ speaker, tokenCount }) =>
		speaker === "result" || speaker === "error" ? Math.min(tokenCount, PI_COMPACTION.maxResultTokens) : tokenCount,
	);
}

/**
 * Reserves `recentBudget` tokens for the newest parts. A part gets at most half of it, so that one long result does not
 * displace the steps before it.
 */
function reserveRecentTokens(parts: readonly TranscriptPart[], recentBudget: number): BudgetedPart[] {
	let remainingTokens = recentBudget;
	const newestFirst = parts.toReversed().map((part) => {
		const recentTokens = Math.min(part.tokenCount, recentBudget / 2, remainingTokens);
		remainingTokens -= recentTokens;
		return { part, reservedTokens: Math.max(recentTokens, Math.min(part.minTokens ?? 0, recentBudget / 2)) };
	});
	return newestFirst.reverse();
}

function getRetainedTokens(
	{ part: { kind, tokenCount, weight }, reservedTokens }: BudgetedPart,
	{ toolTokens, messageTokens }: TokenLimits,
): number {
	return Math.min(tokenCount, Math.max(reservedTokens, weight * (kind === "tool" ? toolTokens : messageTokens)));
}

function getTokenCost(budgetedPart: BudgetedPart, limits: TokenLimits): number {
	const retainedTokens = getRetainedTokens(budgetedPart, limits);
	return retainedTokens > 0 ? retainedTokens + SPEAKER_LABEL_TOKENS : 0;
}

/** Binary-searches for the largest integer from `min` to `max` that satisfies `fits`. Returns `min` if none does. */
function findLargestFitting(min: number, max: number, fits: (limit: number) => boolean): number {
	while (min < max) {
		const middle = Math.ceil((min + max) / 2);
		if (fits(middle)) min = middle;
		else max = middle - 1;
	}
	return min;
}

/**
 * Selects the parts to drop so that the rest fits `tokenBudget`: tool parts, then the agent's, then the user's, each
 * oldest first. Never drops the first part or one with reserved tokens.
 */
function selectPartsToDrop(
	budgetedParts: readonly BudgetedPart[],
	limits: TokenLimits,
	tokenBudget: number,
): Set<BudgetedPart> {
	const dropped = new Set<BudgetedPart>();
	let excessTokens = sumBy(budgetedParts, (budgetedPart) => getTokenCost(budgetedPart, limits)) - tokenBudget;
	for (const kind of ["tool", "agent", "user"]) {
		for (const budgetedPart of budgetedParts.slice(1)) {
			if (excessTokens <= 0) return dropped;
			if (budgetedPart.part.kind !== kind || budgetedPart.reservedTokens > 0) continue;
			dropped.add(budgetedPart);
			excessTokens -= getTokenCost(budgetedPart, limits);
		}
	}
	return dropped;
}

/**
 * Chooses the token limits and the parts to keep. Tool parts are truncated before messages, because messages contain
 * the decisions and their reasons.
 */
function planCondensation(
	turns: readonly Turn[],
	{ tokenBudget = Number.POSITIVE_INFINITY, isOnDisk = () => false }: CondenseOptions,
) {
	const parts = convertTurnsToParts(turns, isOnDisk);
	const compactionTokens = estimateCompactionInputTokens(parts);
	const resolveBudget = ({ ratio, minTokens }: typeof TOOL_BUDGET): number =>
		Math.min(tokenBudget, Math.max(minTokens, compactionTokens * ratio));
	const budgetedParts = reserveRecentTokens(
		parts,
		Math.min(MAX_RECENT_TOKENS, resolveBudget(TOOL_BUDGET) / 2, tokenBudget / 4),
	);
	const toolParts = budgetedParts.filter(({ part }) => part.kind === "tool");
	const sumTokenCosts = (
		selectedParts: readonly BudgetedPart[],
		toolTokens: number,
		messageTokens = MESSAGE_TOKEN_LIMITS.max,
	): number => sumBy(selectedParts, (budgetedPart) => getTokenCost(budgetedPart, { toolTokens, messageTokens }));

	const totalBudget = resolveBudget(TOTAL_BUDGET);
	const toolTokens = Math.max(
		findLargestFitting(
			TOOL_TOKEN_LIMITS.min,
			TOOL_TOKEN_LIMITS.preferred,
			(limit) => sumTokenCosts(budgetedParts, limit) <= resolveBudget(TOOL_HEAVY_BUDGET),
		),
		findLargestFitting(
			0,
			TOOL_TOKEN_LIMITS.max,
			(limit) =>
				sumTokenCosts(toolParts, limit) <= resolveBudget(TOOL_BUDGET) &&
				sumTokenCosts(budgetedParts, limit) <= totalBudget,
		),
	);
	// Tool parts take at most half of the budget from messages. Beyond that, the oldest tool parts are dropped.
	const messageBudget = totalBudget - Math.min(sumTokenCosts(toolParts, toolTokens), totalBudget / 2);
	const messageParts = budgetedParts.filter(({ part }) => part.kind !== "tool");
	const messageTokens = findLargestFitting(
		MESSAGE_TOKEN_LIMITS.min,
		MESSAGE_TOKEN_LIMITS.max,
		(limit) => sumTokenCosts(messageParts, 0, limit) <= messageBudget,
	);
	const limits = { toolTokens, messageTokens };
	const visibleParts = budgetedParts.filter((budgetedPart) => getRetainedTokens(budgetedPart, limits) > 0);
	const dropped = selectPartsToDrop(visibleParts, limits, totalBudget);
	return {
		parts,
		keptParts: visibleParts.filter((budgetedPart) => !dropped.has(budgetedPart)),
		limits,
		droppedCount: dropped.size,
	};
}

/** Estimates how many tokens of `turns` Pi's `/compact` would read. */
export function estimateCompactionTokens(turns: readonly Turn[]): number {
	return estimateCompactionInputTokens(convertTurnsToParts(turns, () => false));
}

/** Estimates the tokens of the full text and of the result of `condenseTranscript`, without building that text. */
export function estimateTranscriptSizes(
	turns: readonly Turn[],
	options: CondenseOptions,
): { fullTokens: number; condensedTokens: number } {
	const { parts, keptParts, limits } = planCondensation(turns, options);
	return {
		fullTokens: sumBy(parts, ({ tokenCount }) => tokenCount),
		condensedTokens: sumBy(keptParts, (budgetedPart) => getTokenCost(budgetedPart, limits)),
	};
}

/**
 * Returns the transcript for a side call, at most about half the size of what `/compact` would read. `redact` runs
 * before truncation, because it might not detect a truncated secret.
 */
export function condenseTranscript(
	turns: readonly Turn[],
	redact: (text: string) => string,
	options: CondenseOptions = {},
): string {
	const { keptParts, limits, droppedCount } = planCondensation(turns, options);
	const lines = keptParts.map((budgetedPart) => {
		const { speaker, text } = budgetedPart.part;
		// Indent continuation lines, so that text cannot imitate a speaker label.
		return `[${speaker}] ${shortenText(redact(text), getRetainedTokens(budgetedPart, limits)).replaceAll("\n", "\n ")}`;
	});
	const omissionNotice = droppedCount > 0 ? [`[${droppedCount} older parts are left out]`] : [];
	return `<handoff-transcript>\n${escapeWrapperTags([...omissionNotice, ...lines].join("\n"))}\n</handoff-transcript>`;
}
