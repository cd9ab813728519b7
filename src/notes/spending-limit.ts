// Limits what notes that are written ahead may cost, relative to one `/compact` of the same context.

import { sumBy } from "../utils/text.ts";
import { type TokenPrices, TYPICAL_PRICES } from "./routing.ts";

/** The tokens of one request, by the price that applies to them. */
export type TokenCounts = Partial<Record<"input" | "output" | "cacheRead" | "cacheWrite", number>>;

/** The length of Pi's summary: the median of 13 real ones. */
const SUMMARY_TOKENS = 2444;
const MAX_COMPACTION_COST_RATIO = 0.5;

function calculateCost(counts: TokenCounts, prices: TokenPrices): number {
	return sumBy(["input", "output", "cacheRead", "cacheWrite"] as const, (kind) => (counts[kind] ?? 0) * prices[kind]);
}

/**
 * Returns true if `pastRequests`, `nextRequest` and one more request like it, which the handoff itself may need, cost
 * at most half of a `/compact` that reads `compactionInputTokens`.
 */
export function isWithinSpendingLimit(
	pastRequests: readonly TokenCounts[],
	nextRequest: TokenCounts,
	compactionInputTokens: number,
): boolean {
	const cost = sumBy([...pastRequests, nextRequest, nextRequest], (counts) => calculateCost(counts, TYPICAL_PRICES));
	const compactionCost = calculateCost({ input: compactionInputTokens, output: SUMMARY_TOKENS }, TYPICAL_PRICES);
	return cost <= compactionCost * MAX_COMPACTION_COST_RATIO;
}
