// Converts turns to passages, the units of text that the history indexes and labels.

import { formatToolArguments } from "../dossier/sections.ts";
import { extractUserMessages } from "../record/user-messages.ts";
import {
	getStoredRecord,
	hasExecutedCalls,
	type PromptTurn,
	type ReplyTurn,
	type ToolAction,
	type ToolCall,
	type ToolResultTurn,
	type TranscriptImage,
	type Turn,
} from "../transcript/types.ts";
import { formatSection } from "../utils/markdown.ts";

/** The part of an entry that has one speaker label. A reply with text and two tool calls has three passages. */
export interface Passage {
	/** The id that `read` accepts: that of the entry, or of a goal. */
	readonly id: string;
	/** The id of the session entry that contains the passage. */
	readonly entryId: string;
	readonly timestamp: number;
	/** `change` is a call that writes a file. `copy` repeats other content: a dossier, a summary, an edit's result. */
	readonly kind: "prompt" | "reply" | "change" | "call" | "output" | "copy";
	/** The label in results, such as "user" or "bash result". */
	readonly speaker: string;
	readonly text: string;
	/** For a tool result, the formatted arguments of its call. */
	readonly call?: string;
	/** The file paths or the command that the passage is about. A later passage with this subject can supersede it. */
	readonly subject?: string;
	/** The entry's images. Only its first passage has them. */
	readonly images?: readonly TranscriptImage[];
}

/** The score multiplier for a match in each kind of passage. */
export const PASSAGE_KIND_WEIGHTS = {
	prompt: 1,
	change: 0.99,
	reply: 0.96,
	call: 0.88,
	output: 0.88,
	copy: 0.7,
} as const;

const COMMAND_PREFIX = "$ ";
export const isCommandOutput = ({ subject }: Passage): boolean => subject?.startsWith(COMMAND_PREFIX) ?? false;

/**
 * Returns true for text that has no entry of its own: a goal, text that the user added to a dossier, or a numbered
 * note.
 */
export const isGoalPassage = ({ id, entryId }: Passage): boolean => id !== entryId;

type PassageContent = Pick<Passage, "kind" | "speaker" | "text" | "call" | "subject">;

/** Formats tool arguments as `name: value` lines. In JSON, `\n` would join an `n` to the first word of each line. */
const formatArguments = (args: unknown): string => formatToolArguments(args, (name, value) => `${name}: ${value}`);

function appendImageMarkers({ text, images }: { text: string; images: readonly TranscriptImage[] }): string {
	return (text + "\n[image]".repeat(images.length)).replace(/^\n(?=\[image])/, "");
}

const formatCall = ({ args }: ToolCall): string => formatArguments(args) || "(no arguments)";

function getSubject(action: ToolAction | undefined): string | undefined {
	if (action?.kind === "shell") return COMMAND_PREFIX + action.command;
	return action?.kind === "read" || action?.kind === "change" ? action.paths.join("\n") : undefined;
}

function extractPromptContents(prompt: PromptTurn): PassageContent[] {
	const { from, rawText, skill, path } = prompt;
	const text = appendImageMarkers(prompt);
	if (from === "dossier") return [{ kind: "copy", speaker: "dossier", text }];
	if (from === "approvedPlan") return [{ kind: "reply", speaker: "agent's plan, which the user approved", text }];
	if (from === "extension") return [{ kind: "output", speaker: "message from an extension", text }];
	const speaker = from === "user" ? "user" : "message of unknown origin";
	if (rawText === undefined) return [{ kind: "prompt", speaker, text }];
	// The raw text is omitted, because what an extension removed from a prompt must not reach any model.
	if (!skill && !path) return [{ kind: "prompt", speaker: `${speaker}, as an extension rewrote it`, text }];
	const expansionLabel = skill ? "body of a skill" : "body of a prompt template";
	return [
		{ kind: "prompt", speaker, text: rawText.trim() },
		{ kind: "copy", speaker: `${expansionLabel}, not the user's words`, text: skill?.body ?? text },
	];
}

function extractReplyContents(reply: ReplyTurn): PassageContent[] {
	const contents: PassageContent[] = [{ kind: "reply", speaker: "agent", text: reply.text }];
	const didRunCalls = hasExecutedCalls(reply);
	for (const call of reply.calls) {
		if (call.action.kind === "lookup") continue;
		const kind = didRunCalls && call.action.kind === "change" ? "change" : "call";
		const speaker = `agent's ${call.tool} call${didRunCalls ? "" : ", never run"}`;
		contents.push({
			kind,
			speaker,
			text: formatCall(call),
			subject: kind === "change" ? getSubject(call.action) : undefined,
		});
	}
	if (reply.ending === "failed")
		contents.push({ kind: "output", speaker: "provider's error", text: reply.error ?? "" });
	return contents;
}

/** `isAnswer` is true if the result is the user's answer to a tool's question. */
function extractResultContents(result: ToolResultTurn, isAnswer: boolean): PassageContent[] {
	const { tool, failed } = result;
	const actionKind = result.call?.action.kind;
	if (actionKind === "lookup") return [];
	const call = result.call && formatCall(result.call);
	const text = appendImageMarkers(result) || "(no output)";
	if (isAnswer) return [{ kind: "prompt", speaker: `answer given through ${tool}`, call, text }];
	const isCopy = tool === "handoff" || (actionKind === "change" && !failed);
	const nestedContents = result.nested.map(
		({ call: nestedCall, outcome }): PassageContent => ({
			kind: nestedCall.action.kind === "change" && !outcome?.failed ? "change" : "call",
			speaker: `${nestedCall.tool} call made by ${tool}`,
			text: formatArguments({ ...nestedCall.args, ...(outcome?.failed && { error: outcome.text }) }),
		}),
	);
	const speaker = `${tool} ${failed ? "error" : "result"}`;
	const subject = actionKind === "change" ? undefined : getSubject(result.call?.action);
	return [{ kind: isCopy ? "copy" : "output", speaker, call, text, subject }, ...nestedContents];
}

function extractTurnContents(turn: Turn, isUserMessage: boolean): PassageContent[] {
	switch (turn.type) {
		case "prompt":
			return extractPromptContents(turn);
		case "reply":
			return extractReplyContents(turn);
		case "result":
			return extractResultContents(turn, isUserMessage);
		case "userCommand":
			return [
				{
					kind: "output",
					speaker: `shell command run with !, ${turn.status}`,
					text: `$ ${turn.command}\n${turn.output}`,
					subject: COMMAND_PREFIX + turn.command,
				},
			];
		case "notice":
			return [
				{ kind: "output", speaker: `message from an extension (${turn.source})`, text: appendImageMarkers(turn) },
			];
		case "summary":
			return [{ kind: "copy", speaker: turn.record ? "dossier" : `${turn.kind} summary`, text: turn.text }];
		case "notes": {
			const sections = Object.entries(turn.sections).map(([title, body]) => formatSection(title, body));
			return [{ kind: "copy", speaker: "agent's notes", text: sections.join("") }];
		}
		default:
			return [];
	}
}

/** Returns the passages of all messages, tool calls and results in `turns`, except history lookups. */
export function extractPassages(turns: readonly Turn[]): Passage[] {
	const userMessageIds = new Set(extractUserMessages(turns).userMessages.map(({ id }) => id));
	const passages: Passage[] = [];
	for (const turn of turns) {
		const { id: entryId, timestamp } = turn;
		// Goals and text added to a dossier have no entries of their own, so they are read from the record.
		for (const { kind, id, text } of getStoredRecord(turn)?.words ?? []) {
			const speaker = kind === "goal" ? "user's goal" : "user";
			if (kind === "goal" || kind === "added") passages.push({ id, entryId, timestamp, kind: "prompt", speaker, text });
		}
		let images = "images" in turn ? turn.images : undefined;
		for (const { kind, speaker, text, call, subject } of extractTurnContents(turn, userMessageIds.has(entryId))) {
			if (!text) continue;
			passages.push({ id: entryId, entryId, timestamp, kind, speaker, text, call, subject, images });
			images = undefined;
		}
	}
	return passages;
}
