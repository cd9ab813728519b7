// Extracts the record's user messages, and the prompts that extensions sent.

import { type Redact, redactAndTruncate } from "../redaction/redactor.ts";
import { ENTRY } from "../transcript/pi/entries.ts";
import type { RecordedMessage, StoredRecord, TurnText } from "../transcript/record-format.ts";
import {
	hasExecutedCalls,
	type PromptTurn,
	type ToolCall,
	type ToolResultTurn,
	type Turn,
} from "../transcript/types.ts";
import { collectStrings } from "../utils/text.ts";

/** Matches a short first clause such as "yes," or "好的，", which indicates an answer to the preceding reply. */
const SHORT_FIRST_CLAUSE_PATTERN = /^\p{L}[\p{L}\p{M} ]{0,11}[,.!，。！،]/u;
/**
 * Matches greetings, "continue" and bare slash commands. Used only for ranking, and to decide whether a message is
 * shown with the preceding reply.
 */
const FILLER_PATTERN =
	/^(\/\S*|continue|go on|go ahead|keep going|carry on|proceed|resume|h(i|ey|ello)( there)?|good morning|thanks?( you)?|where (are|were) we|(mach )?weiter|계속\S*|继续|続けて)[\s.!?]*$/i;
const MAX_SHORT_MESSAGE_LENGTH = 30;
const MAX_ANSWER_LENGTH = 200;

/** Returns true if the last `MAX_ANSWER_LENGTH` characters of `reply` contain a question mark. */
export const hasTrailingQuestion = (reply: TurnText | undefined): boolean =>
	/[?？؟]/.test(reply?.text.slice(-MAX_ANSWER_LENGTH) ?? "");

export const isFiller = ({ text }: RecordedMessage): boolean => FILLER_PATTERN.test(text);

/** Matches the start of a list item, a heading or a table row. */
const OUTLINE_LINE_PATTERN = /^[ \t*]*(?:[-*+•|]\s|#{1,6} |\p{Nd}{1,3}[.)、．])/gmu;
const MIN_PLAN_LINES = 3;

/**
 * Returns true if `reply` is a plan or an offer that a few words could not restate. A list after file changes is a
 * report, unless a question follows it.
 */
export function isProposal(reply: TurnText, hasChangedFiles: boolean): boolean {
	const hasOutline = (reply.text.match(OUTLINE_LINE_PATTERN)?.length ?? 0) >= MIN_PLAN_LINES;
	const signCount = Number(hasOutline) + Number(hasTrailingQuestion(reply)) + Number(!hasChangedFiles);
	return signCount >= 2 && reply.text.length > MAX_ANSWER_LENGTH;
}

/** Returns true if the message is the result of a question tool. */
export const isToolAnswer = ({ kind, dialog }: RecordedMessage): boolean => kind === "answer" || dialog !== undefined;

/** Returns true if `message` is meaningful only with the text that it answers, e.g. "yes" or "that's it". */
export function needsContext(message: RecordedMessage): boolean {
	const { text, after } = message;
	if (isToolAnswer(message)) return true;
	return hasTrailingQuestion(after)
		? text.length <= MAX_SHORT_MESSAGE_LENGTH || SHORT_FIRST_CLAUSE_PATTERN.test(text)
		: text.length <= MAX_SHORT_MESSAGE_LENGTH && !FILLER_PATTERN.test(text);
}

/** Returns the first message that is not a tool answer, filler or one short word. Falls back to the first message. */
export function findFirstRequest(messages: readonly RecordedMessage[]): RecordedMessage | undefined {
	const isRequest = (message: RecordedMessage): boolean =>
		message.path !== undefined ||
		(!isToolAnswer(message) &&
			!isFiller(message) &&
			(/\S\s+\S/.test(message.text) || Buffer.byteLength(message.text) > 11));
	return messages.find(isRequest) ?? messages[0];
}

type MessageContent = Omit<RecordedMessage, "id" | "place">;

/** Converts a prompt to a message. A prompt that looks like an answer stores the preceding `reply` as `after`. */
function convertPrompt(
	{ from, rawText, text: promptText, path, typedText, images: { length: imageCount } }: PromptTurn,
	reply: TurnText | undefined,
): MessageContent {
	const text = (rawText ?? promptText).trim();
	const kind = from === "user" ? "typed" : "unknown";
	const isAnswer =
		text.length <= MAX_SHORT_MESSAGE_LENGTH ||
		(text.length <= MAX_ANSWER_LENGTH && (SHORT_FIRST_CLAUSE_PATTERN.test(text) || hasTrailingQuestion(reply)));
	const after = isAnswer && !text.startsWith("/") ? reply : undefined;
	return {
		kind,
		text,
		...(after && { after }),
		...(path && { path }),
		...(typedText && { byHand: typedText }),
		...(imageCount > 0 && { images: imageCount }),
	};
}

/** Returns the id of the reply that made `call`, searching backwards from `startIndex`. */
function findReplyId(call: ToolCall, turns: readonly Turn[], startIndex: number): string | undefined {
	for (let index = startIndex; index >= 0; index--) {
		const turn = turns[index];
		if (turn?.type === "reply" && turn.calls.includes(call)) return turn.id;
	}
	return undefined;
}

/** Converts a tool result in `turns` to a message, or returns undefined if the user cannot be its author. */
function convertToolAnswer(result: ToolResultTurn, turns: readonly Turn[], index: number): MessageContent | undefined {
	const { from, call, failed, text, question } = result;
	if (!call || failed || (from ? from === "tool" : call.action.kind !== "ask")) return undefined;
	const replyId = findReplyId(call, turns, index);
	if (!replyId) return undefined;
	const answer = { text: text.trim(), after: { id: replyId, text: question ?? collectStrings(call.args).join(" / ") } };
	return from === "unknown"
		? { kind: "unknown", ...answer, dialog: false }
		: { kind: "answer", ...answer, ...(from && { dialog: true }) };
}

/**
 * Returns the ids of the replies in runs that an extension or the agent program started after the agent had finished.
 */
export function findUnpromptedReplyIds(turns: readonly Turn[]): Set<string> {
	const replyIds = new Set<string>();
	let [isIdle, isUnprompted] = [false, false];
	for (const turn of turns) {
		if (turn.type === "reply") {
			if (isUnprompted) replyIds.add(turn.id);
			isIdle = turn.ending === "finished" && turn.calls.length === 0;
		} else if (turn.type === "prompt" && turn.from !== "extension") [isIdle, isUnprompted] = [false, false];
		else if (turn.type === "prompt" || (turn.type === "notice" && turn.source !== ENTRY.resume))
			isUnprompted ||= isIdle;
	}
	return replyIds;
}

/**
 * Returns the user messages in `turns`, and the agent's last reply unless a user message follows it. Message numbers
 * and the last reply continue from `previousRecord`.
 */
export function extractUserMessages(
	turns: readonly Turn[],
	previousRecord: Pick<StoredRecord, "places" | "lastReply"> = { places: 0 },
): { userMessages: RecordedMessage[]; lastReply: StoredRecord["lastReply"] } {
	const unpromptedIds = findUnpromptedReplyIds(turns);
	const messages: RecordedMessage[] = [];
	let lastReply = previousRecord.lastReply;
	let [isRunning, hasChangedFiles] = [false, false];
	for (const [index, turn] of turns.entries()) {
		const { id, timestamp } = turn;
		let message: MessageContent | undefined;
		if (turn.type === "reply") {
			const text = turn.text.trim();
			if (text) lastReply = { id, text, ...(unpromptedIds.has(id) && { unprompted: true }) };
			isRunning = hasExecutedCalls(turn) && turn.calls.length > 0;
			hasChangedFiles ||= turn.calls.some(({ action }) => action.kind === "change");
		} else if (turn.type === "result") {
			message = convertToolAnswer(turn, turns, index);
			isRunning &&= !turn.endsRun;
		} else if (turn.type === "prompt" && (turn.from === "user" || turn.from === "unknown"))
			message = convertPrompt(turn, lastReply);
		else if (turn.type === "confirmed" && turn.quote.kind === "permission") {
			// It neither answers the last reply nor starts a new task.
			const { text, after } = turn.quote;
			const place = previousRecord.places + messages.length + 1;
			messages.push({ id, place, kind: "added", text, after, at: timestamp, steers: true });
		}
		if (!message || !(message.text || message.images)) continue;
		messages.push({
			id,
			place: previousRecord.places + messages.length + 1,
			...message,
			at: timestamp || undefined,
			...(isRunning && { steers: true }),
			...(lastReply && isProposal(lastReply, hasChangedFiles) && { proposal: lastReply }),
		});
		[lastReply, hasChangedFiles] = [undefined, false];
	}
	return { userMessages: messages, lastReply };
}

/**
 * Removes duplicate messages of unknown origin, which may be an extension's reminders. Keeps the last occurrence,
 * because later messages take precedence, unless the duplicate is the first request.
 */
export function deduplicateUnknownMessages(messages: readonly RecordedMessage[]): RecordedMessage[] {
	const getMessageKey = ({ text, after }: RecordedMessage): string => `${text}\0${after?.text ?? ""}`;
	const firstRequest = findFirstRequest(messages);
	const retainedByKey = new Map(
		messages.filter(({ kind }) => kind === "unknown").map((message) => [getMessageKey(message), message]),
	);
	if (firstRequest?.kind === "unknown") retainedByKey.set(getMessageKey(firstRequest), firstRequest);
	return messages.filter(
		(message) => message.kind !== "unknown" || retainedByKey.get(getMessageKey(message)) === message,
	);
}

const MAX_ANSWERED_REPLY_TOKENS = 400;

/** Masks `message` without truncating its text. The reply that it answers is masked and truncated. */
export function redactMessage(message: RecordedMessage, redact: Redact): RecordedMessage {
	const text = redact(message.text);
	// Drops segments that no longer occur in `text`: a secret may be detectable only together with the pasted text.
	const typedText = message.byHand?.map(redact).filter((segment) => text.includes(segment));
	return {
		...message,
		text,
		byHand: typedText,
		after: message.after && redactAndTruncate(message.after, MAX_ANSWERED_REPLY_TOKENS, redact),
	};
}

const MAX_LATER_RELAYED_PROMPTS = 2;
/** Token limits for the first relayed prompt and for each later one. */
const RELAYED_TOKEN_LIMITS = { first: 2000, later: 500 };

/** Returns the prompts that extensions sent. They are not user messages, but may be the only statement of the task. */
export function extractRelayedPrompts(turns: readonly Turn[]): TurnText[] {
	return turns.flatMap((turn) =>
		turn.type === "prompt" && turn.from === "extension" && turn.text.trim()
			? { id: turn.id, text: turn.text.trim() }
			: [],
	);
}

/** Returns the first prompt and the newest `MAX_LATER_RELAYED_PROMPTS` distinct others, masked and truncated. */
export function limitRelayedPrompts([firstPrompt, ...laterPrompts]: readonly TurnText[], redact: Redact): TurnText[] {
	if (!firstPrompt) return [];
	const promptsByText = new Map(
		laterPrompts.filter(({ text }) => text !== firstPrompt.text).map((prompt) => [prompt.text, prompt]),
	);
	const newestPrompts = [...promptsByText.values()].slice(-MAX_LATER_RELAYED_PROMPTS);
	return [
		redactAndTruncate(firstPrompt, RELAYED_TOKEN_LIMITS.first, redact),
		...newestPrompts.map((prompt) => redactAndTruncate(prompt, RELAYED_TOKEN_LIMITS.later, redact)),
	];
}
