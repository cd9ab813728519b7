// Ranks the user's messages, and selects and truncates those that a record stores.

import type { Redact } from "../redaction/redactor.ts";
import type { RecordedMessage, RequestOutcome } from "../transcript/record-format.ts";
import { estimateTextTokens } from "../utils/text.ts";
import { createRelevanceScorer, selectWithinBudget, truncateLog } from "../utils/truncate.ts";
import { findActiveMessages } from "./active-task.ts";
import { findFirstRequest, isFiller, redactMessage } from "./user-messages.ts";

const RULE_KEYWORD_PATTERN =
	/\b(never|always|(?<!\b(?:i|we|they) )(?:don['’]?t|do not)|must|niemals|nie|immer)\b|절대|항상|지 ?마|不要|必须|絶対/i;
/** A shorter message, such as "try again", says little without its context. */
const MIN_STATEMENT_BYTES = 20;

/**
 * Returns a ranking function for message retention. From highest to lowest: the first request and the newest message,
 * the two before the newest, messages relevant to `goal`, and other recent messages. Of the rest, long requests that
 * the agent has carried out rank lowest, and short statements highest, since those may be rules that no writer has
 * pinned.
 */
export function createMessageRanker(
	messages: readonly RecordedMessage[],
	outcomes: readonly RequestOutcome[],
	goal: string,
): (message: RecordedMessage) => number {
	const firstRequest = findFirstRequest(messages);
	const scoreRelevance = createRelevanceScorer(goal);
	const agesByNumber = new Map(messages.map(({ place }, index) => [place, messages.length - 1 - index]));
	const finishedNumbers = new Set(outcomes.flatMap(({ place, calls }) => (calls > 0 ? place : [])));
	return (message) => {
		const { id, place, text } = message;
		const age = agesByNumber.get(place) ?? 0;
		if (id === firstRequest?.id || age === 0) return Number.POSITIVE_INFINITY;
		if (age < 3) return 4;
		const score = scoreRelevance(text);
		if (score > 0) return 2 + score;
		if (age < 8) return 1.9;
		if (isFiller(message) || Buffer.byteLength(text) < MIN_STATEMENT_BYTES) return 0;
		const brevity = 1 / (1 + estimateTextTokens(text) / 40);
		return (
			brevity + (finishedNumbers.has(place) ? 0 : 0.15) + (RULE_KEYWORD_PATTERN.test(text.slice(0, 300)) ? 0.7 : 0)
		);
	};
}

/** Token limits for all messages together, for one of the newest, and for an older one. */
const TOKEN_LIMITS = { allMessages: 24_000, recentMessage: 6000, olderMessage: 1000 };
const RECENT_MESSAGE_COUNT = 20;

/**
 * Selects, masks and truncates the messages to store. The messages of the active task and their proposals are truncated
 * only if a dossier of `budget` tokens could not show them.
 */
export function limitUserMessages(
	messages: readonly RecordedMessage[],
	outcomes: readonly RequestOutcome[],
	{ goal, budget }: { goal: string; budget: number },
	redact: Redact,
): RecordedMessage[] {
	// A goal is stored nowhere else, so the first record that contains it keeps it untruncated.
	const newGoal = messages.at(-1)?.kind === "goal" ? messages.at(-1) : undefined;
	const activeMessages = new Set([...findActiveMessages(newGoal ? messages.slice(0, -1) : messages), newGoal]);
	const rankMessage = createMessageRanker(messages, outcomes, goal);
	// Caps the cost of a long paste, because messages are truncated before any is dropped.
	const estimateCost = ({ text }: RecordedMessage): number => Math.min(estimateTextTokens(text), 250) + 20;
	const selectedMessages = selectWithinBudget(messages, TOKEN_LIMITS.allMessages, estimateCost, (message) =>
		activeMessages.has(message) ? Number.POSITIVE_INFINITY : rankMessage(message),
	);
	const firstRequest = findFirstRequest(selectedMessages);
	return selectedMessages.map((message, index) => {
		const isRecent = message === firstRequest || index >= selectedMessages.length - RECENT_MESSAGE_COUNT;
		const maxTokens = activeMessages.has(message)
			? Math.max(TOKEN_LIMITS.recentMessage, budget)
			: TOKEN_LIMITS[isRecent ? "recentMessage" : "olderMessage"];
		const { id, proposal } = message;
		const redactedMessage = message === newGoal ? message : redactMessage(message, redact);
		return {
			...redactedMessage,
			text: message === newGoal ? message.text : truncateLog(redactedMessage.text, maxTokens, id),
			proposal:
				proposal && activeMessages.has(message)
					? { id: proposal.id, text: truncateLog(redact(proposal.text), maxTokens, proposal.id) }
					: undefined,
		};
	});
}
