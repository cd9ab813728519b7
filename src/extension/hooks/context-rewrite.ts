// Hooks that rewrite the messages of each model request without changing the stored session.

import { type ContextEvent, convertToLlm, type ExtensionAPI, type SessionEntry } from "@earendil-works/pi-coding-agent";
import { ENTRY, getEntryData, isNotesRequestEntry } from "../../transcript/pi/entries.ts";
import { importModule } from "../../utils/lazy-import.ts";
import type { Session } from "../session.ts";

/**
 * Hides notes requests and their replies from the model if they were never omitted by a context edit, because Pi was
 * killed or stopped first.
 */
export class AbandonedRequestFilter {
	readonly #pi: ExtensionAPI;
	readonly #isRequestingNotes: () => boolean;
	#isEnabled = false;

	/** While `isRequestingNotes` returns true, the last notes request is active and stays visible. */
	constructor(pi: ExtensionAPI, isRequestingNotes: () => boolean) {
		this.#pi = pi;
		this.#isRequestingNotes = isRequestingNotes;
	}

	/** Enables the filter if no context edit targets the last notes request in `entries`. */
	initialize(entries: readonly SessionEntry[]): void {
		const request = entries.findLast(isNotesRequestEntry);
		if (request && !entries.some((entry) => entry.type === "context_edit" && entry.targetId === request.id))
			this.enable();
	}

	/** Registers the `context` hook, once. */
	enable(): void {
		if (this.#isEnabled) return;
		this.#isEnabled = true;
		this.#pi.on("context", ({ messages }) => {
			const isRequest = (message: (typeof messages)[number]): boolean =>
				message.role === "custom" && message.customType === ENTRY.request;
			const activeRequest = this.#isRequestingNotes() ? messages.findLast(isRequest) : undefined;
			let isHidden = false;
			const visibleMessages = messages.filter((message) => {
				if (isRequest(message)) isHidden = message !== activeRequest;
				else if (message.role === "user" || message.role === "custom") isHidden = false;
				else if (message.role !== "assistant" && message.role !== "toolResult") return true;
				return !isHidden;
			});
			return { messages: visibleMessages };
		});
	}
}

type Messages = ContextEvent["messages"];

/** Merges the user messages before the first reply into one. Returns undefined if there are fewer than two. */
function mergeOpeningMessages(messages: Messages): Messages | undefined {
	const startIndex = messages.findIndex(({ role }) => role !== "system");
	const firstReplyIndex = messages.findIndex(({ role }) => role === "assistant");
	const endIndex = firstReplyIndex < 0 ? messages.length : firstReplyIndex;
	const openingMessages = messages.slice(startIndex, endIndex);
	const [firstMessage, ...laterMessages] = convertToLlm(openingMessages).filter((message) => message.role === "user");
	if (!firstMessage || laterMessages.length === 0) return undefined;
	const content = [firstMessage, ...laterMessages].flatMap(({ content: messageContent }) =>
		typeof messageContent === "string" ? [{ type: "text" as const, text: messageContent }] : messageContent,
	);
	const systemMessages = openingMessages.filter(({ role }) => role === "system");
	return [
		...messages.slice(0, startIndex),
		{ ...firstMessage, content },
		...systemMessages,
		...messages.slice(endIndex),
	];
}

const isDossierEntry = (entry: SessionEntry): boolean =>
	entry.type === "compaction" ? "handoff" in Object(entry.details) : getEntryData(entry, ENTRY.record) !== undefined;

/**
 * Returns a function that makes one message of a dossier and the prompts that follow it, because some servers reject
 * consecutive user messages. The session stores them separately, and other extensions see them so.
 */
export function createOpeningMessageMerger(pi: ExtensionAPI): (messages: Messages) => Messages {
	let hasDossier = false;
	pi.on("session_start", (_, { sessionManager }) => {
		hasDossier = sessionManager.getEntries().some(isDossierEntry);
	});
	pi.on("session_compact", ({ compactionEntry }) => {
		hasDossier ||= isDossierEntry(compactionEntry);
	});
	return (messages) => (hasDossier && mergeOpeningMessages(messages)) || messages;
}

/** Appends to Pi's own compaction summary, in every request, what it may omit. See `renderSummaryAppendix`. */
export function registerSummaryAppendix(session: Session): void {
	const appendicesByTimestamp = new Map<number, string>();
	session.pi.on("context", async ({ messages }) => {
		const compaction = messages.find((message) => message.role === "compactionSummary");
		if (!compaction) return undefined;
		const { timestamp, summary } = compaction;
		if (!appendicesByTimestamp.has(timestamp))
			appendicesByTimestamp.set(
				timestamp,
				(await importModule(() => import("./summary-appendix.ts"))).renderSummaryAppendix(timestamp, session),
			);
		const appendix = appendicesByTimestamp.get(timestamp);
		if (!appendix) return undefined;
		return {
			messages: messages.map((message) =>
				message === compaction ? { ...compaction, summary: summary + appendix } : message,
			),
		};
	});
}
