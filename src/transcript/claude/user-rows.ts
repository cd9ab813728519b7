// Parses the content of Claude Code's user-role rows. Claude Code stores much generated text with that role, so the
// author of each row has to be determined.

import { extractTagContent, type JsonObject, joinContentTexts, toArray, toObject, toStringOrEmpty } from "../jsonl.ts";
import type { TranscriptImage } from "../types.ts";
import type { ClaudeRow } from "./branch.ts";

/**
 * Matches the start of a generated message in versions without `promptSource`. Its tag names have at least two words,
 * unlike HTML tags.
 */
const LEGACY_NOTICE_PATTERN =
	/^\s*(<(local-command|command|bash|task|system|user|session|post-tool|teammate|ide)[-_][\w-]+[ >]|Caveat: The messages below|\w+ hook feedback:|This session is being continued from a previous)/;
/** Matches a block that Claude Code or an IDE prepends to a prompt. */
const INJECTED_BLOCK_PATTERN = /^\s*<(system-reminder|ide_opened_file|ide_selection|ide_diagnostics)>[\s\S]*?<\/\1>\s*/;
const PASTE_BLOCK_PATTERN = /^<pasted_content id="\w+">$[\s\S]*?^<\/pasted_content id="\w+">$/m;
const PASTE_TAG_PATTERN = /^<\/?pasted_content id="\w+">$\n?/gm;
const SUMMARY_PREFIX_PATTERN =
	/^This session is being continued from.*\s*(<system-reminder>[\s\S]*?<\/system-reminder>)?/;
const SUMMARY_SUFFIX_PATTERN =
	/^(If you need specific details from before compaction|(Please c|C)ontinue the conversation from where)[\s\S]*/m;

/** Returns the Claude Code versions in `rows` that set `promptSource`. One session can span several versions. */
export function collectVersionsWithPromptSource(rows: readonly ClaudeRow[]): Set<unknown> {
	return new Set(rows.flatMap(({ fields }) => (fields.promptSource ? [fields.version] : [])));
}

/**
 * Returns true if the user wrote `text`. `fields` are those of the row, or of the attachment for a prompt that was
 * queued while the agent was working.
 */
export function isFromUser(fields: JsonObject, text: string, versionHasPromptSource: boolean): boolean {
	const { kind } = toObject(fields.origin);
	if (fields.isMeta || fields.promptSource === "system" || (kind && kind !== "human")) return false;
	if (kind || fields.promptSource) return true;
	return !versionHasPromptSource && !LEGACY_NOTICE_PATTERN.test(text);
}

/** Joins `texts`, without leading injected blocks, trailing system reminders and paste tags. */
export function stripInjectedText(texts: readonly string[]): string {
	const strippedTexts = texts.map((text) => {
		let remainingText = text;
		while (INJECTED_BLOCK_PATTERN.test(remainingText))
			remainingText = remainingText.replace(INJECTED_BLOCK_PATTERN, "");
		const reminderOffset = remainingText.trimEnd().endsWith("</system-reminder>")
			? remainingText.indexOf("<system-reminder>")
			: -1;
		return (reminderOffset < 0 ? remainingText : remainingText.slice(0, reminderOffset))
			.replace(PASTE_TAG_PATTERN, "")
			.trim();
	});
	return strippedTexts.filter(Boolean).join("\n");
}

/** Returns the typed segments of a prompt, or undefined if it contains no pasted block. */
export function extractTypedText(texts: readonly string[]): string[] | undefined {
	const segments = texts.join("\n").split(PASTE_BLOCK_PATTERN);
	return segments.length > 1 ? segments.map((segment) => stripInjectedText([segment])).filter(Boolean) : undefined;
}

/** Returns a compaction summary without Claude Code's boilerplate, which instructs the model not to ask the user. */
export function extractSummary(text: string): string {
	return text.replace(SUMMARY_PREFIX_PATTERN, "").replace(SUMMARY_SUFFIX_PATTERN, "").trim();
}

export function extractImages(content: unknown): TranscriptImage[] {
	return toArray(content).flatMap((block) => {
		const { type, source } = toObject(block);
		const { media_type, data } = toObject(source);
		return type === "image" && data ? { mimeType: toStringOrEmpty(media_type), data: toStringOrEmpty(data) } : [];
	});
}

/** Matches the built-in commands whose argument is addressed to the model. */
const REQUEST_COMMAND_PATTERN = /^\/(goal|plan) (?!open$)/;
const PLAN_FEEDBACK_PREFIX = "\n\nUser feedback on this plan: ";

/**
 * Returns the user's request in a slash command: the goal of `/compact handoff:`, or the command line if it is addressed
 * to the model or has an `expansion`. Returns undefined for other commands, such as /model.
 */
export function extractCommandRequest(taggedText: string, expansion: string): string | undefined {
	const commandLine =
		`${extractTagContent(taggedText, "command-name") ?? ""} ${extractTagContent(taggedText, "command-args") ?? ""}`.trim();
	// The takeover command only loads a handoff, so it is not a user request.
	if (commandLine.startsWith("/pi-blitz-handoff:takeover")) return undefined;
	const isRequest = REQUEST_COMMAND_PATTERN.test(commandLine) || (expansion && isFromUser({}, expansion, false));
	return /^\/compact\s+handoff\s*:\s*(.+)/is.exec(commandLine)?.[1] ?? (isRequest ? commandLine : undefined);
}

/** Returns what the user typed when approving the `plan` that starts a session, or "". Older versions append it. */
export function extractPlanFeedback({ planFeedback, message }: JsonObject, plan: string): string {
	if (typeof planFeedback === "string") return planFeedback;
	const text = joinContentTexts(toObject(message).content);
	// The search starts after the plan, because the agent could have written the prefix into it.
	const planOffset = text.indexOf(plan);
	const offset = planOffset < 0 ? -1 : text.indexOf(PLAN_FEEDBACK_PREFIX, planOffset + plan.length);
	return offset < 0 ? "" : text.slice(offset + PLAN_FEEDBACK_PREFIX.length);
}
