// The Anthropic Messages protocol. A prefix is cached, and billed as a cache write, only if a request marks its last
// block with `cache_control`.
import { formatServerSentEvent, hashPrefixes, toBlocks } from "./wire.ts";

const ERROR_TYPES = { 400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error" };

function getBlockText(block) {
	switch (block.type) {
		case "tool_result":
			return getContentText(block.content);
		case "tool_use":
			return JSON.stringify(block.input);
		case "image":
			return "[image]";
		default:
			return block.text ?? block.thinking ?? JSON.stringify(block);
	}
}

const getContentText = (content) => toBlocks(content).map(getBlockText).join("\n");

/** Returns the request's token counts, and adds the prefixes that end at a cache breakpoint to `cachedHashes`. */
function computeCacheUsage(body, cachedHashes) {
	const blocks = [
		...(body.tools ?? []),
		...toBlocks(body.system),
		...body.messages.flatMap(({ content }) => toBlocks(content)),
	];
	const parts = blocks.map(({ cache_control, ...block }) => ({ block, text: getBlockText(block) }));
	const prefixes = hashPrefixes([body.model, body.thinking], parts);
	const breakpoints = prefixes.filter((_, index) => blocks[index].cache_control);
	const [input, cacheable] = [prefixes.at(-1)?.size ?? 0, breakpoints.at(-1)?.size ?? 0];
	const cacheRead = Math.min(prefixes.findLast(({ hash }) => cachedHashes.has(hash))?.size ?? 0, cacheable);
	for (const { hash } of breakpoints) cachedHashes.add(hash);
	return { input, cacheRead, cacheWrite: cacheable - cacheRead, uncached: input - cacheable };
}

let messageCount = 0;

export const anthropic = {
	urlPattern: /\/messages/,
	parseBody: (body, cachedHashes) => ({
		model: body.model,
		system: getContentText(body.system),
		tools: (body.tools ?? []).map(({ name }) => name),
		messages: body.messages.map(({ role, content }) => ({ role, text: getContentText(content) })),
		...computeCacheUsage(body, cachedHashes),
	}),
	createErrorBody: (status, message) => ({
		type: "error",
		error: { type: ERROR_TYPES[status] ?? "api_error", message },
	}),
	createStream(request, { text, calls, stop }) {
		const usage = {
			input_tokens: request.uncached,
			output_tokens: request.output,
			cache_read_input_tokens: request.cacheRead,
			cache_creation_input_tokens: request.cacheWrite,
		};
		const parts = calls.map(({ id, name, input }) => ({
			start: { type: "tool_use", id, name, input: {} },
			delta: { type: "input_json_delta", partial_json: JSON.stringify(input) },
		}));
		if (text) parts.unshift({ start: { type: "text", text: "" }, delta: { type: "text_delta", text } });
		const message = { id: `msg_${++messageCount}`, role: "assistant", model: request.model, content: [], usage };
		return {
			contentEvents: [
				{ type: "message_start", message },
				...parts.flatMap(({ start, delta }, index) => [
					{ type: "content_block_start", index, content_block: start },
					{ type: "content_block_delta", index, delta },
					{ type: "content_block_stop", index },
				]),
			].map(formatServerSentEvent),
			finalEvents: [
				{ type: "message_delta", delta: { stop_reason: stop ?? (calls.length ? "tool_use" : "end_turn") }, usage },
				{ type: "message_stop" },
			].map(formatServerSentEvent),
		};
	},
};
