// Shortens and selects the user's messages to fit a token budget.

import { createMessageRanker } from "../record/message-limits.ts";
import { findFirstRequest, hasTrailingQuestion, isToolAnswer } from "../record/user-messages.ts";
import type { TemplateData } from "../templates/variables.ts";
import type { RecordedMessage, RequestOutcome, TurnText } from "../transcript/record-format.ts";
import { estimateTextTokens, sumBy } from "../utils/text.ts";
import {
	collapseLog,
	createPassageDeduplicator,
	estimateListTokens,
	selectWithinBudget,
	truncateMiddle,
} from "../utils/truncate.ts";
import { formatMessageLine } from "./sections.ts";

/** Token limits for a single message, tried in order before any message is dropped. */
const MESSAGE_TOKEN_LIMITS = [2000, 1000, 500, 250, 120];
/** The first request is never truncated below this size, even if the budget is exhausted. */
const MIN_FIRST_REQUEST_TOKENS = 600;
/** A text of the active task keeps this much, even if the budget is exhausted. */
const MIN_ACTIVE_TOKENS = 60;

export const estimateMessageTokens = (messages: readonly RecordedMessage[]): number =>
	estimateListTokens(messages, formatMessageLine);

/**
 * Removes mistyped slash commands, such as `/the`, that are followed by a real message. Answers to a question are kept,
 * because they may be directory names.
 */
export function removeMistypedCommands(
	messages: readonly RecordedMessage[],
	outcomes: readonly RequestOutcome[],
): RecordedMessage[] {
	const answerNumbers = new Set(outcomes.flatMap(({ text, place }) => (/[?？]\W*$/.test(text) ? place + 1 : [])));
	const isMistypedCommand = ({ text, path, images, kind, place }: RecordedMessage): boolean =>
		/^\/[\w-]*$/.test(text) && !path && !images && kind !== "answer" && !answerNumbers.has(place);
	const lastRealIndex = messages.findLastIndex((message) => !isMistypedCommand(message));
	return messages.filter((message, index) => index > lastRealIndex || !isMistypedCommand(message));
}

/**
 * Replaces long passages that repeat across messages with a cut marker. The copy that is kept is in the first request,
 * or else in the newest message, because those messages are dropped last.
 */
function removeRepeatedPassages(messages: readonly RecordedMessage[]): RecordedMessage[] {
	const firstMessage = findFirstRequest(messages);
	const cutRepeats = createPassageDeduplicator();
	const messagesByPriority = [
		...messages.filter((message) => message === firstMessage),
		...messages.filter((message) => message !== firstMessage).reverse(),
	];
	const texts = new Map(
		messagesByPriority.map((message) => [message, cutRepeats(message.text, `#${message.place}`, message.id)]),
	);
	return messages.map((message) => ({ ...message, text: texts.get(message) ?? message.text }));
}

/** A dossier is fitted several times. */
const deduplicatedMessages = new WeakMap<readonly RecordedMessage[], RecordedMessage[]>();

const collapsedTexts = new WeakMap<TurnText, string>();

/** Like `truncateLog`, but collapses each item once, because that is slow and a message is truncated many times. */
function truncateItem(item: TurnText, maxTokens: number): string {
	if (estimateTextTokens(item.text) <= maxTokens) return item.text;
	const collapsedText = collapsedTexts.getOrInsertComputed(item, ({ text, id }) => collapseLog(text, id));
	return truncateMiddle(collapsedText, maxTokens, item.id);
}

/** Truncates the longest of `items` until all fit `tokenBudget`. None is dropped. */
export function fitTextsEvenly<Item extends TurnText>(items: readonly Item[], tokenBudget: number): Item[] {
	let remainingTokens = tokenBudget;
	const fittedItems = new Map<Item, Item>();
	for (const item of items.toSorted((a, b) => a.text.length - b.text.length)) {
		const maxTokens = Math.max(MIN_ACTIVE_TOKENS, remainingTokens / (items.length - fittedItems.size));
		const text = truncateItem(item, maxTokens);
		remainingTokens -= estimateTextTokens(text);
		fittedItems.set(item, { ...item, text });
	}
	return items.map((item) => fittedItems.get(item) as Item);
}

/**
 * Fits the first `messageCount` of the user's messages into `tokenBudget`. If they do not fit whole, it removes
 * repeated passages, then truncates long messages, and then drops those with the lowest rank.
 */
export function fitEarlierMessages(
	{ userWords: allMessages, outcomes, focus }: Pick<TemplateData, "userWords" | "outcomes" | "focus">,
	messageCount: number,
	tokenBudget: number,
): readonly RecordedMessage[] {
	const wholeMessages = allMessages.slice(0, messageCount);
	// The texts alone are much quicker to measure than their lines, and usually decide.
	const fitsBudget = (candidates: readonly RecordedMessage[]): boolean =>
		sumBy(candidates, ({ text }) => estimateTextTokens(text)) <= tokenBudget &&
		estimateMessageTokens(candidates) <= tokenBudget;
	if (fitsBudget(wholeMessages)) return wholeMessages;
	const messages = deduplicatedMessages.getOrInsertComputed(allMessages, removeRepeatedPassages).slice(0, messageCount);
	const firstId = findFirstRequest(allMessages)?.id;
	const getMinTokens = ({ id }: RecordedMessage): number =>
		id === firstId ? Math.max(MIN_FIRST_REQUEST_TOKENS, tokenBudget * 0.35) : 0;
	let truncatedMessages = messages;
	for (const limit of MESSAGE_TOKEN_LIMITS) {
		truncatedMessages = messages.map((message) => {
			const text = truncateItem(message, Math.max(limit, getMinTokens(message)));
			return text === message.text ? message : { ...message, text };
		});
		if (fitsBudget(truncatedMessages)) return truncatedMessages;
	}
	// Before dropping messages, drop their context (`after`), unless that context is a question.
	const candidates = truncatedMessages.map((message) =>
		isToolAnswer(message) || hasTrailingQuestion(message.after) ? message : { ...message, after: undefined },
	);
	const rankMessage = createMessageRanker(allMessages, outcomes, focus);
	return selectWithinBudget(candidates, tokenBudget, (message) => estimateMessageTokens([message]), rankMessage);
}
