// A scripted model server on loopback. It implements five provider protocols, each with its prompt cache accounting.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { EventLog } from "./event-log.ts";
import { anthropic } from "./protocols/anthropic.ts";
import { gemini } from "./protocols/gemini.ts";
import { interactions } from "./protocols/interactions.ts";
import { completions, responses } from "./protocols/openai.ts";
import { countTokens } from "./protocols/wire.ts";

const PROTOCOLS = {
	"anthropic-messages": anthropic,
	"openai-responses": responses,
	"openai-completions": completions,
	"google-generative-ai": gemini,
	"google-interactions": interactions,
};

/** Pi's `api` identifiers of the supported protocols. The server selects the protocol by the request's URL. */
export const APIS = Object.keys(PROTOCOLS);

/**
 * Normalizes a request. `model`, `system`, `tools` (names only), `messages` and the token counts `input`, `uncached`,
 * `cacheRead`, `cacheWrite` and `output` have the same shape in every protocol.
 */
function parseRequest(protocol, { url, headers }, body, cachedHashes) {
	const { messages, ...fields } = protocol.parseBody(body, cachedHashes, url);
	const newMessages = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
	const latestText = newMessages.map(({ text }) => text).join("\n");
	return {
		...fields,
		body,
		headers,
		messages,
		text: messages.map(({ text }) => text).join("\n"),
		/** The text of all messages after the last assistant message. */
		latestText,
		isNotesRequest: latestText.includes("<handoff-request>"),
		output: 0,
	};
}

/** Streams the events up to the one that contains `text`, then repeats that event until the client disconnects. */
async function repeatForever(response, events, text) {
	const textEventIndex = events.findIndex((event) => event.includes(JSON.stringify(text)));
	response.write(events.slice(0, textEventIndex).join(""));
	while (!response.destroyed) {
		response.write(events[textEventIndex]);
		await setTimeout(1);
	}
}

let toolCallCount = 0;

function sendReply(protocol, response, request, reply) {
	if (reply.status) {
		response.writeHead(reply.status, { "content-type": "application/json" });
		response.end(JSON.stringify(protocol.createErrorBody(reply.status, reply.error)));
		return;
	}
	const tools = reply.tools ?? (reply.tool ? [reply.tool] : []);
	request.output = countTokens((reply.text ?? "") + (tools.length ? JSON.stringify(tools) : ""));
	const calls = tools.map((tool) => ({ ...tool, id: `call_${++toolCallCount}` }));
	const { contentEvents, finalEvents } = protocol.createStream({ ...request, ...reply.usage }, { ...reply, calls });
	response.writeHead(200, { "content-type": "text/event-stream" });
	if (reply.endless) return void repeatForever(response, contentEvents, reply.text);
	response.write(contentEvents.join(""));
	if (!reply.stall) response.end(finalEvents.join(""));
}

/** Returns the notes requests that the scripted `model` has received. */
export const getNotesRequests = (model) => model.requests.filter(({ isNotesRequest }) => isNotesRequest);

/** Returns the text of a notes request from its `<handoff-request>` tag on. */
export const extractNotesRequest = ({ latestText }) => latestText.slice(latestText.lastIndexOf("<handoff-request>"));

/** Returns `[title, wordLimit]` for each section in a notes request. */
export function parseRequestedSections(request) {
	const sections = extractNotesRequest(request).matchAll(/^## (.+)\nAt most (\d+) words\./gm);
	return Array.from(sections, ([, title, wordLimit]) => [title, Number(wordLimit)]);
}

/** Creates a valid reply to a notes request. `answers` maps section titles to text; other sections get a default. */
export function createNotesReply(request, answers = {}) {
	const getDefaultAnswer = (title) =>
		["Rules", "Allowed"].includes(title) ? "None." : `Scripted ${title.toLowerCase()}.`;
	const sections = parseRequestedSections(request).map(
		([title]) => `## ${title}\n${answers[title] ?? getDefaultAnswer(title)}`,
	);
	return { text: ["READY", ...sections].join("\n") };
}

/** Creates text of `tokenCount` tokens. */
export const createFillerText = (tokenCount) => "word ".repeat(Math.ceil((tokenCount * 4) / 5)).trim();

/** Creates a reply to a notes request that uses every section's word limit, at four tokens for three words. */
export function createFullNotesReply(request) {
	const answers = parseRequestedSections(request).map(([title, wordLimit]) => [
		title,
		createFillerText((wordLimit * 4) / 3),
	]);
	return createNotesReply(request, Object.fromEntries(answers));
}

/** Creates a reply that calls the `bash` tool. */
export const createBashCall = (command) => ({ tool: { name: "bash", input: { command } } });

/**
 * Starts the server. `script(request)` returns or resolves to one of the following, and `model.script` can be replaced
 * at any time:
 * - `undefined`, for default notes in reply to a notes request, and "ok" otherwise.
 * - `{ status, error }`, for an HTTP error.
 * - `{ text, tool, tools, stop, stall, endless, usage }`. `stop: "max_tokens"` reports the length limit in any
 *   protocol, `stall` never ends the stream, `endless` repeats `text`, and `usage` overrides the reported token counts.
 */
export async function startScriptedModel(script = () => undefined) {
	const cachedHashes = new Set();
	const requests = new EventLog();
	const server = createServer(async (incoming, response) => {
		const protocol = Object.values(PROTOCOLS).find(({ urlPattern }) => urlPattern.test(incoming.url));
		if (!protocol) return response.writeHead(404).end();
		const body = await json(incoming).catch(() => undefined);
		// The body is incomplete if Pi was killed while sending it.
		if (!body) return;
		const request = parseRequest(protocol, incoming, body, cachedHashes);
		requests.add(request);
		const reply =
			(await model.script(request)) ?? (request.isNotesRequest ? createNotesReply(request) : { text: "ok" });
		sendReply(protocol, response, request, reply);
	});
	await once(server.listen(0, "127.0.0.1"), "listening");
	const model = {
		script,
		url: `http://127.0.0.1:${server.address().port}`,
		requests: requests.items,
		/** Resolves to the first request at or after `startIndex` that satisfies `predicate`. */
		waitForRequest: (predicate, startIndex = 0) => requests.waitFor(predicate, startIndex),
		close() {
			server.closeAllConnections();
			server.close();
		},
	};
	return model;
}
