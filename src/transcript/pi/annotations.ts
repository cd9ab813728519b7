// Derives from Pi's entries what the parser needs: the active branch, the authors of messages and tool results, the
// effects and outcomes of tool calls, and other extensions' edits to the context.

import { collectStrings } from "../../utils/text.ts";
import { type ToolAction, type ToolCall, type ToolOutcome, type Turn, WITHHELD_MARKER } from "../types.ts";
import {
	type AnswerData,
	ENTRY,
	getEntryData,
	isNotesRequestEntry,
	type OriginData,
	type SessionEntry,
	type SessionMessageEntry,
	type StopData,
	type StoredNotes,
	TOOL_NAME,
	type WithheldData,
} from "./entries.ts";

/**
 * Returns the entries from the root to `leafId`, given all `entries` in file order. Pi's `getBranch()` stops at a
 * damaged line; this function uses the preceding entry in the file in place of a missing parent.
 */
export function getBranchEntries(entries: readonly SessionEntry[], leafId: string | null): SessionEntry[] {
	const indexById = new Map(entries.map((entry, index) => [entry.id, index]));
	const branch: SessionEntry[] = [];
	for (let index = indexById.get(leafId ?? "") ?? -1; index >= 0;) {
		const entry = entries[index] as SessionEntry;
		branch.push(entry);
		if (!entry.parentId) break;
		index = Math.min(indexById.get(entry.parentId) ?? index, index - 1);
	}
	return branch.reverse();
}

/** Returns the ids of the notes requests and of the writer's replies, which are excluded from the conversation. */
export function collectWriterEntryIds(entries: readonly SessionEntry[]): Set<string> {
	const omittedIds = new Set(entries.flatMap((entry) => (entry.type === "context_edit" ? entry.targetId : [])));
	const writerIds = new Set<string>();
	let requestId: string | undefined;
	// True after another extension's message, which either accompanies the request or starts a new turn after Pi was
	// killed. Replies then count as the writer's only if a context edit targets them.
	let isAmbiguous = false;
	for (const entry of entries) {
		const role = entry.type === "message" ? entry.message.role : undefined;
		if (isNotesRequestEntry(entry)) {
			requestId = entry.id;
			isAmbiguous = false;
			writerIds.add(requestId);
		} else if (entry.type === "custom_message") isAmbiguous = true;
		else if (role === "user" || (entry.type === "context_edit" && entry.targetId === requestId)) requestId = undefined;
		else if (requestId && (role === "assistant" || role === "toolResult") && (!isAmbiguous || omittedIds.has(entry.id)))
			writerIds.add(entry.id);
	}
	return writerIds;
}

/**
 * Returns the origin of each user message by entry id. Messages that predate the extension's installation have none.
 */
export function collectOrigins(entries: readonly SessionEntry[]): Map<string, OriginData> {
	const origins = new Map<string, OriginData>();
	let pendingOrigin: OriginData | undefined;
	for (const entry of entries) {
		pendingOrigin = getEntryData<OriginData>(entry, ENTRY.origin) ?? pendingOrigin;
		if (entry.type !== "message" || entry.message.role !== "user") continue;
		if (pendingOrigin && pendingOrigin.timestamp === entry.message.timestamp) origins.set(entry.id, pendingOrigin);
		pendingOrigin = undefined;
	}
	return origins;
}

/**
 * Returns the stored author of each tool result by entry id. Call ids are matched only until the next assistant
 * message, because some providers reuse them.
 */
export function collectResultSenders(entries: readonly SessionEntry[]): Map<string, AnswerData["from"]> {
	const sendersByEntryId = new Map<string, AnswerData["from"]>();
	const sendersByCallId = new Map<string, AnswerData["from"]>();
	for (const entry of entries) {
		const answer = getEntryData<AnswerData>(entry, ENTRY.answer);
		if (answer) sendersByCallId.set(answer.call, answer.from);
		if (entry.type !== "message") continue;
		const { message } = entry;
		const from = message.role === "toolResult" && sendersByCallId.get(message.toolCallId);
		if (from) sendersByEntryId.set(entry.id, from);
		if (message.role === "assistant") sendersByCallId.clear();
	}
	return sendersByEntryId;
}

/** Matches whole names only, because a tool such as `ask_docs` returns text that the user never saw. */
const QUESTION_TOOL_PATTERN =
	/^(ask|ask[_-]?user([_-]?questions?)?|questions?|questionnaire|interview|request_user_input)$/i;
/** Matches the status line that Pi appends to the output of a failed shell command. */
const STATUS_LINE_PATTERN = /\s*Command (exited with code (\d+)|timed out after|aborted)[^\n]*$/;

function classifyToolAction(tool: string, { command, path, action }: ToolCall["args"]): ToolAction {
	if ((tool === "bash" || tool === "powershell") && typeof command === "string") return { kind: "shell", command };
	if (["read", "edit", "write"].includes(tool) && typeof path === "string")
		return { kind: tool === "read" ? "read" : "change", paths: [path] };
	if (["grep", "find", "ls"].includes(tool)) return { kind: "read", paths: [] };
	if (tool === TOOL_NAME && ["search", "read"].includes(String(action))) return { kind: "lookup" };
	if (tool === TOOL_NAME && ["start", "save", "send"].includes(String(action))) return { kind: "handOff" };
	return { kind: QUESTION_TOOL_PATTERN.test(tool) ? "ask" : "other" };
}

/** Creates a `ToolCall` and classifies its action by the names of Pi's tools. */
export function createPiToolCall(tool: string, rawArgs: ToolCall["args"] | undefined): ToolCall {
	const args = rawArgs ?? {};
	return { tool, args, action: classifyToolAction(tool, args) };
}

/** Returns the outcome of a call. For a shell command, separates the status line from the output. */
export function parsePiOutcome(call: ToolCall | undefined, failed: boolean, text: string): ToolOutcome {
	if (call?.action.kind !== "shell") return { failed, text };
	if (!failed) return { failed, text, shell: { status: "exit 0", output: text } };
	const [statusLine = "", statusText, exitCode] = STATUS_LINE_PATTERN.exec(text.slice(-400)) ?? [];
	const status = exitCode ? `exit ${exitCode}` : (statusText?.replace(" after", "") ?? "failed or was blocked");
	return { failed, text, shell: { status, output: text.slice(0, text.length - statusLine.length) } };
}

/** Pi stores no result for a nested call, and only this many leading characters of its error. */
const MAX_NESTED_ERROR_LENGTH = 500;

/** Returns the outcome of a nested call. A truncated `error` has lost its status line, so its status is "failed". */
export function parseNestedOutcome(call: ToolCall, failed: boolean, error: string): ToolOutcome {
	const outcome = parsePiOutcome(call, failed, error);
	if (error.length < MAX_NESTED_ERROR_LENGTH) return outcome;
	return { ...outcome, partial: true, shell: outcome.shell && { status: "failed", output: error } };
}

/** The last dialog that closed during a tool call. */
export interface ObservedDialog {
	readonly kind: "select" | "confirm" | "input" | "editor" | "custom";
	readonly title: string | undefined;
	/** True if no other call that could have opened the dialog was running. */
	readonly isOnlyRunningCall: boolean;
	/** True if the call ended immediately after the dialog closed, with no time to fetch other content. */
	readonly justClosed: boolean;
}

/**
 * Infers the author of a tool result from the `dialog` observed during the call. Returns undefined for an ordinary tool
 * result, for which no entry is stored.
 */
export function inferResultSender(
	tool: string,
	args: ToolCall["args"],
	dialog: ObservedDialog | undefined,
): AnswerData["from"] | undefined {
	const { kind } = createPiToolCall(tool, args).action;
	if (kind !== "ask" && kind !== "other") return undefined;
	if (dialog?.justClosed) {
		const { title = "", isOnlyRunningCall } = dialog;
		const argumentTexts = collectStrings(args).filter(Boolean);
		const isTitleFromArguments = argumentTexts.some((text) => title.includes(text) && text.length * 2 > title.length);
		// A permission extension may ask to confirm a call. The call's result is then not the user's text.
		const mayBePermissionDialog = dialog.kind === "confirm" || (dialog.kind === "select" && argumentTexts.length > 0);
		if (isTitleFromArguments || (isOnlyRunningCall && !mayBePermissionDialog)) return "user";
	}
	// A question tool's name does not prove authorship. After a dialog, its result is recorded with unknown origin.
	if (kind === "ask") return dialog ? "unknown" : "tool";
	return undefined;
}

type Replacement = Extract<SessionEntry, { type: "context_edit" }>["replacement"];

const OMITTED_CONTENT = [{ type: "text", text: WITHHELD_MARKER }];

/** Returns the newest context edit of each entry, by entry id. A null replacement omits the entry. */
export function collectContextEdits(entries: readonly SessionEntry[]): Map<string, Replacement> {
	return new Map(
		entries.flatMap((entry) => (entry.type === "context_edit" ? [[entry.targetId, entry.replacement]] : [])),
	);
}

/**
 * Returns `entry` as the model receives it, or undefined if it is omitted. An omitted tool result or failed reply is
 * kept without its content, so that its status is preserved.
 */
export function applyContextEdit(entry: SessionEntry, replacement: Replacement | undefined): SessionEntry | undefined {
	if (replacement === undefined) return entry;
	if (entry.type === "custom_message") return replacement ? ({ ...entry, ...replacement } as SessionEntry) : undefined;
	if (entry.type !== "message") return entry;
	const { message } = entry;
	const replaceContent = (content: unknown): SessionEntry =>
		({ ...entry, message: { ...message, content, nestedCalls: undefined } }) as SessionMessageEntry;
	if (replacement) {
		const { content } = replacement;
		return replaceContent(typeof content === "string" ? [{ type: "text", text: content }] : content);
	}
	if (message.role === "toolResult") return replaceContent(OMITTED_CONTENT);
	// Pi itself omits a failed reply when it retries the request.
	const failed = message.role === "assistant" && (message.stopReason === "error" || message.stopReason === "length");
	return failed ? replaceContent([]) : undefined;
}

/** Returns, by entry id, the text that another extension removed from a request but not from the session. */
export function collectWithheldText(entries: readonly SessionEntry[]): Map<string, Turn["withheld"]> {
	const withheldById = new Map<string, Turn["withheld"]>();
	for (const entry of entries) {
		const { ids = [], phrases = {} } = getEntryData<WithheldData>(entry, ENTRY.withheld) ?? {};
		for (const id of ids) {
			const [earlier = [], added = true] = [withheldById.get(id), phrases[id]];
			withheldById.set(id, earlier === true || added === true ? true : [...earlier, ...added]);
		}
	}
	return withheldById;
}

/**
 * Returns true if text that the writer of the notes in `notesEntry` saw has since been removed by a context edit or
 * withheld. Shortened tool results are ignored, because some extensions shorten old results on every turn.
 */
export function hasRemovalSince(branch: readonly SessionEntry[], notesEntry: SessionEntry): boolean {
	const lastSeenId = getEntryData<StoredNotes>(notesEntry, ENTRY.notes)?.covers;
	const endIndex = branch.findLastIndex(({ id }) => id === lastSeenId) + 1;
	const edits = collectContextEdits(branch.slice(endIndex));
	const withheldById = collectWithheldText(branch.slice(branch.indexOf(notesEntry) + 1));
	return branch.slice(0, edits.size + withheldById.size > 0 ? endIndex : 0).some((entry) => {
		const isResult = entry.type === "message" && entry.message.role === "toolResult";
		return isResult ? edits.get(entry.id) === null : edits.has(entry.id) || withheldById.has(entry.id);
	});
}

/** Sets `endsRun` on the results of the calls that have an `ENTRY.stop` entry. */
export function markRunEndingResults(turns: Turn[], entries: readonly SessionEntry[]): Turn[] {
	const stopCallIds = new Set<string>();
	const stopResultIds = new Set<string>();
	for (const entry of entries) {
		const stop = getEntryData<StopData>(entry, ENTRY.stop);
		if (stop) stopCallIds.add(stop.call);
		// Some providers reuse call ids, so a stop applies only to the next result with its id.
		else if (
			entry.type === "message" &&
			entry.message.role === "toolResult" &&
			stopCallIds.delete(entry.message.toolCallId)
		) {
			stopResultIds.add(entry.id);
		}
	}
	return turns.map((turn) =>
		turn.type === "result" && stopResultIds.has(turn.id) ? { ...turn, endsRun: true } : turn,
	);
}
