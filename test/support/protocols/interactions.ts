// Google's Interactions protocol, whose conversation is a list of typed steps. It caches like the Gemini protocol.
import { computeAutomaticCacheUsage, formatServerSentEvent, hashPrefixes, toBlocks, toToolParts } from "./wire.ts";

const REPLY_STEP_TYPES = ["thought", "model_output", "function_call"];

function getStepText({ content, result, arguments: args }) {
	return args
		? JSON.stringify(args)
		: toBlocks(content ?? result)
				.map(({ text }) => text ?? "[image]")
				.join("\n");
}

export const interactions = {
	urlPattern: /\/interactions:/,
	parseBody({ model, system_instruction: system = "", tools = [], input }, cachedHashes) {
		const steps = input.map((block) => ({ block, text: getStepText(block) }));
		const prefixes = hashPrefixes([model], [...toToolParts(tools), { block: system, text: system }, ...steps]);
		return {
			model,
			system,
			tools: tools.map(({ name }) => name),
			messages: steps.map(({ block, text }) => ({
				role: REPLY_STEP_TYPES.includes(block.type) ? "assistant" : "user",
				text,
			})),
			...computeAutomaticCacheUsage(prefixes, cachedHashes, { minTokens: 2048, stepTokens: 1 }),
		};
	},
	createErrorBody: (code, message) => ({ error: { code, message } }),
	createStream(request, { text, calls, stop }) {
		const steps = calls.map(({ id, name, input }) => ({
			step: { type: "function_call", id, name },
			delta: { type: "arguments_delta", arguments: JSON.stringify(input) },
		}));
		if (text) steps.unshift({ step: { type: "model_output" }, delta: { type: "text", text } });
		const usage = {
			total_input_tokens: request.input,
			total_cached_tokens: request.cacheRead,
			total_output_tokens: request.output,
			total_tokens: request.input + request.output,
		};
		const status = stop === "max_tokens" ? "incomplete" : calls.length ? "requires_action" : "completed";
		return {
			contentEvents: steps
				.flatMap(({ step, delta }, index) => [
					{ event_type: "step.start", index, step },
					{ event_type: "step.delta", index, delta },
					{ event_type: "step.stop", index },
				])
				.map(formatServerSentEvent),
			finalEvents: [formatServerSentEvent({ event_type: "interaction.completed", interaction: { status, usage } })],
		};
	},
};
