// Selects the newest turns that stay in the context, unchanged, when a dossier replaces the older ones.

import { isInternalTurn, type Turn } from "../transcript/types.ts";
import { sumBy } from "../utils/text.ts";

/** The newest steps up to this size are kept even if the notes cover them. They take the place of Recent work. */
const MIN_KEPT_TOKENS = 1500;
/** The limit for the turns that the notes do not cover, without the last step. */
const MAX_UNCOVERED = { windowShare: 0.25, tokens: 32_000 };
/** A last step or a recent prompt is not kept beyond this, because the compaction would free too little context. */
const MAX_KEPT_WINDOW_SHARE = 0.5;

export interface KeptTurns {
	/** Oldest first. The first is never a tool result, which would lack its call. */
	readonly turns: readonly Turn[];
	readonly tokenCount: number;
	/** True if the work since the notes is too large to keep, so that they must be brought up to date. */
	readonly isOverLimit: boolean;
}

/** The turns that Pi's own compaction would keep. */
export interface RecentRange {
	readonly ids: ReadonlySet<string>;
	/** The size of the largest prompt that a dossier is sure to show whole. */
	readonly maxPromptTokens: number;
}

/**
 * Selects the turns after the turn `coveredId`, and at least the last step, whose results the model has not seen yet.
 * `tokensById` has the size of each turn that is in the context. The turns also reach back to a prompt in
 * `recentRange` that has an image or is too large for a dossier.
 */
export function selectKeptTurns(
	allTurns: readonly Turn[],
	coveredId: string,
	tokensById: ReadonlyMap<string, number>,
	contextWindow: number,
	recentRange?: RecentRange,
): KeptTurns {
	const isInContext = (turn: Turn): boolean => !isInternalTurn(turn) && tokensById.has(turn.id);
	// The oldest turn is an earlier summary, a dossier or the first request. The new dossier replaces it in any case.
	const oldestIndex = Math.max(
		allTurns.findIndex(isInContext),
		allTurns.findLastIndex((turn) => turn.type === "summary" && turn.kind === "compaction"),
	);
	const turns = allTurns.slice(oldestIndex + 1).filter(isInContext);
	const countTokens = (start: number, end?: number): number =>
		sumBy(turns.slice(start, end), ({ id }) => tokensById.get(id) ?? 0);
	const lastStepIndex = Math.max(
		0,
		turns.findLastIndex(({ type }) => type === "reply"),
	);
	const uncoveredTurns = new Set(allTurns.slice(allTurns.findLastIndex(({ id }) => id === coveredId) + 1));
	const uncoveredIndex = turns.findLastIndex((turn) => !uncoveredTurns.has(turn)) + 1;
	const maxUncoveredTokens = Math.min(MAX_UNCOVERED.tokens, contextWindow * MAX_UNCOVERED.windowShare);
	const isOverLimit = countTokens(uncoveredIndex, lastStepIndex) > maxUncoveredTokens;
	const canKeepFrom = (index: number): boolean => countTokens(index) <= contextWindow * MAX_KEPT_WINDOW_SHARE;
	if (!canKeepFrom(lastStepIndex)) return { turns: [], tokenCount: 0, isOverLimit };
	const promptIndex = turns.findIndex(
		(turn, index) =>
			turn.type === "prompt" &&
			recentRange?.ids.has(turn.id) &&
			(turn.images.length > 0 || countTokens(index, index + 1) > recentRange.maxPromptTokens) &&
			canKeepFrom(index),
	);

	let startIndex = Math.min(uncoveredIndex, lastStepIndex, promptIndex < 0 ? turns.length : promptIndex);
	while (startIndex > 0 && turns[startIndex]?.type === "result") startIndex--;
	for (let index = startIndex - 1; index >= 0 && countTokens(index) <= MIN_KEPT_TOKENS; index--)
		if (turns[index]?.type !== "result") startIndex = index;
	if (turns[startIndex]?.type === "result") startIndex = turns.length;
	return { turns: turns.slice(startIndex), tokenCount: countTokens(startIndex), isOverLimit };
}
