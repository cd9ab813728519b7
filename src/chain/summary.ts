// Summarizes one session of a chain, and derives session names from the task and the hop number.

import { readFileSync } from "node:fs";
import type { RedactedText, Redactor } from "../redaction/redactor.ts";
import { LINE_FEED, toObject } from "../transcript/jsonl.ts";
import { ENTRY, getEntryData, type HopData, joinTextBlocks, type SessionEntry } from "../transcript/pi/entries.ts";
import { NotASessionError, type ParsedPiSession, parsePiSession } from "../transcript/pi/files.ts";
import type { StoredRecord } from "../transcript/record-format.ts";
import { getSessionFileSignature } from "../transcript/session-file.ts";
import { describeReadError } from "../utils/errors.ts";
import { formatPreview } from "../utils/text.ts";

/** The facts about a session that /sh-chain and side tasks need. */
export interface SessionSummary {
	readonly file: string;
	/** Why the session cannot be opened. Undefined for a readable session. */
	readonly unreadableReason?: string;
	readonly id: string;
	readonly cwd: string;
	/** The creation time in epoch milliseconds, or 0 if the file has none. */
	readonly startedAt: number;
	/** The time of the last message, in epoch milliseconds. */
	readonly lastActiveAt: number;
	readonly name?: string;
	/** The task text, not redacted or truncated. */
	readonly task: string;
	/** The newest record that this session inherited from another session. */
	readonly record?: Pick<StoredRecord, "chain" | "othersFiles">;
	/** True if `record` arrived through /takeover, so the predecessor may still be in use. */
	readonly isTakeover: boolean;
	/** The id of the handoff that `record` arrived with, if it was taken from the shelf. */
	readonly takenHandoffId?: string;
	/** Input, output and cache tokens, counted as Pi's /session does. */
	readonly totalTokens: number;
	/** The cost in US dollars. */
	readonly totalCost: number;
}

const toNumber = (value: unknown): number => (typeof value === "number" ? value : 0);

function sumUsage(
	entries: readonly SessionEntry[],
	sinceTimestamp: number,
): Pick<SessionSummary, "totalTokens" | "totalCost"> {
	let [totalTokens, totalCost] = [0, 0];
	for (const entry of entries) {
		const usage = toObject(toObject(entry.type === "message" ? entry.message : entry).usage);
		// A fork starts with copies of its parent's entries. Their usage belongs to the parent.
		if (Date.parse(entry.timestamp) < sinceTimestamp) continue;
		for (const kind of ["input", "output", "cacheRead", "cacheWrite"]) totalTokens += toNumber(usage[kind]);
		totalCost += toNumber(toObject(usage.cost).total);
	}
	return { totalTokens, totalCost };
}

const readRecordEntry = (entry: SessionEntry): StoredRecord | undefined =>
	getEntryData<StoredRecord>(entry, ENTRY.record);

/** Returns the data of the hop entries in `entries`, oldest first. */
export const listHops = (entries: readonly SessionEntry[]): HopData[] =>
	entries.flatMap((entry) => getEntryData<HopData>(entry, ENTRY.hop) ?? []);

/** Returns true if the record at `recordIndex` arrived through /takeover, as shown by the entry before it. */
function isTakeoverRecord(entries: readonly SessionEntry[], recordIndex: number): boolean {
	const previousEntry = entries[recordIndex - 1];
	return (
		previousEntry !== undefined &&
		Boolean(getEntryData(previousEntry, ENTRY.takenHandoff) ?? getEntryData<HopData>(previousEntry, ENTRY.hop)?.from)
	);
}

/**
 * Returns the id of the handoff that was taken directly before the record at `recordIndex`, with no message between.
 */
function findTakenHandoffId(entries: readonly SessionEntry[], recordIndex: number): string | undefined {
	const entry = entries
		.slice(0, Math.max(0, recordIndex))
		.findLast((each) => ["message", "custom_message"].includes(each.type) || getEntryData(each, ENTRY.takenHandoff));
	return entry && getEntryData<{ id: string }>(entry, ENTRY.takenHandoff)?.id;
}

/** Returns the task of the last hop entry or, without one, a user message, preferably of more than one word. */
function extractTask(entries: readonly SessionEntry[], record: StoredRecord | undefined): string {
	const hop = listHops(entries).at(-1);
	const userTexts = entries.flatMap((entry) =>
		entry.type === "message" && entry.message.role === "user" ? joinTextBlocks(entry.message.content) : [],
	);
	// Sessions created by release 0.1.0 have no hop entry and start with the dossier, so the record's text is used.
	const texts = record ? record.words.slice(-1).map(({ text }) => text) : userTexts;
	return hop?.task || (texts.find((text) => /\S\s+\S/.test(text)) ?? texts[0] ?? "");
}

/** Summarizes an already parsed session. */
export function summarizeSession(
	file: string,
	{ header, entries }: Omit<ParsedPiSession, "damagedLineCount">,
): SessionSummary {
	const recordIndex = entries.findLastIndex(readRecordEntry);
	const record = entries[recordIndex] && readRecordEntry(entries[recordIndex]);
	const startedAt = Date.parse(header?.timestamp ?? "") || 0;
	return {
		file,
		id: header?.id ?? "",
		cwd: header?.cwd ?? "",
		startedAt,
		lastActiveAt: Date.parse(entries.findLast(({ type }) => type === "message")?.timestamp ?? "") || startedAt,
		name: entries.findLast((entry) => entry.type === "session_info")?.name || undefined,
		task: extractTask(entries, record),
		record: record && { chain: record.chain, othersFiles: record.othersFiles },
		isTakeover: isTakeoverRecord(entries, recordIndex),
		takenHandoffId: findTakenHandoffId(entries, recordIndex),
		...sumUsage(entries, header?.parentSession ? startedAt : 0),
	};
}

/** Removes the tool result lines, which make up most of a large file, before parsing. Keeps those that report usage. */
function stripToolResults(bytes: Buffer): Buffer {
	const keptLines: Buffer[] = [];
	for (let start = 0, end = 0; start < bytes.length; start = end) {
		end = bytes.indexOf(LINE_FEED, start) + 1 || bytes.length;
		const line = bytes.subarray(start, end);
		if (!line.subarray(0, 200).includes('"role":"toolResult"') || line.includes('usage":')) keptLines.push(line);
	}
	return Buffer.concat(keptLines);
}

/** Returns an empty summary that has only `file` and `unreadableReason`. */
export function createUnreadableSummary(file: string, unreadableReason: string): SessionSummary {
	return { ...summarizeSession(file, { header: null, entries: [] }), unreadableReason };
}

/** Reads and summarizes a session file. Never throws: a failure is returned as `unreadableReason`. */
export function readSessionSummary(file: string): SessionSummary {
	try {
		// Throws if the path is not a regular file or exceeds the size limit.
		getSessionFileSignature(file);
		const storedSession = parsePiSession([stripToolResults(readFileSync(file))]);
		if (!storedSession.header) throw new NotASessionError("it is not a Pi session");
		return summarizeSession(file, storedSession);
	} catch (error) {
		return createUnreadableSummary(file, describeReadError(error, "its file was deleted or moved"));
	}
}

/** In characters. */
const MAX_TASK_LENGTH = 50;
/** The columns that Pi's /resume has for a name in an 80-column terminal, and the indentation that each hop takes. */
const RESUME_LIST_COLUMNS = { name: 68, indentPerHop: 3 };

/** Returns the hop number of the session that starts with `record`. A session without a record is hop 1. */
export const getHopNumber = (record: Pick<StoredRecord, "chain"> | undefined): number =>
	(record?.chain.length ?? 0) + 1;

/** Adds the hop number to `title`: as a suffix or, if /resume would truncate the suffix, as the prefix "#N ". */
function addHopLabel(title: string, hopNumber: number): string {
	if (hopNumber === 1) return title;
	const name = `${title} (hop ${hopNumber})`;
	const availableColumns = RESUME_LIST_COLUMNS.name - RESUME_LIST_COLUMNS.indentPerHop * (hopNumber - 1);
	return name.length <= availableColumns ? name : `#${hopNumber} ${title}`;
}

/** Reverses `addHopLabel`. A prefix with another number, such as that of an issue, is kept. */
export function stripHopLabel(name: string, hopNumber: number): string {
	return name.replace(new RegExp(`^#${hopNumber} | \\(hop \\d+\\)$`), "");
}

/** Truncates `task` to `MAX_TASK_LENGTH`, at a word boundary if possible, and removes trailing punctuation. */
function truncateTask(task: string): string {
	const truncated = formatPreview(task, MAX_TASK_LENGTH).replace(/(?<=.{30}) \S*…$/, "…");
	return truncated.replace(/[.,;:]+(…?)$/, "$1") || "Handoff";
}

/**
 * Names a session after `customName` (set with /name) or else `task`, with its hop number from hop 2 on. `given` is the
 * stored key for the custom name.
 */
export function createSessionName(
	task: string,
	hopNumber: number,
	customName: string | undefined,
	redactor: Redactor,
): { name: RedactedText; given: RedactedText | undefined } {
	const given = customName === undefined ? undefined : redactor.redactText(customName);
	const title = given ?? truncateTask(redactor.redactText(task));
	return { name: redactor.redactDocument(addHopLabel(title, hopNumber)), given };
}

/** Returns the part of the session name `name` that the user chose, or undefined if all of it was generated. */
export function findCustomName(name: string | undefined, entries: readonly SessionEntry[]): string | undefined {
	const namingHop = listHops(entries).findLast((hop) => hop.name === name);
	if (namingHop) return namingHop.given;
	return name && stripHopLabel(name, getHopNumber(entries.flatMap((entry) => readRecordEntry(entry) ?? []).at(-1)));
}
