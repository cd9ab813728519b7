// Builds the record from a transcript, and limits and masks it for storage.

import { hasRemovalMarker, type Redact, redactAndTruncate, redactEach } from "../redaction/redactor.ts";
import { mapTexts } from "../transcript/map-texts.ts";
import type { Rule, StoredRecord, TurnText } from "../transcript/record-format.ts";
import { getStoredRecord, type Transcript, type Turn } from "../transcript/types.ts";
import { truncateMiddle } from "../utils/truncate.ts";
import { alignMessages, isUnpinned, listUnseenUnpins, renumberRecord } from "./align-messages.ts";
import { limitCommands, truncateCommand } from "./commands.ts";
import { type ClassifiedFiles, limitFiles } from "./files.ts";
import { limitUserMessages } from "./message-limits.ts";
import { extractOutcomes, findOpenQuestion, getLastTurnEnding, limitOutcomes } from "./outcomes.ts";
import { extendPlanState } from "./plan-state.ts";
import { applyPinTurns } from "./rules.ts";
import { isRoutineCommand } from "./shell-analysis.ts";
import { collectToolActivity, keepLastByKey, mergeFileUses } from "./tool-activity.ts";
import {
	deduplicateUnknownMessages,
	extractRelayedPrompts,
	extractUserMessages,
	limitRelayedPrompts,
} from "./user-messages.ts";

const SHELVED_HANDOFF_PATTERN = /<shelved-handoff>\s*([\s\S]*?)\s*<\/shelved-handoff>/;

/** Returns the handoff that `turn` delivers as a document. The same tag in a file or a web page does not count. */
export function findTakenDocument(turn: Turn): string | undefined {
	const canDeliver =
		turn.type === "result"
			? /handoff/i.test(turn.tool) && turn.call?.action.kind !== "lookup"
			: turn.type === "notice" || (turn.type === "prompt" && turn.from !== "user");
	return canDeliver && "text" in turn ? SHELVED_HANDOFF_PATTERN.exec(turn.text ?? "")?.[1] : undefined;
}

/** Returns the newest handoff delivered as a document without a record, e.g. from a teammate or another tool. */
function findTakenHandoff(turns: readonly Turn[]): TurnText | undefined {
	const turn = turns.findLast(findTakenDocument);
	return turn && { id: turn.id, text: findTakenDocument(turn) ?? "" };
}

/** The inherited record plus this session's work, which is not yet truncated or masked. See `toStoredRecord`. */
export interface WorkRecord extends StoredRecord {
	/** The time of the last file edit by a tool, in milliseconds since the epoch, or 0. Not stored. */
	readonly editedAt: number;
}

/** Returns `record` with the messages, rule changes and tool activity of `turns` added. */
function extendRecord(record: WorkRecord, turns: readonly Turn[], cwd: string): WorkRecord {
	const { userMessages, lastReply } = extractUserMessages(turns, record);
	const activity = collectToolActivity(turns, cwd);
	// Replies and results are nearly all turns of a long session, and several lookups need neither.
	const otherTurns = turns.filter(({ type }) => type !== "reply" && type !== "result");
	return {
		...record,
		places: record.places + userMessages.length,
		words: [...record.words, ...userMessages],
		relayed: [...(record.relayed ?? []), ...extractRelayedPrompts(otherTurns)],
		...applyPinTurns(otherTurns, record),
		permissions: [
			...(record.permissions ?? []),
			...otherTurns.flatMap((turn) =>
				turn.type === "confirmed" && turn.quote.kind === "permission" ? turn.quote : [],
			),
		],
		files: mergeFileUses([...record.files, ...activity.files]),
		commands: keepLastByKey([...record.commands, ...activity.commands], ({ command }) => command),
		skills: keepLastByKey([...record.skills, ...activity.skills], ({ name }) => name),
		jobs: keepLastByKey([...record.jobs, ...activity.jobs], ({ text }) => text),
		editedAt: Math.max(record.editedAt, activity.editedAt),
		outcomes: [...(record.outcomes ?? []), ...extractOutcomes(turns, userMessages, record.places)],
		...extendPlanState(record, turns, userMessages),
		lastReply,
		openQuestion: findOpenQuestion(record, turns, userMessages),
		ending: getLastTurnEnding(turns, record.ending),
		taken: findTakenHandoff(turns) ?? record.taken,
	};
}

/**
 * Merges an incoming record with that of the session that received it, which may already have messages and rules. The
 * items of both are renumbered in order of time.
 */
function mergeRecords(incomingRecord: StoredRecord, currentRecord: WorkRecord): WorkRecord {
	const { renumberStored, renumberSession, messageCount, sharedNumbers } = alignMessages(incomingRecord, currentRecord);
	const storedRecord = renumberRecord(incomingRecord, renumberStored);
	const unsharedMessages = currentRecord.words.filter(({ place }) => !sharedNumbers.has(place));
	const sessionRecord = renumberRecord({ ...currentRecord, words: unsharedMessages }, renumberSession);
	const isSameWork = sharedNumbers.size > 0;
	const listRemainingRules = (record: StoredRecord, otherRecord: StoredRecord): Rule[] => {
		const unpins = isSameWork ? listUnseenUnpins(otherRecord, record) : [];
		return record.rules.filter((rule) => !isUnpinned(rule, unpins));
	};
	return {
		...storedRecord,
		chain: [...new Set([...storedRecord.chain, ...sessionRecord.chain])],
		othersFiles: sessionRecord.othersFiles
			? [...sessionRecord.othersFiles, ...(storedRecord.othersFiles ?? [])]
			: storedRecord.othersFiles,
		places: messageCount,
		words: [...storedRecord.words, ...sessionRecord.words].sort((a, b) => a.place - b.place),
		relayed: keepLastByKey([...(storedRecord.relayed ?? []), ...(sessionRecord.relayed ?? [])], ({ id }) => id),
		rules: keepLastByKey(
			[...listRemainingRules(storedRecord, sessionRecord), ...listRemainingRules(sessionRecord, storedRecord)],
			({ text }) => text,
		),
		unpinned: [...storedRecord.unpinned, ...sessionRecord.unpinned],
		files: [...storedRecord.files, ...sessionRecord.files],
		commands: [...storedRecord.commands, ...sessionRecord.commands],
		skills: [...storedRecord.skills, ...sessionRecord.skills],
		jobs: [...storedRecord.jobs, ...sessionRecord.jobs],
		outcomes: keepLastByKey([...(storedRecord.outcomes ?? []), ...(sessionRecord.outcomes ?? [])], ({ id }) => id).sort(
			(a, b) => a.place - b.place,
		),
		editedAt: sessionRecord.editedAt,
		// The stored record has the newer mode if it covers the message at which the session was in plan mode.
		planMode: sharedNumbers.has(currentRecord.planMode?.place ?? 0)
			? storedRecord.planMode
			: (sessionRecord.planMode ?? storedRecord.planMode),
		approvedPlan: storedRecord.approvedPlan ?? sessionRecord.approvedPlan,
		taken: storedRecord.taken ?? sessionRecord.taken,
		// If the session continued after saving `storedRecord`, its last reply and ending are newer.
		...(isSameWork &&
			renumberStored(incomingRecord.places) < messageCount && {
				lastReply: sessionRecord.lastReply,
				ending: sessionRecord.ending,
			}),
	};
}

/** Creates a record with no messages or activity. */
export function createEmptyRecord(start: StoredRecord["start"]): StoredRecord {
	const emptyLists = { chain: [], words: [], rules: [], unpinned: [], files: [], commands: [], skills: [], jobs: [] };
	return { version: 1, start, places: 0, ...emptyLists };
}

/** Returns the start time and repository state of the first session in the chain. */
export function getChainStart({ startedAt, turns }: Transcript): StoredRecord["start"] {
	let start: StoredRecord["start"] = { at: startedAt };
	for (const turn of turns) {
		start = getStoredRecord(turn)?.start ?? (turn.type === "start" ? { at: start.at, ...turn.baseline } : start);
		if (turn.timestamp < (start.earliest ?? start.at)) start = { ...start, earliest: turn.timestamp };
	}
	return start;
}

/** Builds the record of `transcript`, merged with the stored records that it contains. */
export function buildRecord(transcript: Transcript): WorkRecord {
	const { turns, cwd } = transcript;
	const start = getChainStart(transcript);
	let record: WorkRecord = { ...createEmptyRecord(start), editedAt: 0 };
	let segmentStart = 0;
	for (const [index, turn] of turns.entries()) {
		const inheritedRecord = getStoredRecord(turn);
		if (!inheritedRecord) continue;
		// A command that only looked at something, or whose effect is in the files or in git, expires at a hop.
		const commands = inheritedRecord.commands.filter((run) => run.tool || !isRoutineCommand(run));
		const storedRecord = { ...inheritedRecord, commands };
		// A compaction's record already covers all preceding turns.
		record =
			turn.type === "summary"
				? { ...storedRecord, editedAt: 0 }
				: mergeRecords(storedRecord, extendRecord(record, turns.slice(segmentStart, index), cwd));
		segmentStart = index + 1;
	}
	record = extendRecord(record, turns.slice(segmentStart), cwd);
	return { ...record, start, words: deduplicateUnknownMessages(record.words) };
}

// These limits keep the record from growing with each hop. Omitted content remains available in the history.
const MAX_JOBS = 6;
const MAX_SKILLS = 30;
const MAX_ENDING_TOKENS = 400;
const MAX_QUESTION_TOKENS = 200;
/** The last reply, a plan and a taken handoff keep this much even with a small budget, for a larger dossier later. */
const MIN_TEXT_TOKENS = 6000;

/**
 * Returns the record to display and store: masked, limited in size, and with `files` as its file list. Messages and
 * commands that are relevant to `goal` are retained in preference to others. The active task keeps as much as a dossier
 * of `budget` tokens could show.
 */
export function toStoredRecord(
	record: WorkRecord,
	files: ClassifiedFiles,
	{ goal, budget }: { goal: string; budget: number },
	redact: Redact,
): StoredRecord {
	const { editedAt: _, ...storedRecord } = record;
	const { ending, taken, approvedPlan } = record;
	const limitedFiles = limitFiles(files);
	const redactedPaths = redactEach(
		limitedFiles.map(({ path }) => path),
		redact,
	);
	return {
		...storedRecord,
		words: limitUserMessages(record.words, record.outcomes ?? [], { goal, budget }, redact),
		outcomes: limitOutcomes(record.outcomes ?? [], redact),
		// A path with a marker in it no longer names a file.
		files: limitedFiles.filter((_, index) => !hasRemovalMarker(redactedPaths[index] ?? "")),
		rules: mapTexts(record.rules, redact),
		unpinned: mapTexts(record.unpinned, redact),
		permissions: mapTexts(record.permissions, redact),
		relayed: limitRelayedPrompts(record.relayed ?? [], redact),
		commands: limitCommands(record.commands, goal, redact),
		skills: mapTexts(record.skills.slice(-MAX_SKILLS), redact),
		jobs: record.jobs
			.slice(-MAX_JOBS)
			.map(({ id, text }) => ({ id, text: truncateCommand({ id, command: text }, redact) })),
		openQuestion: record.openQuestion && redactAndTruncate(record.openQuestion, MAX_QUESTION_TOKENS, redact),
		lastReply: record.lastReply && redactAndTruncate(record.lastReply, Math.max(MIN_TEXT_TOKENS, budget), redact),
		ending: ending?.text
			? { ...ending, text: truncateMiddle(redact(ending.text), MAX_ENDING_TOKENS, ending.id) }
			: ending,
		approvedPlan: approvedPlan && redactAndTruncate(approvedPlan, Math.max(MIN_TEXT_TOKENS, budget), redact),
		taken: taken && redactAndTruncate(taken, Math.max(MIN_TEXT_TOKENS, budget), redact),
	};
}
