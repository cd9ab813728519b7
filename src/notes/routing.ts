// Chooses the route for a notes request by cost, and predicts whether the prompt cache is warm. See
// docs/concepts.md#how-the-notes-are-requested.

/** "live" adds a turn to the conversation. "side" sends a separate request with the condensed transcript. */
export type Route = "live" | "side";

/** Prices per token. Only their ratios matter, so any common unit works. */
export interface TokenPrices {
	readonly input: number;
	readonly output: number;
	/** 0 if the model has no prompt cache. */
	readonly cacheRead: number;
	/** 0 if a cache write costs the same as input. */
	readonly cacheWrite: number;
}

/** A model's prices. A tier's prices apply to the whole of a request with more input than `inputTokensAbove`. */
interface TieredPrices extends TokenPrices {
	readonly tiers?: readonly (TokenPrices & { readonly inputTokensAbove: number })[];
}

/** The usual ratios of a hosted model's prices. They replace the prices of a plan that lists none. */
export const TYPICAL_PRICES: TokenPrices = { input: 1, output: 5, cacheRead: 0.1, cacheWrite: 1.25 };
/** The relative processing time per token on a local server, which replaces its prices. */
export const LOCAL_TIME_COSTS: TokenPrices = { input: 1, output: 5, cacheRead: 0.01, cacheWrite: 0 };

/** The prices and token estimates from which the cost of each route is computed. */
export interface RouteInputs {
	readonly prices: TieredPrices;
	/** The size of the live conversation. */
	readonly conversationTokens: number;
	/** The same size as the provider counts it, which selects the price tier. */
	readonly providerTokens: number;
	/** The part of `conversationTokens` that is expected to be read from the cache. */
	readonly cachedTokens: number;
	/** The size of the side call's transcript. */
	readonly condensedTokens: number;
	/** The expected size of the notes. */
	readonly replyTokens: number;
}

/** A side call must cost less than this fraction of the live route, whose writer sees the complete conversation. */
const MAX_SIDE_CALL_COST_RATIO = 0.75;

function selectTier(prices: TieredPrices, inputTokens: number): TokenPrices {
	const tiers = (prices.tiers ?? []).toSorted((a, b) => a.inputTokensAbove - b.inputTokensAbove);
	return tiers.findLast(({ inputTokensAbove }) => inputTokens > inputTokensAbove) ?? prices;
}

/** Returns "side" if the side call is sufficiently cheaper than the live route, and "live" otherwise. */
export function chooseRouteByCost(inputs: RouteInputs): Route {
	const { prices, conversationTokens, providerTokens, cachedTokens, condensedTokens, replyTokens } = inputs;
	const { input, output, cacheRead, cacheWrite } = selectTier(prices, providerTokens);
	const liveCost =
		cachedTokens * (cacheRead || input) +
		(conversationTokens - cachedTokens) * (cacheWrite || input) +
		replyTokens * output;
	const sidePrices = selectTier(prices, (providerTokens * condensedTokens) / conversationTokens);
	const sideCallCost = condensedTokens * sidePrices.input + replyTokens * sidePrices.output;
	return sideCallCost < liveCost * MAX_SIDE_CALL_COST_RATIO ? "side" : "live";
}

/** The cache usage of an earlier request in the live conversation. */
export interface PastRequest {
	/** Identifies the model and any setting whose change invalidates the cache. */
	readonly cacheKey: string;
	/** When the request refreshed the cache, in epoch milliseconds. */
	readonly timestamp: number;
	/** All input tokens as counted by the provider, including `cachedTokens`. */
	readonly inputTokens: number;
	readonly cachedTokens: number;
}

export interface CacheHistory {
	/** The requests since the last compaction, oldest first. */
	readonly requests: readonly PastRequest[];
	/** The cache key of the next request. */
	readonly cacheKey: string;
	readonly now: number;
	/** The cache lifetime that the model declares, if any. */
	readonly ttlMs: number | undefined;
	/** True if the server may cache without reporting cached tokens, as some local servers do. */
	readonly mayCacheSilently: boolean;
}

const DEFAULT_CACHE_TTL_MS = 5 * 60_000;
/** Added to the idle time, to allow for the time until the request reaches the provider. */
const REQUEST_LATENCY_MS = 5000;
/** Smaller requests are ignored: providers do not cache them, or a cached system prompt alone looks like a hit. */
const MIN_SAMPLE_INPUT_TOKENS = 4096;
const MAX_CONSECUTIVE_MISSES = 3;

/**
 * Returns the pause and the cache result for each pair of consecutive requests with `cacheKey`. A hit means that more
 * than 70% of the smaller input was read from the cache.
 */
function collectCacheSamples(
	requests: readonly PastRequest[],
	cacheKey: string,
): { pauseMs: number; isHit: boolean }[] {
	return requests.flatMap((request, index) => {
		const previous = requests[index - 1];
		if (
			previous?.cacheKey !== cacheKey ||
			request.cacheKey !== cacheKey ||
			Math.min(previous.inputTokens, request.inputTokens) < MIN_SAMPLE_INPUT_TOKENS
		)
			return [];
		return {
			pauseMs: request.timestamp - previous.timestamp,
			isHit: request.cachedTokens > Math.min(previous.inputTokens, request.inputTokens) * 0.7,
		};
	});
}

/**
 * Predicts from past usage whether the provider still caches the conversation. Returns false when uncertain, because
 * wrongly assuming a warm cache costs about eight times as much as wrongly assuming a cold one.
 */
export function isCacheWarm({ requests, cacheKey, now, ttlMs, mayCacheSilently }: CacheHistory): boolean {
	const lastRequest = requests.at(-1);
	if (lastRequest?.cacheKey !== cacheKey) return false;
	const idleMs = now - lastRequest.timestamp + REQUEST_LATENCY_MS;
	const effectiveTtlMs = ttlMs ?? DEFAULT_CACHE_TTL_MS;
	const samples = collectCacheSamples(requests, cacheKey);
	if (idleMs > effectiveTtlMs) {
		if (ttlMs !== undefined) return false;
		const hitsAfterLongerPause = samples.filter(({ pauseMs, isHit }) => isHit && pauseMs >= idleMs);
		const missesAfterShorterPause = samples.filter(
			({ pauseMs, isHit }) => !isHit && pauseMs > effectiveTtlMs && pauseMs <= idleMs,
		);
		return hitsAfterLongerPause.length > missesAfterShorterPause.length;
	}
	if (mayCacheSilently && requests.every(({ cachedTokens }) => cachedTokens === 0)) return true;
	// Repeated misses within the TTL indicate a proxy without a cache, or an extension that rewrites each request.
	const recentSamples = samples.filter(({ pauseMs }) => pauseMs <= effectiveTtlMs).slice(-MAX_CONSECUTIVE_MISSES);
	return recentSamples.length < MAX_CONSECUTIVE_MISSES || recentSamples.some(({ isHit }) => isHit);
}
