// Tracks the agent's last model request, as modified by other extensions.

import type { Api, AssistantMessage, Model } from "@earendil-works/pi-ai";
import type { ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { collectStrings } from "../../utils/text.ts";
import type { AgentMessage, Interceptors } from "../hook-pipeline.ts";
import type { Session } from "../session.ts";

/** A request of the agent, after other extensions' hooks have modified it. */
export interface SentRequest {
	readonly messages: readonly AgentMessage[];
	/** The id of the session's last entry when the request was made. */
	readonly leafId: string | null;
	/** The request in the provider's format. May be missing for a provider that an extension registered. */
	payload?: unknown;
	reply?: AssistantMessage;
}

/**
 * Returns the entries after `fromId`, up to and including `toId`, without traversing the whole branch. Returns
 * undefined if `fromId` is not on the path to `toId`.
 */
export function getEntriesBetween(
	{ sessionManager }: ExtensionContext,
	fromId: string | null,
	toId: string | null,
): SessionEntry[] | undefined {
	const entries: SessionEntry[] = [];
	for (let entry = sessionManager.getEntry(toId ?? ""); entry; entry = sessionManager.getEntry(entry.parentId ?? "")) {
		if (entry.id === fromId) return entries.reverse();
		entries.push(entry);
	}
	return undefined;
}

/** A request before and after other extensions' hooks. A part is undefined if no such hook exists. */
export interface HookEffects {
	context?: { readonly original: readonly AgentMessage[]; readonly sent: readonly AgentMessage[] };
	/** The strings in the provider's payload. */
	payload?: { readonly original: readonly string[]; readonly sent: readonly string[] };
}

/** Runs the payload hooks. The strings are collected first, because a hook may change the payload in place. */
export async function runPayloadHooks(
	originalPayload: unknown,
	runHooks: (payload: unknown) => Promise<unknown>,
): Promise<{ payload: unknown; effect: HookEffects["payload"] }> {
	const original = collectStrings(originalPayload);
	const payload = await runHooks(originalPayload);
	return { payload, effect: { original, sent: collectStrings(payload) } };
}

/** Stores the agent's last request as it left all hooks, whatever their load order. */
export class LastRequestTracker {
	readonly #session: Session;
	readonly #isRequestingNotes: () => boolean;
	#request: SentRequest | undefined;
	#hookEffects: HookEffects = {};

	/** Requests made while `isRequestingNotes` returns true are the writer's and are ignored. */
	constructor(session: Session, isRequestingNotes: () => boolean) {
		this.#session = session;
		this.#isRequestingNotes = isRequestingNotes;
		// Pi passes a payload to the hooks, and so to `interceptPayload`, only while this event has a subscriber.
		session.pi.on("before_provider_request", () => {});
		session.pi.on("message_end", ({ message }) => {
			if (this.#request && message.role === "assistant" && !isRequestingNotes()) this.#request.reply ??= message;
		});
	}

	readonly interceptContext: Interceptors["context"] = async (original, runHooks) => {
		const { ctx, hooks, isOpen } = this.#session;
		if (!isOpen || this.#isRequestingNotes()) return runHooks(original);
		const leafId = ctx.sessionManager.getLeafId();
		const sent = await runHooks(original);
		this.#request = { messages: sent, leafId };
		this.#hookEffects = hooks.hasOtherHooks("context") ? { context: { original: [...original], sent } } : {};
		return sent;
	};

	readonly interceptPayload: Interceptors["payload"] = async (originalPayload, runHooks) => {
		const request = this.#request;
		// Keeps the first payload. Pi's cache-warming requests also pass these hooks, later and with no tokens for a reply.
		if (!request || request.payload || this.#isRequestingNotes()) return runHooks(originalPayload);
		const { payload, effect } = this.#session.hooks.hasOtherHooks("payload")
			? await runPayloadHooks(originalPayload, runHooks)
			: { payload: await runHooks(originalPayload), effect: undefined };
		request.payload = payload;
		this.#hookEffects.payload = effect;
		return payload;
	};

	get hasHookEffects(): boolean {
		return Boolean(this.#hookEffects.context ?? this.#hookEffects.payload);
	}

	/** Returns the effects of the hooks on the last request, once. */
	takeHookEffects(): HookEffects {
		const effects = this.#hookEffects;
		this.#hookEffects = {};
		return effects;
	}

	/** Returns the model that answered the last request. For a virtual model, it is the one that it routed to. */
	getModel({ modelRegistry }: ExtensionContext): Model<Api> | undefined {
		const reply = this.#request?.reply;
		return reply && modelRegistry.find(reply.provider, reply.model);
	}

	/** Returns the last request, or undefined if there is none or a compaction, context edit or /tree invalidated it. */
	getRequest(ctx: ExtensionContext): SentRequest | undefined {
		const newEntries = this.#request && getEntriesBetween(ctx, this.#request.leafId, ctx.sessionManager.getLeafId());
		if (!newEntries) return undefined;
		const isNew = (id: string): boolean => newEntries.some((entry) => entry.id === id);
		const isInvalidated = newEntries.some(
			(entry) => entry.type === "compaction" || (entry.type === "context_edit" && !isNew(entry.targetId)),
		);
		return isInvalidated ? undefined : this.#request;
	}
}
