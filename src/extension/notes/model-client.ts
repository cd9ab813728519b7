// Sends notes requests to a model through Pi: as a side call, in the live conversation, or in the background.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import {
	type Api,
	type AssistantMessage,
	type AssistantMessageEvent,
	type AssistantMessageEventStream,
	isContextOverflow,
	type Model,
	retryAssistantCall,
	type SimpleStreamOptions,
	uuidv7,
} from "@earendil-works/pi-ai";
import { convertToLlm, SettingsManager } from "@earendil-works/pi-coding-agent";
import type { SideCall, Writer } from "../../notes/generate.ts";
import { canExtendPayload, extendPayload } from "../../notes/provider-payload.ts";
import { estimateMaxReplyTokens, type NotesRequest } from "../../notes/request.ts";
import type { WriterReply } from "../../notes/response.ts";
import { parseContextTurns, parsePiReply } from "../../transcript/pi/parser.ts";
import type { Turn } from "../../transcript/types.ts";
import { expandHome } from "../../utils/paths.ts";
import type { AgentMessage } from "../hook-pipeline.ts";
import { getContextEntries } from "../hooks/withheld-entries.ts";
import type { Session } from "../session.ts";
import { getContextWindow } from "./drafter.ts";
import { getCacheSafeThinkingLevel, getLowestThinkingLevel, runWithLowThinking, selectRoute } from "./route-inputs.ts";
import type { ConversationSnapshot } from "./snapshot.ts";

function toWriterReply(reply: AssistantMessage | undefined): WriterReply {
	if (!reply) return { text: "", calls: [], ending: "failed", error: "Pi did not send the request" };
	return { ...parsePiReply(reply), isContextOverflow: isContextOverflow(reply) };
}

/** The number of trailing characters that are searched for in the reply. */
const REPETITION_SAMPLE_LENGTH = 120;
const MIN_REPETITIONS = 3;
/** The number of stream deltas between checks. It gives a reply that is merely long time to finish. */
const REPETITION_CHECK_INTERVAL = 50;

/**
 * Returns a stream event handler that calls `onRepetition` if the reply is far longer than requested and repeats
 * itself. A small model can repeat itself up to its token limit, which takes many minutes on a local server.
 */
function createRepetitionDetector(
	maxReplyTokens: number,
	onRepetition: () => void,
): (event: AssistantMessageEvent) => void {
	let text = "";
	let excessDeltaCount = 0;
	return (event) => {
		if (event.type !== "text_delta" && event.type !== "thinking_delta") return;
		text += event.delta;
		if (text.length < maxReplyTokens * 3 || ++excessDeltaCount % REPETITION_CHECK_INTERVAL !== 0) return;
		// Remove digits, so that list items that differ only in their number count as repetitions.
		const normalizedText = text.replace(/\d+/g, "");
		if (normalizedText.split(normalizedText.slice(-REPETITION_SAMPLE_LENGTH)).length > MIN_REPETITIONS) onRepetition();
	};
}

/** Marks a reply that was aborted for repetition as having reached the length limit. */
function markAsTruncated(reply: AssistantMessage): AssistantMessage {
	return { ...reply, stopReason: "length" };
}

/** Streams a reply, and aborts it if it repeats itself. `startStream` must honor the signal passed to it. */
async function streamReply(
	startStream: (signal: AbortSignal) => AssistantMessageEventStream,
	maxReplyTokens: number,
	signal: AbortSignal,
): Promise<AssistantMessage> {
	const repetitionAbort = new AbortController();
	const detectRepetition = createRepetitionDetector(maxReplyTokens, () => repetitionAbort.abort());
	const stream = startStream(AbortSignal.any([signal, repetitionAbort.signal]));
	for await (const event of stream) detectRepetition(event);
	const reply = await stream.result();
	return repetitionAbort.signal.aborted && !signal.aborted ? markAsTruncated(reply) : reply;
}

/** In tokens, for a virtual model that has not replied yet. If its window is smaller, the transcript is halved. */
const DEFAULT_CONTEXT_WINDOW = 128_000;
/** Output tokens added for thinking, even if thinking is off, because some models ignore that setting. */
const THINKING_RESERVE_TOKENS = 8000;

/** Adds the usage of a request made outside Pi's agent loop to the session's totals. */
function recordUsage(session: Session, { provider, model, usage }: AssistantMessage): void {
	if (session.isOpen && usage.totalTokens > 0)
		session.writeUnasked(() => session.pi.appendUsage({ kind: "handoff", provider, model, usage }));
}

/** Sends a notes request as a turn of the agent's own loop. */
interface AgentLoopRoute {
	requestNotes(request: string): Promise<AssistantMessage | undefined>;
	stop(): Promise<void>;
}

/** The conversation that the notes are about. */
type Conversation =
	/**
	 * The running session. `sentMessages` is its context after other extensions' hooks, if there are any. Without
	 * `agentLoop`, only a side call is possible.
	 */
	| {
			readonly type: "session";
			readonly sentMessages: readonly AgentMessage[] | undefined;
			readonly agentLoop?: AgentLoopRoute;
	  }
	| ConversationSnapshot
	/** Another session. No `context` hook has seen it, so the hooks get the request itself. */
	| { readonly type: "imported"; readonly turns: readonly Turn[] };

export interface WriterOptions {
	/** The model from the `writerModel` setting. If undefined, the session's model writes the notes. */
	readonly writerModel: Model<Api> | undefined;
	readonly conversation: Conversation;
	readonly signal: AbortSignal;
	/** Wraps each side call, which Pi neither shows nor aborts. */
	readonly watchSideCall?: <Result>(call: Promise<Result>) => Promise<Result>;
}

/** Returns the options that Pi derives from its settings for the agent's own requests. */
function getTransportOptions({ pi }: Session): SimpleStreamOptions {
	const settings = SettingsManager.inMemory(pi.getSettings());
	const { timeoutMs, maxRetries, maxRetryDelayMs } = settings.getProviderRetrySettings();
	return {
		transport: settings.getTransport(),
		// An idle timeout of 0 disables it, for which Pi passes the largest delay that a timer accepts.
		timeoutMs: timeoutMs ?? (settings.getHttpIdleTimeoutMs() || 2 ** 31 - 1),
		websocketConnectTimeoutMs: settings.getWebSocketConnectTimeoutMs(),
		maxRetries,
		maxRetryDelayMs,
		thinkingBudgets: settings.getThinkingBudgets(),
	};
}

function getConversationTurns({ ctx }: Session, conversation: Conversation): readonly Turn[] {
	if (conversation.type === "imported") return conversation.turns;
	const messages = conversation.type === "snapshot" ? conversation.messages : conversation.sentMessages;
	return parseContextTurns(getContextEntries(ctx, messages), ctx.sessionManager.getBranch());
}

/** Creates a side call to `model`. It follows Pi's settings, and passes other extensions' hooks. */
function createSideCall(
	session: Session,
	model: Model<Api>,
	{ conversation, signal, watchSideCall = (call) => call }: WriterOptions,
): SideCall {
	const { ctx, pi, hooks } = session;
	return {
		contextWindow: model.contextWindow || (model === ctx.model && getContextWindow(ctx)) || DEFAULT_CONTEXT_WINDOW,
		turns: getConversationTurns(session, conversation),
		isOnDisk: (path) => existsSync(resolve(ctx.cwd, expandHome(path))),
		async send(systemPrompt, content, maxReplyTokens) {
			const { enabled = true, maxRetries = 3, baseDelayMs = 2000 } = pi.getSettings().retry ?? {};
			const messages = [
				{ role: "user" as const, content: [{ type: "text" as const, text: content }], timestamp: Date.now() },
			];
			const context = {
				systemPrompt,
				messages: conversation.type === "imported" ? convertToLlm(await hooks.runContextHooks(messages)) : messages,
			};
			const options = {
				...getTransportOptions(session),
				...hooks.getRequestOptions(model),
				// No later request shares this prefix, so a cache write would be wasted.
				cacheRetention: "none" as const,
				// Some providers require a session id. Reusing the session's id would interfere with its connection.
				sessionId: uuidv7(),
				reasoning: getLowestThinkingLevel(model),
				maxTokens: Math.min(maxReplyTokens + THINKING_RESERVE_TOKENS, model.maxTokens || Number.POSITIVE_INFINITY),
			};
			const requestReply = (): Promise<AssistantMessage> =>
				streamReply(
					(streamSignal) => ctx.modelRegistry.streamSimple(model, context, { ...options, signal: streamSignal }),
					maxReplyTokens,
					signal,
				);
			const reply = await watchSideCall(retryAssistantCall(requestReply, { enabled, maxRetries, baseDelayMs }, signal));
			recordUsage(session, reply);
			return toWriterReply(reply);
		},
	};
}

type LiveRoute = NonNullable<Writer["requestLive"]>;

function createAgentLoopRoute(
	{ pi }: Session,
	agentLoop: AgentLoopRoute,
	maxReplyTokens: number,
	signal: AbortSignal,
): LiveRoute {
	return async (content) => {
		signal.throwIfAborted();
		let stopPromise: Promise<void> | undefined;
		const detectRepetition = createRepetitionDetector(maxReplyTokens, () => {
			stopPromise ??= agentLoop.stop();
		});
		const unsubscribe = pi.on("message_update", (event) => detectRepetition(event.assistantMessageEvent));
		const reply = await runWithLowThinking(pi, () => agentLoop.requestNotes(content)).finally(unsubscribe);
		await stopPromise;
		return toWriterReply(reply && stopPromise ? markAsTruncated(reply) : reply);
	};
}

/** Appends the notes request to the agent's last payload, so that it shares the prompt cache while the agent works. */
function createSnapshotRoute(
	session: Session,
	{ messages, payload, model }: ConversationSnapshot,
	maxReplyTokens: number,
	signal: AbortSignal,
): LiveRoute {
	const { ctx, pi } = session;
	const thinkingLevel = getCacheSafeThinkingLevel(model, pi.getThinkingLevel());
	const { transformHeaders, onPayload } = session.hooks.getRequestOptions(model);
	const options = {
		...getTransportOptions(session),
		transformHeaders,
		sessionId: ctx.sessionManager.getSessionId(),
		reasoning: thinkingLevel === "off" ? undefined : thinkingLevel,
		// Leave the agent's server-side conversation state, and the connection that holds it, untouched.
		disableContinuation: true,
		transport: "sse" as const,
		onPayload: async (newPayload: unknown) => extendPayload(model.api, payload, await onPayload(newPayload)),
	};
	return async (content) => {
		const context = { messages: convertToLlm([...messages, { role: "user", content, timestamp: Date.now() }]) };
		const reply = await streamReply(
			(streamSignal) => ctx.modelRegistry.streamSimple(model, context, { ...options, signal: streamSignal }),
			maxReplyTokens,
			signal,
		);
		recordUsage(session, reply);
		return toWriterReply(reply);
	};
}

/** Creates the writer for `request`, with `requestLive` only if the live route is selected. Throws without a model. */
export function createWriter(session: Session, request: NotesRequest, options: WriterOptions): Writer {
	const { writerModel, conversation, signal } = options;
	const model = writerModel ?? (conversation.type === "snapshot" ? conversation.model : session.ctx.model);
	if (!model) throw new Error("no model is selected");
	const sideCall = createSideCall(session, model, options);
	const maxReplyTokens = estimateMaxReplyTokens(request.getQuestions());
	let requestLive: LiveRoute | undefined;
	if (conversation.type === "session" && conversation.agentLoop)
		requestLive = createAgentLoopRoute(session, conversation.agentLoop, maxReplyTokens, signal);
	else if (conversation.type === "snapshot" && canExtendPayload(model.api, conversation.payload))
		requestLive = createSnapshotRoute(session, conversation, maxReplyTokens, signal);
	const isSnapshot = conversation.type === "snapshot";
	const isLive = requestLive && !writerModel && selectRoute(session, request, sideCall, { isSnapshot }) === "live";
	return { requestLive: isLive ? requestLive : undefined, sideCall };
}
