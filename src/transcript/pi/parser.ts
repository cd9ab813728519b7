// Converts Pi's session entries to turns.

import { parseOpenedHandoffId } from "../markers.ts";
import type { StoredDeletion } from "../record-format.ts";
import type {
	NoticeTurn,
	PromptTurn,
	ReplyTurn,
	ToolResultTurn,
	Transcript,
	TranscriptImage,
	Turn,
	TurnMetadata,
} from "../types.ts";
import {
	applyContextEdit,
	collectContextEdits,
	collectOrigins,
	collectResultSenders,
	collectWithheldText,
	collectWriterEntryIds,
	createPiToolCall,
	getBranchEntries,
	hasRemovalSince,
	markRunEndingResults,
	parseNestedOutcome,
	parsePiOutcome,
} from "./annotations.ts";
import {
	APPENDED_NOTES_PREFIX,
	type AssistantMessage,
	type ConfirmedQuoteData,
	ENTRY,
	getEntryData,
	getEntryRecord,
	joinTextBlocks,
	type NoteEditData,
	type OriginData,
	type PinnedRuleData,
	type ReportData,
	type SessionEntry,
	type SessionMessageEntry,
	type StartData,
	type StoredNotes,
	type ToolResultMessage,
	type UnpinnedRuleData,
	type UserMessage,
} from "./entries.ts";

type Message = SessionMessageEntry["message"];
/** The tool calls parsed so far, by Pi's call id. */
type CallsById = Map<string, ReplyTurn["calls"][number]>;

/** Matches Pi's expansion of `/skill:NAME`. Captures the name, the file, the body and the user's request. */
const SKILL_BLOCK_PATTERN = /^<skill name="([^"]+)" location="([^"]+)">\n([\s\S]*?)\n<\/skill>(?:\n\n([\s\S]+))?$/;
const SENDER_BY_SOURCE = { typed: "user", extension: "extension", dossier: "dossier", unknown: "unknown" } as const;
const ENDING_BY_STOP_REASON: Readonly<Record<string, ReplyTurn["ending"]>> = {
	toolUse: "calledTools",
	error: "failed",
	aborted: "aborted",
	length: "cutOff",
	deferred: "deferred",
	pending: "aborted",
};

function extractImages(content: UserMessage["content"] | undefined): TranscriptImage[] {
	return typeof content === "string" ? [] : (content ?? []).filter((block) => block.type === "image");
}

function parsePrompt(metadata: TurnMetadata, { content }: UserMessage, origin: OriginData | undefined): PromptTurn {
	const text = joinTextBlocks(content);
	const [, skillName, location, body = "", request = ""] = SKILL_BLOCK_PATTERN.exec(text) ?? [];
	// Release 0.1.0 stored `raw` even if another extension had removed part of it from the prompt.
	const wasRewritten = origin?.raw !== undefined && !origin.path && !text.includes(origin.raw);
	return {
		type: "prompt",
		...metadata,
		from: parseOpenedHandoffId(text)
			? "dossier"
			: origin && !wasRewritten
				? SENDER_BY_SOURCE[origin.source]
				: "unknown",
		text,
		rawText: skillName ? `/skill:${skillName} ${request.trim()}` : wasRewritten ? undefined : origin?.raw,
		typedText: origin?.byHand,
		path: location ?? origin?.path,
		skill: skillName === undefined ? undefined : { name: skillName, body },
		images: extractImages(content),
		journalId: origin?.held,
	};
}

/** Converts an assistant message to a reply without metadata, and adds its tool calls to `callsById`. */
export function parsePiReply(
	message: AssistantMessage,
	callsById: CallsById = new Map(),
): Omit<ReplyTurn, keyof TurnMetadata> {
	const calls = message.content.flatMap((block) => {
		if (block.type !== "toolCall") return [];
		const call = createPiToolCall(block.name, block.arguments);
		callsById.set(block.id, call);
		return call;
	});
	const ending = ENDING_BY_STOP_REASON[message.stopReason] ?? "finished";
	return { type: "reply", text: joinTextBlocks(message.content), calls, ending, error: message.errorMessage };
}

/** Returns true if a call's arguments have a list of answers to choose from, at any depth. */
function offersChoices(args: unknown): boolean {
	return Object.entries(typeof args === "object" && args ? args : {}).some(
		([name, value]) => (/^(?:options|choices)$/.test(name) && Array.isArray(value)) || offersChoices(value),
	);
}

function parseToolResult(metadata: TurnMetadata, message: ToolResultMessage, callsById: CallsById): ToolResultTurn {
	const call = callsById.get(message.toolCallId);
	const nestedCalls = (message.nestedCalls?.calls ?? []).map(({ name, arguments: args, status, error = "" }) => {
		const nestedCall = { ...createPiToolCall(name, args), hasUnknownArgs: args === undefined };
		return {
			call: nestedCall,
			outcome: status === "unfinished" ? undefined : parseNestedOutcome(nestedCall, status === "error", error),
		};
	});
	const [text = ""] = joinTextBlocks(message.content).split(`\n\n${APPENDED_NOTES_PREFIX}`, 1);
	const outcome = parsePiOutcome(call, message.isError, text);
	return {
		type: "result",
		...metadata,
		...outcome,
		tool: message.toolName,
		// `parsePiTurns` applies what was observed. A tool's name alone does not show that the user was asked.
		from: call?.action.kind === "ask" && offersChoices(call.args) ? "unknown" : "tool",
		call,
		images: extractImages(message.content),
		nested: nestedCalls,
	};
}

function createNotice(
	metadata: TurnMetadata,
	{ customType: source, content, details }: { customType: string; content: UserMessage["content"]; details?: unknown },
): NoticeTurn {
	const noteChanges = source === ENTRY.report ? (details as ReportData | undefined)?.noteChanges : undefined;
	return {
		type: "notice",
		...metadata,
		source,
		text: joinTextBlocks(content),
		images: extractImages(content),
		noteChanges,
	};
}

function parseMessage(
	metadata: TurnMetadata,
	message: Message,
	origin: OriginData | undefined,
	callsById: CallsById,
): Turn | undefined {
	switch (message.role) {
		case "user":
			return parsePrompt(metadata, message, origin);
		case "assistant":
			return { ...metadata, ...parsePiReply(message, callsById) };
		case "toolResult":
			return parseToolResult(metadata, message, callsById);
		case "custom":
			return createNotice(metadata, message);
		case "bashExecution": {
			const { command, output, cancelled, exitCode, excludeFromContext } = message;
			// The user ran the command with `!!`, which hides it from the model.
			if (excludeFromContext) return undefined;
			const status = cancelled ? "aborted" : `exit ${exitCode ?? "unknown"}`;
			return { type: "userCommand", ...metadata, command, output, status };
		}
		default:
			return undefined;
	}
}

function parseInternalTurn(metadata: TurnMetadata, entry: SessionEntry): Turn | undefined {
	const record = getEntryRecord(entry);
	if (record) return { type: "record", ...metadata, record };
	const notes = getEntryData<StoredNotes>(entry, ENTRY.notes);
	if (notes) return { type: "notes", ...metadata, sections: notes.sections, lastTurnId: notes.covers };
	const noteEdit = getEntryData<NoteEditData>(entry, ENTRY.noteEdit);
	if (noteEdit) return { type: "noteEdit", ...metadata, noteId: noteEdit.id, text: noteEdit.text };
	const start = getEntryData<StartData>(entry, ENTRY.start);
	if (start) {
		const { version: _, ...baseline } = start;
		return { type: "start", ...metadata, baseline };
	}
	const deletion = getEntryData<StoredDeletion>(entry, ENTRY.deletion);
	if (deletion) {
		const { at, phrases, hidden, secrets } = deletion;
		return { type: "deletion", ...metadata, deletion: { at, phrases, hidden, secrets } };
	}
	const pinned = getEntryData<PinnedRuleData>(entry, ENTRY.pinned);
	if (pinned)
		return { type: "pinned", ...metadata, text: pinned.text, messageNumber: pinned.place, replaces: pinned.replaces };
	const confirmed = getEntryData<ConfirmedQuoteData>(entry, ENTRY.confirmed);
	if (confirmed) {
		const { kind, text, after } = confirmed;
		return { type: "confirmed", ...metadata, quote: { kind, text, after } };
	}
	const unpinned = getEntryData<UnpinnedRuleData>(entry, ENTRY.unpinned);
	return unpinned && { type: "unpinned", ...metadata, text: unpinned.text, messageNumber: unpinned.place };
}

function parseEntry(entry: SessionEntry, origin: OriginData | undefined, callsById: CallsById): Turn | undefined {
	const metadata = { id: entry.id, timestamp: Date.parse(entry.timestamp) };
	switch (entry.type) {
		case "message":
			return parseMessage(metadata, entry.message, origin, callsById);
		case "custom_message":
			return createNotice(metadata, entry);
		case "compaction":
			return {
				type: "summary",
				...metadata,
				kind: "compaction",
				text: entry.summary,
				firstKeptId: entry.firstKeptEntryId,
				record: getEntryRecord(entry),
			};
		case "branch_summary":
			return { type: "summary", ...metadata, kind: "branch", text: entry.summary };
		case "custom":
			return parseInternalTurn(metadata, entry);
		default:
			return undefined;
	}
}

/** Returns the id of the first message at or after the entry `id`, which may be one that has no turn. */
function findFirstMessageId(branch: readonly SessionEntry[], id: string): string | undefined {
	const index = branch.findIndex((entry) => entry.id === id);
	return index < 0
		? undefined
		: branch.slice(index).find(({ type }) => type === "message" || type === "compaction")?.id;
}

/** Returns the origin of a message that a context edit replaced: its text is no longer attributed to the user. */
function markOriginRewritten(origin: OriginData | undefined): OriginData | undefined {
	if (origin?.source !== "typed" && origin?.source !== "unknown") return origin;
	return { version: 1, timestamp: origin.timestamp, source: "unknown", held: origin.held };
}

/**
 * Converts `entries` to turns, excluding notes requests and their replies, and applying context edits. If
 * `entries` is a subset, `branch` is the complete branch. Throws on a record with an unsupported version.
 */
export function parsePiTurns(entries: readonly SessionEntry[], branch: readonly SessionEntry[] = entries): Turn[] {
	const writerIds = collectWriterEntryIds(branch);
	const origins = collectOrigins(branch);
	const callsById: CallsById = new Map();
	const resultSenders = collectResultSenders(branch);
	const edits = collectContextEdits(branch);
	const withheldById = collectWithheldText(branch);
	const turns = entries.flatMap((storedEntry): Turn | [] => {
		const { id } = storedEntry;
		const entry = writerIds.has(id) ? undefined : applyContextEdit(storedEntry, edits.get(id));
		const origin = origins.get(id);
		const turn = entry && parseEntry(entry, entry === storedEntry ? origin : markOriginRewritten(origin), callsById);
		if (turn?.type === "notes" && hasRemovalSince(branch, storedEntry)) return [];
		if (turn?.type === "summary" && turn.firstKeptId)
			return { ...turn, firstKeptId: findFirstMessageId(branch, turn.firstKeptId) };
		if (turn?.type !== "result") return turn ?? [];
		if (edits.get(id) === null && !turn.call) return [];
		return { ...turn, from: entry === storedEntry ? (resultSenders.get(id) ?? turn.from) : "tool" };
	});
	const markedTurns = turns.map(
		(turn): Turn => (withheldById.has(turn.id) ? { ...turn, withheld: withheldById.get(turn.id) } : turn),
	);
	return markRunEndingResults(markedTurns, branch);
}

/** A Pi session and the leaf of its active branch. */
export interface PiSession {
	readonly file: string | undefined;
	readonly cwd: string;
	/** The entries of all branches, in file order. */
	readonly entries: readonly SessionEntry[];
	readonly leafId: string | null;
}

/** Creates the transcript of the branch that ends at `leafId`. */
export function createPiTranscript({ file, cwd, entries, leafId }: PiSession): Transcript {
	const branch = getBranchEntries(entries, leafId);
	const startedAt = Date.parse(branch[0]?.timestamp ?? "") || Date.now();
	// Deletions apply to every branch, including those stored on another branch.
	const branchEntries = new Set(branch);
	const parsedEntries = entries.filter((entry) => branchEntries.has(entry) || getEntryData(entry, ENTRY.deletion));
	return { program: "pi", file, cwd, startedAt, turns: parsePiTurns(parsedEntries, branch) };
}

/** An entry in the model's context, with the messages that remain of it after compaction and context edits. */
export interface ContextEntry {
	readonly sourceEntry: SessionEntry;
	readonly messages: readonly Message[];
}

/** Converts the model's current `context` to turns. `branch` supplies the origins and edits. */
export function parseContextTurns(context: readonly ContextEntry[], branch: readonly SessionEntry[]): Turn[] {
	const entries = context.flatMap(({ sourceEntry, messages: [message] }): SessionEntry[] => {
		if (!message) return [];
		const isMessage = sourceEntry.type === "message" || sourceEntry.type === "custom_message";
		return [isMessage ? { ...sourceEntry, type: "message", message } : sourceEntry];
	});
	return parsePiTurns(entries, branch);
}
