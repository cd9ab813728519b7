// Records the text that other extensions remove from model requests but leave in the session, so that the redactor can
// remove it too.

import type { Api, Model } from "@earendil-works/pi-ai";
import { convertToLlm, type ExtensionContext, type SessionEntry } from "@earendil-works/pi-coding-agent";
import { RequestDiff } from "../../redaction/withheld-text.ts";
import { parseJson } from "../../transcript/jsonl.ts";
import { collectWithheldText } from "../../transcript/pi/annotations.ts";
import { ENTRY, type WithheldData } from "../../transcript/pi/entries.ts";
import type { ContextEntry } from "../../transcript/pi/parser.ts";
import { collectStrings } from "../../utils/text.ts";
import type { AgentMessage } from "../hook-pipeline.ts";
import type { Session } from "../session.ts";
import { type HookEffects, type LastRequestTracker, runPayloadHooks } from "./last-request.ts";

function getMessageTexts(message: AgentMessage): string[] {
	if ("summary" in message) return [message.summary];
	if (message.role === "bashExecution") return [message.command, message.output];
	if (message.role === "system") return [];
	if (typeof message.content === "string") return [message.content];
	return (message.content ?? []).flatMap((block) => {
		if (block.type === "toolCall") return collectStrings(block.arguments);
		return block.type === "text" ? block.text : [];
	});
}

/** Adds the strings inside each JSON text, because some providers encode a tool call's arguments as one. */
function expandJsonTexts(texts: readonly string[]): string[] {
	return texts.flatMap((text) => (text.startsWith("{") ? [text, ...collectStrings(parseJson(text))] : text));
}

function compareRequests({ context, payload }: HookEffects): RequestDiff[] {
	const diffs = [
		context && new RequestDiff(context.original.flatMap(getMessageTexts), context.sent.flatMap(getMessageTexts)),
		payload && new RequestDiff(expandJsonTexts(payload.original), expandJsonTexts(payload.sent)),
	];
	return diffs.flatMap((diff) => (diff?.isEmpty === false ? diff : []));
}

/** Stores what `diff` shows to be removed from the entries in the context, unless it is stored already. */
function recordDiff({ pi, ctx }: Session, diff: RequestDiff): void {
	const recordedById = collectWithheldText(ctx.sessionManager.getBranch());
	const ids: string[] = [];
	const phrases: Record<string, string[]> = {};
	for (const { sourceEntry, messages } of ctx.sessionManager.buildSessionProjection().entries) {
		const recorded = recordedById.get(sourceEntry.id) ?? [];
		if (recorded === true) continue;
		const isToolResult = messages[0]?.role === "toolResult";
		const withheld = diff.findWithheldText(messages.flatMap(getMessageTexts), !isToolResult) ?? [];
		const newPhrases = withheld === true ? [] : [...new Set(withheld).difference(new Set(recorded))];
		if (withheld === true || newPhrases.length > 0) ids.push(sourceEntry.id);
		if (newPhrases.length > 0) phrases[sourceEntry.id] = newPhrases;
	}
	if (ids.length > 0) pi.appendEntry<WithheldData>(ENTRY.withheld, { version: 1, ids, phrases });
}

function recordHookEffects(session: Session, effects: HookEffects): void {
	for (const diff of compareRequests(effects)) session.writeUnasked(() => recordDiff(session, diff));
}

/** Stores what was withheld from the agent's last request. */
export function recordLastRequest(session: Session, lastRequest: LastRequestTracker): void {
	recordHookEffects(session, lastRequest.takeHookEffects());
}

/** Builds the payload that `model` would get for `messages`, and runs the hooks on it. Nothing is sent. */
async function probePayloadHooks(
	{ ctx, hooks }: Session,
	model: Model<Api>,
	messages: AgentMessage[],
): Promise<HookEffects["payload"]> {
	const abortController = new AbortController();
	let effect: HookEffects["payload"];
	const onPayload = async (payload: unknown): Promise<never> => {
		({ effect } = await runPayloadHooks(payload, hooks.getRequestOptions(model).onPayload));
		abortController.abort();
		throw abortController.signal.reason;
	};
	const options = { onPayload, signal: abortController.signal, maxTokens: 1, maxRetries: 0 };
	// A provider that ignores `onPayload` is stopped at its first event. No hook applies to its requests.
	for await (const _ of ctx.modelRegistry.streamSimple(model, { messages: convertToLlm(messages) }, options))
		abortController.abort();
	return effect;
}

/**
 * Runs other extensions' hooks on the current context, as the agent's next request would, and stores what they
 * withhold. Resolves to the messages that they leave, or to undefined if there are no such hooks.
 */
export async function recordCurrentContext(
	session: Session,
	lastRequest: LastRequestTracker,
): Promise<AgentMessage[] | undefined> {
	const { ctx, hooks } = session;
	recordLastRequest(session, lastRequest);
	if (!hooks.hasOtherHooks("context") && !hooks.hasOtherHooks("payload")) return undefined;
	const { messages: original } = ctx.sessionManager.buildSessionProjection();
	const sent = await hooks.runContextHooks(original);
	const model = lastRequest.getModel(ctx) ?? ctx.model;
	const payload = model && hooks.hasOtherHooks("payload") ? await probePayloadHooks(session, model, sent) : undefined;
	// The user asked for this handoff, and its dossier must not be built without these entries.
	for (const diff of compareRequests({ context: { original, sent }, payload })) recordDiff(session, diff);
	return sent;
}

/** Returns a key that identifies a message across the copies that extensions make of it. */
function getMessageKey(message: AgentMessage): string {
	return `${message.role} ${message.timestamp} ${"toolCallId" in message ? message.toolCallId : ""}`;
}

/**
 * Pairs each of `sentMessages` with its session entry. A message that an extension created gets a placeholder entry.
 * Without `sentMessages`, returns the session's own context.
 */
export function getContextEntries(
	{ sessionManager }: ExtensionContext,
	sentMessages: readonly AgentMessage[] | undefined,
): readonly ContextEntry[] {
	const { entries } = sessionManager.buildSessionProjection();
	if (!sentMessages) return entries;
	const sourcesByKey = new Map<string, SessionEntry[]>();
	for (const { sourceEntry, messages } of entries) {
		for (const key of messages.map(getMessageKey)) sourcesByKey.getOrInsert(key, []).push(sourceEntry);
	}
	return sentMessages
		.filter(({ role }) => role !== "system")
		.map((message, index) => {
			const placeholder = { type: "message", id: `sent-${index}`, parentId: null, timestamp: "", message } as const;
			const source = sourcesByKey.get(getMessageKey(message))?.shift() ?? placeholder;
			return {
				sourceEntry: "summary" in message ? { ...source, summary: message.summary } : source,
				messages: [message],
			};
		});
}
