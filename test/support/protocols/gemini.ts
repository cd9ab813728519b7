// The Gemini protocol. Prefixes of at least 2,048 tokens are cached automatically, and the model id is in the URL.
import { computeAutomaticCacheUsage, formatServerSentEvent, hashPrefixes, toToolParts } from "./wire.ts";

const ERROR_STATUSES = { 400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED" };

function getPartText({ text, functionCall, functionResponse }) {
	if (functionCall) return JSON.stringify(functionCall.args);
	if (functionResponse) return functionResponse.response.output ?? functionResponse.response.error;
	return text ?? "[image]";
}

const getContentText = (content) => (content?.parts ?? []).map(getPartText).join("\n");

export const gemini = {
	urlPattern: /:streamGenerateContent/,
	parseBody(body, cachedHashes, url) {
		const [, model] = url.match(/models\/([^:]+):/);
		const tools = (body.tools ?? []).flatMap(({ functionDeclarations }) => functionDeclarations);
		const contents = [body.systemInstruction ?? {}, ...body.contents].map((block) => ({
			block,
			text: getContentText(block),
		}));
		const [system, ...messages] = contents;
		return {
			model,
			system: system.text,
			tools: tools.map(({ name }) => name),
			messages: messages.map(({ block, text }) => ({ role: block.role === "model" ? "assistant" : "user", text })),
			...computeAutomaticCacheUsage(hashPrefixes([model], [...toToolParts(tools), ...contents]), cachedHashes, {
				minTokens: 2048,
				stepTokens: 1,
			}),
		};
	},
	createErrorBody: (code, message) => ({ error: { code, message, status: ERROR_STATUSES[code] ?? "INTERNAL" } }),
	createStream(request, { text, calls, stop }) {
		const parts = calls.map(({ name, input }) => ({ functionCall: { name, args: input } }));
		if (text) parts.unshift({ text });
		const usageMetadata = {
			promptTokenCount: request.input,
			cachedContentTokenCount: request.cacheRead,
			candidatesTokenCount: request.output,
			totalTokenCount: request.input + request.output,
		};
		const finishReason = stop === "max_tokens" ? "MAX_TOKENS" : "STOP";
		return {
			contentEvents: [formatServerSentEvent({ candidates: [{ content: { role: "model", parts } }] })],
			finalEvents: [formatServerSentEvent({ candidates: [{ finishReason }], usageMetadata })],
		};
	},
};
