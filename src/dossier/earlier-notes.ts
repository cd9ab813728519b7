// Finds and prepares notes that were written before the current handoff: earlier notes, cached notes or a compaction
// summary.

import { isEmptyNote } from "../record/rules.ts";
import type { Redact } from "../redaction/redactor.ts";
import { getNoteRole } from "../templates/roles.ts";
import type { TemplateData } from "../templates/variables.ts";
import type { RecordedNotes } from "../transcript/record-format.ts";
import { getStoredRecord, isInternalTurn, type Turn } from "../transcript/types.ts";
import { formatCount } from "../utils/text.ts";
import { truncateMiddle } from "../utils/truncate.ts";

/** The note that a goal, or any later message from the user, makes obsolete. */
export const NEXT_STEP_TITLE = "Next step";

const MAX_SUMMARY_TOKENS = 4000;
const TIME_UNITS_MS = [
	["day", 86_400_000],
	["hour", 3_600_000],
	["minute", 60_000],
] as const;

/**
 * Redacts notes for the stored record, and keeps only those that are plain and not empty. A long compaction summary is
 * truncated, with `id` in its cut marker.
 */
export function prepareNotesForStorage(
	{ sections, summary, ...notes }: RecordedNotes,
	id: string,
	redact: Redact,
): RecordedNotes {
	if (summary !== undefined) return { ...notes, summary: truncateMiddle(redact(summary), MAX_SUMMARY_TOKENS, id) };
	const keptSections = Object.entries(sections ?? {}).filter(
		([title, text]) => !getNoteRole(title) && !isEmptyNote(text),
	);
	return { ...notes, sections: Object.fromEntries(keptSections.map(([title, text]) => [title, redact(text)])) };
}

/** Returns a phrase such as "2 hours ago, and the agent has had 3 turns since". */
function describeNotesAge({ at, turnsSince, summary }: RecordedNotes): string {
	const elapsedMs = Date.now() - at;
	const [unit, unitMs] = TIME_UNITS_MS.find(([, durationMs]) => elapsedMs >= durationMs) ?? [];
	const duration = unit && unitMs ? formatCount(Math.floor(elapsedMs / unitMs), unit) : "under a minute";
	const workSince =
		turnsSince > 0 ? `the agent has had ${formatCount(turnsSince, "turn")} since` : "no work was done since";
	return `${duration} ago${summary === undefined ? "" : " as a compaction's summary"}, and ${workSince}`;
}

/**
 * Returns the `earlierNotes` template variable, or undefined if the notes are empty. `id` is the history entry that has
 * their full text.
 */
export function buildEarlierNotesData(
	notes: RecordedNotes,
	id: string,
	hasGoal: boolean,
): TemplateData["earlierNotes"] {
	const sections = Object.entries(notes.sections ?? {})
		.filter(([title]) => !hasGoal || title !== NEXT_STEP_TITLE)
		.map(([title, text]) => `**${title}, at that time:**\n${text}`);
	const text = notes.summary ?? sections.join("\n\n");
	return text ? { id, age: describeNotesAge(notes), text } : undefined;
}

/**
 * Returns the turns after turn `id`, without internal turns, which no model sees. Returns undefined if `turns` does not
 * contain `id`, as when that turn is on another branch.
 */
export function findTurnsAfter(turns: readonly Turn[], id: string): Turn[] | undefined {
	const index = turns.findLastIndex((turn) => turn.id === id);
	return index < 0 ? undefined : turns.slice(index + 1).filter((turn) => !isInternalTurn(turn));
}

/** Returns the number of the agent's replies in `turns`, which is the unit of `RecordedNotes.turnsSince`. */
export const countReplies = (turns: readonly Turn[]): number => turns.filter(({ type }) => type === "reply").length;

function findTurnNotes(turn: Turn): RecordedNotes | undefined {
	const metadata = { at: turn.timestamp, turnsSince: 0 };
	if (turn.type === "notes") return { ...metadata, sections: turn.sections };
	if (turn.type === "summary" && turn.kind === "compaction" && !turn.record) return { ...metadata, summary: turn.text };
	return getStoredRecord(turn)?.notes;
}

/**
 * Returns the newest notes in `turns` with an updated `turnsSince`, and the id of the turn that has their full text.
 */
export function findNewestNotes(turns: readonly Turn[]): { notes: RecordedNotes; id: string } | undefined {
	const notesTurn = turns.findLast(findTurnNotes);
	const notes = notesTurn && findTurnNotes(notesTurn);
	if (!notesTurn || !notes) return undefined;
	const newerTurns = findTurnsAfter(turns, notesTurn.type === "notes" ? notesTurn.lastTurnId : notesTurn.id) ?? [];
	const keptIndex = notesTurn.type === "summary" ? turns.findIndex((turn) => turn.id === notesTurn.firstKeptId) : -1;
	const replyCount = countReplies(keptIndex < 0 || notes.summary === undefined ? newerTurns : turns.slice(keptIndex));
	// The history has no text for a record turn. Its notes are in the dossier, which is the next turn.
	const { id } = notesTurn.type === "record" ? (newerTurns[0] ?? notesTurn) : notesTurn;
	const hasNewerPrompt = newerTurns.some(
		(turn) => turn.type === "prompt" && (turn.from === "user" || turn.from === "unknown"),
	);
	const { [NEXT_STEP_TITLE]: _, ...otherSections } = notes.sections ?? {};
	const sections = hasNewerPrompt && notes.sections ? otherSections : notes.sections;
	return { notes: { ...notes, sections, turnsSince: notes.turnsSince + replyCount }, id };
}
