import type { RequestOutcome } from "../transcript/record-format.ts";
import { estimateTextTokens, sumBy, takeHead } from "../utils/text.ts";
import { createRelevanceScorer, estimateListTokens, formatCutMarker, selectWithinBudget } from "../utils/truncate.ts";
import { formatOutcomeLine } from "./sections.ts";

/**
 * Token limits for an outcome of weight 1, tried in order. A shorter text would be useless, so if the last limit does
 * not fit, the outcomes with the lowest weights are dropped.
 */
const OUTCOME_TOKEN_LIMITS = [Number.POSITIVE_INFINITY, 600, 300, 200, 140, 100, 75, 60, 50, 42, 36];
/** The estimated size of an outcome line's `- #N →` prefix. */
const LINE_PREFIX_TOKENS = 4;
/** The estimated size of the `… [ID]` suffix of a truncated outcome. */
const CUT_MARKER_TOKENS = 4;

export const estimateOutcomeTokens = (outcomes: readonly RequestOutcome[]): number =>
	estimateListTokens(outcomes, formatOutcomeLine);

/** Collapses an outcome's text to one line, strips its Markdown formatting and shortens its cut marker. */
export function flattenOutcome(outcome: RequestOutcome): RequestOutcome {
	const text = outcome.text
		.replace(formatCutMarker(outcome.id), `… [${outcome.id}] …`)
		.replace(/^[ \t]*(?:```.*|[-|: ]{3,}$|#{1,6} )/gm, "")
		.replace(/(?<![\w/*])\*\*(?=[^\s/*])([^*\n]+)\*\*/g, "$1")
		.replace(/\s+/g, " ")
		.trim();
	return { ...outcome, text };
}

/** Truncates the end of the text, because agents usually state the result first. `textTokens` is its current size. */
function truncateOutcome({ id, text }: RequestOutcome, textTokens: number, maxTokens: number): string {
	if (textTokens <= maxTokens + CUT_MARKER_TOKENS) return text;
	return `${takeHead(text, Math.floor((text.length * maxTokens) / textTokens)).replace(/ \S{0,20}$/, "")}… [${id}]`;
}

/**
 * Truncates and selects flattened outcomes to fit `tokenBudget`. An outcome gets more tokens if it is recent, took many
 * tool calls or is relevant to `goal`.
 */
export function fitOutcomes(outcomes: readonly RequestOutcome[], tokenBudget: number, goal: string): RequestOutcome[] {
	const scoreRelevance = createRelevanceScorer(goal);
	const weightedOutcomes = outcomes.map((outcome, index) => {
		const tokenCount = estimateTextTokens(outcome.text);
		const age = outcomes.length - 1 - index;
		const effort = outcome.kind === "midway" ? 0.5 : Math.log2(1 + outcome.calls + tokenCount / 100) / 5;
		return { outcome, tokenCount, weight: 0.4 + effort + 3 / (1 + age / 2) + 2 * scoreRelevance(outcome.text) };
	});
	const estimateTotalTokens = (limit: number): number =>
		sumBy(
			weightedOutcomes,
			({ tokenCount, weight }) => LINE_PREFIX_TOKENS + Math.min(tokenCount, limit * weight + CUT_MARKER_TOKENS),
		);
	const limit =
		OUTCOME_TOKEN_LIMITS.find((candidate) => estimateTotalTokens(candidate) <= tokenBudget) ??
		Math.min(...OUTCOME_TOKEN_LIMITS);
	const truncatedOutcomes = weightedOutcomes.map(({ outcome, tokenCount, weight }) => ({
		...outcome,
		text: truncateOutcome(outcome, tokenCount, limit * weight),
	}));
	const estimateTokens = (outcome: RequestOutcome): number => estimateOutcomeTokens([outcome]);
	return selectWithinBudget(
		truncatedOutcomes,
		tokenBudget,
		estimateTokens,
		(_, index) => weightedOutcomes[index]?.weight ?? 0,
	);
}
