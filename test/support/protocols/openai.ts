// The OpenAI Responses and Chat Completions protocols. Both automatically cache prefixes of at least 1,024 tokens, in
// increments of 128.
import { computeAutomaticCacheUsage, formatServerSentEvent, hashPrefixes, toBlocks, toToolParts } from "./wire.ts";

const getContentText = (content) =>
	toBlocks(content)
		.map((block) => block.text ?? "[image]")
		.join("\n");

/** Normalizes `{ block, role, text }` items. Only leading system and developer items count as the system prompt. */
function parseItems(body, items, cachedHashes) {
	const isInstruction = ({ role }) => role === "system" || role === "developer";
	const conversationStart = items.findIndex((item) => !isInstruction(item));
	const prefixes = hashPrefixes([body.model], [...toToolParts(body.tools), ...items]);
	return {
		model: body.model,
		system: items
			.slice(0, conversationStart)
			.map(({ text }) => text)
			.join("\n"),
		tools: (body.tools ?? []).map((tool) => tool.name ?? tool.function?.name ?? tool.type),
		messages: items.slice(conversationStart).map(({ role, text }) => ({ role: role === "tool" ? "user" : role, text })),
		...computeAutomaticCacheUsage(prefixes, cachedHashes, { minTokens: 1024, stepTokens: 128 }),
	};
}

const createErrorBody = (status, message) => ({
	error: { message, type: status < 500 ? "invalid_request_error" : "server_error", param: null, code: null },
});

function parseResponsesItem(block) {
	if (block.role) return { block, role: block.role, text: getContentText(block.content) };
	if (block.type === "configuration_update") return { block, role: "system", text: "" };
	if (block.type.endsWith("_output")) return { block, role: "tool", text: getContentText(block.output) };
	return { block, role: "assistant", text: block.arguments ?? block.input ?? getContentText(block.summary) };
}

let responseCount = 0;

export const responses = {
	urlPattern: /\/responses/,
	parseBody(body, cachedHashes) {
		const instructions = body.instructions ? [{ role: "system", content: body.instructions }] : [];
		return parseItems(body, [...instructions, ...body.input].map(parseResponsesItem), cachedHashes);
	},
	createErrorBody,
	createStream(request, { text, calls, stop }) {
		const id = `resp_${++responseCount}`;
		const output = calls.map((call) => ({
			id: `fc_${call.id}`,
			call_id: call.id,
			name: call.name,
			namespace: call.namespace,
			...(typeof call.input === "string"
				? { type: "custom_tool_call", input: call.input }
				: { type: "function_call", arguments: JSON.stringify(call.input) }),
		}));
		const content = [{ type: "output_text", text, annotations: [] }];
		if (text) output.unshift({ type: "message", id: `msg_${responseCount}`, role: "assistant", content });
		const usage = {
			input_tokens: request.input,
			input_tokens_details: { cached_tokens: request.cacheRead },
			output_tokens: request.output,
			output_tokens_details: { reasoning_tokens: 0 },
			total_tokens: request.input + request.output,
		};
		const outcome =
			stop === "max_tokens"
				? { status: "incomplete", incomplete_details: { reason: "max_output_tokens" } }
				: { status: "completed" };
		const createItemEvents = (item, output_index) => {
			const [emptyFields, type, delta] = item.content
				? [{ content: [] }, "response.output_text.delta", text]
				: [{ arguments: "" }, "response.function_call_arguments.delta", item.arguments];
			return [
				{ type: "response.output_item.added", output_index, item: { ...item, ...emptyFields } },
				{ type, output_index, content_index: 0, item_id: item.id, delta },
				{ type: "response.output_item.done", output_index, item: { ...item, status: "completed" } },
			];
		};
		return {
			contentEvents: [{ type: "response.created", response: { id } }, ...output.flatMap(createItemEvents)].map(
				formatServerSentEvent,
			),
			finalEvents: [
				formatServerSentEvent({ type: `response.${outcome.status}`, response: { id, ...outcome, output, usage } }),
			],
		};
	},
};

function parseCompletionsMessage(block) {
	const calls = (block.tool_calls ?? []).map((call) => call.function.arguments);
	return { block, role: block.role, text: [getContentText(block.content), ...calls].filter(Boolean).join("\n") };
}

export const completions = {
	urlPattern: /\/chat\/completions/,
	parseBody: (body, cachedHashes) => parseItems(body, body.messages.map(parseCompletionsMessage), cachedHashes),
	createErrorBody,
	createStream(request, { text, calls, stop }) {
		const formatChunk = (fields) =>
			formatServerSentEvent({ id: "scripted", object: "chat.completion.chunk", model: request.model, ...fields });
		const formatChoice = (delta, finish_reason = null) =>
			formatChunk({ choices: [{ index: 0, delta, finish_reason }] });
		const toolCalls = calls.map(({ id, name, input }, index) => ({
			tool_calls: [{ index, id, type: "function", function: { name, arguments: JSON.stringify(input) } }],
		}));
		const usage = {
			prompt_tokens: request.input,
			prompt_tokens_details: { cached_tokens: request.cacheRead },
			completion_tokens: request.output,
			total_tokens: request.input + request.output,
		};
		const finishReason = stop === "max_tokens" ? "length" : calls.length ? "tool_calls" : "stop";
		return {
			contentEvents: [{ role: "assistant", content: text }, ...toolCalls].map((delta) => formatChoice(delta)),
			finalEvents: [formatChoice({}, finishReason), formatChunk({ choices: [], usage }), "data: [DONE]\n\n"],
		};
	},
};
