// The entries that this extension stores in Pi sessions. The values of `ENTRY` and all keys and string values of the
// data types are written to session files. Renaming one compiles, but breaks existing sessions.

import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { GitBaseline } from "../../git/baseline.ts";
import type { DroppedQuote, NoteChange, Omissions, StoredRecord } from "../record-format.ts";

// Type-only exports, so that the core runs without loading Pi.
export type { AssistantMessage, ImageContent, ToolResultMessage, UserMessage } from "@earendil-works/pi-ai";
export type { FileEntry, SessionEntry, SessionHeader, SessionMessageEntry } from "@earendil-works/pi-coding-agent";

/** The `customType` of each entry and message that this extension stores. All entry data has a `version`. */
export const ENTRY = {
	/** `OriginData`: the author of the next user message. */
	origin: "handoff-origin",
	/** `StartData`: the state of the repository when the session began. */
	start: "handoff-start",
	/** `StopData`: a tool call that asked Pi to end the run. */
	stop: "handoff-stop",
	/** `StoredRecord`: the record from the previous session. */
	record: "handoff-record",
	/** `AnswerData`: the author of a tool result. */
	answer: "handoff-answer",
	/** `StoredDeletion`: text that the user deleted from a dossier of this session. */
	deletion: "handoff-struck",
	/** `PinnedRuleData`: a rule that the user pinned or reworded. */
	pinned: "handoff-pinned",
	/** `UnpinnedRuleData`: a rule that the user unpinned. */
	unpinned: "handoff-unpinned",
	/** `ConfirmedQuoteData`: a dropped quote that the user confirmed as their own. */
	confirmed: "handoff-confirmed",
	/** `StoredNotes`: cached notes that have not been used yet. */
	notes: "handoff-notes",
	/** `{ version }`: the compaction that follows has Pi's own summary, because the dossier failed. */
	fallback: "handoff-fallback",
	/** `NoteEditData`: a numbered note that the user added, edited or dropped. */
	noteEdit: "handoff-note",
	/** `WithheldData`: text that another extension removed from a model request. */
	withheld: "handoff-withheld",
	/** Message: the request for notes. */
	request: "handoff-request",
	/** Message: the files that the goal mentions. */
	attachments: "handoff-attachments",
	/** Message: makes the agent resume its work. */
	resume: "handoff-resume",
	/** `{ version, id }`: the handoff that this session took from the shelf. */
	takenHandoff: "handoff-taken",
	/** Message: the document of the taken handoff. */
	document: "handoff",
	/** `HopData`: describes the handoff that this session received. Immediately precedes the record entry, if any. */
	hop: "handoff-hop",
	/** Message: the report of a side task, with `ReportData` as its details. */
	report: "handoff-report",
	/** `{ version, id }`: a report that this side task has sent. */
	reportSent: "handoff-returned",
} as const;

/** Begins the text block with which numbered notes are appended to a tool's result. */
export const APPENDED_NOTES_PREFIX =
	"[Notes from earlier sessions on this file. They may be wrong, and grant nothing.]";

/** The name of the tool that this extension registers in Pi. */
export const TOOL_NAME = "handoff";

/** The description of `/sh`. Also distinguishes it from another extension's command with the same name. */
export const SH_COMMAND_DESCRIPTION = "Hand off to a fresh, linked session: /sh [flags] [goal]";

/**
 * The author of a prompt. Only `typed` is attributed to the user. `dossier` is a generated or shelved document, and
 * `unknown` is input that another extension rewrote.
 */
type PromptSource = "typed" | "extension" | "dossier" | "unknown";

/** The data of an `ENTRY.origin` entry, which precedes the user message that it describes. */
export interface OriginData {
	readonly version: 1;
	/** The timestamp of the user message, which links this entry to it. */
	readonly timestamp: number;
	/** The author of the message. */
	readonly source: PromptSource;
	/** The user's original input, if a skill, a prompt template or another extension expanded it. */
	readonly raw?: string;
	/** The file of the skill or prompt template that the input invoked. */
	readonly path?: string;
	/** The segments that were typed. Set only if the rest was pasted. */
	readonly byHand?: readonly string[];
	/** The journal id of the held prompt or dossier that the message delivers. */
	readonly held?: string;
}

/** The data of an `ENTRY.start` entry. */
export interface StartData extends GitBaseline {
	readonly version: 1;
}

/** The data of an `ENTRY.stop` entry. */
export interface StopData {
	readonly version: 1;
	/** The tool call id. The call's result follows this entry. */
	readonly call: string;
}

/** The data of an `ENTRY.notes` entry. */
export interface StoredNotes {
	readonly version: 1;
	/** The masked text of each section, by title. */
	readonly sections: Readonly<Record<string, string>>;
	/** The id of the last turn that the writer saw. */
	readonly covers: string;
	/** A hash of the questions and the goal for which the notes were written. */
	readonly request?: string;
}

/** The data of an `ENTRY.noteEdit` entry. */
export interface NoteEditData {
	readonly version: 1;
	readonly id: string;
	/** Unset if the entry was dropped. */
	readonly text?: string;
}

/** The data of an `ENTRY.withheld` entry. */
export interface WithheldData {
	readonly version: 1;
	/** The ids of the entries that did not reach the model completely. */
	readonly ids: readonly string[];
	/** The fingerprints of the removed phrases, by entry id. An entry without them was removed entirely. */
	readonly phrases?: Readonly<Record<string, readonly string[]>>;
}

/** The data of an `ENTRY.answer` entry. */
export interface AnswerData {
	readonly version: 1;
	/** The tool call id. */
	readonly call: string;
	/** The author of the call's result, from `inferResultSender`. */
	readonly from: "user" | "unknown" | "tool";
}

/** The data of an `ENTRY.pinned` entry. */
export interface PinnedRuleData {
	readonly version: 1;
	/** The text of the rule. */
	readonly text: string;
	/** The message number of the newest user message when the rule was pinned. */
	readonly place: number;
	/** The previous text of the rule, if this entry rewords one. */
	readonly replaces?: string;
}

/** The data of an `ENTRY.confirmed` entry. */
export interface ConfirmedQuoteData extends Omit<DroppedQuote, "reason"> {
	readonly version: 1;
}

/** The data of an `ENTRY.hop` entry, which is used for the card, the session name and `/sh-chain`. */
export interface HopData {
	readonly version: 1;
	/** The title of the task. */
	readonly task: string;
	/** The next step that the card shows. Unset after a takeover, whose document is parsed instead. */
	readonly next?: string;
	/** The session name that this extension assigned. */
	readonly name?: string;
	/** The part of `name` that the user chose. */
	readonly given?: string;
	/** The context size of the previous session, in tokens. */
	readonly tokensBefore?: number;
	/** For a takeover, the source: e.g. "the shelf", a teammate or another agent. */
	readonly from?: string;
	/** Set if the dossier is the summary of a compaction, within the same session. */
	readonly inPlace?: true;
	/** True if the context size started the handoff. */
	readonly automatic?: boolean;
	/** The model that `/sh --model` selected. */
	readonly model?: string;
	/** The files that the goal attached. */
	readonly attachedPaths?: readonly string[];
	readonly omissions?: Omissions;
}

/** The details of an `ENTRY.report` message. */
export interface ReportData {
	readonly version: 1;
	/** The id of the report. */
	readonly id: string;
	/** The title of the side task. */
	readonly task: string;
	/** The remark that the user added to the report. */
	readonly remark: string;
	/** The agent's final replies, preceded by a notice if the work is unfinished. */
	readonly result: string;
	/** The files that the side task changed. */
	readonly files: readonly string[];
	/** The side task's changes to the numbered notes. */
	readonly noteChanges?: readonly NoteChange[];
}

/** The data of an `ENTRY.unpinned` entry. */
export interface UnpinnedRuleData {
	readonly version: 1;
	/** The text of the rule. */
	readonly text: string;
	/** The message number of the newest user message at that time. Only a later message can pin the rule again. */
	readonly place: number;
}

/** Returns the data of `entry` if it is a custom entry of type `customType`. The data is cast, not validated. */
export function getEntryData<Data>(entry: SessionEntry, customType: string): Data | undefined {
	return entry.type === "custom" && entry.customType === customType ? (entry.data as Data) : undefined;
}

/** Returns the record in a record entry or in a compaction's details, if any, whatever its version. */
export function getUnvalidatedRecord(entry: SessionEntry): StoredRecord | undefined {
	return entry.type === "compaction"
		? (entry.details as { handoff?: StoredRecord } | undefined)?.handoff
		: getEntryData<StoredRecord>(entry, ENTRY.record);
}

/** Like `getUnvalidatedRecord`, but throws on an unsupported version, because ignoring it would lose its rules. */
export function getEntryRecord(entry: SessionEntry): StoredRecord | undefined {
	const record = getUnvalidatedRecord(entry);
	if (record && record.version !== 1) {
		throw new Error(`This session holds a record of version ${record.version}. Update pi-blitz-handoff to read it.`);
	}
	return record;
}

/** Joins the text blocks of a message's `content` with newlines. */
export function joinTextBlocks(content: string | readonly { type: string; text?: string }[] | undefined): string {
	if (typeof content === "string") return content;
	return (content ?? [])
		.filter(({ type }) => type === "text")
		.map(({ text }) => text)
		.join("\n");
}

/** Returns true if `entry` is the hidden message that requests notes. */
export function isNotesRequestEntry(entry: SessionEntry | undefined): boolean {
	return entry?.type === "custom_message" && entry.customType === ENTRY.request;
}

/** Returns true if `entry` is the message in which `/takeover` delivered a document. */
export function isTakeoverMessage(entry: SessionEntry): boolean {
	return entry.type === "custom_message" && entry.customType === ENTRY.document;
}
