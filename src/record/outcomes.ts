// Extracts the outcome of each user request from the agent's replies, and the state in which the conversation ended.

import { type Redact, redactAndTruncate } from "../redaction/redactor.ts";
import type {
	LastTurnEnding,
	RecordedMessage,
	RequestOutcome,
	StoredRecord,
	TurnText,
} from "../transcript/record-format.ts";
import {
	hasExecutedCalls,
	type ReplyTurn,
	type ToolCall,
	type ToolResultTurn,
	type Turn,
} from "../transcript/types.ts";
import { collectStrings } from "../utils/text.ts";
import { findUnpromptedReplyIds, hasTrailingQuestion } from "./user-messages.ts";

/** Returns true unless the call starts a handoff. */
const isWorkCall = ({ action }: ToolCall): boolean => action.kind !== "handOff";

/** Formats the arguments and result of a call that awaits the user, since either can contain the choices shown. */
function formatPendingCall({ tool, args }: ToolCall, result: ToolResultTurn | undefined): string {
	return [`${tool}: ${collectStrings(args).join(" / ")}`, result?.text.trim()].filter(Boolean).join("\n");
}

/** Returns `waiting` if the calls ended the run or a question has no result, otherwise `working`. */
function getEndingAfterCalls(
	{ id, calls }: ReplyTurn,
	results: readonly ToolResultTurn[],
): Omit<LastTurnEnding, "untouched"> {
	const findResult = (call: ToolCall): ToolResultTurn | undefined => results.find((result) => result.call === call);
	const workCalls = calls.filter(isWorkCall);
	// Pi ends the run only if every result in the batch requests it.
	const isRunEnded = workCalls.every((call) => findResult(call)?.endsRun);
	const waitingCalls = isRunEnded
		? workCalls
		: workCalls.filter((call) => call.action.kind === "ask" && !findResult(call));
	if (waitingCalls.length === 0) return { kind: "working", id };
	const text = waitingCalls.map((call) => formatPendingCall(call, findResult(call))).join("\n");
	return { kind: "waiting", id: findResult(waitingCalls[0] as ToolCall)?.id ?? id, text };
}

function getReplyEnding(reply: ReplyTurn, results: readonly ToolResultTurn[]): Omit<LastTurnEnding, "untouched"> {
	const { id, ending, error, calls, text } = reply;
	if (ending === "failed") return { kind: ending, id, text: error?.trim() };
	if (ending !== "finished" && ending !== "calledTools") return { kind: ending, id };
	if (calls.some(isWorkCall)) return getEndingAfterCalls(reply, results);
	return { kind: text.trim() || calls.length > 0 ? "answered" : "silent", id };
}

/**
 * Returns how the last turn ended. If `turns` has no request and no reply, returns the earlier session's
 * `previousEnding`.
 */
export function getLastTurnEnding(turns: readonly Turn[], previousEnding?: LastTurnEnding): LastTurnEnding | undefined {
	const isRequest = (turn: Turn): boolean => turn.type === "prompt" && turn.from !== "dossier";
	const requestIndex = turns.findLastIndex(isRequest);
	const laterTurns = turns.slice(requestIndex + 1);
	const replies = laterTurns.filter((turn) => turn.type === "reply");
	const lastReply = replies.at(-1);
	if (!lastReply)
		return requestIndex < 0
			? previousEnding
			: { kind: "unanswered", id: (turns[requestIndex] as Turn).id, untouched: true };
	const hasActed = replies.some((reply) => reply.text.trim() || (hasExecutedCalls(reply) && reply.calls.length > 0));
	const results = laterTurns.slice(laterTurns.indexOf(lastReply)).filter((turn) => turn.type === "result");
	return {
		...getReplyEnding(lastReply, results),
		untouched: !hasActed && (requestIndex >= 0 || previousEnding?.untouched === true),
	};
}

/** Returns true if the agent was between tool calls at the end of `turns`, and should therefore resume unprompted. */
export function wasAgentWorking(turns: readonly Turn[]): boolean {
	// Prompts are ignored, because a steering message does not stop a running agent.
	const lastTurns = turns.slice(turns.findLastIndex(({ type }) => type === "reply"));
	return getLastTurnEnding(lastTurns.filter(({ type }) => type !== "prompt"))?.kind === "working";
}

/** Returns the question that was unanswered when the record was stored, if any. */
function findRecordedQuestion({ openQuestion, lastReply, ending }: StoredRecord): TurnText | undefined {
	if (openQuestion) return openQuestion;
	if (ending?.kind === "waiting" && ending.text) return { id: ending.id, text: ending.text };
	// A question in the middle of the work is rhetorical.
	return lastReply && ending?.kind !== "working" && hasTrailingQuestion(lastReply) ? lastReply : undefined;
}

/** Returns the newest unanswered question in `turns`. Skips the last reply, which the dossier shows anyway. */
function findUnansweredQuestion(turns: readonly Turn[]): TurnText | undefined {
	const completedCalls = new Set(turns.map((turn) => turn.type === "result" && turn.call));
	for (const reply of turns
		.filter((turn) => turn.type === "reply")
		.slice(0, -1)
		.reverse()) {
		const call = reply.calls.find((call) => call.action.kind === "ask" && !completedCalls.has(call));
		if (call && hasExecutedCalls(reply)) return { id: reply.id, text: collectStrings(call.args).join(" / ") };
		if (reply.ending === "finished" && hasTrailingQuestion(reply)) return reply;
	}
	return undefined;
}

/**
 * Returns a question that no user message has followed. It is tracked separately from the last reply, because the agent
 * can reply again without user input, after a takeover or when a job ends. `userMessages` are those in `turns`.
 */
export function findOpenQuestion(
	previousRecord: StoredRecord,
	turns: readonly Turn[],
	userMessages: readonly TurnText[],
): TurnText | undefined {
	const lastMessageId = userMessages.at(-1)?.id;
	const laterTurns = lastMessageId ? turns.slice(turns.findLastIndex(({ id }) => id === lastMessageId) + 1) : turns;
	const question =
		(lastMessageId ? undefined : findRecordedQuestion(previousRecord)) ?? findUnansweredQuestion(laterTurns);
	return question && { id: question.id, text: question.text };
}

/** Returns the record's open question, unless it is the turn of `lastReply` or `ending`, which are shown anyway. */
export function getEarlierQuestion(
	record: Pick<StoredRecord, "openQuestion" | "lastReply" | "ending">,
): TurnText | undefined {
	const { openQuestion, lastReply, ending } = record;
	return [lastReply?.id, ending?.id].includes(openQuestion?.id) ? undefined : openQuestion;
}

/**
 * At most `maxCount` outcomes are stored. The newest `recentCount` get `recentTokens` each, the others `olderTokens`.
 */
const OUTCOME_LIMITS = { maxCount: 250, recentCount: 40, recentTokens: 2000, olderTokens: 200 };
/** The minimum size of a retained remark. Shorter remarks usually announce the next step and report no findings. */
const MIN_REMARK_BYTES = 150;
/** One remark is retained per this many tool calls. */
const CALLS_PER_REMARK = 8;

/**
 * Returns the remarks and the closing reply or failure in the `turns` of one request. A failure is omitted if `isLast`
 * is true, because the record's `ending` reports it.
 */
function extractRequestOutcomes(turns: readonly Turn[], messageNumber: number, isLast: boolean): RequestOutcome[] {
	const callCount = turns.filter(({ type }) => type === "result").length;
	const textReplies = turns.filter((turn): turn is ReplyTurn => turn.type === "reply" && turn.text.trim() !== "");
	const closingReply = textReplies.findLast(({ ending }) => ending === "finished");
	// Keeps the last remarks, because early ones are often hypotheses that proved wrong.
	const remarks = textReplies
		.filter((reply) => reply !== closingReply && Buffer.byteLength(reply.text) >= MIN_REMARK_BYTES)
		.slice(-Math.ceil((callCount + 1) / CALLS_PER_REMARK));
	const outcomes = textReplies
		.filter((reply) => reply === closingReply || remarks.includes(reply))
		.map((reply): RequestOutcome => {
			const kind = reply === closingReply ? "closing" : "midway";
			return { id: reply.id, place: messageNumber, kind, calls: callCount, text: reply.text.trim() };
		});
	const ending = closingReply || isLast ? undefined : getLastTurnEnding(turns);
	if (ending?.kind !== "failed") return outcomes;
	const text = `${ending.untouched ? "not answered" : "not finished"}: ${ending.text ?? "the request failed"}`;
	return [...outcomes, { id: ending.id, place: messageNumber, kind: "failed", calls: callCount, text }];
}

const hasFinished = (turns: readonly Turn[]): boolean =>
	turns.findLast((turn) => turn.type === "reply")?.ending === "finished";

/** The turns from one message, or from the start of a run that the user did not start, to the next. */
interface RequestSegment extends Pick<RequestOutcome, "place" | "firstPlace"> {
	readonly isUnprompted: boolean;
	readonly turns: Turn[];
}

/**
 * Splits `turns` into requests at `userMessages` and returns their outcomes. `messageNumber` identifies the request in
 * progress at the start of `turns`, or is 0 if there is none.
 */
export function extractOutcomes(
	turns: readonly Turn[],
	userMessages: readonly RecordedMessage[],
	messageNumber: number,
): RequestOutcome[] {
	const messagesById = new Map(userMessages.map((message) => [message.id, message]));
	const unpromptedIds = findUnpromptedReplyIds(turns);
	const segments: RequestSegment[] = [{ place: messageNumber, isUnprompted: false, turns: [] }];
	for (const turn of turns) {
		const { place, firstPlace = place, isUnprompted, turns: segmentTurns } = segments.at(-1) as RequestSegment;
		const message = messagesById.get(turn.id);
		if (message) {
			const startNumber = message.steers && !isUnprompted ? firstPlace || undefined : undefined;
			segments.push({ place: message.place, firstPlace: startNumber, isUnprompted: false, turns: [] });
		} else if (unpromptedIds.has(turn.id) && hasFinished(segmentTurns))
			segments.push({ place, isUnprompted: true, turns: [] });
		segments.at(-1)?.turns.push(turn);
	}
	return segments.flatMap(({ place, firstPlace, isUnprompted, turns: segmentTurns }, index) =>
		(place === 0 ? [] : extractRequestOutcomes(segmentTurns, place, index === segments.length - 1)).flatMap(
			(outcome): RequestOutcome | [] => {
				if (!isUnprompted) return { ...outcome, firstPlace };
				return outcome.kind === "closing" ? { ...outcome, kind: "unprompted" } : [];
			},
		),
	);
}

/** Returns the newest outcomes, masked and truncated according to `OUTCOME_LIMITS`. */
export function limitOutcomes(outcomes: readonly RequestOutcome[], redact: Redact): RequestOutcome[] {
	return outcomes
		.slice(-OUTCOME_LIMITS.maxCount)
		.map((outcome, index, retainedOutcomes) =>
			redactAndTruncate(
				outcome,
				index >= retainedOutcomes.length - OUTCOME_LIMITS.recentCount
					? OUTCOME_LIMITS.recentTokens
					: OUTCOME_LIMITS.olderTokens,
				redact,
			),
		);
}
