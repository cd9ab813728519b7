// Token counting, event encoding and cache simulation, shared by the protocols.
import { createHash } from "node:crypto";

export const countTokens = (text) => Math.ceil(text.length / 4);

/** Normalizes message content, which may be a string or absent, to an array of blocks. */
export const toBlocks = (content) =>
	typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);

/** Encodes `data` as a server-sent event. `data.type`, if present, becomes the event name. */
export const formatServerSentEvent = (data) =>
	`${data.type ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;

/**
 * Returns, for each `{ block, text }` in `parts`, the `hash` and the `size` in tokens of the prefix that ends with it.
 * `key` holds the request parameters that invalidate the cache when they change.
 */
export function hashPrefixes(key, parts) {
	const digest = createHash("sha256").update(JSON.stringify(key));
	let size = 0;
	return parts.map(({ block, text }) => {
		size += countTokens(text);
		return { hash: digest.update(JSON.stringify(block)).copy().digest("hex"), size };
	});
}

/**
 * Returns the token counts for a provider that caches every prefix at no charge, and adds `prefixes` to `cachedHashes`.
 * A hit needs at least `minTokens`, and is rounded down to a multiple of `stepTokens`.
 */
export function computeAutomaticCacheUsage(prefixes, cachedHashes, { minTokens, stepTokens }) {
	const input = prefixes.at(-1)?.size ?? 0;
	const cachedPrefixTokens = prefixes.findLast(({ hash }) => cachedHashes.has(hash))?.size ?? 0;
	for (const { hash } of prefixes) cachedHashes.add(hash);
	const cacheRead = cachedPrefixTokens < minTokens ? 0 : cachedPrefixTokens - (cachedPrefixTokens % stepTokens);
	return { input, cacheRead, cacheWrite: 0, uncached: input - cacheRead };
}

export const toToolParts = (tools = []) => tools.map((block) => ({ block, text: JSON.stringify(block) }));
