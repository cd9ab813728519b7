// Parses the content of Codex's messages, and separates what the user wrote from what Codex added.

import { extractTagContent, parseJson, toArray, toObject, toStringOrEmpty } from "../jsonl.ts";
import type { Answer } from "../turn-collector.ts";
import type { TranscriptImage, Turn } from "../types.ts";
import type { AttachmentReader } from "./rollouts.ts";
import { parseShellOutput } from "./tools.ts";

/** Matches a user-role message that Codex generated. Needed for the oldest rollouts, which have no events. */
const INJECTED_MESSAGE_PATTERN = /^\s*(<[a-z]+_[a-z_]+[ >]|# AGENTS\.md instructions)/;
const SUMMARY_PREFIX_PATTERN = /^Another language model started.*\n/;
/** Matches the IDE context or file list that precedes the user's request. */
const EDITOR_CONTEXT_PATTERN =
	/^\s*# (?:Context from my IDE|Files mentioned by)[\s\S]*\n## My request(?: for Codex)?:\s*/;

/** Matches the instruction that precedes an approved plan: after "clear context", and in the desktop app. */
const APPROVED_PLAN_PREFIX_PATTERN =
	/^(?:A previous agent produced the plan below to accomplish the user's task\..*\n\n|PLEASE IMPLEMENT THIS PLAN:\n)/;
/** The message that Codex sends when the user approves a plan and keeps the context. */
const PLAN_APPROVAL_MESSAGE = "Implement the plan.";
/** Matches the message after "clear context" in versions that store the plan in a file, and captures its path. */
const PLAN_FILE_PATTERN = /^Read the approved plan at (.+approved-plan\.md) and implement it\.$/;
/** Matches the objective of a goal that is too long to be stored inline, and captures the path of its file. */
const GOAL_FILE_PATTERN = /^Read the Codex goal objective file at (.+) before continuing\.$/;
const INIT_PROMPT_PREFIX = "Generate a file named AGENTS.md that serves as a contributor guide for this repository.\n";
/** Matches a prompt that another thread's agent or a scheduled automation sent. */
const RELAYED_MESSAGE_PATTERN = /^\s*(<codex_delegation>|<heartbeat>\s*<automation_id>)/;

export function extractImages(content: unknown): TranscriptImage[] {
	return toArray(content).flatMap((block) => {
		const url = toStringOrEmpty(toObject(block).image_url);
		const [urlPrefix, mimeType] = /^data:([^;]+);base64,/.exec(url) ?? [];
		return urlPrefix && mimeType ? { mimeType, data: url.slice(urlPrefix.length) } : [];
	});
}

export const isInjectedMessage = (text: string): boolean => INJECTED_MESSAGE_PATTERN.test(text);

export const stripSummaryPrefix = (text: string): string => text.replace(SUMMARY_PREFIX_PATTERN, "");

/** Returns what the user typed, if Codex expanded it into `text` or prepended editor context to it. */
export function extractRawText(text: string): string | undefined {
	return text.startsWith(INIT_PROMPT_PREFIX) ? "/init" : text.split(EDITOR_CONTEXT_PATTERN)[1];
}

/** Returns the text of a goal: the file that `objective` references if it is readable, otherwise `objective`. */
export function resolveGoalText(objective: string, readAttachment: AttachmentReader): string {
	const path = GOAL_FILE_PATTERN.exec(objective)?.[1];
	return (path && readAttachment(path)) || objective;
}

export const isRelayedMessage = (text: string): boolean => RELAYED_MESSAGE_PATTERN.test(text);

/**
 * Returns the plan that the message `text` approves: the one that it quotes, the file that it references, or the one
 * that the last run in `turns` proposed. If that file is unreadable, the reference stands for the plan.
 */
export function findApprovedPlan(
	text: string,
	turns: readonly Turn[],
	readAttachment: AttachmentReader,
): string | undefined {
	const path = PLAN_FILE_PATTERN.exec(text)?.[1];
	if (path) return readAttachment(path) || text;
	if (text !== PLAN_APPROVAL_MESSAGE) return text.split(APPROVED_PLAN_PREFIX_PATTERN)[1];
	return turns
		.slice(turns.findLastIndex(({ type }) => type === "prompt") + 1)
		.map((turn) => (turn.type === "reply" ? extractTagContent(turn.text, "proposed_plan") : undefined))
		.findLast(Boolean);
}

/** Parses a `<user_shell_command>` message. */
export function parseUserCommand(text: string): { command: string; output: string; status: string } {
	const result = (extractTagContent(text, "result") ?? "").trimStart().replace(/^Duration: .*\n/m, "");
	const { output, exitCode = "unknown" } = parseShellOutput(result);
	const command = text.slice(text.indexOf("<command>") + "<command>".length, text.indexOf("</command>")).trim();
	return { command, output, status: `exit ${exitCode}` };
}

/** Parses the message that answers the asynchronous questions of the call `callId`. */
export function parseAsyncAnswers(message: string): { callId: unknown; answers: Answer[] } {
	const items = toArray(parseJson(extractTagContent(message, "send_user_message_question_reply") ?? "")).map(toObject);
	const [, callId] = toArray(parseJson(toStringOrEmpty(items[0]?.questionItemId)));
	return { callId, answers: items.map(({ question, answer }) => ({ question, text: toStringOrEmpty(answer) })) };
}
