// Identifies the active task: the user's newest request, the messages that continue it, and the proposals that they
// answer. It is the last part of the record to be cut.

import type { RecordedMessage, TurnText } from "../transcript/record-format.ts";
import type { TranscriptImage, Turn } from "../transcript/types.ts";
import { hasTrailingQuestion, isFiller, needsContext } from "./user-messages.ts";

export const MAX_ACTIVE_MESSAGES = 12;

/**
 * Returns the newest messages that belong to one task, oldest first. A message continues the one before it if it was
 * sent during the same run, or if it says little by itself. One longer answer to a proposal does so too.
 */
export function findActiveMessages(messages: readonly RecordedMessage[]): RecordedMessage[] {
	const activeMessages = messages.slice(-1);
	let hasLongAnswer = false;
	for (const previousMessage of messages.slice(-MAX_ACTIVE_MESSAGES, -1).reverse()) {
		const message = activeMessages[0] as RecordedMessage;
		if (previousMessage.place !== message.place - 1) break;
		if (!message.steers && !needsContext(message) && !isFiller(message)) {
			if (!message.proposal || hasLongAnswer) break;
			hasLongAnswer = true;
		}
		activeMessages.unshift(previousMessage);
	}
	return activeMessages;
}

/** Returns the proposals that `messages` answer, each with the number of its answer. */
export function listProposals(messages: readonly RecordedMessage[]): (TurnText & { place: number })[] {
	return messages.flatMap(({ proposal, place }) => (proposal ? { ...proposal, place } : []));
}

/** Matches a provider's refusal of a request's content, as opposed to an outage or a rate limit. */
const REJECTED_CONTENT_PATTERN = /\b(?:400|413|415|422)\b|invalid_request|\bimage/i;

/** A full context is refused with the same status, and a handoff cures it. */
const CONTEXT_OVERFLOW_PATTERN = /too long|context|tokens/i;

/** The images of the current request, oldest first. */
export interface RequestImages {
	readonly images: TranscriptImage[];
	/** The number of images that are left out, because the provider has refused every request that had them. */
	readonly rejectedCount: number;
}

/** Returns the images that were sent since the agent last finished a request without asking a question. */
export function getCurrentRequestImages(turns: readonly Turn[]): RequestImages {
	const images: TranscriptImage[] = [];
	let [hasRequest, isRejected, hasSuccess, rejectedCount] = [false, false, false, 0];
	for (const turn of turns.toReversed()) {
		if (turn.type === "reply") {
			if (turn.ending === "finished" && hasRequest && !hasTrailingQuestion(turn)) break;
			if (turn.ending === "failed")
				isRejected ||=
					REJECTED_CONTENT_PATTERN.test(turn.error ?? "") && !CONTEXT_OVERFLOW_PATTERN.test(turn.error ?? "");
			else hasSuccess ||= turn.ending !== "aborted";
		} else if (turn.type === "prompt" && turn.from !== "extension") {
			if (isRejected && !hasSuccess) rejectedCount += turn.images.length;
			else images.unshift(...turn.images);
			hasRequest = true;
		}
	}
	return { images, rejectedCount };
}
